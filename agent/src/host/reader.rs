//! The pipeline's side of the threads' logs.

use std::borrow::Cow;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use rustc_hash::FxHashMap;
use trace_model::{
    Dictionary, Events, MemoryEvent, MemoryEventKind, NameId, RangeName, Renumbering, Span,
    SpanKind, Supplement, UNFINISHED, slot as slot_of,
};

use super::clock::Timeline;
use super::entry::{Entry, Record, Spelling, Tie, Tokens, log_of};
use super::hub::{Begun, Chunk, Hub};
use super::nesting::{Nesting, STEP_PATIENCE_NS};
use super::{Allocation, site};
use crate::clock::now_ns;
use crate::sources::{Sources, torch};

pub struct Reader {
    hub: Arc<Hub>,
    logs: FxHashMap<u32, Log>,
    chunks_read: usize,
    decoder: Decoder,
    /// Ends from other threads that were not matched at the last sweep either.
    older_ends: Vec<(u64, u64)>,
    pub thread_names: Vec<(u64, String)>,
}

/// How far one thread's log has been read.
struct Log {
    thread: u64,
    tokens: Tokens,
    chunk: Option<Arc<Chunk>>,
    chunk_ticks: u64,
    position: usize,
    nesting: Nesting,
    /// By slot, its recent names. Each has its id once it has been met as a plain one.
    recent: Vec<Option<(String, Option<NameId>)>>,
    /// Until so many chunks have been read, its next one may be among those that wait.
    awaited_until: usize,
}

struct Decoder {
    timeline: Timeline,
    site_names: Vec<Option<NameId>>,
    /// By sequence number, the forward thread that had it last, and their fields.
    ties: Vec<Option<(u32, NameId)>>,
    /// The token and time of each span that ended on another thread than its own.
    foreign_ends: Vec<(u64, u64)>,
    encoded: Vec<[u8; 8]>,
    lost: u64,
}

impl Reader {
    pub fn new(hub: Arc<Hub>) -> Reader {
        let decoder = Decoder {
            timeline: Timeline::new(hub.clock),
            site_names: Vec::new(),
            ties: Vec::new(),
            foreign_ends: Vec::new(),
            encoded: Vec::new(),
            lost: 0,
        };
        let (older_ends, thread_names) = (Vec::new(), Vec::new());
        Reader {
            hub,
            logs: FxHashMap::default(),
            chunks_read: 0,
            decoder,
            older_ends,
            thread_names,
        }
    }

    /// How many calls of [`Self::read_next`] would catch up with the threads.
    pub fn backlog(&self) -> usize {
        self.hub.queued_chunks()
    }

    /// Reads what is left of one chunk that its thread has finished. Returns whether there was one.
    pub fn read_next(&mut self, dictionary: &mut Dictionary, out: &mut Events) -> bool {
        let Some(Begun { chunk, thread, tokens, ticks, thread_name }) = self.hub.next_chunk()
        else {
            return false;
        };
        self.chunks_read += 1;
        self.thread_names.extend(thread_name.map(|name| (thread, name.into())));
        let log = self.logs.entry(tokens.log).or_insert_with(|| Log {
            thread,
            tokens,
            chunk: None,
            chunk_ticks: 0,
            position: 0,
            nesting: Nesting::default(),
            recent: Vec::new(),
            awaited_until: 0,
        });
        self.decoder.read(log, dictionary, out);
        (log.chunk_ticks, log.position) = (ticks, 0);
        if let Some(finished) = log.chunk.replace(chunk) {
            self.hub.recycle(finished);
        }
        true
    }

    /// Reads the chunks that threads are still writing. Call once the backlog has been read.
    pub fn sweep(&mut self, dictionary: &mut Dictionary, out: &mut Events) {
        self.decoder.timeline.take_reading();
        let stale = now_ns().saturating_sub(STEP_PATIENCE_NS);
        let is_caught_up = self.backlog() == 0;
        for log in self.logs.values_mut() {
            // Asked first: only a thread that has let go of its chunk can add no more.
            let is_finished = log.chunk.as_mut().and_then(Arc::get_mut).is_some();
            self.decoder.read(log, dictionary, out);
            if let Some(finished) = log.chunk.take_if(|_| is_finished) {
                log.awaited_until = self.chunks_read + self.hub.queued_chunks();
                self.hub.recycle(finished);
            }
            if is_caught_up {
                log.nesting.settle_step_before(stale, &mut out.spans);
            }
        }

        // A span begins before it ends, so by the second sweep its begin has been read, if ever.
        let mut end = |&(token, time): &(u64, u64)| {
            let log = self.logs.get_mut(&log_of(token));
            log.is_some_and(|log| log.nesting.end_from_afar(token, time, &mut out.spans))
        };
        self.older_ends.iter().for_each(|older| _ = end(older));
        self.older_ends = mem::take(&mut self.decoder.foreign_ends);
        self.older_ends.retain(|newer| !end(newer));
        self.logs.retain(|_, log| {
            log.chunk.is_some() || !log.nesting.is_empty() || self.chunks_read < log.awaited_until
        });
    }

    /// Ends the steps that still wait for their spans.
    pub fn settle_steps(&mut self, out: &mut Events) {
        (self.logs.values_mut())
            .for_each(|log| log.nesting.settle_step_before(u64::MAX, &mut out.spans));
    }

    /// Adds a notice for each open span that has had none.
    pub fn announce(&mut self, out: &mut Events) {
        self.logs.values_mut().for_each(|log| log.nesting.announce(&mut out.spans));
    }

    /// The spans that are in no batch yet, nearly all of them open.
    pub fn held(&mut self) -> impl Iterator<Item = &mut Span> {
        self.logs.values_mut().flat_map(|log| log.nesting.held())
    }

    pub fn take_lost(&mut self) -> u64 {
        mem::take(&mut self.decoder.lost) + self.hub.take_lost()
    }

    pub fn renumber(&mut self, by: &mut Renumbering, from: &Dictionary, to: &mut Dictionary) {
        self.decoder.site_names.clear();
        self.decoder.ties.clear();
        self.logs
            .values_mut()
            .flat_map(|log| &mut log.recent)
            .flatten()
            .for_each(|(_, id)| *id = None);
        self.held().for_each(|span| *span = by.span(*span, from, to));
    }
}

impl Decoder {
    fn read(&mut self, log: &mut Log, dictionary: &mut Dictionary, out: &mut Events) {
        let Log {
            thread, tokens, chunk: Some(chunk), chunk_ticks, position, nesting, recent, ..
        } = log
        else {
            return;
        };
        let filled = chunk.filled.load(Acquire);
        let mut words = &chunk.words[mem::replace(position, filled)..filled];
        let thread = *thread;
        while let Some((entry, ticks)) = Entry::unpack(&mut words) {
            let time = self.timeline.time(*chunk_ticks + ticks);
            let begun = match entry {
                Entry::NearEnd { back } => {
                    nesting.end(tokens.earlier(back), time, &mut out.spans);
                    continue;
                }
                Entry::End { token } => {
                    if !nesting.end(token, time, &mut out.spans) {
                        self.foreign_ends.push((token, time));
                    }
                    continue;
                }
                Entry::Begin { kind, site } => Some((kind, self.site_name(site, dictionary), None)),
                Entry::Known { kind, spelling, slot, tie } => {
                    let fields = tie.map(|tie| self.tie_fields(tie, dictionary));
                    let (name, id) = slot_of(recent, slot as usize).get_or_insert_default();
                    match split(name, spelling) {
                        None => {
                            Some((kind, *id.get_or_insert_with(|| dictionary.name(name)), fields))
                        }
                        Some(range) => unpack(range, fields, nesting, dictionary),
                    }
                }
                Entry::Named { kind, spelling, name_bytes, field_bytes } => {
                    let padded = name_bytes.next_multiple_of(size_of::<u64>() as u32);
                    let bytes = self.take_bytes(&mut words, padded + field_bytes);
                    let name = text(&bytes[..name_bytes as usize]);
                    let fields = (field_bytes > 0)
                        .then(|| dictionary.name(&text(&bytes[padded as usize..])));
                    match split(&name, spelling) {
                        None => Some((kind, dictionary.name(&name), fields)),
                        Some(range) => unpack(range, fields, nesting, dictionary),
                    }
                }
                Entry::Name { slot, bytes } => {
                    let (name, id) = slot_of(recent, slot as usize).get_or_insert_default();
                    (*text(self.take_bytes(&mut words, bytes))).clone_into(name);
                    *id = None;
                    continue;
                }
                Entry::Record { bytes } => {
                    let record = postcard::from_bytes(self.take_bytes(&mut words, bytes));
                    match record.expect("the log's writer encoded it") {
                        Record::Memory(allocation) => {
                            out.memory.push(memory_event(allocation, thread, time, dictionary));
                        }
                        Record::Supplement(supplement) => {
                            out.supplements.push(Supplement {
                                thread,
                                time,
                                ..supplement.into_owned()
                            });
                        }
                    }
                    continue;
                }
            };
            let Some((kind, name, fields)) = begun else {
                tokens.take();
                continue;
            };
            let span = Span { start: time, end: UNFINISHED, thread, name, fields, kind };
            if kind.is_instant() {
                out.spans.push(Span { end: time, ..span });
            } else if !nesting.begin(tokens.take(), span, &mut out.spans) {
                self.lost += 1;
            }
        }
    }

    #[inline]
    fn take_bytes(&mut self, words: &mut &[AtomicU64], length: u32) -> &[u8] {
        let bytes = length as usize;
        let taken;
        (taken, *words) = words.split_at(bytes.div_ceil(size_of::<u64>()));
        self.encoded.clear();
        self.encoded.extend(taken.iter().map(|word| word.load(Relaxed).to_le_bytes()));
        &self.encoded.as_flattened()[..bytes]
    }

    #[inline]
    fn site_name(&mut self, site: u32, dictionary: &mut Dictionary) -> NameId {
        *slot_of(&mut self.site_names, site as usize)
            .get_or_insert_with(|| dictionary.name(site::name(site)))
    }

    #[inline]
    fn tie_fields(&mut self, tie: Tie, dictionary: &mut Dictionary) -> NameId {
        match slot_of(&mut self.ties, tie.sequence as usize) {
            Some((thread, fields)) if *thread == tie.forward_thread => *fields,
            stale => stale.insert((tie.forward_thread, dictionary.name(&tie.fields()))).1,
        }
    }
}

#[inline]
fn split(name: &str, spelling: Spelling) -> Option<RangeName<'_>> {
    (spelling == Spelling::Nvtx).then(|| RangeName::split(name)).flatten()
}

/// The lossy check alone is several times slower, and was a third of the work on an operator.
#[inline]
fn text(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

/// `None` for an operator of `emit_nvtx` that PyTorch's callback has just begun too. That gets its fields.
#[cold]
fn unpack(
    range: RangeName,
    fields: Option<NameId>,
    nesting: &mut Nesting,
    dictionary: &mut Dictionary,
) -> Option<(SpanKind, NameId, Option<NameId>)> {
    let name = dictionary.name(range.name);
    let with_its_fields = |fields| {
        let mut all = dictionary.args(fields);
        all.extend(range.fields);
        (!all.is_empty()).then(|| dictionary.name(&serde_json::Value::from(all).to_string()))
    };
    if Sources::PYTORCH.is_active()
        && range.is_from_pytorch
        && torch::is_attached()
        && nesting.has_innermost(name)
    {
        nesting.change_innermost_fields(with_its_fields);
        return None;
    }
    Some((range.kind, name, { with_its_fields }(fields)))
}

fn memory_event(
    allocation: Allocation,
    thread: u64,
    time: u64,
    dictionary: &mut Dictionary,
) -> MemoryEvent {
    let Allocation { kind, address, current_allocated, current_reserved, .. } = allocation;
    let bytes = i64::try_from(allocation.bytes).unwrap_or(i64::MAX);
    let is_free = matches!(kind, MemoryEventKind::Free | MemoryEventKind::ReservedFree);
    MemoryEvent {
        time,
        thread,
        kind,
        address,
        increase_bytes: if is_free { -bytes } else { bytes },
        place: dictionary.name(allocation.place),
        current_allocated,
        current_reserved,
        peak_allocated: allocation.peak_allocated,
        peak_reserved: allocation.peak_reserved,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::hub::CHUNK_WORDS;
    use crate::host::{begin, end};

    #[test]
    fn recent_names_survive_collisions_new_chunks_and_a_sweep_between_two_chunks() {
        let hub = Hub::new(64 << 20);
        hub.switch(true);
        let (mut reader, mut names) = (Reader::new(hub), Dictionary::default());
        let (mut events, mut written) = (Events::default(), Vec::new());
        for round in 0..6 {
            for n in 0..CHUNK_WORDS {
                let name = "né".repeat(n % 100) + &"x".repeat(n % if round < 3 { 7 } else { 1 });
                end(begin(SpanKind::Operator, Spelling::Plain, name.as_bytes(), &[]));
                written.push(name);
            }
            reader.sweep(&mut names, &mut events);
            while reader.read_next(&mut names, &mut events) {}
        }
        reader.sweep(&mut names, &mut events);
        assert!(events.spans.iter().map(|span| &names[span.name]).eq(&written));
    }
}
