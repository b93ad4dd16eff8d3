//! Opening a tape: finds its sound chunks and reads its header, and decodes no events.

use std::ops::Range;

use super::chunk::{self, Chunk, Fault, HEADER_BYTES};
use super::{Definitions, Error, Info};
use crate::{ProcessInfo, Totals};

/// The segments of one process.
pub struct Tape<'a> {
    /// The definitions and events chunks of each segment that can be decoded.
    pub(super) segments: Vec<Vec<Chunk<'a>>>,
    process: ProcessInfo,
    totals: Totals,
    damage: Vec<Damage>,
}

/// Bytes that are no sound chunk.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Damage {
    /// The segment's position among those given to [`Tape::open`].
    pub segment: usize,
    pub bytes: Range<usize>,
    /// The file ends inside a chunk, as it does when its writer was killed or is still running.
    pub cut: bool,
}

impl<'a> Tape<'a> {
    /// Takes any of a process's segments, oldest first.
    pub fn open(segments: impl IntoIterator<Item = &'a [u8]>) -> Result<Tape<'a>, Error> {
        let mut info: Option<Info> = None;
        let mut damage = Vec::new();
        let mut decodable = Vec::new();
        let (mut omitted, mut emitted, mut found) = (None, 0, 0u64);
        for (segment, bytes) in segments.into_iter().enumerate() {
            let mut kept = Vec::new();
            let mut defined = Defined::default();
            for (chunk, after_damage) in sound_chunks(segment, bytes, &mut damage)? {
                let header = chunk.header;
                omitted.get_or_insert(header.events_before);
                emitted = header.events_before.saturating_add(header.events.into()).max(emitted);
                defined.in_doubt |= after_damage;
                match header.kind {
                    chunk::INFO => {
                        let mut newer: Info = serde_json::from_slice(&chunk.decompress()?)?;
                        if let Some(mut older) = info.take() {
                            older.process.thread_names.extend(newer.process.thread_names);
                            newer.process.thread_names = older.process.thread_names;
                        }
                        info = Some(newer);
                    }
                    chunk::DEFINITIONS if defined.extend(&chunk)? => kept.push(chunk),
                    chunk::EVENTS if defined.covers(&chunk)? => {
                        found += u64::from(header.events);
                        kept.push(chunk);
                    }
                    _ => {}
                }
            }
            decodable.push(kept);
        }

        let Info { mut process, totals } = info.ok_or(Error::NoHeader)?;
        let omitted = omitted.unwrap_or(0);
        let missing = emitted.saturating_sub(omitted).saturating_sub(found);
        process.omitted_events = process.omitted_events.saturating_add(omitted);
        process.losses.disk = process.losses.disk.saturating_add(missing);
        process.complete &= missing == 0 && damage.iter().all(|damage| !damage.cut);
        Ok(Tape { segments: decodable, process, totals, damage })
    }

    /// As last stated, with what is missing from the tape itself counted in.
    pub fn process(&self) -> &ProcessInfo {
        &self.process
    }

    /// Of the whole run, deleted segments included, up to the last info chunk.
    pub fn totals(&self) -> Totals {
        self.totals
    }

    pub fn damage(&self) -> &[Damage] {
        &self.damage
    }

    /// The earliest start of any event.
    pub fn earliest(&self) -> Option<u64> {
        self.event_chunks()
            .map(|chunk| chunk.header.earliest)
            .min()
            .filter(|&time| time != u64::MAX)
    }

    /// How many of its bytes hold events, as opposed to names, launch shapes and headers.
    pub fn event_bytes(&self) -> usize {
        self.event_chunks().map(|chunk| HEADER_BYTES + chunk.payload.len()).sum()
    }

    pub(super) fn event_chunks(&self) -> impl DoubleEndedIterator<Item = &Chunk<'a>> {
        self.segments.iter().flatten().filter(|chunk| chunk.header.kind == chunk::EVENTS)
    }
}

/// Each with whether damage lies right before it.
fn sound_chunks<'a>(
    segment: usize,
    bytes: &'a [u8],
    damage: &mut Vec<Damage>,
) -> Result<Vec<(Chunk<'a>, bool)>, Error> {
    let mut chunks = Vec::new();
    let (mut position, mut after_damage) = (0, false);
    while position < bytes.len() {
        match Chunk::read(&bytes[position..]) {
            Ok(chunk) => {
                position += HEADER_BYTES + chunk.payload.len();
                chunks.push((chunk, std::mem::take(&mut after_damage)));
            }
            Err(Fault::TooNew(version)) => return Err(Error::TooNew(version)),
            Err(fault) => {
                let next = chunk::next_chunk(bytes, position + 1);
                let end = next.unwrap_or(bytes.len());
                let cut = fault == Fault::Cut && next.is_none();
                damage.push(Damage { segment, bytes: position..end, cut });
                (position, after_damage) = (end, true);
            }
        }
    }
    Ok(chunks)
}

/// A segment's dictionary as far as it has been read.
#[derive(Default)]
struct Defined {
    dictionary: crate::Dictionary,
    /// Damage may have taken both copies of some definitions.
    in_doubt: bool,
}

impl Defined {
    /// Whether the chunk continues the dictionary: it is no second copy, and follows no gap.
    fn extend(&mut self, chunk: &Chunk) -> Result<bool, Error> {
        let raw = chunk.decompress()?;
        postcard::from_bytes::<Definitions>(&raw)?.add_to(&mut self.dictionary)
    }

    fn covers(&self, chunk: &Chunk) -> Result<bool, Error> {
        Ok(!self.in_doubt || super::rows::read(&chunk.decompress()?, &self.dictionary).is_ok())
    }
}
