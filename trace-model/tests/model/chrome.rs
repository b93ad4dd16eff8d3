use kerntape_trace_model::tree::{Bounds, Builder};
use kerntape_trace_model::*;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::every_kind::{self, AWKWARD_NAME};
use crate::facts::{assert_same, sorted};
use crate::jobs::{self, EPOCH, job, schedule};
use crate::trace::{self, Trace};

fn trace_of_every_kind(process: &ProcessInfo) -> Trace {
    let mut dictionary = Dictionary::default();
    let window = Builder::build(every_kind::events(&mut dictionary), &dictionary);
    Trace::of(process, &dictionary, &[window])
}

fn assert_no_partial_overlap(trace: &Trace) {
    for a in trace.slices() {
        for b in trace.slices().filter(|b| b.track() == a.track()) {
            assert!(!(a.start < b.start && b.start < a.end && a.end < b.end), "{a:?} {b:?}");
        }
    }
}

#[test]
fn host_events_keep_all_their_fields() {
    let trace = trace_of_every_kind(&every_kind::process());
    let check = |category, name, start, length: Option<u64>, args: Value| {
        let event = trace.only(category, name);
        let (start, track) = (EPOCH + start, (4242, 11));
        let end = length.map_or(UNFINISHED, |length| start + length);
        assert_eq!((event.start, event.end, event.track()), (start, end, track));
        assert_eq!(event.json["args"], args);
    };
    check("user_annotation", AWKWARD_NAME, 0, None, json!({}));
    check("user_annotation", "Dataloader", 10_010, Some(5), json!({"type": "Dataloader"}));
    check("cpu_op", "OperatorInner", 10_080, Some(5), json!({"type": "OperatorInner"}));
    check("python_function", "PythonFunction", 10_170, Some(5), json!({}));
    let args = json!({"cbid": 211, "correlation": u32::MAX});
    check("cuda_runtime", "cudaLaunchKernel", 2000, Some(333), args);
    check("cuda_driver", "cuMemcpyHtoD", 3000, Some(333), json!({"cbid": 276, "correlation": 0}));

    let mut args = json!({
        "input_shapes": {"X": [[-1, 2], []]},
        "input_dtypes": {"X": ["int8", "float32"]},
        "callstack": "File \"train.py\", line 3\n",
    });
    check("cpu_op", "matmul", 1000, Some(8001), args.clone());
    (args["op_id"], args["attributes"]) = (json!(77), json!({"transpose": "true"}));
    check("op_supplement", "matmul_v2", 1600, None, args);

    let args = json!({
        "type": "ReservedFree", "place": "GPU:1", "Device Type": 1, "Device Id": 1,
        "Addr": u64::MAX - 1, "Bytes": -(5i64 << 30),
        "Total Allocated": 6u64 << 30, "Total Reserved": 7u64 << 30,
        "Peak Allocated": 8u64 << 30, "Peak Reserved": 9u64 << 30,
    });
    check("cpu_instant_event", "[memory]", 1500, None, args);
}

#[test]
fn device_events_keep_all_their_fields() {
    let trace = trace_of_every_kind(&every_kind::process());
    let check = |category, name, start, length, mut args: Value| {
        let event = trace.only(category, name);
        assert_eq!((event.start, event.end), (EPOCH + start, EPOCH + start + length));
        (args["device"], args["context"], args["stream"]) = (json!(1), json!(2), json!(7));
        assert_eq!(event.json["args"], args);
        let track = if category == "cuda_sync" { "stream 7 waits" } else { "stream 7" };
        assert_eq!(trace.metadata("thread_name", event.track())["name"], track);
    };
    let args = json!({
        "correlation": u32::MAX, "graph id": 8, "graph node id": 1u64 << 35,
        "grid": [66, 4, 3], "block": [32, 4, 2], "registers per thread": 40,
        "shared memory": 100 << 10, "dynamic shared memory": 98 << 10,
        "local memory per thread": 16, "local memory total": 5u64 << 32,
        "queued": EPOCH + 2100, "submitted": EPOCH + 2200, "completed": EPOCH + 5100,
        "blocks per SM": 6.0, "warps per SM": 48.0, "est. achieved occupancy %": 25,
    });
    check("kernel", "gemm(float*)", 4000, 1001, args);
    let args = json!({"correlation": 0, "bytes": 5e9 as u64, "memory bandwidth (GB/s)": 2.5e6});
    check("gpu_memcpy", "Memcpy HtoD (Pinned -> Device)", 6000, 2000, args);
    let args = json!({
        "correlation": 5, "bytes": 8, "memory bandwidth (GB/s)": 0.0,
        "copy kind": "PtoP", "src kind": "Pinned", "dst kind": "Device",
        "fromDevice": 3, "fromContext": 4, "inDevice": 1, "inContext": 2,
        "toDevice": 5, "toContext": 6,
    });
    check("gpu_memcpy", "MEMCPY_PtoP", 9000, 0, args);
    let args = json!({
        "bytes": 6e9 as u64, "memory bandwidth (GB/s)": 6e6,
        "memory kind": "Managed", "value": u32::MAX,
    });
    check("gpu_memset", "MEMSET", 10_000, 1000, args);
    let args =
        json!({"correlation": 6, "cuda_sync_kind": "Event Sync", "wait_on_cuda_event_id": 9});
    check("cuda_sync", "Event Sync", 10_500, 900, args);
    check("cuda_graph", "graph 8", 12_000, 7, json!({"correlation": 7, "graph id": 8}));

    let hung = &trace.only("kernel", "hung").json;
    assert_eq!((&hung["ph"], hung.get("dur")), (&json!("B"), None));
    assert_eq!(hung["args"]["unfinished"], true);
}

#[test]
fn the_header_restates_the_process() {
    let process = every_kind::process();
    let trace = trace_of_every_kind(&process);
    let top = &trace.top;
    assert_eq!(top["distributedInfo"], json!({"rank": 3, "world_size": 8}));
    assert_eq!((&top["host_name"], &top["span_index"]), (&json!("node-7"), &json!("2")));
    assert_eq!(top["deviceProperties"][0]["numSms"], 132);
    let mut own = top["kerntape"].clone();
    (own["devices"], own["extra"]) = (top["deviceProperties"].clone(), top["ExtraInfo"].clone());
    own["span_index"] = json!(2);
    assert_eq!(serde_json::from_value::<ProcessInfo>(own).unwrap(), process);

    assert_eq!(trace.metadata("process_name", (4242, 0))["name"], "python3 (rank 3)");
    assert_eq!(trace.metadata("process_name", (1, 0))["name"], "GPU 1: Some GPU");
    assert_eq!(trace.metadata("thread_name", (4242, 11))["name"], "thread 11 (main)");
    // HTA's pattern for the rank needs the space.
    assert!(trace::text(&process, &Dictionary::default(), &[]).contains("\"rank\": 3"));
}

#[test]
fn a_process_id_that_is_also_a_device_id_keeps_its_own_tracks() {
    let trace = trace_of_every_kind(&ProcessInfo { pid: 1, ..every_kind::process() });
    assert_eq!(trace.only("cpu_op", "matmul").track(), (1, 11));
    let (gpu, _) = trace.only("kernel", "hung").track();
    assert_eq!(trace.metadata("process_labels", (gpu, 0))["labels"], "GPU 1");
}

#[test]
fn open_spans_that_begin_inside_a_call_share_one_extra_lane() {
    let mut dictionary = Dictionary::default();
    let (mut builder, mut windows) = (Builder::default(), Vec::new());
    for number in 0..5 {
        let start = jobs::launch_time(number) + 5;
        let span = jobs::span("range", start, start + 92, &mut dictionary);
        builder.push(jobs::launches(number..number + 1, "kernel", &mut dictionary));
        builder.push(jobs::spans([span.opened()]));
        windows.push(builder.seal(span.end - 1, &dictionary));
        builder.push(jobs::spans([span]));
    }
    windows.push(builder.finish(&dictionary));
    let trace = Trace::of(&every_kind::process(), &dictionary, &windows);
    let ranges = trace.slices().filter(|slice| slice.json["name"] == "range");
    let lanes: Vec<_> = ranges.map(|e| &trace.metadata("thread_name", e.track())["name"]).collect();
    assert_eq!(lanes, ["thread 1, overlap 1"; 5]);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn every_slice_is_written_once_and_none_partly_overlap(job in job(), schedule in schedule(true)) {
        let mut dictionary = Dictionary::default();
        let events = job.events(&mut dictionary);
        let windows = schedule.windows(&events, Bounds::default(), &dictionary);
        let trace = Trace::of(&every_kind::process(), &dictionary, &windows);
        assert_no_partial_overlap(&trace);

        let recorded = trace.slices().filter(|slice| slice.json["args"]["inferred"].is_null());
        let written = recorded.filter(|slice| slice.json["cat"] != "gpu_user_annotation").map(|slice| {
            let args = &slice.json["args"];
            let home = args.get("stream").or(args.get("thread")).unwrap_or(&slice.json["tid"]);
            (slice.text("name"), slice.start, slice.end, home.as_u64().unwrap())
        });
        let spans = events.spans.iter().map(|e| (e.name, e.start, e.end, e.thread));
        let calls = events.calls.iter().map(|e| (dictionary[e.api].name, e.start, e.end, e.thread));
        let device = events.device.iter().map(|e| {
            (dictionary[e.work].name, e.start, e.end, dictionary[e.work].stream.into())
        });
        let given = spans.chain(calls).chain(device);
        let given = given.map(|(name, start, end, home)| (&dictionary[name], start, end, home));
        assert_same(&sorted(written), &sorted(given));
        prop_assert_eq!(trace.phase(&["i"]).count(), events.memory.len() + events.supplements.len());
    }

    #[test]
    fn an_arrow_joins_each_launch_to_each_piece_of_its_work(job in job(), schedule in schedule(true)) {
        let mut dictionary = Dictionary::default();
        let events = job.events(&mut dictionary);
        let windows = schedule.windows(&events, Bounds::default(), &dictionary);
        let trace = Trace::of(&every_kind::process(), &dictionary, &windows);
        let arrows = trace.arrows();
        let is_launched = |e: &&DeviceEvent| events.calls.iter().any(|c| Some(c.correlation) == e.correlation);
        prop_assert_eq!(arrows.len(), events.device.iter().filter(is_launched).count());
        for &(from, to) in &arrows {
            let correlation = from.json["id"].as_u64().unwrap() as u32;
            for (end, category) in [(from, "cuda_runtime"), (to, "kernel")] {
                let mut slices = trace.slices().filter(|slice| slice.begins_with(end));
                prop_assert!(slices.any(|s| s.json["cat"] == category && s.json["args"]["correlation"] == correlation));
            }
            let twins = arrows.iter().filter(|(s, _)| s.json["id"] == from.json["id"] && s.start == from.start);
            prop_assert_eq!(twins.count(), 1);
        }
    }

    #[test]
    fn any_name_and_time_comes_back_exactly(name in "(?s).*", a in 0..UNFINISHED, b in 0..UNFINISHED) {
        let mut dictionary = Dictionary::default();
        let span = jobs::span(&name, a.min(b), a.max(b), &mut dictionary);
        let process = ProcessInfo { thread_names: [(1, name.clone())].into(), ..every_kind::process() };
        let trace = Trace::of(&process, &dictionary, &[Builder::build(jobs::spans([span]), &dictionary)]);
        let slice = trace.only("user_annotation", &name);
        prop_assert_eq!((slice.start, slice.end), (span.start, span.end));
        prop_assert_eq!(&trace.metadata("thread_name", slice.track())["name"], &format!("thread 1 ({name})"));
    }
}
