//! Opening a tape: finds its sound chunks and reads its header, and decodes no events.

use std::collections::BTreeMap;
use std::ops::Range;

use super::chunk::{self, Chunk, Fault, HEADER_BYTES};
use super::counted::{KernelTotal, StepRows};
use super::definitions::add_definitions;
use super::{Error, Info, rows};
use crate::steps::Step;
use crate::{Gap, GapCause, ProcessInfo, Totals, UNFINISHED};

/// The segments of one process.
pub struct Tape<'a> {
    /// The definitions and events chunks of each segment that can be decoded.
    pub(super) segments: Vec<Vec<Chunk<'a>>>,
    process: ProcessInfo,
    totals: Totals,
    earlier: Option<Vec<KernelTotal>>,
    steps: Vec<Chunk<'a>>,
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
        let mut last_sound = (0, 0);
        let mut holes = Holes::default();
        let (mut earlier, mut steps, mut pauses) = (None, Vec::new(), BTreeMap::new());
        for (segment, bytes) in segments.into_iter().enumerate() {
            let mut kept = Vec::new();
            let mut defined = Defined::default();
            let (mut emitted_here, mut writer) = (0, None);
            let known_damage = damage.len();
            for (position, chunk) in sound_chunks(segment, bytes, &mut damage)? {
                let header = chunk.header;
                if header.kind == chunk::EVENTS {
                    if header.events_before < emitted_here {
                        return Err(Error::Joined);
                    }
                    emitted_here = header.events_before.saturating_add(header.events.into());
                }
                last_sound = (segment, position);
                let skipped = *omitted.get_or_insert(header.events_before);
                let missing = header.events_before.saturating_sub(skipped).saturating_sub(found);
                holes.note(missing, info.as_ref());
                emitted = header.events_before.saturating_add(header.events.into()).max(emitted);
                defined.in_doubt =
                    damage.get(known_damage).is_some_and(|first| first.bytes.start < position);
                match header.kind {
                    chunk::INFO => {
                        let mut newer: Info = serde_json::from_slice(&chunk.decompress()?)?;
                        let identity = (newer.process.pid, newer.process.start_ns);
                        if *writer.get_or_insert(identity) != identity {
                            return Err(Error::Joined);
                        }
                        let stated = newer.process.gaps.extract_if(.., |gap| gap.is_pause());
                        pauses.extend(stated.map(|pause| (pause.from_ns, pause)));
                        if info.is_none() && header.events_before == skipped {
                            earlier = newer.earlier.take();
                        }
                        if let Some(mut older) = info.take() {
                            older.process.thread_names.extend(newer.process.thread_names);
                            newer.process.thread_names = older.process.thread_names;
                        }
                        holes.close(&newer.process);
                        info = Some(newer);
                    }
                    chunk::DEFINITIONS if add_definitions(&chunk, &mut defined.dictionary)? => {
                        kept.push(chunk)
                    }
                    chunk::EVENTS if defined.covers(&chunk)? => {
                        found += u64::from(header.events);
                        kept.push(chunk);
                    }
                    chunk::STEPS => steps.push(chunk),
                    _ => {}
                }
            }
            decodable.push(kept);
        }

        let omitted = omitted.unwrap_or(0);
        let missing = emitted.saturating_sub(omitted).saturating_sub(found);
        holes.note(missing, info.as_ref());
        let Info { mut process, totals, .. } = info.ok_or(Error::NoHeader)?;
        holes.mark(&mut process);
        process.gaps.extend(pauses.into_values());
        process.omitted_events = process.omitted_events.saturating_add(omitted);
        process.losses.disk = process.losses.disk.saturating_add(missing);
        if !process.complete {
            // No later chunk tells how many events these bytes held.
            let last = damage.iter().filter(|d| !d.cut && (d.segment, d.bytes.start) > last_sound);
            let bytes: usize = last.map(|damage| damage.bytes.len()).sum();
            process.losses.unreadable_bytes =
                process.losses.unreadable_bytes.saturating_add(bytes as u64);
        }
        process.complete &= missing == 0 && damage.iter().all(|damage| !damage.cut);
        Ok(Tape { segments: decodable, process, totals, earlier, steps, damage })
    }

    /// As last stated, with what is missing from the tape itself counted in.
    pub fn process(&self) -> &ProcessInfo {
        &self.process
    }

    /// Of the whole run, deleted segments included, up to the last info chunk.
    pub fn totals(&self) -> Totals {
        self.totals
    }

    /// The kernels of the segments that were deleted, if there are any and the tape tells.
    pub fn earlier_kernels(&self) -> Option<&[KernelTotal]> {
        self.earlier.as_deref()
    }

    /// The finished steps that the recorder has counted, in order, if it has listed any. Of a tape
    /// that `lacks_start`, only those that it has whole.
    pub fn steps(&self, lacks_start: bool) -> Option<impl Iterator<Item = Step>> {
        let rows = self.steps.iter().filter_map(|chunk| StepRows::read(chunk).ok());
        let epoch = rows.clone().next_back()?.epoch;
        let first = self.event_chunks().map(|chunk| chunk.header).find(|it| it.events > 0);
        let whole_from =
            |it: chunk::Header| if it.latest == UNFINISHED { it.earliest } else { it.latest };
        let mut reached = (None, first.filter(|_| lacks_start).map_or(0, whole_from));
        let follows = move |step: &Step| {
            let follows =
                Some(step.number) > reached.0 && (reached.1..step.end_ns).contains(&step.start_ns);
            reached = if follows { (Some(step.number), step.end_ns) } else { reached };
            follows
        };
        Some(rows.filter(move |it| it.epoch == epoch).flat_map(StepRows::steps).filter(follows))
    }

    pub fn damage(&self) -> &[Damage] {
        &self.damage
    }

    /// The earliest start of any event, except spans that began before the first segment.
    pub fn earliest(&self) -> Option<u64> {
        self.event_chunks()
            .map(|chunk| chunk.header.earliest)
            .min()
            .filter(|&time| time != u64::MAX)
    }

    /// How many events it holds, without the spans that never closed.
    pub fn event_count(&self) -> u64 {
        let stored: u64 = self.event_chunks().map(|chunk| u64::from(chunk.header.events)).sum();
        stored.saturating_sub(self.process.resumed.events)
    }

    /// A time from which on there are at least `events`, or 0 if there are no more than that in all.
    pub fn start_of_last(&self, events: u64) -> u64 {
        let (mut later, mut start) = (0, u64::MAX);
        for chunk in self.event_chunks().rev() {
            if later >= events {
                return start;
            }
            later += u64::from(chunk.header.events);
            start = start.min(chunk.header.earliest);
        }
        0
    }

    /// How many of its bytes hold events, as opposed to names, launch shapes and headers.
    pub fn event_bytes(&self) -> usize {
        self.event_chunks().map(|chunk| HEADER_BYTES + chunk.payload.len()).sum()
    }

    pub(super) fn event_chunks(&self) -> impl DoubleEndedIterator<Item = &Chunk<'a>> {
        self.segments.iter().flatten().filter(|chunk| chunk.header.kind == chunk::EVENTS)
    }
}

/// Each after its position.
fn sound_chunks<'a>(
    segment: usize,
    bytes: &'a [u8],
    damage: &mut Vec<Damage>,
) -> Result<Vec<(usize, Chunk<'a>)>, Error> {
    let mut chunks = Vec::new();
    let mut position = 0;
    while position < bytes.len() {
        match Chunk::read(&bytes[position..]) {
            Ok(chunk) => {
                let end = position + HEADER_BYTES + chunk.payload.len();
                chunks.push((position, chunk));
                position = end;
            }
            Err(Fault::TooNew(version)) => return Err(Error::TooNew(version)),
            Err(fault) => {
                let next = chunk::next_chunk(bytes, position + 1);
                let end = next.unwrap_or(bytes.len());
                let cut = fault == Fault::Cut && next.is_none();
                damage.push(Damage { segment, bytes: position..end, cut });
                position = end;
            }
        }
    }
    Ok(chunks)
}

/// The times of the events that a tape should have and lacks, from the info chunks around them.
#[derive(Default)]
struct Holes {
    missing: u64,
    gaps: Vec<Gap>,
    open_from_ns: Option<u64>,
}

impl Holes {
    fn note(&mut self, missing: u64, last: Option<&Info>) {
        if missing > std::mem::replace(&mut self.missing, missing) {
            self.open_from_ns.get_or_insert(last.map_or(0, |info| info.process.whole_until_ns));
        }
    }

    fn close(&mut self, next: &ProcessInfo) {
        if let Some(from_ns) = self.open_from_ns.take() {
            let to_ns = Some(next.stated_ns).filter(|&time| time != 0);
            Gap { from_ns, to_ns, cause: GapCause::Disk }.add_to(&mut self.gaps);
        }
    }

    fn mark(mut self, process: &mut ProcessInfo) {
        self.close(&ProcessInfo::default());
        if !process.complete && process.stated_ns != 0 {
            let cause = GapCause::NotClosed;
            self.gaps.push(Gap { from_ns: process.whole_until_ns, to_ns: None, cause });
        }
        for gap in self.gaps {
            Gap { from_ns: gap.from_ns.max(process.start_ns), ..gap }.add_to(&mut process.gaps);
        }
    }
}

/// A segment's dictionary as far as it has been read.
#[derive(Default)]
struct Defined {
    dictionary: crate::Dictionary,
    /// Damage may have taken both copies of some definitions.
    in_doubt: bool,
}

impl Defined {
    fn covers(&self, chunk: &Chunk) -> Result<bool, Error> {
        Ok(!self.in_doubt
            || rows::read(&chunk.decompress()?, &self.dictionary, rows::MAX_ROWS).is_ok())
    }
}
