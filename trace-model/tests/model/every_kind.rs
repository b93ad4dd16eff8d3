//! One event of every kind, with a different value in every field.
//!
//! tests/samples/version-1.tape holds exactly this, so it must not change.

use kerntape_trace_model::*;

use crate::jobs::EPOCH;

pub const AWKWARD_NAME: &str = "a \"name\"\\ with\n\0\u{1b}[31m },{ é \u{2028} 🎞";

pub fn process() -> ProcessInfo {
    ProcessInfo {
        pid: 4242,
        host: "node-7".into(),
        command: vec!["/usr/bin/python3".into(), "train.py".into()],
        environment: [("RANK".into(), "3".into())].into(),
        rank: Some(3),
        world_size: Some(8),
        restart_count: Some(1),
        start_ns: EPOCH,
        cupti_version: Some(130001),
        driver_version: Some(13000),
        devices: vec![DeviceProperties {
            id: 1,
            name: "Some GPU".into(),
            uuid: "GPU-0123".into(),
            total_global_mem: 80 << 30,
            compute_major: 9,
            compute_minor: 0,
            max_threads_per_block: 1024,
            max_threads_per_multiprocessor: 2048,
            max_blocks_per_multiprocessor: 32,
            regs_per_block: 65536,
            regs_per_multiprocessor: 65536,
            warp_size: 32,
            shared_mem_per_block: 48 << 10,
            shared_mem_per_block_optin: 227 << 10,
            shared_mem_per_multiprocessor: 228 << 10,
            num_sms: 132,
        }],
        thread_names: [(11, "main".into())].into(),
        span_index: 2,
        extra: [("Process Cpu Utilization".into(), "0.5".into())].into(),
        losses: Losses {
            cupti_dropped: 1,
            pipeline_behind: 2,
            no_timestamp: 3,
            ..Losses::default()
        },
        filtered_records: 4,
        complete: true,
        ..ProcessInfo::default()
    }
}

pub fn events(dictionary: &mut Dictionary) -> Events {
    let span = |start, end, name, kind| Span {
        start: EPOCH + start,
        end,
        thread: 11,
        name,
        fields: None,
        kind,
    };
    let mut spans = vec![
        span(0, UNFINISHED, dictionary.name(AWKWARD_NAME), SpanKind::UserDefined),
        span(1000, EPOCH + 9001, dictionary.name("matmul"), SpanKind::Operator),
    ];
    for (start, kind) in (10_000..).step_by(10).zip(&SpanKind::ALL[..18]) {
        spans.push(span(start, EPOCH + start + 5, dictionary.name(&format!("{kind:?}")), *kind));
    }
    for (start, end, name, kind, fields) in [
        (11_000, 11_100, "with fields", SpanKind::Forward, r#"{"type":[1,"},{"],"thread":null}"#),
        (11_010, 11_010, "a mark", SpanKind::Mark, r#"{"path":"a\nb"}"#),
        (11_020, 11_020, "a counter", SpanKind::Counter, r#"{"value":-0.125}"#),
    ] {
        let fields = Some(dictionary.name(fields));
        spans.push(Span { fields, ..span(start, EPOCH + end, dictionary.name(name), kind) });
    }
    let mut call = |start, correlation, name, domain, callback_id| {
        let name = dictionary.name(name);
        let api = dictionary.api(Api { name, domain, callback_id, args: None });
        Call { start: EPOCH + start, end: EPOCH + start + 333, thread: 11, correlation, api }
    };
    let calls = vec![
        call(2000, u32::MAX, "cudaLaunchKernel", ApiDomain::Runtime, 211),
        call(3000, 0, "cuMemcpyHtoD", ApiDomain::Driver, 276),
    ];
    let memory = MemoryEvent {
        time: EPOCH + 1500,
        thread: 11,
        kind: MemoryEventKind::ReservedFree,
        address: u64::MAX - 1,
        increase_bytes: -(5 << 30),
        place: dictionary.name("GPU:1"),
        current_allocated: 6 << 30,
        current_reserved: 7 << 30,
        peak_allocated: 8 << 30,
        peak_reserved: 9 << 30,
    };
    let supplement = Supplement {
        thread: 11,
        time: EPOCH + 1600,
        op_type: "matmul_v2".into(),
        op_id: 77,
        input_shapes: [("X".into(), vec![vec![-1, 2], vec![]])].into(),
        dtypes: [("X".into(), vec!["int8".into(), "float32".into()])].into(),
        callstack: "File \"train.py\", line 3\n".into(),
        attributes: [("transpose".into(), "true".into())].into(),
    };
    let device = device_events(dictionary);
    Events { spans, calls, device, memory: vec![memory], supplements: vec![supplement] }
}

fn device_events(dictionary: &mut Dictionary) -> Vec<DeviceEvent> {
    let kernel = Kernel {
        grid: [66, 4, 3],
        block: [32, 4, 2],
        static_shared_memory: 2 << 10,
        dynamic_shared_memory: 98 << 10,
        registers_per_thread: 40,
        local_memory_per_thread: 16,
        local_memory_total: 5 << 32,
        queued: EPOCH + 2100,
        submitted: EPOCH + 2200,
        completed: EPOCH + 5100,
    };
    let copy = Memcpy {
        bytes: 5_000_000_000,
        kind: CopyKind::HostToDevice,
        source: MemoryKind::Pinned,
        destination: MemoryKind::Device,
        peers: None,
    };
    let peers = Peers {
        source_device: 3,
        source_context: 4,
        destination_device: 5,
        destination_context: 6,
    };
    let peer_copy = Memcpy { bytes: 8, kind: CopyKind::PeerToPeer, peers: Some(peers), ..copy };
    let memset = Memset { bytes: 6_000_000_000, memory: MemoryKind::Managed, value: u32::MAX };

    let mut event = |start, length: Option<u64>, correlation, name, (graph, graph_node), detail| {
        let name = dictionary.name(name);
        let work =
            Work { name, device: 1, context: 2, stream: 7, graph, graph_node, detail, args: None };
        let (start, work) = (EPOCH + start, dictionary.work(work));
        let end = length.map_or(UNFINISHED, |length| start + length);
        let cuda_event = if matches!(detail, Detail::Wait(_)) { 9 } else { 0 };
        DeviceEvent { start, end, correlation, work, cuda_event }
    };
    let (copy_name, plain) = (copy.name(), (0, 0));
    vec![
        event(4000, Some(1001), Some(u32::MAX), "_Z4gemmPf", (8, 1 << 35), Detail::Kernel(kernel)),
        event(6000, Some(2000), Some(0), &copy_name, plain, Detail::Memcpy(copy)),
        event(9000, Some(0), Some(5), "MEMCPY_PtoP", plain, Detail::Memcpy(peer_copy)),
        event(10_000, Some(1000), None, "MEMSET", plain, Detail::Memset(memset)),
        event(10_500, Some(900), Some(6), "Event Sync", plain, Detail::Wait(WaitKind::Event)),
        event(12_000, Some(7), Some(7), "graph 8", (8, 0), Detail::Graph),
        event(13_000, None, Some(8), "hung", plain, Detail::Kernel(Kernel::default())),
    ]
}
