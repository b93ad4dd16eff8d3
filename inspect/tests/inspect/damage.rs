//! Chrome traces that are cut, malformed, or large enough to be parsed in pieces.

use kerntape_inspect::{Cause, chrome};

use crate::common::{gzip, read, refusal};
use crate::quirks::KINETO;

#[test]
fn cut_at_any_byte_a_trace_keeps_its_whole_events() {
    let events_begin = KINETO.find("\"traceEvents\":").unwrap() + "\"traceEvents\":".len();
    let event_ends: Vec<_> =
        KINETO.match_indices("\n  }").map(|(at, end)| at + end.len()).collect();
    for length in 1..KINETO.len() {
        let cut = &KINETO.as_bytes()[..length];
        if length < events_begin {
            assert!(refusal(cut).contains("ends before any trace event"), "{length}");
            continue;
        }
        let process = read(cut);
        let whole = event_ends.iter().filter(|&&end| end <= length).count();
        assert_eq!((process.events.len(), process.info.complete), (whole, false), "{length}");
    }
}

#[test]
fn a_cut_gzip_stream_is_never_complete() {
    let packed = gzip(KINETO.as_bytes());
    let mut kept = Vec::new();
    for length in 1..packed.len() {
        match chrome::read(&packed[..length]) {
            Ok(processes) => {
                assert!(!processes[0].info.complete, "{length}");
                kept.push(processes[0].events.len());
            }
            Err(cause) => assert!(kept.is_empty(), "{length}: {cause}"),
        }
    }
    kept.dedup();
    assert_eq!(kept, [0, 1, 2, 3]);
}

#[test]
fn a_fault_is_named_with_its_place() {
    let place = |text: &str, part| text.find(part).unwrap() as u64;
    let bad_syntax = KINETO.replace("\"cbid\": 307", "\"cbid\": @");
    let bad_time = KINETO.replace("\"ts\": 11,", "\"ts\": \"11,5\",");
    let two_traces = format!("{KINETO}@");
    for (text, at, expected) in [
        (&bad_syntax, place(&bad_syntax, "@"), "expected value"),
        (&bad_time, place(KINETO, "{\n    \"ph\": \"X\", \"cat\": \"cuda_driver"), "`ts`, 11,5,"),
        (&two_traces, place(&two_traces, "@"), "more text follows"),
    ] {
        let Err(Cause::Malformed { offset, reason }) = chrome::read(text.as_bytes()) else {
            panic!("{expected} was not found");
        };
        assert!(offset == at && reason.contains(expected), "{offset}, not {at}: {reason}");
    }
}

/// About 10 MB, so several blocks. Most of what looks like the start of an event is not one.
fn large_trace(events: u64) -> String {
    let decoy = r#"{"ph": "X", "name": "decoy", "ts": 0, "dur": 0}"#;
    let event = |n: u64| {
        // Some are longer than a piece.
        let padding = "}, {".repeat(if n % 9000 == 1 { 200_000 } else { 8 });
        let args = format!(r#"{{"list": [{decoy}, {decoy}], "text": "{padding}"}}"#);
        format!(r#"{{"ph": "B", "name": "n{}", "ts": {n}, "args": {args}}}"#, n / 1000)
    };
    let begins = (0..events).map(event);
    let ends = (0..events).map(|n| format!(r#"{{"ph": "E", "ts": {}}}"#, events + n));
    format!("{{\"traceEvents\": [{}]}}", begins.chain(ends).collect::<Vec<_>>().join(",\n"))
}

#[test]
fn pieces_parsed_in_parallel_give_each_event_once() {
    const EVENTS: u64 = 30_000;
    let text = large_trace(EVENTS);
    let process = read(&text);
    let found = (process.events.spans.iter())
        .map(|span| (process.dictionary[span.name].to_owned(), span.start / 1000, span.end / 1000));
    assert!(found.eq((0..EVENTS).map(|n| (format!("n{}", n / 1000), n, 2 * EVENTS - 1 - n))));

    let broken = text.replace("\"ts\": 25000,", "\"ts\": @,");
    assert!(refusal(&broken).contains(&format!("byte {}:", broken.find('@').unwrap())));
}

#[test]
fn an_endless_value_is_refused_at_the_limit() {
    use std::io::Read;
    let endless = br#"{"traceEvents": [{"name": ""#.chain(std::io::repeat(b'x'));
    assert!(chrome::read(endless).unwrap_err().to_string().contains("longer than 64 MiB"));
}

#[test]
fn nesting_is_read_up_to_its_limit_and_refused_past_it() {
    let nested = |depth: usize| {
        KINETO
            .replace("\"ok\": true", &format!("\"ok\": {}{}", "[".repeat(depth), "]".repeat(depth)))
    };
    assert_eq!(read(nested(190)).events.len(), 3);
    for depth in [210, 1_000_000] {
        assert!(refusal(nested(depth)).contains("nest deeper than 200"), "{depth}");
    }
}

#[test]
fn a_gzip_bomb_is_refused_at_the_limit() {
    use std::io::Read;
    let (spaces, mut packed) = (std::io::repeat(b' ').take(8 << 20), Vec::new());
    flate2::read::GzEncoder::new(spaces, Default::default()).read_to_end(&mut packed).unwrap();
    let bomb = [gzip(b"{\"traceEvents\": ["), packed.repeat(200)].concat();
    assert!(refusal(bomb).contains("unpacks to over 1 GiB and over 200 times its size"));
}

#[test]
fn zeros_after_a_cut_change_nothing() {
    let dump = crate::paddle::dump();
    for (whole, first) in [(KINETO.as_bytes(), KINETO.find("ph").unwrap()), (&dump, 8)] {
        for cut in
            (first..whole.len() - 1).map(|end| &whole[..end]).filter(|it| !it.ends_with(&[0]))
        {
            let (plain, padded) = (read(cut), read([cut, &[0; 4096]].concat()));
            assert_eq!(
                (padded.events, padded.info.complete),
                (plain.events, false),
                "{}",
                cut.len()
            );
        }
    }
    let in_a_name = &KINETO[..KINETO.find("cuLaunch").unwrap()];
    let far_past_the_longest_value = [in_a_name.as_bytes(), b"a\" b", &vec![0; 80 << 20]].concat();
    assert_eq!(read(far_past_the_longest_value).events, read(in_a_name).events);
    let holed = KINETO.replacen("\"ph\"", "\0\0\0\0", 1);
    assert!(refusal(holed).contains("malformed at byte"));
}
