//! The thread that turns CUPTI's buffers into the tape and the event trees.

mod decode;
mod recent;
mod tape;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{mem, thread};

use rustc_hash::FxHashSet;
use trace_model::{Dictionary, Events, Renumbering};

use self::decode::Decoder;
pub use self::recent::EVENTS_AT_EXIT;
use self::recent::Recent;
use self::tape::TapeWriter;
use crate::Options;
use crate::capture::{Exchange, ListedCall};
use crate::disk::{Disk, Trace};
use crate::guest::{self, Stop};
use crate::recorder::Shared;

/// A batch becomes one chunk of the tape. Larger ones compress no better, and leave the cache.
const BATCH_EVENTS: usize = 1 << 14;
const BATCH_AGE: Duration = Duration::from_millis(200);
/// For a job that starts a thread for each request.
const MAX_NAMED_THREADS: usize = 4096;

pub struct Pipeline {
    exchange: &'static Exchange,
    shared: Arc<Shared>,
    disk: Arc<Disk>,
    dictionary: Dictionary,
    dictionary_limit: usize,
    decoder: Decoder,
    batch: Events,
    tape: TapeWriter,
    /// `None` if no Chrome trace is wanted.
    recent: Option<Recent>,
    threads: FxHashSet<u64>,
    has_events: bool,
}

impl Pipeline {
    pub fn new(
        options: &Options,
        exchange: &'static Exchange,
        calls: &[ListedCall],
        shared: Arc<Shared>,
        disk: Arc<Disk>,
    ) -> Pipeline {
        let mut dictionary = Dictionary::default();
        Pipeline {
            exchange,
            shared,
            disk,
            decoder: Decoder::new(calls, &mut dictionary),
            dictionary,
            dictionary_limit: Dictionary::FULL_BYTES,
            batch: Events::default(),
            tape: TapeWriter::new(options.keep),
            recent: options.json.then(Recent::default),
            threads: FxHashSet::default(),
            has_events: false,
        }
    }

    /// Returns the trace at exit, or `None` if the process never used a GPU.
    pub fn run(mut self, stop: &Stop) -> Option<Trace> {
        let mut delivered_at = Instant::now();
        loop {
            // Asked first, so that the buffers of the last flush are in the channel by now.
            let stopping = stop.is_asked();
            let Pipeline { exchange, decoder, dictionary, batch, .. } = &mut self;
            let read = exchange.read_next(|records| decoder.decode(records, dictionary, batch));
            if self.batch.len() >= BATCH_EVENTS || delivered_at.elapsed() >= BATCH_AGE {
                self.deliver();
                delivered_at = Instant::now();
            }
            match (read, stopping) {
                (true, _) => {}
                (false, true) => return self.finish(),
                (false, false) => {
                    thread::park_timeout(BATCH_AGE.saturating_sub(delivered_at.elapsed()));
                }
            }
        }
    }

    /// Passes the batch on to the tape and the builder.
    fn deliver(&mut self) {
        self.name_threads();
        self.count();
        let process = self.shared.process.lock();
        self.has_events |= !self.batch.is_empty() || process.losses.describe().is_some();
        if !self.has_events || self.batch.is_empty() && !self.tape.is_behind(&process) {
            return;
        }
        self.tape.write(&self.batch, &self.dictionary, &process, &self.disk);
        drop(process);
        if let Some(recent) = &mut self.recent {
            // The copy has no spare capacity, and the batch stays in the cache.
            recent.push(self.batch.clone(), &self.dictionary);
        }
        self.batch.calls.clear();
        self.batch.device.clear();
        if self.dictionary.bytes() > self.dictionary_limit {
            self.renew_dictionary();
        }
        if let Some(complaint) = self.disk.take_complaint() {
            guest::say(&complaint);
        }
    }

    fn count(&mut self) {
        let tally = mem::take(&mut self.decoder.tally);
        let (dropped, dropped_unreadable) = self.exchange.take_dropped();
        self.shared.graph_kernels.fetch_add(tally.graph_kernels, Relaxed);
        let mut process = self.shared.process.lock();
        process.filtered_records += tally.filtered;
        process.losses.no_timestamp += tally.no_timestamp;
        process.losses.pipeline_behind += dropped;
        process.losses.unreadable_bytes += tally.unreadable_bytes + dropped_unreadable;
    }

    fn name_threads(&mut self) {
        for (thread, name) in self.exchange.take_thread_names() {
            if self.threads.len() < MAX_NAMED_THREADS && self.threads.insert(thread) {
                self.shared.process.lock().thread_names.insert(thread, name);
            }
        }
        let runs = self.batch.calls.chunk_by(|a, b| a.thread == b.thread);
        let unnamed: Vec<u64> = (runs.map(|calls| calls[0].thread))
            .filter(|&thread| self.threads.len() < MAX_NAMED_THREADS && self.threads.insert(thread))
            .collect();
        if !unnamed.is_empty() {
            self.disk.name_threads(unnamed, self.shared.clone());
        }
    }

    /// Keeps memory flat in a job whose shapes never repeat.
    fn renew_dictionary(&mut self) {
        let (full, mut by) = (mem::take(&mut self.dictionary), Renumbering::default());
        if let Some(recent) = &mut self.recent {
            recent.renumber(&mut by, &full, &mut self.dictionary);
        }
        self.tape.renumber(&mut by, &full, &mut self.dictionary);
        self.decoder.move_to(&mut self.dictionary);
        let room = Dictionary::FULL_BYTES / 4;
        self.dictionary_limit = Dictionary::FULL_BYTES.max(self.dictionary.bytes() + room);
    }

    fn finish(mut self) -> Option<Trace> {
        self.decoder.finish();
        self.deliver();
        if !self.has_events {
            return None;
        }
        self.disk.catch_up();
        self.shared.process.lock().complete = true;
        self.deliver();

        let mut process = self.shared.process.lock().clone();
        let windows = self.recent.map(|recent| {
            let (windows, omitted) = recent.finish(&self.dictionary);
            process.omitted_events = omitted;
            windows.into()
        });
        Some(Trace { process, dictionary: self.dictionary, windows })
    }
}
