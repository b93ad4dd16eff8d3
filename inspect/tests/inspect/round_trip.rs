//! Whatever our writer writes, the reader gives back.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use trace_model::tree::Builder;
use trace_model::*;

use crate::common::{chrome_json, kernels, read, seeded};

const EPOCH: u64 = 1_799_000_000_123_456_789;

fn name() -> impl Strategy<Value = String> {
    let awkward =
        ["", "\"\\\n\0\u{1b}", "😀\u{2028}", "[memory]", "}, {", "Memset (Device)", "/host:"];
    prop_oneof![
        select(awkward.to_vec()).prop_map(str::to_owned),
        vec(any::<char>(), 0..8).prop_map(String::from_iter),
    ]
}

/// Close together, so that many slices partly overlap.
fn times() -> impl Strategy<Value = (u64, u64)> {
    let length =
        prop_oneof![6 => 0..3000_u64, 1 => Just(0), 1 => 0..1_u64 << 50, 1 => Just(UNFINISHED)];
    (EPOCH..EPOCH + 5000, length).prop_map(|(start, length)| (start, start.saturating_add(length)))
}

fn thread() -> impl Strategy<Value = u64> {
    select(vec![0, 41, 41, (1 << 30) + 1, u64::MAX])
}

fn detail() -> impl Strategy<Value = Detail> {
    let memory = || select(MemoryKind::ALL);
    let kernel =
        any::<([u32; 3], [u32; 3], [u32; 4], [u64; 4])>().prop_map(|(grid, block, a, b)| Kernel {
            grid,
            block,
            static_shared_memory: a[0],
            dynamic_shared_memory: a[1],
            registers_per_thread: a[2],
            local_memory_per_thread: a[3],
            local_memory_total: b[0],
            queued: b[1],
            submitted: b[2],
            completed: b[3],
        });
    let peers = proptest::option::of(any::<[u32; 4]>().prop_map(|ids| Peers {
        source_device: ids[0],
        source_context: ids[1],
        destination_device: ids[2],
        destination_context: ids[3],
    }));
    prop_oneof![
        kernel.prop_map(Detail::Kernel),
        (any::<u64>(), select(CopyKind::ALL), memory(), memory(), peers).prop_map(
            |(bytes, kind, source, destination, peers)| {
                Detail::Memcpy(Memcpy { bytes, kind, source, destination, peers })
            }
        ),
        (any::<u64>(), memory(), any::<u32>())
            .prop_map(|(bytes, memory, value)| Detail::Memset(Memset { bytes, memory, value })),
        select(WaitKind::ALL).prop_map(Detail::Wait),
        Just(Detail::Graph),
    ]
}

prop_compose! {
    fn supplement()(
        thread in thread(), (time, _) in times(), op_type in name(), op_id: u64, callstack in name(),
        input_shapes in btree_map(name(), vec(vec(any::<i64>(), 0..3), 0..3), 0..3),
        dtypes in btree_map(name(), vec(name(), 0..3), 0..3),
        attributes in btree_map(name(), name(), 0..3),
    ) -> Supplement {
        Supplement { thread, time, op_type, op_id, input_shapes, dtypes, callstack, attributes }
    }
}

prop_compose! {
    fn info()(
        pid in select(vec![0, 1, 4000]), host in name(), command in vec(name(), 0..3),
        // A start after the events puts them before the base time.
        start_ns in select(vec![0, EPOCH, EPOCH + (1 << 56)]),
        numbers: [Option<u32>; 5], counts: [u32; 3], complete: bool, gpu in name(),
        thread_names in btree_map(thread(), name(), 0..3), notes in btree_map(name(), name(), 0..3),
    ) -> ProcessInfo {
        let [rank, world_size, restart_count, cupti_version, driver_version] = numbers;
        ProcessInfo {
            pid, host, command, rank, world_size, restart_count, start_ns, cupti_version,
            driver_version, thread_names, complete,
            environment: notes.clone(),
            extra: notes,
            devices: vec![DeviceProperties { name: gpu, num_sms: 4, warp_size: 32, ..Default::default() }],
            span_index: counts[0],
            losses: Losses { cupti_dropped: counts[1].into(), ..Losses::default() },
            omitted_events: counts[2].into(),
            ..ProcessInfo::default()
        }
    }
}

prop_compose! {
    fn events()(
        spans in vec((times(), thread(), name(), select(SpanKind::ALL.to_vec())), 0..12),
        calls in vec((times(), thread(), name(), 0..4_u32, any::<(bool, u32)>()), 0..8),
        device in vec(
            (times(), proptest::option::of(name()), detail(), proptest::option::of(0..6_u32), 0..2_u32,
             select(vec![0, 7, Work::NO_STREAM]), any::<(u32, u32, u64, u32)>()),
            0..12,
        ),
        memory in vec((times(), thread(), name(), 0..4_usize, any::<(i64, [u64; 5])>()), 0..4),
        supplements in vec(supplement(), 0..3),
    ) -> (Dictionary, Events) {
        let mut dictionary = Dictionary::default();
        let mut events = Events { supplements, ..Events::default() };
        for ((start, end), thread, name, kind) in spans {
            let end = if kind.is_instant() { start } else { end };
            let fields = match kind {
                SpanKind::Counter => Some(serde_json::json!({"value": start as f64 / 7.0})),
                _ => (start % 2 == 0).then(|| serde_json::json!({&name: [&name], "type": 1})),
            };
            let fields = fields.map(|fields| dictionary.name(&fields.to_string()));
            events.spans.push(Span { start, end, thread, name: dictionary.name(&name), fields, kind });
        }
        for ((start, end), thread, name, correlation, (is_driver, callback_id)) in calls {
            let domain = if is_driver { ApiDomain::Driver } else { ApiDomain::Runtime };
            let api = Api { name: dictionary.name(&name), domain, callback_id, args: None };
            events.calls.push(Call { start, end, thread, correlation, api: dictionary.api(api) });
        }
        for ((start, end), name, detail, correlation, device, stream, ids) in device {
            let name = dictionary.name(&name.unwrap_or_else(|| usual_name(&detail)));
            let (context, graph, graph_node, cuda_event) = ids;
            let work = dictionary.work(Work { name, device, context, stream, graph, graph_node, detail, args: None });
            events.device.push(DeviceEvent { start, end, correlation, work, cuda_event });
        }
        for ((time, _), thread, place, kind, (increase_bytes, figures)) in memory {
            use MemoryEventKind::*;
            let [address, current_allocated, current_reserved, peak_allocated, peak_reserved] = figures;
            events.memory.push(MemoryEvent {
                time, thread, address, increase_bytes, current_allocated, current_reserved,
                peak_allocated, peak_reserved,
                kind: [Allocate, Free, ReservedAllocate, ReservedFree][kind],
                place: dictionary.name(&place),
            });
        }
        (dictionary, events)
    }
}

fn usual_name(detail: &Detail) -> String {
    match detail {
        Detail::Memcpy(copy) => copy.name(),
        Detail::Memset(memset) => memset.name(),
        _ => "work".to_owned(),
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn events_come_back_to_the_nanosecond(info in info(), (mut dictionary, events) in events()) {
        let mut process = read(chrome_json(&info, &dictionary, &events));
        prop_assert_eq!(&process.info, &info);
        Renumbering::default().apply(&mut process.events, &process.dictionary, &mut dictionary);
        let [found, expected] = [process.events, events].map(|all| Builder::build(all, &dictionary));
        prop_assert_eq!(found.events(), expected.events());
    }
}

#[test]
fn kernel_names_come_back_demangled() {
    let mut dictionary = Dictionary::default();
    let events = kernels(&mut dictionary, [1]);
    let process = read(chrome_json(&ProcessInfo::default(), &dictionary, &events));
    let work = process.dictionary[process.events.device[0].work];
    assert_eq!(&process.dictionary[work.name], "step(float*)");
}
