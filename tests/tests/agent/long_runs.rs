//! What changes once a run outgrows a limit.

use std::fs;

use kerntape_tests::{Job, Outcome};
use serde_json::{Value, json};
use trace_model::GapCause;

/// Replays `kernels` launches until there have been `records` records.
pub fn replay(kernels: u64, records: u64, rate: &str) -> Job {
    let job = Job::program("replay", &format!("trace.json --records {records} --rate {rate}"));
    let events = (0..kernels).flat_map(|n| {
        let (start, length) = (n * 2000, 1 + n * n * 7919 % 1301);
        let args = json!({"correlation": n + 1, "device": 0, "stream": 7, "grid": [n + 1, 1, 1]});
        let event = |cat, name, ts| {
            json!({"ph": "X", "cat": cat, "name": name, "pid": 9, "tid": 9, "ts": ts, "dur": length, "args": args})
        };
        [event("cuda_runtime", "cudaLaunchKernel", start), event("kernel", "k", start + 5)]
    });
    let trace = json!({"traceEvents": events.collect::<Vec<_>>()});
    fs::write(job.root().join("trace.json"), trace.to_string()).unwrap();
    job
}

/// How many events the Chrome trace has, and how many it says came before them.
fn in_json(outcome: &Outcome) -> (u64, u64) {
    let trace = inspect::chrome::read_file(&outcome.files(".json")[0]).unwrap().remove(0);
    (trace.events.len() as u64, trace.info.omitted_events)
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

#[test]
fn past_a_million_events_the_trace_has_the_last_and_the_tape_has_all() {
    let outcome = replay(500, 1_500_000, "5e5").succeed();
    assert_eq!(outcome.summary()[0]["kernels"], 750_000);
    let (kept, omitted) = in_json(&outcome);
    assert!((1_000_000..1_100_000).contains(&kept), "{kept}");
    assert_eq!(kept + omitted, 1_500_000);
    assert!(outcome.stderr.contains(&format!("without the first {omitted} events")));
    assert!(outcome.stderr.contains("kerntape export"));
}

#[test]
fn past_keep_the_oldest_segments_go_and_the_totals_stay_exact() {
    let job = replay(500, 1_500_000, "5e5").env("KERNTAPE_KEEP", "1MiB");
    let outcome = job.env("KERNTAPE_NO_JSON", "1").succeed();
    let sizes = outcome.files(".tape").into_iter().map(|file| file.metadata().unwrap().len());
    assert!((512 << 10..=1 << 20).contains(&sizes.sum::<u64>()));
    let process = &outcome.summary()[0];
    assert_eq!(
        (&process["kernels"], &process["complete"]),
        (&json!(750_000), &json!(true)),
        "{process}"
    );
    assert!(number(&process["detail"]["omitted_events"]) > 0);
}

#[test]
fn a_job_whose_shapes_never_repeat_loses_nothing_from_its_tape() {
    let outcome = replay(150_000, 300_000, "2e5").succeed();
    assert!(outcome.files(".tape").len() > 1, "a full dictionary starts a segment");
    let mut grids = Vec::new();
    let tape = inspect::open(&[outcome.folder()]).unwrap().processes.remove(0);
    let collect = |dictionary: &trace_model::Dictionary, window: &trace_model::tree::Window| {
        for (row, event) in window.events().device.iter().enumerate() {
            let trace_model::Detail::Kernel(kernel) = dictionary[event.work].detail else {
                panic!()
            };
            assert_eq!(window.launch(row).unwrap().correlation, kernel.grid[0]);
            grids.push(kernel.grid[0]);
        }
        Ok(())
    };
    tape.windows(inspect::ALL_TIME, collect).unwrap();
    assert!(grids.into_iter().eq(1..=150_000));
    assert_eq!(in_json(&outcome), (300_000, 0));
}

#[test]
fn a_pipeline_that_falls_behind_drops_records_and_counts_each() {
    let job = replay(500, 2_000_000, "1e9").env("KERNTAPE_NO_JSON", "1");
    let outcome = job.env("CUDA_SIM_STALL", "cuptiActivityGetNextRecord=4000@1-1").succeed();
    let lost = number(&outcome.summary()[0]["losses"]["pipeline_behind"]);
    let tape = inspect::open(&[outcome.folder()]).unwrap().processes.remove(0);
    assert!(lost > 0);
    // The agent's own call for the device's name can be in a buffer that is dropped.
    assert!((2_000_000..=2_000_001).contains(&(tape.totals().unwrap().events + lost)));
    assert!(tape.info().gaps.iter().any(|gap| gap.cause == GapCause::PipelineBehind));
}

#[test]
fn graph_kernels_are_traced_one_by_one_unless_whole_replays_are_asked_for() {
    for (mode, kernels, graphs) in [("auto", 12, 0), ("node", 12, 0), ("graph", 0, 4)] {
        let job = Job::program("known-work", "--launches 0 --graph-replays 4");
        let trace = job.env("KERNTAPE_CUDA_GRAPH_TRACE", mode).succeed().trace();
        assert_eq!((trace.count("kernel"), trace.count("cuda_graph")), (kernels, graphs), "{mode}");
        assert_eq!(trace.extra_info["CUDA graphs"].is_string(), graphs > 0);
    }
}

#[test]
fn graph_kernels_leak_nothing_as_copies_and_memsets_are_recorded_too() {
    let job = Job::program("known-work", "--launches 0 --graph-kernels 100 --graph-replays 50");
    let process = &job.env("CUDA_SIM_GRAPH_LEAK_AFTER", "1000").succeed().summary()[0];
    assert_eq!((number(&process["kernels"]), number(&process["lost_records"])), (5000, 0));
}

#[test]
fn graph_tracing_turns_to_whole_replays_as_soon_as_timestamps_go_missing() {
    let arguments = "--launches 0 --graph-kernels 100 --graph-replays 2000 --spin-ns 20000";
    let job = Job::program("known-work", arguments).env("CUDA_SIM_ZERO_TIMESTAMPS_EVERY", "5000");
    assert!(job.succeed().trace().count("cuda_graph") > 0);
}
