//! The writing side of a thread's log. Within a chunk it takes no lock and allocates nothing.

use std::cell::RefCell;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::{Arc, Weak};

use trace_model::SpanKind;

use super::Site;
use super::counter::Counter;
use super::entry::{Entry, MAX_BYTES, Record, Spelling, TICK_LIMIT, Tie, Tokens};
use super::hub::{self, Begun, Chunk, Hub};
use super::recent::{MAX_NAME_BYTES, Recent};
use crate::identity;

/// The tail of a chunk is kept for ends, so that open spans can close while new ones are dropped.
const WORDS_FOR_ENDS: usize = 512;

thread_local! {
    static LOG: RefCell<Option<Log>> = const { RefCell::new(None) };
}

struct Log {
    hub_id: u32,
    /// Weak, so that an idle thread keeps no more than its chunk once the recording is over.
    hub: Weak<Hub>,
    clock: Counter,
    thread: u64,
    tokens: Tokens,
    chunk: Arc<Chunk>,
    chunk_ticks: u64,
    filled: usize,
    recent: Recent,
    encoded: Vec<u8>,
}

/// Returns the span's token, or 0 if it is not recorded.
#[inline]
pub fn begin(kind: SpanKind, site: &'static Site) -> u64 {
    match hub::recording() {
        0 => 0,
        hub_id => begin_recorded(hub_id, kind, site),
    }
}

/// Out of line, so that a span is a load and a branch in its caller.
#[inline(never)]
fn begin_recorded(hub_id: u32, kind: SpanKind, site: &'static Site) -> u64 {
    let token = if_log_is_ready(|log| {
        let site = site.number().filter(|_| !kind.is_instant())?;
        (log.hub_id == hub_id && log.has_room(1 + WORDS_FOR_ENDS)).then_some(())?;
        log.publish(log.ticks()?, Entry::Begin { kind, site }, 0);
        Some(log.tokens.take())
    });
    token.unwrap_or_else(|| begin_slowly(kind, site))
}

#[cold]
fn begin_slowly(kind: SpanKind, site: &'static Site) -> u64 {
    site.take_a_number();
    begin_named(kind, Spelling::Plain, site.name.as_bytes(), &[])
}

#[inline(never)]
pub fn end(token: u64) {
    try_to_end(token, || ()).unwrap_or_else(|| end_slowly(token));
}

/// The short way, which serves nearly always. Each `then` gets a copy that is inlined whole.
#[inline(always)]
pub fn try_to_end<T>(token: u64, then: impl FnOnce() -> T) -> Option<T> {
    if_log_is_ready(|log| {
        let entry = log.tokens.near_end(token).filter(|_| log.has_room(1))?;
        log.publish(log.ticks()?, entry, 0);
        Some(then())
    })
}

#[cold]
fn end_slowly(token: u64) {
    if let Some(hub) = Hub::latest() {
        with_log(hub.id, |log| {
            log.make_room(2).map(|ticks| log.publish(ticks, Entry::End { token }, 0))
        });
    }
}

/// `fields` is empty or a JSON object. Returns the token of a span that is to be ended, or else 0.
#[inline]
pub fn begin_named(kind: SpanKind, spelling: Spelling, name: &[u8], fields: &[u8]) -> u64 {
    match fields {
        _ if !hub::is_recording() => 0,
        [] => begin_recent(kind, spelling, name, None),
        _ => begin_spelled_out(kind, spelling, name, fields),
    }
}

/// As [`begin_named`], for a span with no fields but a tie.
#[inline(never)]
pub fn begin_recent(kind: SpanKind, spelling: Spelling, name: &[u8], tie: Option<Tie>) -> u64 {
    try_to_begin(kind, spelling, name, tie, |token| token)
        .unwrap_or_else(|| begin_new(kind, spelling, name, tie))
}

/// As [`try_to_end`]. `then` gets the token.
#[inline(always)]
pub fn try_to_begin<T>(
    kind: SpanKind,
    spelling: Spelling,
    name: &[u8],
    tie: Option<Tie>,
    then: impl FnOnce(u64) -> T,
) -> Option<T> {
    if_log_is_ready(move |log| {
        let (slot, true) = log.recent.find(name) else { return None };
        (log.hub_id == hub::recording() && log.has_room(2 + WORDS_FOR_ENDS)).then_some(())?;
        log.publish(log.ticks()?, Entry::Known { kind, spelling, slot, tie }, 0);
        Some(then(log.token_for(kind)))
    })
}

#[inline(never)]
fn begin_new(kind: SpanKind, spelling: Spelling, name: &[u8], tie: Option<Tie>) -> u64 {
    let hub_id @ 1.. = hub::recording() else { return 0 };
    if name.len() > MAX_NAME_BYTES {
        let fields = tie.map(Tie::fields).unwrap_or_default();
        return begin_spelled_out(kind, spelling, name, fields.as_bytes());
    }
    let write = |log: &mut Log| {
        let (slot, is_there) = log.recent.find(name);
        if !is_there {
            log.push_with(Entry::Name { slot, bytes: name.len() as u32 }, [name])?;
            log.recent.put(slot, name);
        }
        let ticks = log.make_room(2 + WORDS_FOR_ENDS)?;
        log.publish(ticks, Entry::Known { kind, spelling, slot, tie }, 0);
        Some(log.token_for(kind))
    };
    with_log(hub_id, write).unwrap_or(0)
}

fn begin_spelled_out(kind: SpanKind, spelling: Spelling, name: &[u8], fields: &[u8]) -> u64 {
    let write = |log: &mut Log| {
        let (name_bytes, field_bytes) = (name.len() as u32, fields.len() as u32);
        log.push_with(Entry::Named { kind, spelling, name_bytes, field_bytes }, [name, fields])?;
        Some(log.token_for(kind))
    };
    match hub::recording() {
        0 => 0,
        hub_id => with_log(hub_id, write).unwrap_or(0),
    }
}

pub fn count_lost() {
    if let Some(hub) = Hub::latest().filter(|_| hub::is_recording()) {
        hub.count_lost();
    }
}

pub fn record(record: &Record) {
    let write = |log: &mut Log| {
        let mut encoded = std::mem::take(&mut log.encoded);
        encoded.clear();
        postcard::to_extend(record, &mut encoded).ok()?;
        log.push_with(Entry::Record { bytes: encoded.len() as u32 }, [&encoded])?;
        log.encoded = encoded;
        Some(())
    };
    if let hub_id @ 1.. = hub::recording() {
        with_log(hub_id, write);
    }
}

#[inline(always)]
fn if_log_is_ready<T>(write: impl FnOnce(&mut Log) -> Option<T>) -> Option<T> {
    LOG.try_with(|log| write(log.try_borrow_mut().ok()?.as_mut()?)).ok()?
}

/// Starts a log for this hub if the thread has none. What cannot be written is counted.
fn with_log<T>(hub_id: u32, write: impl FnOnce(&mut Log) -> Option<T>) -> Option<T> {
    let lost = |hub: Option<Arc<Hub>>| hub.map(|hub| hub.count_lost()).and(None);
    let written = LOG.try_with(|log| {
        // An allocator that records its allocations comes back in here for the log's own.
        let mut log = log.try_borrow_mut().ok()?;
        if log.as_ref().is_none_or(|log| log.hub_id != hub_id) {
            *log = Hub::latest().and_then(|hub| Log::start(&hub));
        }
        let Some(log) = log.as_mut() else { return lost(Hub::latest()) };
        write(log).or_else(|| lost(log.hub.upgrade()))
    });
    written.unwrap_or_else(|_thread_is_exiting| lost(Hub::latest()))
}

/// A little before now, as the thread may move to a core whose counter is slightly behind.
fn chunk_ticks(clock: Counter) -> u64 {
    clock.read().saturating_sub(1 << 30)
}

impl Log {
    fn start(hub: &Arc<Hub>) -> Option<Log> {
        static NEXT_ID: AtomicU32 = AtomicU32::new(0);
        let tokens = Tokens { log: NEXT_ID.fetch_add(1, Relaxed) % u32::MAX + 1, serial: 0 };
        let (thread, ticks) = (identity::this_thread(), chunk_ticks(hub.clock));
        let chunk = hub.begin_chunk(0, |chunk| {
            let thread_name = identity::this_threads_name().map(Into::into);
            Begun { chunk, thread, tokens, ticks, thread_name }
        })?;
        let (hub_id, clock, hub) = (hub.id, hub.clock, Arc::downgrade(hub));
        Some(Log {
            hub_id,
            hub,
            clock,
            thread,
            tokens,
            chunk,
            chunk_ticks: ticks,
            filled: 0,
            recent: Recent::new(),
            encoded: Vec::new(),
        })
    }

    #[inline]
    fn token_for(&mut self, kind: SpanKind) -> u64 {
        if kind.is_instant() { 0 } else { self.tokens.take() }
    }

    #[inline]
    fn has_room(&self, words: usize) -> bool {
        self.filled + words <= self.chunk.words.len()
    }

    /// The time, unless it is too long since the chunk began.
    #[inline]
    fn ticks(&self) -> Option<u64> {
        Some(self.clock.read().wrapping_sub(self.chunk_ticks)).filter(|&ticks| ticks < TICK_LIMIT)
    }

    /// Returns the time, in a chunk that has room.
    #[inline]
    fn make_room(&mut self, words: usize) -> Option<u64> {
        self.ticks().filter(|_| self.has_room(words)).or_else(|| self.begin_chunk(words))
    }

    #[cold]
    fn begin_chunk(&mut self, words: usize) -> Option<u64> {
        let (thread, tokens, ticks) = (self.thread, self.tokens, chunk_ticks(self.clock));
        let announce = |chunk| Begun { chunk, thread, tokens, ticks, thread_name: None };
        self.chunk = self.hub.upgrade()?.begin_chunk(words, announce)?;
        (self.chunk_ticks, self.filled) = (ticks, 0);
        self.ticks()
    }

    /// Makes the entry visible to the reader, with the `more` words that lie after it.
    #[inline(always)]
    fn publish(&mut self, ticks: u64, entry: Entry, more: usize) {
        let (first, second) = entry.pack(ticks);
        let Chunk { words, filled } = &*self.chunk;
        words[self.filled].store(first, Relaxed);
        if let Some(second) = second {
            words[self.filled + 1].store(second, Relaxed);
        }
        self.filled += 1 + usize::from(second.is_some()) + more;
        filled.store(self.filled, Release);
    }

    /// Each part begins in a word of its own.
    #[inline]
    fn push_with<const N: usize>(&mut self, entry: Entry, parts: [&[u8]; N]) -> Option<()> {
        let more = parts.iter().map(|part| part.len().div_ceil(size_of::<u64>())).sum();
        if more > MAX_BYTES / size_of::<u64>() {
            return None;
        }
        let ticks = self.make_room(2 + more + WORDS_FOR_ENDS)?;
        let mut words = self.chunk.words[self.filled + 2..].iter();
        for (whole, rest) in parts.map(<[u8]>::as_chunks) {
            for (bytes, word) in whole.iter().zip(&mut words) {
                word.store(u64::from_le_bytes(*bytes), Relaxed);
            }
            if !rest.is_empty() {
                words
                    .next()?
                    .store(rest.iter().rfold(0, |n, &byte| n << 8 | u64::from(byte)), Relaxed);
            }
        }
        self.publish(ticks, entry, more);
        Some(())
    }
}
