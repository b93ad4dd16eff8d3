//! Writes tapes in memory and reads them back.

use std::ops::{Range, RangeInclusive};

use kerntape_trace_model::tape::{Encoder, Error, Tape};
use kerntape_trace_model::*;

use crate::facts::{Edge, edges, sorted};

pub const HEADER_BYTES: usize = 56;

pub struct Recorder {
    pub dictionary: Dictionary,
    pub segments: Vec<Vec<u8>>,
    pub process: ProcessInfo,
    encoder: Encoder,
}

impl Recorder {
    pub fn new() -> Recorder {
        let mut recorder = Recorder {
            dictionary: Dictionary::default(),
            segments: Vec::new(),
            process: ProcessInfo { complete: false, ..crate::every_kind::process() },
            encoder: Encoder::default(),
        };
        recorder.next_segment();
        recorder
    }

    /// Also moves to a new dictionary, as a recorder does when the old one is full.
    pub fn next_segment(&mut self) {
        let old = std::mem::take(&mut self.dictionary);
        self.encoder.renumber(&mut Renumbering::default(), &old, &mut self.dictionary);
        let mut bytes = Vec::new();
        self.encoder.start_segment(&self.process, &self.dictionary, &mut bytes).unwrap();
        self.segments.push(bytes);
    }

    pub fn record(&mut self, events: &Events, dictionary: &Dictionary) {
        let mut events = events.clone();
        Renumbering::default().apply(&mut events, dictionary, &mut self.dictionary);
        self.encoder.events(&events, &self.dictionary, self.segments.last_mut().unwrap()).unwrap();
    }

    /// Adds the end mark.
    pub fn finish(mut self) -> Vec<Vec<u8>> {
        self.process.complete = true;
        self.encoder.info(&self.process, self.segments.last_mut().unwrap()).unwrap();
        self.segments
    }
}

pub fn open(segments: &[Vec<u8>]) -> Tape<'_> {
    Tape::open(segments.iter().map(Vec::as_slice)).unwrap()
}

/// The edges of all windows, and how many windows there were.
pub fn play(tape: &Tape, times: RangeInclusive<u64>) -> (Vec<Edge>, usize) {
    let (mut all, mut windows) = (Vec::new(), 0);
    let played = tape.windows(times, |dictionary, window| {
        all.extend(edges(window, dictionary));
        windows += 1;
        Ok::<(), Error>(())
    });
    played.unwrap();
    (sorted(all), windows)
}

pub fn facts_in(tape: &Tape, times: RangeInclusive<u64>) -> Vec<String> {
    play(tape, times).0.into_iter().map(|(event, _)| event).collect()
}

pub fn all_facts(tape: &Tape) -> Vec<String> {
    facts_in(tape, 0..=u64::MAX)
}

/// The kind and the bytes of each chunk, going by docs/tape-format.md.
pub fn chunks(segment: &[u8]) -> Vec<(u8, Range<usize>)> {
    let (mut chunks, mut start) = (Vec::new(), 0);
    while start < segment.len() {
        let payload = u32::from_le_bytes(*segment[start + 16..].first_chunk().unwrap());
        let end = start + HEADER_BYTES + payload as usize;
        chunks.push((segment[start + 14], start..end));
        start = end;
    }
    chunks
}

/// Changes a chunk, and makes its checksums hold again.
pub fn rewrite(chunk: &mut [u8], change: impl FnOnce(&mut [u8])) {
    change(chunk);
    let payload = crc32fast::hash(&chunk[HEADER_BYTES..]);
    chunk[24..28].copy_from_slice(&payload.to_le_bytes());
    let header = crc32fast::hash(&chunk[12..HEADER_BYTES]);
    chunk[8..12].copy_from_slice(&header.to_le_bytes());
}
