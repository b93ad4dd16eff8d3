//! What the owners of the public traces should be told.

use std::path::PathBuf;

use kerntape_inspect::analysis::{Input, Scope};
use kerntape_inspect::diff::{Diff, Outcome};
use kerntape_inspect::summary::FindingKind::*;
use kerntape_inspect::summary::Summary;

use super::ask::{corpus, kinds};

fn trace(name: &str) -> PathBuf {
    corpus(&format!("traces/{name}.gz"))
}

fn summary(paths: &[PathBuf]) -> Summary {
    Summary::within(Input::paths(paths), &Scope::default()).unwrap()
}

#[test]
#[ignore = "full: reads the public traces"]
fn corpus_traces_get_the_findings_and_steps_that_they_should() {
    for (name, findings, steps) in [
        ("a100-alexnet-sync.json", &[LongStall][..], 0),
        ("a100-cudagraph-nccl.json", &[IdleGpu, ExposedComm], 5),
        ("a100-cupti-counters.json", &[NoGpuWork], 0),
        ("a100-nccl-args.json", &[LaunchBound, HostBound], 3),
        ("h100-bert-small.json", &[LaunchBound], 1),
        ("h100-qwen-memory.json", &[], 1),
        ("mi300-qwen-memory.json", &[], 1),
        ("mi300-torch-compile.json", &[], 0),
        ("nsys-a100-cloverleaf.sqlite", &[SyncInLoop, PageableCopies], 10),
        ("nsys-h100-2gpu.sqlite", &[ExposedCopies, ExposedCopies], 0),
        ("rocm-vllm-hipgraph.json", &[], 0),
        ("v100-2021-resnet-workers4.json", &[LaunchBound], 6),
        ("v100-ns-resolution.json", &[], 5),
    ] {
        let summary = summary(&[trace(name)]);
        let counted: u64 = summary.processes[0].steps.iter().map(|steps| steps.count).sum();
        assert_eq!((&kinds(&summary)[..], counted), (findings, steps), "{name}");
    }
}

#[test]
#[ignore = "full: reads the public traces"]
fn corpus_dlrm_waits_for_rank_7_which_one_step_cannot_call_slow() {
    let summary =
        summary(&Vec::from_iter((0..8).map(|rank| trace(&format!("v100-dlrm8-rank{rank}.json")))));
    assert!(!kinds(&summary).contains(&Straggler));
    let finding = summary.findings.iter().find(|finding| finding.kind == WaitedFor).unwrap();
    assert_eq!(finding.rank, Some(7));
    assert!(
        finding.message.contains("last to 5 of 8")
            && finding.message.contains("one step cannot show a slow rank")
    );
}

#[test]
#[ignore = "full: reads the public traces"]
fn corpus_resnet_waits_for_data_until_it_has_workers() {
    let [none, four] =
        [0, 4].map(|workers| [trace(&format!("v100-2021-resnet-workers{workers}.json"))]);
    let summary = summary(&none);
    assert_eq!(kinds(&summary), [DataLoading]);
    assert!(summary.findings[0].message.contains("286.9 ms of its 392.9 ms"));
    let step = &Diff::of(Input::paths(&none), Input::paths(&four), &Scope::default())
        .unwrap()
        .comparisons[0];
    let medians = [step.before_ns, step.after_ns].map(|time| (time + 500_000) / 1_000_000);
    assert_eq!((medians, step.outcome), ([176, 127], Outcome::Faster));
}
