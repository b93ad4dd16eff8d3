//! What other tools' traces do, each on a small trace of our own.

use kerntape_inspect::chrome::{self, Process};
use kerntape_inspect::{ALL_TIME, Keep};
use serde_json::{Value, json};
use trace_model::tape::{self, Tape};
use trace_model::tree::Window;
use trace_model::{
    ApiDomain, CopyKind, Detail, Dictionary, Events, Kernel, Memcpy, MemoryEventKind, MemoryKind,
    Memset, Peers, SpanKind, UNFINISHED, WaitKind, Work,
};

use crate::common::{chrome_json, gzip, read, refusal, segments, spans, works};

/// In Kineto's own layout, with the keys that older releases put last.
pub const KINETO: &str = include_str!("../samples/kineto.json");
/// In the array form, with no categories that we know.
pub const PLAIN: &str = include_str!("../samples/plain.json");
const BASE: u64 = 1_700_000_000_000_000_000;

fn slice(category: &str, name: &str, pid: u64, args: Value) -> Value {
    json!({"ph": "X", "cat": category, "name": name, "pid": pid, "tid": 7, "ts": 1, "dur": 2, "args": args})
}

fn read_events(events: Value) -> Process {
    read(json!({"traceEvents": events}).to_string())
}

#[test]
fn a_kineto_trace_gives_its_events_and_nothing_derived() {
    let process = read(KINETO);
    let Process { info, dictionary, events, .. } = &process;
    assert_eq!((info.pid, info.rank, info.world_size), (40, Some(3), Some(8)));
    assert_eq!((&*info.host, info.complete, info.start_ns), ("node", true, BASE + 10_001));
    assert_eq!((&*info.devices[0].name, info.devices[0].num_sms), ("Test GPU", 4));
    assert_eq!(info.thread_names, [(41, "loader".to_owned())].into());
    assert_eq!(events.len(), 3);
    assert_eq!(spans(&process), [("aten::mm", BASE + 10_001, BASE + 19_501)]);

    let (call, api) = (events.calls[0], dictionary[events.calls[0].api]);
    assert_eq!((call.thread, call.correlation), (41, 5));
    assert_eq!((api.domain, api.callback_id), (ApiDomain::Driver, 307));

    let (kernel, work) = (events.device[0], works(&process)[0]);
    assert_eq!((kernel.start, kernel.end), (BASE + 14_250, BASE + 16_010));
    assert_eq!((kernel.correlation, &dictionary[work.name]), (Some(5), "gemm<\"é\">"));
    let shape = Kernel {
        grid: [8, 2, 1],
        block: [128, 1, 1],
        registers_per_thread: 32,
        static_shared_memory: 2048,
        ..Kernel::default()
    };
    assert_eq!((work.device, work.context, work.stream), (0, 1, 7));
    assert_eq!(work.detail, Detail::Kernel(shape));
}

#[test]
fn however_it_was_saved_a_trace_reads_the_same() {
    let parsed: Value = serde_json::from_str(KINETO).unwrap();
    let (first, second) = KINETO.as_bytes().split_at(500);
    let marked = format!("\u{feff}{KINETO}").into_bytes();
    let expected = read(KINETO);
    for (form, bytes) in [
        ("sorted keys, one line", parsed.to_string().into_bytes()),
        ("indented, CRLF", format!("{parsed:#}\n").replace('\n', "\r\n").into_bytes()),
        ("byte order mark", marked.clone()),
        ("gzip", gzip(&marked)),
        ("two gzip members", [gzip(first), gzip(second)].concat()),
        ("Python's floats", KINETO.replace("[8, 2,", "[8.0, 2e0,").replace("4e0", "NaN").into()),
        ("limits as floats", KINETO.replace("\"numSms\": 4", "\"numSms\": 4.0").into()),
        ("limits in quotes", KINETO.replace("\"id\": 0", "\"id\": \"0\"").into()),
        ("unknown limits", KINETO.replace("\"id\": 0", "\"id\": 0, \"warpSize\": null").into()),
        ("ids in quotes", KINETO.replace(": 41", ": \"41\"").replace(": 40", ": \"40\"").into()),
    ] {
        let process = read(bytes);
        assert_eq!((&process.info, &process.events), (&expected.info, &expected.events), "{form}");
        assert_eq!(works(&process), works(&expected), "{form}");
    }
}

#[test]
fn args_are_kept_in_json_and_on_tape() {
    let original = read_events(json!([
        slice("cpu_op", "aten::mm", 40, json!({"Input Dims": [[2, 3]], "Ev Idx": 1})),
        slice("cuda_runtime", "hipMalloc", 40, json!({"correlation": 1, "size": "64"})),
        slice("kernel", "nccl", 0, json!({"stream": 7, "Collective name": "allreduce"})),
        slice(
            "kernel",
            "nccl",
            0,
            json!({"stream": 7, "Collective name": "send", "correlation": 1})
        ),
    ]));
    let expected = json!([{"Input Dims": [[2, 3]]}, {"size": "64"},
        {"Collective name": "allreduce"}, {"Collective name": "send"}]);
    let args = |dictionary: &Dictionary, events: &Events| {
        let ids = (events.spans.iter().map(|span| span.fields))
            .chain(events.calls.iter().map(|call| dictionary[call.api].args))
            .chain(events.device.iter().map(|event| dictionary[event.work].args));
        json!(ids.map(|id| dictionary.args(id)).collect::<Vec<_>>())
    };
    let Process { info, dictionary, events, .. } = original;
    assert_eq!(args(&dictionary, &events), expected);

    let text = String::from_utf8(chrome_json(&info, &dictionary, &events)).unwrap();
    assert!(text.contains(r#""args":{"Input Dims":[[2,3]]}"#), "{text}");
    let again = read(text);
    assert_eq!(args(&again.dictionary, &again.events), expected);

    let (bytes, mut found) = (segments(&info, &dictionary, &[events]), Vec::new());
    let collect = |dictionary: &Dictionary, window: &Window| {
        found.push(args(dictionary, window.events()));
        Ok::<_, tape::Error>(())
    };
    Tape::open([&*bytes[0]]).unwrap().windows(ALL_TIME, collect).unwrap();
    assert_eq!(found, [expected]);
}

#[test]
fn names_by_convention_give_a_span_its_kind() {
    for (category, name, kind) in [
        ("user_annotation", "ProfilerStep#12", SpanKind::ProfileStep),
        ("Operator", "ProfilerStep#0", SpanKind::ProfileStep),
        (
            "Operator",
            "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__",
            SpanKind::Dataloader,
        ),
        ("user_annotation", "Optimizer.step#SGD.step", SpanKind::Optimization),
        ("user_annotation", "nccl:all_reduce", SpanKind::Communication),
        ("user_annotation", "ProfilerStep#mine", SpanKind::UserDefined),
        ("python_function", "ProfilerStep#1", SpanKind::PythonFunction),
    ] {
        let process = read_events(json!([slice(category, name, 40, json!({}))]));
        assert_eq!(process.events.spans[0].kind, kind, "{name}");
    }
}

#[test]
fn epoch_times_keep_their_nanoseconds() {
    let process = read(r#"[{"ph": "X", "name": "a", "ts": 1712195495505582.988, "dur": 0.001}]"#);
    assert_eq!(spans(&process), [("a", 1_712_195_495_505_582_988, 1_712_195_495_505_582_989)]);
}

#[test]
fn negative_times_without_a_base_move_the_trace_later() {
    let process = read(
        r#"[{"ph": "X", "name": "a", "ts": -2, "dur": 1}, {"ph": "X", "name": "b", "ts": -0.001, "dur": 0}]"#,
    );
    assert_eq!(spans(&process), [("a", 0, 1000), ("b", 1999, 1999)]);
}

#[test]
fn the_categories_from_before_2022_are_known() {
    let process = read_events(json!([
        slice("Operator", "aten::add", 40, json!({})),
        slice("Runtime", "cudaLaunchKernel", 40, json!({"cbid": 211, "correlation": 1})),
        {"ph": "X", "cat": "Kernel", "name": "k", "pid": 2, "tid": "stream 9", "ts": 1, "dur": 0},
        slice("Memcpy", "Memcpy DtoH (Device -> Pinned)", 2, json!({"bytes": 4})),
        slice("Memset", "Memset (Device)", 2, json!({"bytes": 8})),
        {"ph": "i", "name": "[memory]", "pid": 40, "tid": 7, "ts": 1, "args": {"Device Type": 0, "Bytes": -4}},
    ]));
    let Process { dictionary, events, .. } = &process;
    assert_eq!(events.spans[0].kind, SpanKind::Operator);
    assert_eq!(dictionary[events.calls[0].api].domain, ApiDomain::Runtime);
    let [kernel, copy, memset] = works(&process).try_into().unwrap();
    assert_eq!((kernel.device, kernel.stream), (2, 9));
    assert_eq!((events.device[0].duration(), events.device[0].correlation), (Some(0), None));
    let (source, destination) = (MemoryKind::Device, MemoryKind::Pinned);
    let kind = CopyKind::DeviceToHost;
    assert_eq!(
        copy.detail,
        Detail::Memcpy(Memcpy { bytes: 4, kind, source, destination, peers: None })
    );
    assert_eq!(memset.detail, Detail::Memset(Memset { bytes: 8, memory: source, value: 0 }));
    let freed = events.memory[0];
    assert_eq!((freed.kind, &dictionary[freed.place]), (MemoryEventKind::Free, "CPU"));
}

#[test]
fn a_peer_copy_is_on_the_device_that_did_it() {
    let args = json!({"fromDevice": 1, "inDevice": 2, "toDevice": 3, "fromContext": 4,
        "inContext": 5, "toContext": 6, "bytes": 5_u64 << 30});
    let process =
        read_events(json!([slice("gpu_memcpy", "Memcpy PtoP (Device -> Device)", 0, args)]));
    let Work { device: 2, context: 5, detail: Detail::Memcpy(copy), .. } = works(&process)[0]
    else {
        panic!("{:?}", works(&process));
    };
    let peers = Peers {
        source_device: 1,
        source_context: 4,
        destination_device: 3,
        destination_context: 6,
    };
    assert_eq!((copy.kind, copy.bytes, copy.peers), (CopyKind::PeerToPeer, 5 << 30, Some(peers)));
}

#[test]
fn rocm_has_stream_0_and_numbers_in_quotes() {
    let process = read_events(json!([
        slice("cuda_runtime", "hipMemcpy", 40, json!({"stream": "0x0", "cid": 1, "correlation": 9})),
        slice("gpu_memcpy", "Memcpy HtoD (Host -> Device)", 2, json!({"stream": 0, "bytes": "16"})),
        {"ph": "i", "cat": "cpu_instant_event", "name": "[memory]", "pid": 40, "tid": 7, "ts": 1,
         "args": {"Device Type": 6, "Device Id": 1, "Bytes": 512, "Total Allocated": 1024}},
    ]));
    let Work { stream: 0, detail: Detail::Memcpy(copy), .. } = works(&process)[0] else {
        panic!("{:?}", works(&process));
    };
    assert_eq!((copy.kind, copy.bytes), (CopyKind::HostToDevice, 16));
    assert_eq!(process.events.calls[0].correlation, 9);
    let allocated = process.events.memory[0];
    assert_eq!(
        (&process.dictionary[allocated.place], allocated.current_allocated),
        ("GPU:1", 1024)
    );
}

#[test]
fn a_wait_on_the_whole_context_has_no_stream() {
    for stream in [4_294_967_295_i64, -1] {
        let process =
            read_events(json!([slice("cuda_sync", "Context Sync", 0, json!({"stream": stream}))]));
        let wait = works(&process)[0];
        assert_eq!((wait.stream, wait.detail), (Work::NO_STREAM, Detail::Wait(WaitKind::Context)));
    }
}

#[test]
fn work_with_no_length_is_unfinished_and_with_no_time_is_lost() {
    let process = read(
        r#"[{"ph": "X", "cat": "kernel", "ts": 1}, {"ph": "X", "cat": "kernel", "ts": 1, "dur": -1},
            {"ph": "X", "cat": "kernel", "ts": 1, "dur": 18446744073709551.615},
            {"ph": "X", "cat": "kernel", "ts": null, "dur": 1}]"#,
    );
    assert_eq!(process.events.device.iter().map(|e| e.end).collect::<Vec<_>>(), [UNFINISHED; 3]);
    assert_eq!(process.info.losses.no_timestamp, 1);
}

#[test]
fn begins_and_ends_pair_up_on_each_thread() {
    let process = read(
        r#"[{"ph": "E", "tid": "io", "ts": 0}, {"ph": "B", "name": "outer", "tid": "io", "ts": 1},
            {"ph": "B", "name": "other", "tid": "main", "ts": 2},
            {"ph": "B", "name": "inner", "tid": "io", "ts": 3},
            {"ph": "E", "tid": "io", "ts": 4}, {"ph": "E", "tid": "io", "ts": 5},"#,
    );
    let expected = [("outer", 1000, 5000), ("other", 2000, UNFINISHED), ("inner", 3000, 4000)];
    assert_eq!(spans(&process), expected);
    assert_eq!(process.info.thread_names[&process.events.spans[1].thread], "main");
    assert!(!process.info.complete);
}

#[test]
fn python_threads_under_pid_0_belong_to_the_process() {
    let wait = slice("python_function", "wait", 0, json!({}));
    for own in ["cuda_runtime", "cpu_op"] {
        let process = read_events(json!([wait, slice(own, "own", 40, json!({}))]));
        assert_eq!((process.info.pid, process.events.len()), (40, 2));
    }
}

#[test]
fn work_goes_to_the_process_that_launched_it() {
    let call = |pid, id: u32| slice("cuda_runtime", "launch", pid, json!({"correlation": id}));
    let kernel = |name, gpu, id: u32| slice("kernel", name, gpu, json!({"correlation": id}));
    let events = json!([
        call(40, 1),
        call(40, 3),
        call(50, 2),
        call(50, 3),
        kernel("a", 0, 1),
        kernel("shared id", 0, 3),
        kernel("b", 1, 2),
        kernel("no launch", 1, 9),
    ]);
    let processes = chrome::read(events.to_string().as_bytes()).unwrap();
    let found: Vec<(u64, Vec<&str>)> = (processes.iter())
        .map(|p| (p.info.pid, works(p).iter().map(|work| &p.dictionary[work.name]).collect()))
        .collect();
    assert_eq!(found, [(40, vec!["a", "shared id"]), (50, vec!["b", "no launch"])]);
}

#[test]
fn a_name_that_is_not_utf8_is_kept() {
    let process = read(b"[{\"ph\": \"X\", \"name\": \"caf\xe9\\n\", \"ts\": 0, \"dur\": 0}]");
    assert_eq!(spans(&process), [("caf\u{fffd}\n", 0, 0)]);
}

#[test]
fn other_formats_are_refused_by_name() {
    for (bytes, expected) in [
        (&b"PK\x03\x04"[..], "a zip archive"),
        (&gzip(&gzip(b"[]")), "gzipped twice"),
        (br#"{"learning_rate": 0.1}"#, "no `traceEvents`"),
        (br#"[{"loss": 2}]"#, "no `traceEvents`"),
        (b"[rank0]: starting", "not a tape or a trace"),
        (b"", "empty"),
    ] {
        assert!(refusal(bytes).contains(expected), "{}", refusal(bytes));
    }
}

#[test]
fn async_events_instants_and_counters_are_read() {
    let process = read(PLAIN);
    let expected = [
        ("frame", 1000, 8000),
        ("fetch", 2000, 5000),
        ("fetch", 3000, 9000),
        ("headers", 4000, 4000),
        ("vsync", 6000, 6000),
        ("heap free", 7000, 7000),
        ("heap used", 7000, 7000),
    ];
    assert_eq!(spans(&process), expected);
    let all = &process.events.spans;
    let lane = |row: usize| &*process.info.thread_names[&all[row].thread];
    assert_eq!([1, 2, 3].map(lane), ["async 0", "async 1", "async 0"]);
    let args = [0, 5, 6].map(|row| json!(process.dictionary.args(all[row].fields)));
    assert_eq!(args, [json!({"n": 1, "ok": true}), json!({"value": 3}), json!({"value": 12.5})]);
    assert_eq!([4, 5].map(|row| all[row].kind), [SpanKind::Mark, SpanKind::Counter]);
}

#[test]
fn names_that_were_not_escaped_are_taken_as_they_stand() {
    let names =
        [r#"say "hi""#, r"C:\users\x", "two\nlines\t", r#"{"a": 1, "b": "c"}"#, r"end\", "\""];
    for name in names {
        let process = read(KINETO.replace("aten::mm", name));
        assert_eq!((spans(&process)[0].0, process.events.len()), (name, 3));
    }
}

#[test]
fn figures_that_json_lacks_spoil_nothing() {
    for figure in ["inf", "-inf", "nan", "-nan", "NaN", "Infinity", ""] {
        let process = read(KINETO.replace("4e0", figure));
        assert_eq!(process.events, read(KINETO).events, "{figure}");
    }
}

#[test]
fn a_format_that_needs_its_own_tool_gets_the_command() {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes, command) in [
        (
            "my run.nsys-rep",
            &b"NVIDIA Tegra Profiler Report 1"[..],
            "nsys export --type sqlite --output '",
        ),
        ("a.xplane.pb", b"\x0a\x80\x01\x08\x01\x12\x09/host:CPU", "pip install xprof"),
    ] {
        let path = folder.path().join(name);
        std::fs::write(&path, bytes).unwrap();
        let message = kerntape_inspect::open(&[&path]).err().unwrap().to_string();
        assert!(message.contains(command), "{message}");
    }
}

#[test]
fn a_reading_for_device_work_alone_has_the_same_processes_and_work() {
    let nsys = crate::nsys::export();
    let texts = [KINETO, PLAIN, crate::xprof::JSON, crate::paddle::JSON].map(str::as_bytes);
    for trace in texts.into_iter().chain([&nsys[..]]) {
        let [all, little] = [Keep::Events, Keep::DeviceWork].map(|keep| {
            let outline = |process: kerntape_inspect::Process| {
                let events = process.events.device.iter().zip(works(&process));
                let runs = events.filter(|(_, work)| !matches!(work.detail, Detail::Wait(_)));
                let runs = runs.map(|(event, work)| (event.start, event.end, work.detail));
                (process.info.pid, process.info.producer, Vec::from_iter(runs))
            };
            Vec::from_iter(kerntape_inspect::read(trace, keep).unwrap().into_iter().map(outline))
        });
        assert_eq!(little, all);
    }
}

#[test]
fn neither_the_order_of_serial_numbers_nor_a_null_name_shows() {
    let [one, other] = [
        r#""name": null, "args": {"Ev Idx": 1, "External id": 2}"#,
        r#""args": {"External id": 2, "Ev Idx": 1}"#,
    ];
    for members in [one, other] {
        let trace = format!(r#"[{{"ph": "X", "cat": "cpu_op", "ts": 1, "dur": 1, {members}}}]"#);
        let process = kerntape_inspect::read(trace.as_bytes(), Keep::AllArgs).unwrap().remove(0);
        let (span, names) = (process.events.spans[0], &process.dictionary);
        let expected = ("", r#"{"External id":2,"Ev Idx":1}"#);
        assert_eq!((&names[span.name], &names[span.fields.unwrap()]), expected);
    }
}
