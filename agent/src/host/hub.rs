//! Where the threads' logs meet the pipeline: chunks go one way when begun, and come back emptied.

use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock, Weak};
use std::thread::Thread;

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;

use super::counter::Counter;
use super::entry::Tokens;
use crate::guest::PerProcess;

pub(super) const CHUNK_WORDS: usize = 8 << 10;
const CHUNK_BYTES: usize = CHUNK_WORDS * size_of::<u64>();
const MAX_QUEUED_CHUNKS: usize = 1 << 15;
const POOLED_CHUNKS: usize = 2 * CHUNKS_PER_WAKE;
/// A burst of fewer chunks waits for the pipeline's timer, and so has the processors to itself.
const CHUNKS_PER_WAKE: usize = 64;

/// The id of the hub that takes spans now, or 0.
static RECORDING: AtomicU32 = AtomicU32::new(0);
static LATEST: PerProcess<Mutex<Weak<Hub>>> = PerProcess::new();

/// Whether spans are being recorded now. Ask before work that only a span needs.
#[inline]
pub fn is_recording() -> bool {
    recording() != 0
}

#[inline]
pub(super) fn recording() -> u32 {
    RECORDING.load(Relaxed)
}

/// Part of one thread's log. Its reader may read up to `filled` while the thread writes on.
pub(super) struct Chunk {
    pub filled: AtomicUsize,
    pub words: Box<[AtomicU64]>,
}

/// A chunk that a thread has begun. It has finished the one before.
pub(super) struct Begun {
    pub chunk: Arc<Chunk>,
    pub thread: u64,
    pub tokens: Tokens,
    /// What its entries count their ticks from.
    pub ticks: u64,
    /// With a log's first chunk.
    pub thread_name: Option<Box<str>>,
}

type Channel<T> = (Sender<T>, Receiver<T>);

pub struct Hub {
    pub(super) id: u32,
    pub(super) clock: Counter,
    pid: u32,
    begun: Channel<Begun>,
    pool: Channel<Arc<Chunk>>,
    queued_words: AtomicUsize,
    max_queued_words: usize,
    reader: OnceLock<Thread>,
    lost: AtomicU64,
}

impl Hub {
    /// Once the pipeline is `backlog_bytes` behind, new entries are dropped and counted.
    pub fn new(backlog_bytes: usize) -> Arc<Hub> {
        static NEXT_ID: AtomicU32 = AtomicU32::new(1);
        let chunks = (backlog_bytes / CHUNK_BYTES).min(MAX_QUEUED_CHUNKS);
        let hub = Arc::new(Hub {
            id: NEXT_ID.fetch_add(1, Relaxed),
            clock: Counter::new(),
            pid: std::process::id(),
            begun: crossbeam_channel::bounded(chunks),
            pool: crossbeam_channel::bounded(POOLED_CHUNKS),
            queued_words: AtomicUsize::new(0),
            max_queued_words: chunks * CHUNK_WORDS,
            reader: OnceLock::new(),
            lost: AtomicU64::new(0),
        });
        *LATEST.get().lock() = Arc::downgrade(&hub);
        hub
    }

    pub fn wake_for_chunks(&self, reader: Thread) {
        self.reader.get_or_init(|| reader);
    }

    /// Spans that are open can still end after this is switched off.
    pub fn switch(&self, on: bool) {
        if on { RECORDING.store(self.id, Release) } else { switch_off(self.id) }
    }

    /// The entries dropped since this was last asked.
    pub fn take_lost(&self) -> u64 {
        self.lost.swap(0, Relaxed)
    }

    /// This process's latest hub. A forked child has none, and so finds out that it is not recorded.
    pub(super) fn latest() -> Option<Arc<Hub>> {
        let id = recording();
        let hub = LATEST.get().lock().upgrade();
        if hub.is_none() {
            switch_off(id);
        }
        hub
    }

    /// Tells the reader of a chunk with room for `words`. `None` if the reader is too far behind.
    pub(super) fn begin_chunk(
        &self,
        words: usize,
        announce: impl FnOnce(Arc<Chunk>) -> Begun,
    ) -> Option<Arc<Chunk>> {
        if self.queued_words.load(Relaxed) >= self.max_queued_words {
            return None;
        }
        if self.pid != std::process::id() {
            switch_off(self.id);
            return None;
        }
        let pooled = (words <= CHUNK_WORDS).then(|| self.pool.1.try_recv().ok()).flatten();
        let chunk = pooled.unwrap_or_else(|| {
            let words = (0..words.max(CHUNK_WORDS)).map(|_| AtomicU64::new(0)).collect();
            Arc::new(Chunk { filled: AtomicUsize::new(0), words })
        });
        chunk.filled.store(0, Relaxed);
        let queued = self.queued_words.fetch_add(chunk.words.len(), Relaxed);
        if self.begun.0.try_send(announce(chunk.clone())).is_err() {
            self.queued_words.fetch_sub(chunk.words.len(), Relaxed);
            return None;
        }
        if queued >= (CHUNKS_PER_WAKE * CHUNK_WORDS).min(self.max_queued_words / 4) {
            self.reader.get().map(Thread::unpark);
        }
        Some(chunk)
    }

    pub(super) fn count_lost(&self) {
        self.lost.fetch_add(1, Relaxed);
    }

    pub(super) fn queued_chunks(&self) -> usize {
        self.begun.1.len()
    }

    pub(super) fn next_chunk(&self) -> Option<Begun> {
        let begun = self.begun.1.try_recv().ok()?;
        self.queued_words.fetch_sub(begun.chunk.words.len(), Relaxed);
        Some(begun)
    }

    /// Its thread must have finished it.
    pub(super) fn recycle(&self, chunk: Arc<Chunk>) {
        if chunk.words.len() == CHUNK_WORDS {
            drop(self.pool.0.try_send(chunk));
        }
    }
}

impl Drop for Hub {
    fn drop(&mut self) {
        switch_off(self.id);
    }
}

fn switch_off(id: u32) {
    let _ = RECORDING.compare_exchange(id, 0, Relaxed, Relaxed);
}
