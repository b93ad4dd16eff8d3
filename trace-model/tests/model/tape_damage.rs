use std::ops::Range;

use kerntape_trace_model::tape::{Damage, Error, Tape, VERSION, is_tape};
use kerntape_trace_model::*;

use crate::facts::{facts, sorted};
use crate::jobs::launches;
use crate::tapes::{Recorder, all_facts, chunks, open, rewrite};

/// One segment, in which every batch has a name of its own.
struct Sample {
    bytes: Vec<u8>,
    /// With the events in each.
    chunks: Vec<(Range<usize>, Vec<String>)>,
}

impl Sample {
    /// Two info chunks, three times two definitions and one events chunk, and two end marks.
    fn new() -> Sample {
        let (mut recorder, mut dictionary) = (Recorder::new(), Dictionary::default());
        let batches = [("a", 0..2), ("b", 2..5), ("c", 5..6)].map(|(name, numbers)| {
            let events = launches(numbers, name, &mut dictionary);
            recorder.record(&events, &dictionary);
            facts(&events, &dictionary)
        });
        let bytes = recorder.finish().remove(0);
        let mut batches = batches.into_iter();
        let with_events =
            |(kind, range)| (range, if kind == 3 { batches.next().unwrap() } else { vec![] });
        let chunks: Vec<_> = chunks(&bytes).into_iter().map(with_events).collect();
        assert_eq!(chunks.len(), 13);
        Sample { bytes, chunks }
    }

    fn facts(&self, of_chunk: impl Fn(&Range<usize>) -> bool) -> Vec<String> {
        let chunks = self.chunks.iter().filter(|(range, _)| of_chunk(range));
        sorted(chunks.flat_map(|(_, facts)| facts.clone()))
    }
}

#[test]
fn cut_at_any_byte_a_segment_gives_every_whole_chunk() {
    let sample = Sample::new();
    for length in 0..sample.bytes.len() {
        let opened = Tape::open([&sample.bytes[..length]]);
        if length < sample.chunks[0].0.end {
            assert!(matches!(opened, Err(Error::NoHeader)));
            continue;
        }
        let tape = opened.unwrap();
        assert_eq!(all_facts(&tape), sample.facts(|chunk| chunk.end <= length));
        let between_chunks = sample.chunks.iter().any(|(chunk, _)| chunk.end == length);
        assert_eq!(tape.damage().iter().any(|damage| damage.cut), !between_chunks);
        assert_eq!(tape.process().complete, length == sample.chunks[12].0.start);
        assert_eq!(tape.process().losses, crate::every_kind::process().losses);
    }
}

#[test]
fn a_changed_byte_costs_only_its_chunk_and_the_loss_is_counted() {
    let sample = Sample::new();
    for (chunk, lost) in &sample.chunks {
        for position in chunk.clone() {
            let mut bytes = sample.bytes.clone();
            bytes[position] ^= 1 << (position % 8);
            assert!(is_tape(&bytes));
            let tape = Tape::open([&bytes[..]]).unwrap();
            assert_eq!(all_facts(&tape), sample.facts(|other| other != chunk));
            assert_eq!(tape.damage(), [Damage { segment: 0, bytes: chunk.clone(), cut: false }]);
            let process = tape.process();
            assert_eq!(
                (process.losses.disk, process.losses.unreadable_bytes),
                (lost.len() as u64, 0)
            );
            assert_eq!(process.complete, lost.is_empty());
        }
    }
}

#[test]
fn damage_to_the_last_chunk_of_a_killed_process_makes_the_count_a_lower_bound() {
    let Sample { mut bytes, chunks } = Sample::new();
    let last = &chunks[10].0;
    bytes.truncate(last.end);
    bytes[last.start] = 0;
    let losses = Tape::open([&bytes[..]]).unwrap().process().losses;
    assert_eq!(losses.unreadable_bytes, last.len() as u64);
    assert!(losses.describe().unwrap().starts_with("at least "));
}

#[test]
fn without_both_copies_of_some_names_later_events_are_counted_as_lost_and_never_misnamed() {
    let sample = Sample::new();
    let hole = sample.chunks[5].0.start..sample.chunks[6].0.end;
    let mut bytes = sample.bytes.clone();
    bytes[hole.clone()].fill(0);
    let tape = Tape::open([&bytes[..]]).unwrap();
    assert_eq!(all_facts(&tape), sample.facts(|chunk| chunk.end <= hole.start));
    assert_eq!(tape.process().losses.disk, 8);
}

#[test]
fn a_missing_segment_is_counted_as_lost() {
    let (mut recorder, mut dictionary) = (Recorder::new(), Dictionary::default());
    for numbers in [0..2, 2..5] {
        recorder.record(&launches(numbers, "kernel", &mut dictionary), &dictionary);
        recorder.next_segment();
    }
    let mut segments = recorder.finish();
    segments.remove(1);
    let tape = open(&segments);
    assert_eq!((all_facts(&tape).len(), tape.process().losses.disk), (4, 6));
    assert_eq!((tape.totals().kernels, tape.process().complete), (5, false));
}

#[test]
fn a_newer_version_is_refused_with_the_fix() {
    let Sample { mut bytes, chunks } = Sample::new();
    let newer = (VERSION + 1).to_le_bytes();
    rewrite(&mut bytes[chunks[0].0.clone()], |chunk| chunk[12..14].copy_from_slice(&newer));
    let error = Tape::open([&bytes[..]]).err().unwrap();
    assert!(matches!(error, Error::TooNew(version) if version == VERSION + 1));
    assert!(error.to_string().ends_with("upgrade it"));
}

#[test]
fn a_chunk_of_an_unknown_kind_is_skipped() {
    let sample = Sample::new();
    let mut bytes = sample.bytes.clone();
    rewrite(&mut bytes[sample.chunks[0].0.clone()], |chunk| chunk[14] = 200);
    let tape = Tape::open([&bytes[..]]).unwrap();
    assert_eq!((all_facts(&tape), tape.damage()), (sample.facts(|_| true), &[][..]));
}

#[test]
fn other_files_are_not_tapes() {
    for bytes in
        [&b""[..], b"{\"KERNTAPE_OUTPUT\": \"a folder with a name that is longer than a header\"}"]
    {
        assert!(!is_tape(bytes));
        assert!(matches!(Tape::open([bytes]), Err(Error::NoHeader)));
    }
}
