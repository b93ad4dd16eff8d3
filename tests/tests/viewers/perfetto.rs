//! Perfetto, in headless Chromium, takes our Chrome traces and those in its own format.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use kerntape_tests::trace::Event;
use kerntape_tests::{Job, Outcome, corpus};
use serde::Deserialize;
use serde_json::{Value, json};
use xtask::{paths, release};

use crate::{kerntape, public_traces, run};

fn json_of(outcome: &Outcome) -> PathBuf {
    outcome.files(".json").remove(0)
}

/// What `perfetto_ui.py` reports if all of these Chrome traces is taken, and every arrow finds both
/// its ends.
fn whole_import(traces: &[impl AsRef<Path>]) -> Value {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Trace {
        trace_events: Vec<Event>,
    }
    let read = |path| serde_json::from_slice::<Trace>(&fs::read(path).unwrap()).unwrap();
    let (mut slices, mut flows, mut samples) = (BTreeMap::<String, (u64, i64)>::new(), 0, 0);
    for event in traces.iter().flat_map(|path| read(path).trace_events) {
        match &*event.ph {
            "f" => flows += 1,
            "C" => samples += event.args.as_object().unwrap().len(),
            "X" | "B" | "i" => {
                let (count, total_ns) = slices.entry(event.cat).or_default();
                *count += 1;
                // Perfetto's length for a slice that never ends.
                *total_ns += if event.ph == "B" { -1 } else { event.dur };
            }
            _ => {}
        }
    }
    assert!(!slices.is_empty());
    json!({"errors": {}, "slices": slices, "counter_samples": samples, "flows": flows,
           "flows_from_launch_to_work": flows})
}

/// Takes each trace with a label for it, and returns the reports.
fn assert_perfetto_takes(traces: &[(&str, PathBuf)]) -> Vec<Value> {
    let reports = run("perfetto_ui.py", traces.iter().map(|(_, path)| path));
    assert_eq!(reports.len(), traces.len());
    let faults: Vec<_> = (traces.iter().zip(&reports))
        .map(|((label, path), found)| (label, found, whole_import(&[path])))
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
        kerntape("export -o", [&output, &input]);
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

/// Exports `inputs` as one `.pftrace`, which must hold all that their Chrome traces do. Returns each
/// input's size as a `.pftrace`, as a share of its size as JSON.
fn assert_perfetto_takes_pftrace(inputs: &[PathBuf]) -> Vec<f64> {
    let folder = tempfile::tempdir().unwrap();
    let pftrace = folder.path().join("out.pftrace");
    let size = |path: &PathBuf| fs::metadata(path).unwrap().len() as f64;
    let export = |(number, input): (usize, &PathBuf)| {
        let json = folder.path().join(format!("{number}.json"));
        kerntape("export --merge -o", [&json, input]);
        kerntape("export -o", [&pftrace, input]);
        (size(&pftrace) / size(&json), json)
    };
    let (shares, jsons): (Vec<_>, Vec<_>) = inputs.iter().enumerate().map(export).unzip();
    kerntape("export --no-align -o", [&pftrace].into_iter().chain(inputs));
    assert_eq!(run("perfetto_ui.py", [&pftrace]), [whole_import(&jsons)]);
    shares
}

#[test]
#[ignore = "full: needs Perfetto, Chromium and the public traces"]
fn a_pftrace_of_the_corpus_has_every_slice_arrow_and_sample_in_a_fifth_of_the_bytes() {
    let traces = public_traces();
    for (share, trace) in assert_perfetto_takes_pftrace(&traces).into_iter().zip(traces) {
        assert!(share <= 0.2, "{}: {share}", trace.display());
    }
}

/// Ranges that begin with their first operator, and end many windows of a tape later.
fn ranges_over_many_windows() -> String {
    const OPERATORS: u64 = 20_000;
    let span = |cat, ts, dur| {
        json!({"ph": "X", "cat": cat, "name": cat, "pid": 9, "tid": 9,
               "ts": ts, "dur": dur})
    };
    let ranges = (0..3).map(|n| span("user_annotation", 1000 + n * OPERATORS, OPERATORS));
    let operators = (0..3 * OPERATORS).map(|n| span("cpu_op", 1000 + n, 1));
    Value::from_iter(ranges.chain(operators)).to_string()
}

#[test]
#[ignore = "full: needs Perfetto and Chromium"]
fn a_pftrace_keeps_every_kind_of_event_crowded_tracks_and_shared_starts() {
    let job = busy_job().env("CUDA_SIM_RUNTIME_API", "1").succeed();
    let [crowded, ranges, tape] =
        ["crowded", "ranges", "ranges.tape"].map(|it| job.root().join(it));
    fs::write(&crowded, crowded_trace()).unwrap();
    fs::write(&ranges, ranges_over_many_windows()).unwrap();
    kerntape("export -o", [&tape, &ranges]);
    let sample = paths::workspace().join("trace-model/tests/samples/version-1.tape");
    assert_perfetto_takes_pftrace(&[job.folder(), crowded, tape, sample]);
}

#[test]
#[ignore = "full: needs Perfetto and Chromium"]
fn view_hands_the_trace_to_perfettos_ui() {
    let outcome = Job::program("known-work", "--threads 2 --with waits").env("RANK", "3").succeed();
    let command = release::artifact("kerntape").unwrap();
    let arguments = ["--select=spin".into(), "--view".into(), command, outcome.folder()];
    let mut screen = run("perfetto_ui.py", arguments).remove(0);
    let mut take = |key| screen.as_object_mut().unwrap().remove(key).unwrap();
    let (tracks, details) = (take("tracks"), take("details"));
    assert_eq!(screen, whole_import(&[json_of(&outcome)]));

    let names = Vec::from_iter(tracks.as_array().unwrap().iter().map(|it| it.as_str().unwrap()));
    let [gpu, stream, .., program, _, _, _, memory] = names[..] else { panic!("{names:?}") };
    let expected = ["known-work (rank 3)", "GPU:0 bytes allocated", "GPU 0: Simulated GPU"];
    assert_eq!([program, memory, gpu], expected);
    assert!(stream.starts_with("stream "), "{names:?}");
    let (args, flows) = details.as_str().unwrap().split_once("Preceding Flows").unwrap();
    assert!(flows.contains("cuLaunchKernel"), "{details}");
    assert!([args, flows].concat().contains("registers per thread"), "{details}");
}
