//! The trace of a job with many threads, streams and devices is all that CUPTI emitted.

use std::collections::{BTreeMap, BTreeSet};

use kerntape_tests::trace::{Event, Trace};
use kerntape_tests::{Job, Outcome};
use serde_json::{Value, json};
use xtask::cuda::{RELEASES, Release};

const JOB: &str = "--threads 4 --streams 2 --devices 2 --launches 300 --all --graph-replays 5";

/// By CUPTI's numbers.
const COPY_KINDS: [&str; 11] =
    ["", "HtoD", "DtoH", "HtoA", "AtoH", "AtoA", "AtoD", "DtoA", "DtoD", "HtoH", "PtoP"];
const MEMORY_KINDS: [&str; 4] = ["", "Pageable", "Pinned", "Device"];
const WAIT_KINDS: [&str; 5] =
    ["", "Event Sync", "Stream Wait Event", "Stream Sync", "Context Sync"];

/// The job's calls that explain time, by a part of their names.
const EXPLAINING: [&str; 9] = [
    "Launch",
    "Memcpy",
    "Memset",
    "Synchronize",
    "WaitEvent",
    "alloc",
    "Alloc",
    "Free",
    "ModuleLoad",
];

fn record(release: Release, with_runtime: bool) -> Outcome {
    let job = Job::program("known-work", JOB).cupti(release).with_ledger();
    (job.env("CUDA_SIM_DEVICES", "2").env("CUDA_SIM_FIRST_CORRELATION", "4294966000"))
        .env("CUDA_SIM_RUNTIME_API", u8::from(with_runtime).to_string())
        .succeed()
}

/// A line of the ledger in the trace's words, or `None` if it is a call that the agent leaves out.
fn expected(line: &Value) -> Option<Value> {
    let label = |labels: &[&'static str], key: &str| labels[line[key].as_u64().unwrap() as usize];
    let mut args = json!({"correlation": line["correlation"]});
    let mut copy = |pairs: &[(&str, &str)]| {
        pairs.iter().for_each(|&(arg, field)| args[arg] = line[field].clone());
    };
    if line["device"].is_u64() {
        copy(&[("device", "device"), ("context", "context"), ("stream", "stream")]);
    }
    if line["graph"].as_u64() > Some(0) {
        copy(&[("graph id", "graph"), ("graph node id", "graph_node")]);
    }
    let (category, name) = match line["kind"].as_str().unwrap() {
        "kernel" => {
            copy(&[("grid", "grid"), ("block", "block"), ("registers per thread", "registers")]);
            let [fixed, dynamic] = ["static_shared", "dynamic_shared"].map(|k| line[k].as_u64());
            if dynamic > Some(0) {
                copy(&[("dynamic shared memory", "dynamic_shared")]);
            }
            args["shared memory"] = (fixed.unwrap() + dynamic.unwrap()).into();
            ("kernel", trace_model::demangle(line["name"].as_str().unwrap()).into_owned())
        }
        kind @ ("memcpy" | "peer_copy") => {
            copy(&[("bytes", "bytes")]);
            if kind == "peer_copy" {
                copy(&[("fromDevice", "src_device"), ("fromContext", "src_context")]);
                copy(&[("toDevice", "dst_device"), ("toContext", "dst_context")]);
            }
            let [from, to] = ["src_kind", "dst_kind"].map(|key| label(&MEMORY_KINDS, key));
            ("gpu_memcpy", format!("Memcpy {} ({from} -> {to})", label(&COPY_KINDS, "copy_kind")))
        }
        "memset" => {
            copy(&[("bytes", "bytes"), ("value", "value")]);
            ("gpu_memset", format!("Memset ({})", label(&MEMORY_KINDS, "memory_kind")))
        }
        "sync" => {
            copy(&[("context", "context"), ("stream", "stream")]);
            if line["event"] != u32::MAX {
                copy(&[("wait_on_cuda_event_id", "event")]);
            }
            ("cuda_sync", label(&WAIT_KINDS, "sync_type").to_owned())
        }
        "memory" => {
            let sign = if line["operation"] == 1 { 1 } else { -1 };
            let bytes = sign * line["bytes"].as_i64().unwrap();
            let figures =
                json!([line["start"], line["thread"], line["device"], line["address"], bytes]);
            return (label(&MEMORY_KINDS, "memory_kind") == "Device").then_some(figures);
        }
        domain => {
            copy(&[("cbid", "cbid"), ("thread", "thread")]);
            let name = line["name"].as_str().unwrap().split('_').next().unwrap();
            EXPLAINING.iter().chain(&["GraphInstantiate"]).find(|part| name.contains(*part))?;
            (if domain == "runtime" { "cuda_runtime" } else { "cuda_driver" }, name.to_owned())
        }
    };
    Some(json!([line["start"], line["end"], category, name, args]))
}

/// A slice without what the agent derives, and CUPTI never said.
fn observed(event: &Event, trace: &Trace) -> Value {
    let mut args = event.args.as_object().unwrap().clone();
    let derived = ["per SM", "occupancy", "bandwidth", "inDevice", "inContext", "cuda_sync_kind"];
    args.retain(|key, _| !derived.iter().any(|part| key.contains(part)));
    match event.cat.as_str() {
        "cuda_sync" => drop(args.remove("device")),
        "cuda_runtime" | "cuda_driver" => drop(args.entry("thread").or_insert(event.tid.into())),
        _ => assert_eq!(args["device"], event.pid),
    }
    let start = trace.base_time_nanoseconds + event.ts as u64;
    json!([start, start + event.dur as u64, event.cat, event.name, args])
}

fn sorted(events: impl Iterator<Item = Value>) -> Vec<String> {
    let mut events: Vec<String> = events.map(|event| event.to_string()).collect();
    events.sort();
    events
}

fn slices(trace: &Trace) -> Vec<String> {
    let allocations = trace.in_order("cpu_instant_event").into_iter().map(|event| {
        let (time, args) = (trace.base_time_nanoseconds + event.ts as u64, &event.args);
        json!([time, event.tid, args["Device Id"], args["Addr"], args["Bytes"]])
    });
    sorted(trace.slices().map(|event| observed(event, trace)).chain(allocations))
}

#[track_caller]
fn assert_same(observed: &[String], expected: &[String], case: &str) {
    for (observed, expected) in observed.iter().zip(expected) {
        assert_eq!(observed, expected, "{case}");
    }
    assert_eq!(observed.len(), expected.len(), "{case}");
}

#[test]
fn on_every_release_the_trace_equals_the_ledger() {
    for (release, with_runtime) in RELEASES.into_iter().flat_map(|r| [(r, false), (r, true)]) {
        let outcome = record(release, with_runtime);
        let (trace, ledger) = (outcome.trace(), outcome.ledger());
        let expected = sorted(ledger.iter().filter_map(expected));
        assert_same(&slices(&trace), &expected, &format!("{release}, runtime: {with_runtime}"));
        assert_eq!(trace.kerntape["filtered_records"], ledger.len() - expected.len());
        assert_eq!(outcome.summary()[0]["lost_records"], 0);

        let kinds: BTreeSet<_> = ledger.iter().map(|line| line["kind"].as_str().unwrap()).collect();
        assert_eq!(kinds.len(), 7 + usize::from(with_runtime), "{kinds:?}");
        assert!(trace.count("kernel") > 2400);
    }
}

#[test]
fn the_tape_exports_to_the_trace_written_at_exit() {
    let outcome = record(Release::DEFAULT, true);
    outcome.kerntape("export out -o exported.json");
    let (exported, at_exit) = (Trace::read(&outcome.root().join("exported.json")), outcome.trace());
    assert_same(&slices(&exported), &slices(&at_exit), "export");
    assert_eq!(exported.kerntape, at_exit.kerntape);
    assert_eq!(exported.device_properties, at_exit.device_properties);
}

#[test]
fn an_arrow_joins_each_piece_of_work_to_its_launch() {
    let trace = record(Release::DEFAULT, true).trace();
    let place = |event: &Event| (event.pid, event.tid, event.ts);
    let ends = |phase: &str| -> BTreeMap<u64, _> {
        let ends = trace.trace_events.iter().filter(|event| event.ph == phase);
        ends.map(|event| (event.id, place(event))).collect()
    };
    let (starts, finishes) = (ends("s"), ends("f"));
    let correlation = |event: &Event| event.args["correlation"].as_u64().unwrap();
    let (calls, work): (Vec<_>, Vec<_>) = trace.slices().partition(|e| e.args["cbid"].is_u64());
    let calls: BTreeSet<_> = calls.iter().map(|call| (place(call), correlation(call))).collect();

    let mut arrows: Vec<_> = finishes.iter().map(|(id, &end)| (end, id & 0xffff_ffff)).collect();
    let mut work: Vec<_> = work.iter().map(|event| (place(event), correlation(event))).collect();
    arrows.sort();
    work.sort();
    assert!(arrows == work, "{} arrows for {} events", arrows.len(), work.len());
    assert!(starts.keys().eq(finishes.keys()));
    assert!(starts.iter().all(|(id, &start)| calls.contains(&(start, id & 0xffff_ffff))));
}

#[test]
fn threads_devices_and_kernels_are_described() {
    let trace = record(Release::DEFAULT, false).trace();
    let names = trace.kerntape["thread_names"].as_object().unwrap();
    let names: BTreeSet<_> = names.values().map(|name| name.as_str().unwrap()).collect();
    assert_eq!(names, ["known-work", "worker-0", "worker-1", "worker-2", "worker-3"].into());

    let [first, second] = &trace.device_properties[..] else { panic!("not two devices") };
    assert_eq!(first["name"], "Simulated GPU");
    assert_ne!(first["uuid"], second["uuid"]);

    let kernels = || trace.slices().filter(|event| event.cat == "kernel");
    assert!(kernels().any(|kernel| kernel.name.contains('<')), "a template is demangled");
    let big = kernels().find(|kernel| kernel.args["shared memory"] == 64 << 10).unwrap();
    assert!(big.args["warps per SM"].as_f64() > Some(0.0));
    assert!(big.args["est. achieved occupancy %"].is_u64());
}
