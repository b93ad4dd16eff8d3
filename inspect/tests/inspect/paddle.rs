//! Paddle's JSON and protobuf, on one small profile of our own in both forms.

use kerntape_inspect::Process;
use trace_model::tree::Builder;
use trace_model::{CopyKind, Detail, MemoryEventKind, Producer, SpanKind};

use crate::common::{read, spans, works};

const START: u64 = 1_700_000_000_000_000_400;

/// The operator's name is not escaped, and the copy's 3 GiB have turned negative.
pub const JSON: &str = include_str!("../samples/paddle.json");

fn varint(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}

/// Fields with the numbers from `first` on.
fn numbers(first: u64, values: &[u64]) -> Vec<u8> {
    (first..)
        .zip(values)
        .flat_map(|(tag, &value)| [varint(tag << 3), varint(value)].concat())
        .collect()
}

fn message(tag: u64, parts: &[Vec<u8>]) -> Vec<u8> {
    let content = parts.concat();
    [varint(tag << 3 | 2), varint(content.len() as u64), content].concat()
}

fn text(tag: u64, text: &str) -> Vec<u8> {
    message(tag, &[text.into()])
}

pub fn dump() -> Vec<u8> {
    let node = |id, parent: i64, name, fields: [u64; 5], more: &[Vec<u8>]| {
        let host = message(3, &[text(1, name), numbers(2, &fields)]);
        message(2, &[numbers(1, &[id, parent as u64]), host, more.concat()])
    };
    let call = [text(1, "cudaMemcpy"), numbers(2, &[START + 2700, START + 3700, 40, 41, 9, 31])];
    let copy = [
        text(1, "MEMCPY_HtoD"),
        numbers(2, &[5, START + 7700, START + 1_000_007_700, 0, 0, 7, 9]),
        message(10, &[numbers(1, &[3 << 30])]),
    ];
    let freed = [
        numbers(1, &[START + 1700, 3, 139_866_146_971_648, 40, 41, -9216_i64 as u64]),
        text(7, "Place(gpu:0)"),
        numbers(8, &[5]),
    ];
    let supplement = [
        numbers(1, &[START + 1650]),
        numbers(3, &[40, 41]),
        message(
            5,
            &[text(1, "X"), message(2, &[message(1, &[numbers(1, &[1]), numbers(1, &[2])])])],
        ),
        message(6, &[text(1, "X"), message(2, &[text(1, "FP32")])]),
        text(7, "train.py"),
    ];
    let contents = [
        message(4, &[message(1, &call), message(2, &[message(1, &copy)])]),
        message(5, &[message(1, &freed)]),
        message(6, &[message(1, &supplement)]),
    ];
    let thread = [
        numbers(1, &[41]),
        node(0, -1, "root node", [7, 0, u64::MAX, 0, 0], &[]),
        node(1, 0, "ProfileStep#3", [2, START, START + 20_000, 40, 41], &[]),
        node(2, 1, r#"say "hi"\x"#, [0, START + 1600, START + 6850, 40, 41], &contents),
    ];
    [
        text(1, "1.0.2"),
        numbers(2, &[2]),
        message(3, &thread),
        message(4, &[text(1, "41"), text(2, "MainThread")]),
        message(4, &[text(1, "Process Cpu Utilization"), text(2, "0.5")]),
        message(5, &[numbers(1, &[0]), text(2, "Test GPU"), numbers(13, &[4])]),
    ]
    .concat()
}

#[test]
fn both_forms_give_the_profile_to_the_nanosecond() {
    for process in [read(JSON), read(dump())] {
        let Process { info, dictionary, events, .. } = &process;
        assert_eq!((info.pid, info.span_index, info.complete), (40, 2, true));
        assert_eq!((info.producer, info.start_ns), (Some(Producer::Paddle), START));
        assert_eq!((&*info.thread_names[&41], info.devices[0].num_sms), ("MainThread", 4));
        assert_eq!(Vec::from_iter(info.extra.keys()), ["Process Cpu Utilization"]);
        let expected = [
            ("ProfileStep#3", START, START + 20_000),
            (r#"say "hi"\x"#, START + 1600, START + 6850),
        ];
        assert_eq!(spans(&process), expected);
        let kinds = events.spans.iter().map(|span| (span.kind, span.thread));
        assert!(kinds.eq([(SpanKind::ProfileStep, 41), (SpanKind::Operator, 41)]));

        let Detail::Memcpy(copy) = works(&process)[0].detail else { panic!("no copy") };
        assert_eq!((copy.bytes, copy.kind), (3 << 30, CopyKind::HostToDevice));
        assert_eq!((events.calls[0].start, events.device[0].start), (START + 2700, START + 7700));

        let window = Builder::build(events.clone(), dictionary);
        let forest = window.forest();
        let operator = forest.roots().flat_map(|root| root.depth_first()).last().unwrap();
        assert_eq!(operator.calls().next().unwrap().device_events().len(), 1);
        let freed = operator.memory_events().next().unwrap();
        assert_eq!(
            (freed.kind, freed.address),
            (MemoryEventKind::ReservedFree, 139_866_146_971_648)
        );
        let supplement = operator.supplements().next().unwrap();
        assert_eq!(
            (&supplement.input_shapes["X"], &*supplement.callstack),
            (&vec![vec![1, 2]], "train.py")
        );
    }
}

#[test]
fn a_cut_dump_keeps_its_whole_nodes() {
    let whole = dump();
    let thread_end = whole.windows(4).position(|bytes| bytes == b"\x0a\x0241").unwrap() - 2;
    let mut counts = Vec::new();
    for length in 10..thread_end {
        let process = read(&whole[..length]);
        assert!(!process.info.complete, "{length}");
        counts.push(process.events.len());
    }
    counts.push(read(&whole[..thread_end + 1]).events.len());
    counts.dedup();
    assert_eq!(counts, [0, 1, 6]);
}
