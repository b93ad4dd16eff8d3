//! The thread that finishes each trace and calls the program back, so that `step` waits for neither.

use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use trace_model::Trace;

use super::builder::Callback;
use super::session::{Boundary, Draft, Session};
use super::usage::Usage;
use super::{Error, Timing};

/// Some recorded steps. It has a hold on the GPU, which is released once its work is in.
pub struct Stretch {
    pub from: Boundary,
    pub to: Boundary,
    pub timing: Timing,
    pub has_steps: bool,
}

/// When `stop` was called, and how long it waits for the GPU.
type Stopping = Arc<OnceLock<(Instant, Duration)>>;

pub struct Delivery {
    stretches: Sender<Stretch>,
    stopping: Stopping,
    thread: JoinHandle<Result<Trace, Error>>,
}

impl Delivery {
    pub fn start(session: Arc<Session>, on_trace: Option<Callback>) -> Result<Delivery, Error> {
        let (stretches, queue) = crossbeam_channel::unbounded();
        let stopping = Stopping::default();
        let mut courier =
            Courier { session, on_trace, stopping: stopping.clone(), pending: None, last: None };
        // It runs the program's own code, so it is an ordinary thread, open to signals.
        let thread = thread::Builder::new().name("kerntape-trace".into()).spawn(move || {
            queue.into_iter().try_for_each(|stretch| courier.take(stretch))?;
            courier.finish()
        });
        Ok(Delivery { stretches, stopping, thread: thread.map_err(Error::NoThread)? })
    }

    pub fn send(&self, stretch: Stretch) {
        // If the thread has failed, `finish` says why.
        drop(self.stretches.send(stretch));
    }

    pub fn is_this_thread(&self) -> bool {
        self.thread.thread().id() == thread::current().id()
    }

    /// Every wait on the thread is bounded but that for the program's own callback.
    pub fn finish(self, timeout: Duration) -> Result<Trace, Error> {
        self.stopping.get_or_init(|| (Instant::now(), timeout));
        drop(self.stretches);
        self.thread.join().unwrap_or(Err(Error::Ended))
    }
}

struct Courier {
    session: Arc<Session>,
    on_trace: Option<Callback>,
    stopping: Stopping,
    pending: Option<Pending>,
    last: Option<Trace>,
}

/// The stretches that are in no trace yet.
struct Pending {
    times: Vec<Range<u64>>,
    usage_before: Usage,
    latest: Stretch,
    is_whole: bool,
}

impl Courier {
    fn take(&mut self, stretch: Stretch) -> Result<(), Error> {
        let settle = |boundary| self.session.settle(boundary, || self.stopping.get().is_some());
        let times = settle(stretch.from)..settle(stretch.to);
        // While the job runs on there is no hurry, and forcing would spoil its next trace.
        let is_late =
            || self.stopping.get().is_some_and(|(since, limit)| since.elapsed() >= *limit);
        let recorder = self.session.recorder();
        let is_whole = recorder.await_gpu(is_late) || recorder.force_gpu();
        recorder.release_gpu();

        let (mut all_times, usage_before, was_whole) = match self.pending.take() {
            Some(earlier) => (earlier.times, earlier.usage_before, earlier.is_whole),
            None => (Vec::new(), stretch.from.usage, true),
        };
        match all_times.last_mut() {
            Some(last) if last.end >= times.start => last.end = times.end,
            _ => all_times.push(times),
        }
        let is_whole = is_whole && was_whole;
        self.pending = Some(Pending { times: all_times, usage_before, latest: stretch, is_whole });
        if self.on_trace.is_some() { self.deliver() } else { Ok(()) }
    }

    fn deliver(&mut self) -> Result<(), Error> {
        let Some(Pending { times, usage_before, latest, is_whole }) = self.pending.take() else {
            return Ok(());
        };
        self.last = None;
        let end = times.last().map_or(0, |times| times.end);
        let mut draft = self.session.cut(times, is_whole)?;
        self.session.move_past(&draft, end);
        draft.process.extra.extend(latest.to.usage.notes_since(&usage_before));
        if latest.has_steps {
            draft.process.extra.insert("timing".into(), latest.timing.to_string());
        } else {
            draft.remove_first_step();
        }
        let trace = self.last.insert(draft.build());
        if let Some(on_trace) = &mut self.on_trace {
            // The panic has been shown, and later traces are still worth having.
            drop(panic::catch_unwind(AssertUnwindSafe(|| on_trace(trace.clone()))));
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Trace, Error> {
        self.deliver()?;
        match self.last {
            Some(trace) => Ok(trace),
            None => self.session.cut(Vec::new(), true).map(Draft::build),
        }
    }
}
