//! The thread that turns CUPTI's buffers and the threads' logs into events, and passes them on.

mod allocations;
mod choice;
mod course;
mod decode;
mod files;
mod gate;
mod key;
mod pending;
mod slow_steps;
mod stalls;
mod store;
mod tape;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{mem, thread};

use cupti_sys::Records;
use rustc_hash::FxHashSet;
use trace_model::{Dictionary, Events, GapCause, Renumbering};

pub use self::course::Course;
use self::course::Reached;
use self::decode::Decoder;
pub use self::files::Files;
use self::pending::{Pending, Rows};
use self::stalls::Stalls;
pub use self::store::{Cut, Store};
pub use self::tape::EVENTS_AT_EXIT;
use crate::capture::{Capture, Exchange};
use crate::disk::{Disk, Trace};
use crate::guest::{self, Inbox};
use crate::host::{Hub, Reader};
use crate::recorder::Shared;
use crate::sources::Sources;
use crate::{clock, labels};

/// A batch becomes one chunk of the tape. Larger ones compress no better, and leave the cache.
const BATCH_EVENTS: usize = 1 << 14;
const BATCH_AGE: Duration = Duration::from_millis(200);
/// For a job that starts a thread for each request.
const MAX_NAMED_THREADS: usize = 4096;

pub struct Pipeline {
    /// `None` if the GPU is not recorded.
    exchange: Option<&'static Exchange>,
    decoder: Decoder,
    pending: Pending,
    /// How far the wall clock has been said to be ahead, in whole seconds.
    stated_lead: i64,
    host: Reader,
    stalls: Option<Stalls>,
    shared: Arc<Shared>,
    disk: Arc<Disk>,
    dictionary: Dictionary,
    dictionary_limit: usize,
    batch: Events,
    threads: FxHashSet<u64>,
    course: Option<Course>,
    /// While a profile runs.
    pub store: Option<Store>,
}

impl Pipeline {
    pub fn new(
        capture: Option<&Capture>,
        sources: Sources,
        hub: Arc<Hub>,
        course: Option<Course>,
        shared: Arc<Shared>,
        disk: Arc<Disk>,
    ) -> Pipeline {
        let mut dictionary = Dictionary::default();
        Pipeline {
            exchange: capture.map(Capture::exchange),
            decoder: Decoder::new(capture.map(Capture::calls).unwrap_or_default(), &mut dictionary),
            pending: Pending::default(),
            stated_lead: 0,
            host: Reader::new(hub),
            stalls: sources.contains(Sources::STALLS).then(Stalls::new),
            shared,
            disk,
            dictionary,
            dictionary_limit: Dictionary::FULL_BYTES,
            batch: Events::default(),
            threads: FxHashSet::default(),
            course,
            store: None,
        }
    }

    /// Returns the trace at exit, or `None` if no files are due.
    pub fn run(mut self, inbox: &Inbox<Pipeline>) -> Option<Trace> {
        guest::wait_my_turn();
        let mut due = Instant::now() + BATCH_AGE;
        while inbox.serve(&mut self) {
            let edge = self.course.as_ref().and_then(Course::follow_clock).unwrap_or(BATCH_AGE);
            if Instant::now() >= due {
                self.catch_up();
                due = Instant::now() + BATCH_AGE;
            } else if !self.read_some() {
                thread::park_timeout(due.saturating_duration_since(Instant::now()).min(edge));
            }
        }
        self.finish()
    }

    /// Passes on all that has been recorded up to now.
    pub fn catch_up(&mut self) {
        let host_ns = clock::now_ns();
        let recording = self.exchange.filter(|it| !it.is_abandoned() || !it.lent().is_empty());
        let whole_until_ns = recording.map_or_else(clock::now_ns, Exchange::whole_until_ns);
        (0..self.backlog()).for_each(|_| _ = self.read_some());
        self.host.sweep(&mut self.dictionary, &mut self.batch);
        self.note_clock_steps();
        if let Some(stalls) = &mut self.stalls {
            stalls.poll(&self.disk, &mut self.dictionary, &mut self.batch);
        }
        labels::apply(&mut self.shared.process.lock());
        self.deliver();
        self.follow_course(Reached { host_ns, gpu_ns: whole_until_ns });
        self.shared.process.lock().whole_until_ns = whole_until_ns;
    }

    fn follow_course(&mut self, reached: Reached) {
        if let Some(course) = &mut self.course {
            let open = self.host.held().map(|span| *span);
            course.catch_up(reached, open, &self.dictionary, &self.shared, &self.disk);
            course.files.tape.send(&self.disk);
        }
    }

    pub fn begin_profile(&mut self, store: Store) {
        self.store = Some(store);
        if let Some(Course { files, .. }) = &mut self.course {
            files.stop_waiting(&self.dictionary, &self.shared, &self.disk);
        }
    }

    fn note_clock_steps(&mut self) {
        self.decoder.steps.check();
        let lead = (self.decoder.steps.lead_ns() as f64 / 1e9).round() as i64;
        if lead != mem::replace(&mut self.stated_lead, lead) {
            self.shared.note("wall clock", &format!("{lead:+} s from this trace's times"));
        }
    }

    /// When the profile's step called `name` ended. With `at_once` it stops waiting for its spans.
    pub fn end_of_step(&mut self, name: &str, about: u64, at_once: bool) -> Option<u64> {
        self.catch_up();
        if at_once {
            self.host.settle_steps(&mut self.batch);
            self.deliver();
        }
        self.store.as_ref()?.end_of_step(name, about, &self.dictionary)
    }

    /// The profile's events of these stretches of time.
    pub fn cut(&mut self, stretches: &[Range<u64>]) -> Cut {
        // Twice, for the spans that were ended by another thread than their own.
        (0..2).for_each(|_| self.catch_up());
        let held = self.host.held().map(|span| *span).collect();
        let cut = self.store.as_ref().map(|store| store.cut(stretches, held, &self.dictionary));
        cut.unwrap_or_default()
    }

    fn backlog(&self) -> usize {
        self.host.backlog().max(self.exchange.map_or(0, Exchange::backlog))
    }

    /// Reads one buffer and one chunk. Returns whether there was either.
    fn read_some(&mut self) -> bool {
        let Pipeline { exchange, decoder, pending, host, shared, dictionary, batch, .. } = self;
        let decode = |records: Records, forced_at| {
            let (calls, device) = (batch.calls.len(), batch.device.len());
            decoder.decode(records, forced_at, dictionary, batch);
            let (calls, device) = (&batch.calls[calls..], &batch.device[device..]);
            pending.follow(&Rows { calls, device, dictionary }, forced_at, shared);
        };
        let had_buffer = exchange.is_some_and(|exchange| exchange.read_next(decode));
        let had_chunk = host.read_next(dictionary, batch);
        if self.batch.len() >= BATCH_EVENTS {
            self.deliver();
        }
        had_buffer || had_chunk
    }

    fn deliver(&mut self) {
        self.decoder.allocations.place(clock::now_ns(), &mut self.dictionary, &mut self.batch);
        self.name_threads();
        self.count();
        if let Some(store) = &mut self.store {
            store.push(&self.batch);
        }
        let is_dictionary_full = self.dictionary.bytes() > self.dictionary_limit;
        if let Some(course) = &mut self.course {
            self.host.announce(&mut self.batch);
            course.push(&mut self.batch, &self.dictionary, &self.shared, &self.disk);
            let files = &mut course.files;
            if is_dictionary_full || files.holds_too_many() {
                // The GPU may be in use already, with its first records still on their way.
                if self.exchange.is_some_and(|it| !it.lent().is_empty() || it.backlog() > 0) {
                    files.stop_waiting(&self.dictionary, &self.shared, &self.disk);
                }
                files.forget_early(&self.shared);
            }
        }
        self.batch.clear();
        if is_dictionary_full {
            self.renew_dictionary();
        }
    }

    fn count(&mut self) {
        let tally = mem::take(&mut self.decoder.tally);
        let (dropped, dropped_unreadable) = self.exchange.map_or((0, 0), Exchange::take_dropped);
        self.shared.has_untimed_graphs.fetch_or(tally.has_untimed_graph, Relaxed);
        self.shared.has_seen_ping.fetch_or(tally.has_ping, Relaxed);
        self.shared.process.lock().filtered_records += tally.filtered;
        self.shared.lose(GapCause::NoTimestamp, tally.no_timestamp);
        self.shared.lose(GapCause::PipelineBehind, dropped + self.host.take_lost());
        self.shared.lose(GapCause::Unreadable, tally.unreadable_bytes + dropped_unreadable);
    }

    fn name_threads(&mut self) {
        let mut is_new =
            |thread| self.threads.len() < MAX_NAMED_THREADS && self.threads.insert(thread);
        let told = self.exchange.into_iter().flat_map(Exchange::take_thread_names);
        for (thread, name) in told.chain(self.host.thread_names.drain(..)) {
            if is_new(thread) {
                self.shared.process.lock().thread_names.entry(thread).or_insert(name);
            }
        }
        let note = |&thread: &u64| self.stalls.iter_mut().for_each(|it| it.note_call(thread));
        let unnamed: Vec<u64> =
            self.decoder.take_threads().inspect(note).filter(|&t| is_new(t)).collect();
        if !unnamed.is_empty() {
            self.disk.name_threads(unnamed, self.shared.clone());
        }
    }

    /// Keeps memory flat in a job whose names or shapes never repeat.
    fn renew_dictionary(&mut self) {
        let (full, mut by) = (mem::take(&mut self.dictionary), Renumbering::default());
        if let Some(course) = &mut self.course {
            course.renumber(&mut by, &full, &mut self.dictionary);
        }
        self.host.renumber(&mut by, &full, &mut self.dictionary);
        self.decoder.move_to(&mut self.dictionary);
        if let Some(store) = &mut self.store {
            store.retire(full);
        }
        let room = Dictionary::FULL_BYTES / 4;
        self.dictionary_limit = Dictionary::FULL_BYTES.max(self.dictionary.bytes() + room);
    }

    fn finish(mut self) -> Option<Trace> {
        self.store = None;
        (0..2).for_each(|_| self.catch_up());
        self.host.settle_steps(&mut self.batch);
        self.decoder.finish();
        self.decoder.allocations.place(u64::MAX, &mut self.dictionary, &mut self.batch);
        self.deliver();
        self.follow_course(Reached { host_ns: u64::MAX, gpu_ns: u64::MAX });
        self.course?.files.finish(&self.dictionary, &self.shared, &self.disk)
    }
}
