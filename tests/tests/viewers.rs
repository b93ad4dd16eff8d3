//! Other tools read our traces: Perfetto, in headless Chromium, and Holistic Trace Analysis (HTA).

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use kerntape_tests::trace::Trace;
use kerntape_tests::{Job, Outcome, corpus};
use serde_json::{Value, json};
use xtask::{paths, python};

/// The lines of JSON that a script in `tests/viewers` prints.
fn run(script: &str, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Vec<Value> {
    let mut command = Command::new(python::READERS.python().unwrap());
    command.arg("-B").arg(paths::workspace().join("tests/viewers").join(script)).args(arguments);
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect()
}

fn json_of(outcome: &Outcome) -> PathBuf {
    outcome.files(".json").remove(0)
}

/// What `perfetto_ui.py` reports if all of the trace is taken, and every arrow finds both its ends.
fn whole_import(path: &Path) -> Value {
    let events = Trace::read(path).trace_events;
    let mut slices = BTreeMap::<&str, (u64, i64)>::new();
    for event in events.iter().filter(|event| ["X", "B", "i"].contains(&&*event.ph)) {
        let (count, total_ns) = slices.entry(&event.cat).or_default();
        *count += 1;
        // Perfetto's length for a slice that never ends.
        *total_ns += if event.ph == "B" { -1 } else { event.dur };
    }
    assert!(!slices.is_empty(), "{}", path.display());
    let flows = events.iter().filter(|event| event.ph == "f").count();
    json!({"errors": {}, "slices": slices, "flows": flows, "flows_from_launch_to_work": flows})
}

/// Takes each trace with a label for it, and returns the reports.
fn assert_perfetto_takes(traces: &[(&str, PathBuf)]) -> Vec<Value> {
    let reports = run("perfetto_ui.py", traces.iter().map(|(_, path)| path));
    assert_eq!(reports.len(), traces.len());
    let faults: Vec<_> = (traces.iter().zip(&reports))
        .map(|((label, path), found)| (label, found, whole_import(path)))
        .filter(|(_, found, expected)| *found != expected)
        .map(|(label, found, expected)| format!("{label}\n   found {found}\nexpected {expected}"))
        .collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    reports
}

fn busy_job() -> Job {
    Job::program("known-work", "--all --threads 3 --streams 2 --devices 2 --graph-replays 4")
        .env("CUDA_SIM_DEVICES", "2")
}

#[test]
#[ignore = "full: needs Perfetto and Chromium"]
fn perfetto_takes_every_slice_and_arrow_of_a_job() {
    let driver = busy_job().succeed();
    let runtime = busy_job().env("CUDA_SIM_RUNTIME_API", "1").succeed();
    let traces = [("driver calls", json_of(&driver)), ("runtime calls", json_of(&runtime))];
    for (report, outcome) in assert_perfetto_takes(&traces).iter().zip([driver, runtime]) {
        let trace = outcome.trace();
        let work = trace.slices().filter(|event| event.args.get("device").is_some());
        assert_eq!(report["flows"], work.count());
        assert_eq!(report["slices"]["kernel"][0], outcome.summary()[0]["kernels"]);
    }
}

#[test]
#[ignore = "full: needs Perfetto and Chromium"]
fn perfetto_takes_a_programs_spans_fields_marks_and_counters() {
    let code = "import kerntape; gpu.start()\n\
        for n in range(50):\n \
        with kerntape.span('forward', n=n, shape=[2, 3]):\n  \
        gpu.launch(2); kerntape.mark('mark', n=n); kerntape.counter('loss', 1 / (n + 1))\n  \
        kerntape.step()";
    let folders = ["python", "tests/jobs"].map(|folder| paths::workspace().join(folder));
    let outcome =
        Job::python(code).env("PYTHONPATH", std::env::join_paths(folders).unwrap()).succeed();
    let reports = assert_perfetto_takes(&[("spans", json_of(&outcome))]);
    assert_eq!([&reports[0]["slices"]["mark"][0], &reports[0]["flows"]], [50, 150]);
}

#[test]
#[ignore = "full: needs Perfetto, Chromium and the public traces"]
fn perfetto_takes_every_slice_and_arrow_of_the_replayed_corpus() {
    let known = corpus::nvidia_traces();
    let outcomes: Vec<_> =
        known.iter().map(|(name, _)| corpus::replay(name, "").succeed()).collect();
    let traces: Vec<_> = (known.iter().zip(&outcomes))
        .map(|((name, _), outcome)| (name.as_str(), json_of(outcome)))
        .collect();
    assert!(traces.iter().any(|(name, _)| name.starts_with("b200")));
    for (report, (name, figures)) in assert_perfetto_takes(&traces).iter().zip(&known) {
        let kernels = report["slices"].get("kernel").cloned().unwrap_or(json!([0, 0]));
        assert_eq!(kernels, json!([figures["kernels"], figures["kernel_ns"]]), "{name}");
    }
}

/// Launches and kernels that touch or overlap, where `ts` has the most digits that it can have.
/// Two GPUs have the same stream ids, which are also the ids of a GPU and of the host's thread.
fn crowded_trace() -> String {
    const LAST_DAY_OF_A_BASE_NS: u64 = 7_880_000_000_000_000;
    let microseconds = |ns: u64| format!("{}.{:03}", ns / 1000, ns % 1000);
    let slice = |cat: &str, (pid, tid): (u64, u64), n: u64, delay: u64, length: u64| {
        json!({"ph": "X", "cat": cat, "name": cat, "pid": pid, "tid": tid, "args": {"correlation": n},
               "ts": microseconds(LAST_DAY_OF_A_BASE_NS + 1001 * n + delay),
               "dur": microseconds(length)})
    };
    let events = (1..2000).flat_map(|n| {
        let length = [1001, 1001, 1500, 1001, 0, 1, 3003][n as usize % 7];
        let stream = [0, 1, 7][n as usize / 700];
        [
            slice("cuda_runtime", (40, 7), n, 0, 1001),
            slice("kernel", (0, stream), n, 5000, length),
            slice("kernel", (1, stream), n, 5500, length),
        ]
    });
    Value::from_iter(events).to_string()
}

#[test]
#[ignore = "full: needs Perfetto and Chromium"]
fn perfetto_takes_every_kind_of_event_and_crowded_tracks() {
    let folder = tempfile::tempdir().unwrap();
    let crowded = folder.path().join("crowded");
    fs::write(&crowded, crowded_trace()).unwrap();
    let sample = paths::workspace().join("trace-model/tests/samples/version-1.tape");
    let export = |(label, input): (&'static str, PathBuf)| {
        let output = folder.path().join(label).with_extension("json");
        Job::program("kerntape", "export -o").args([&output, &input]).succeed();
        (label, output)
    };
    assert_perfetto_takes(&[("sample", sample), ("crowded", crowded)].map(export));
}

#[test]
#[ignore = "full: needs Perfetto and Chromium"]
fn perfettos_ui_shows_named_tracks_and_a_kernels_launch() {
    let outcome = Job::program("known-work", "--threads 2 --with waits").env("RANK", "3").succeed();
    let screen = run("perfetto_ui.py", ["--select=spin".into(), json_of(&outcome)]).remove(0);

    // Perfetto puts the id after each name.
    let titles = screen["tracks"].as_array().unwrap().iter();
    let names: Vec<_> =
        titles.map(|title| title.as_str().unwrap().rsplit_once(' ').unwrap().0).collect();
    let [program, main, _, _, memory, gpu, on_gpu @ ..] = &names[..] else { panic!("{names:?}") };
    assert_eq!((*program, *gpu), ("known-work (rank 3)", "GPU 0: Simulated GPU"));
    assert_eq!(*memory, "GPU:0 bytes");
    assert!(main.ends_with("(known-work)"), "{names:?}");
    assert!(names[2..4].iter().all(|name| name.contains("(worker-")), "{names:?}");
    let tracks: BTreeSet<_> = (outcome.trace().slices())
        .filter_map(|event| Some((event.cat == "cuda_sync", event.args.get("stream")?.as_u64()?)))
        .collect();
    let expected = tracks.iter().map(|&(waits, stream)| match waits {
        true if stream == u64::from(u32::MAX) => "waits".to_owned(),
        true => format!("stream {stream} waits"),
        false => format!("stream {stream}"),
    });
    assert_eq!(on_gpu, Vec::from_iter(expected));

    let details = screen["details"].as_str().unwrap();
    let (_, flows) = details.split_once("Preceding Flows").unwrap();
    assert!(flows.contains("cuLaunchKernel") && flows.contains("(worker-"), "{details}");
}

/// Runs the jobs as ranks 0 and 1 of one run, and compares these of HTA's figures with ours.
fn assert_hta_agrees(jobs: [Job; 2], figures: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    for (job, rank) in jobs.into_iter().zip(["0", "1"]) {
        job.env("RANK", rank)
            .env("WORLD_SIZE", "2")
            .env("KERNTAPE_OUTPUT", folder.path())
            .succeed();
    }
    let summary = Job::program("kerntape", "summary --json").args([folder.path()]).succeed();
    let summary: Value = serde_json::from_str(&summary.stdout).unwrap();
    let breakdown = run("hta_breakdown.py", [folder.path()]).remove(0);
    for rank in 0..2 {
        let (theirs, process) = (&breakdown[rank], &summary["processes"][rank]);
        assert_eq!((&theirs["rank"], &process["rank"]), (&json!(rank), &json!(rank)));
        let ours = |key: &str| process["devices"][0][key].as_f64().unwrap() / 1000.0;
        let ours = BTreeMap::from([
            ("kernel_time(us)", ours("span_ns")),
            ("idle_time(us)", ours("span_ns") - ours("busy_ns")),
            ("compute_time(us)", ours("compute_ns")),
        ]);
        for figure in figures {
            let (theirs, ours) = (theirs[figure].as_f64().unwrap(), ours[figure]);
            // HTA's times are floats, each good to about a nanosecond.
            assert!((theirs - ours).abs() < 0.5, "rank {rank}, {figure}: {theirs}, not {ours}");
        }
    }
}

#[test]
#[ignore = "full: needs HTA"]
fn hta_tells_the_ranks_apart_and_finds_their_compute_time() {
    let job = |launches| {
        Job::program("known-work", "--with copies,memsets --streams 2 --launches").args([launches])
    };
    // HTA counts a wait as GPU work, so its other figures differ.
    assert_hta_agrees([job("10"), job("30")], &["compute_time(us)"]);
}

#[test]
#[ignore = "full: needs HTA and the public traces"]
fn hta_breaks_the_replayed_corpus_down_as_we_do() {
    let ranks = [0, 1].map(|rank| corpus::replay(&format!("v100-dlrm8-rank{rank}.json.gz"), ""));
    assert_hta_agrees(ranks, &["kernel_time(us)", "idle_time(us)", "compute_time(us)"]);
}
