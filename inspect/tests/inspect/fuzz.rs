//! Every reader, on damaged copies of its fixture. `PROPTEST_CASES` makes the search longer.

use std::ops::Range;

use kerntape_inspect::{Cause, Keep};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::TestCaseError;
use trace_model::UNFINISHED;

use crate::common::{chrome_json, gzip, read, seeded};
use crate::{nsys, paddle, quirks, xprof};

#[derive(Clone, Debug)]
enum Damage {
    Byte(Index, u8),
    Remove(Index, usize),
    /// Copies a stretch to another place.
    Repeat(Index, usize, Index),
    Insert(Index, &'static [u8]),
    /// Replaces a run of digits, which leaves JSON well-formed.
    Number(Index, &'static str),
    Cut(Index),
}

fn damage() -> impl Strategy<Value = Vec<Damage>> {
    const TOKENS: &[&[u8]] =
        &[b"\"", b"\\", b"{", b"}", b"[", b"]", b",", b":", b"null", b"\xff", b"\\ud800", b"\0"];
    const NUMBERS: &[&str] = &[
        "0",
        "-1",
        "-7",
        "4294967296",
        "9223372036854775807",
        "18446744073709551615",
        "1e30",
        "-4611686018427387",
        "13835058055282163",
        "NaN",
        "null",
        "[]",
        "\"x\"",
    ];
    let at = any::<Index>;
    let one = prop_oneof![
        3 => (at(), any::<u8>()).prop_map(|(at, byte)| Damage::Byte(at, byte)),
        1 => (at(), 1..40_usize).prop_map(|(at, length)| Damage::Remove(at, length)),
        1 => (at(), 1..200_usize, at()).prop_map(|(from, length, to)| Damage::Repeat(from, length, to)),
        1 => (at(), select(TOKENS)).prop_map(|(at, token)| Damage::Insert(at, token)),
        8 => (at(), select(NUMBERS)).prop_map(|(at, number)| Damage::Number(at, number)),
        1 => at().prop_map(Damage::Cut),
    ];
    vec(one, 1..5)
}

fn damaged(mut bytes: Vec<u8>, damages: &[Damage]) -> Vec<u8> {
    for damage in damages {
        let length = bytes.len();
        let stretch = |at: &Index, most: usize| -> Range<usize> {
            let start = at.index(length + 1);
            start..length.min(start + most)
        };
        let (place, content) = match damage {
            Damage::Byte(at, byte) => (stretch(at, 1), vec![*byte]),
            Damage::Remove(at, most) => (stretch(at, *most), Vec::new()),
            Damage::Repeat(from, most, to) => {
                (stretch(to, 0), bytes[stretch(from, *most)].to_vec())
            }
            Damage::Insert(at, token) => (stretch(at, 0), token.to_vec()),
            Damage::Cut(at) => (stretch(at, length), Vec::new()),
            Damage::Number(at, number) => {
                let is_part = |at: &usize| bytes[*at].is_ascii_digit() || bytes[*at] == b'.';
                let mut rest =
                    stretch(at, length).skip_while(|at| !is_part(at)).take_while(is_part);
                let Some(start) = rest.next() else { continue };
                (start..rest.last().unwrap_or(start) + 1, number.as_bytes().to_vec())
            }
        };
        bytes.splice(place, content);
    }
    bytes
}

/// A refusal points into the file. What is read goes through the builder and the writer, and comes
/// back with as many events.
fn check(bytes: &[u8]) -> Result<(), TestCaseError> {
    let processes = match kerntape_inspect::read(bytes, Keep::AllArgs) {
        Ok(processes) => processes,
        Err(Cause::Malformed { offset, .. }) if !bytes.starts_with(b"\x1f\x8b") => {
            prop_assert!(offset <= bytes.len() as u64);
            return Ok(());
        }
        Err(_) => return Ok(()),
    };
    prop_assert!(!processes.is_empty());
    for process in processes {
        let again = read(chrome_json(&process.info, &process.dictionary, &process.events));
        let finished = |events: &trace_model::Events| {
            let spans = events.spans.iter().filter(|span| span.end != UNFINISHED).count();
            (spans, events.calls.len(), events.device.len(), events.memory.len())
        };
        prop_assert_eq!(finished(&again.events), finished(&process.events));
    }
    Ok(())
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn kineto(damage in damage()) {
        check(&damaged(quirks::KINETO.into(), &damage))?;
    }

    #[test]
    fn plain_chrome(damage in damage()) {
        check(&damaged(quirks::PLAIN.into(), &damage))?;
    }

    #[test]
    fn xprof_json(damage in damage()) {
        check(&damaged(xprof::JSON.into(), &damage))?;
    }

    #[test]
    fn paddle_json(damage in damage()) {
        check(&damaged(paddle::JSON.into(), &damage))?;
    }

    #[test]
    fn paddle_dump(damage in damage()) {
        check(&damaged(paddle::dump(), &damage))?;
    }

    #[test]
    fn gzip_stream(damage in damage()) {
        check(&damaged(gzip(quirks::KINETO.as_bytes()), &damage))?;
    }

    /// Bytes change in place, as any shift would spoil every page.
    #[test]
    fn nsys_export(changes in vec((any::<Index>(), any::<u8>()), 1..30)) {
        static EXPORT: std::sync::LazyLock<Vec<u8>> = std::sync::LazyLock::new(nsys::export);
        let damage: Vec<_> = changes.into_iter().map(|(at, byte)| Damage::Byte(at, byte)).collect();
        check(&damaged(EXPORT.clone(), &damage))?;
    }
}
