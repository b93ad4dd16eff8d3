//! The profiler that a program starts and stops itself.

mod builder;
mod delivery;
mod error;
mod running;
mod schedule;
mod session;
mod steps;
mod timing;
mod usage;

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use std::{fmt, iter, mem};

use parking_lot::{Mutex, MutexGuard};
use trace_model::Trace;

pub use self::builder::Builder;
pub use self::error::Error;
use self::running::{Running, Timer};
pub use self::schedule::{Phase, Schedule};
use self::steps::Steps;
pub use self::timing::{StepTimes, Timing};
use crate::guest::PerProcess;

static CURRENT: PerProcess<Mutex<Current>> = PerProcess::new();

#[derive(Default)]
struct Current {
    /// Until its stop is over.
    profiler: Weak<Mutex<State>>,
    /// Those of a program that has only the preloaded agent.
    steps: Steps,
}

/// Records from [`Builder::start`] until [`stop`](Self::stop), on all threads of the process.
///
/// A process has one at a time, and any number in turn. It can be shared between threads. Dropping
/// it stops it.
pub struct Profiler {
    pid: u32,
    state: Arc<Mutex<State>>,
}

struct State {
    timer: Timer,
    /// `None` once stopped.
    running: Option<Running>,
}

impl State {
    fn step(&mut self, samples: u64) {
        if let Some(running) = &mut self.running {
            running.step(&mut self.timer, samples);
        }
    }
}

impl Profiler {
    /// The default settings, with the `KERNTAPE_*` variables applied.
    pub fn builder() -> Builder {
        Builder::from_env()
    }

    fn start(settings: Builder) -> Result<Profiler, Error> {
        let state = Arc::new(Mutex::new(State { timer: Timer::new(), running: None }));
        {
            let mut current = CURRENT.get().lock();
            if current.profiler.strong_count() > 0 {
                return Err(Error::AlreadyRunning);
            }
            *current = Current { profiler: Arc::downgrade(&state), steps: Steps::default() };
        }
        let running = Some(Running::start(settings)?);
        *state.lock() = State { timer: Timer::new(), running };
        Ok(Profiler { pid: std::process::id(), state })
    }

    /// Ends one step and begins the next. Each is a span called `ProfileStep#0` and so on.
    ///
    /// It may be called at the foot of a loop's body, inside that body's spans: the step then ends
    /// with them. It never waits for the GPU, and does nothing once the profiler has stopped.
    pub fn step(&self) {
        self.step_with_samples(0);
    }

    /// As [`step`](Self::step), and counts the step's samples for [`Timing::samples_per_second`].
    pub fn step_with_samples(&self, samples: u64) {
        if let Ok(mut state) = self.state() {
            state.step(samples);
        }
    }

    /// What it does in the current step.
    pub fn phase(&self) -> Phase {
        let phase = self.state().ok().and_then(|state| state.running.as_ref().map(Running::phase));
        phase.unwrap_or(Phase::Closed)
    }

    /// Gives the items of `batches`. Getting each is a `Dataloader` span, and counts as loading.
    ///
    /// ```
    /// let profiler = kerntape::Profiler::builder().timer_only(true).start()?;
    /// for batch in profiler.load([[0.0; 32]; 4]) {
    ///     profiler.step_with_samples(batch.len() as u64);
    /// }
    /// let timing = profiler.timing();
    /// println!("{timing}"); // steps: 4, each 1.2ms (1.1ms to 1.4ms), loading data 90.0µs, ...
    /// assert_eq!((timing.steps, timing.samples), (4, 128));
    /// # Ok::<(), kerntape::Error>(())
    /// ```
    pub fn load<I: IntoIterator>(&self, batches: I) -> impl Iterator<Item = I::Item> {
        let mut batches = batches.into_iter();
        iter::from_fn(move || {
            let (_span, began) = (crate::span!(kind: Dataloader, "Dataloader"), Instant::now());
            let batch = batches.next();
            self.add_loading_time(began.elapsed());
            batch
        })
    }

    /// Counts time in this step as loading data, for a loader that is no iterator.
    pub fn add_loading_time(&self, time: Duration) {
        if let Ok(mut state) = self.state() {
            state.timer.loading = state.timer.loading.saturating_add(time);
        }
    }

    /// The speed of all steps so far, but for a schedule's `skip_first`. It works after the stop too.
    pub fn timing(&self) -> Timing {
        self.state().map(|state| state.timer.all).unwrap_or_default()
    }

    /// The speed of the steps since this was last called, for a progress line.
    pub fn recent_timing(&self) -> Timing {
        self.state().map(|mut state| mem::take(&mut state.timer.recent)).unwrap_or_default()
    }

    /// The events of the `last` stretch of time, with the work that they launched. Recording goes on.
    ///
    /// It waits for that work up to the [`timeout`](Builder::timeout). If that passes, the latest
    /// records are missing, and the trace's `process().complete` is false.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let profiler = kerntape::Profiler::builder().keep(64 << 20).start()?;
    /// let _request = kerntape::span!("request");
    /// let recent = profiler.snapshot(Duration::from_secs(30))?;
    /// assert_eq!(recent.span("request").unwrap().duration(), None);
    /// # Ok::<(), kerntape::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the profiler has stopped, or belongs to the process that this one was forked from.
    pub fn snapshot(&self, last: Duration) -> Result<Trace, Error> {
        let take = self.state()?.running.as_ref().ok_or(Error::Stopped)?.snapshot(last);
        take()
    }

    /// Stops, and returns the trace: all work launched since the start, and none from before.
    ///
    /// It waits for that work up to the [`timeout`](Builder::timeout). What is still running or
    /// queued then is in `trace.gpu().unfinished()`. With [`on_trace`](Builder::on_trace) it also
    /// waits for the callbacks, and returns the last trace that they got.
    ///
    /// # Errors
    /// If it has stopped already, belongs to the process that this one was forked from, or is called
    /// from its own callback.
    pub fn stop(&self) -> Result<Trace, Error> {
        let mut state = self.state()?;
        if state.running.as_ref().is_some_and(Running::is_in_callback) {
            return Err(Error::InCallback);
        }
        let (running, timing) = (state.running.take().ok_or(Error::Stopped)?, state.timer.all);
        drop(state);
        let trace = running.stop(timing);
        CURRENT.get().lock().profiler = Weak::new();
        trace
    }

    fn state(&self) -> Result<MutexGuard<'_, State>, Error> {
        if self.pid == std::process::id() { Ok(self.state.lock()) } else { Err(Error::Forked) }
    }
}

impl Drop for Profiler {
    fn drop(&mut self) {
        if let Err(Error::Forked) = self.stop() {
            // Its threads and their locks are the parent's.
            mem::forget(self.state.clone());
        }
    }
}

impl fmt::Debug for Profiler {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Profiler").field("phase", &self.phase()).finish_non_exhaustive()
    }
}

/// [`Profiler::step_with_samples`] on the profiler that is running, for code that does not have it
/// at hand. With none, it still marks steps for a preloaded agent that shares this library.
pub fn step(samples: u64) {
    let mut current = CURRENT.get().lock();
    match current.profiler.upgrade() {
        Some(state) => {
            drop(current);
            state.lock().step(samples);
        }
        None => {
            current.steps.end();
            current.steps.begin();
        }
    }
}

/// Frees CUPTI for a profiler of another make. Returns whether ours had it.
pub(crate) fn hand_over() -> bool {
    let state = CURRENT.get().lock().profiler.upgrade();
    let session = state.and_then(|state| state.lock().running.as_ref()?.session().cloned());
    session.is_some_and(|session| session.recorder().hand_over())
}
