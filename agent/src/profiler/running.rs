//! A profiler from its start to its stop: which step it is in, and what that step records.

use std::sync::Arc;
use std::time::{Duration, Instant};

use trace_model::{ProcessInfo, Trace};

use super::delivery::{Delivery, Stretch};
use super::session::{Boundary, Draft, Session};
use super::steps::Steps;
use super::{Builder, Error, Phase, Schedule, Timing};
use crate::{clock, identity};

/// The time of steps. It outlives the stop, and is all that a timer-only profiler has.
pub struct Timer {
    step_began: Instant,
    pub loading: Duration,
    pub all: Timing,
    pub recent: Timing,
}

impl Timer {
    pub fn new() -> Timer {
        let none = Timing::default();
        Timer { step_began: Instant::now(), loading: Duration::ZERO, all: none, recent: none }
    }

    fn end_step(&mut self, samples: u64, counts: bool) {
        let now = Instant::now();
        let step = now - std::mem::replace(&mut self.step_began, now);
        let loading = std::mem::take(&mut self.loading);
        self.recent.add(step, loading, samples);
        if counts {
            self.all.add(step, loading, samples);
        }
    }
}

pub struct Running {
    schedule: Option<Schedule>,
    pub timeout: Duration,
    steps: Steps,
    /// Or the details for a trace with no events, if it only times steps.
    recording: Result<Recording, ProcessInfo>,
}

struct Recording {
    session: Arc<Session>,
    delivery: Delivery,
    started_ns: u64,
    /// Whether the trace to come has its hold on the GPU.
    holds_gpu: bool,
    /// Where the trace that is being recorded began.
    from: Option<Boundary>,
}

impl Running {
    pub fn start(mut settings: Builder) -> Result<Running, Error> {
        let mut process = identity::this_process();
        let recording = if settings.timer_only || !settings.options.records_rank(process.rank) {
            let why =
                if settings.timer_only { "it is timer-only" } else { "its rank is not chosen" };
            process
                .extra
                .insert(Trace::NO_GPU.into(), format!("the profiler only timed steps: {why}"));
            process.complete = true;
            Err(process)
        } else {
            let session = Arc::new(Session::start(&settings, process)?);
            let delivery = Delivery::start(session.clone(), settings.on_trace.take());
            let delivery = delivery.inspect_err(|_| session.finish())?;
            let started_ns = clock::now_ns();
            Ok(Recording { session, delivery, started_ns, holds_gpu: true, from: None })
        };
        let Builder { schedule, timeout, .. } = settings;
        let mut running = Running { schedule, timeout, steps: Steps::default(), recording };
        running.begin_step(None);
        Ok(running)
    }

    pub fn phase(&self) -> Phase {
        match self.schedule {
            _ if self.recording.is_err() => Phase::Closed,
            Some(schedule) => schedule.phase(self.steps.number),
            None => Phase::Record,
        }
    }

    pub fn step(&mut self, timer: &mut Timer, samples: u64) {
        let (step, phase) = (self.steps.number, self.phase());
        timer.end_step(samples, self.schedule.is_none_or(|schedule| step >= schedule.skip_first));
        let next = self.schedule.map(|schedule| schedule.phase(step + 1));
        let is_edge =
            phase == Phase::RecordAndReturn || phase == Phase::Ready && next > Some(phase);
        let boundary = is_edge.then(|| Boundary::now(Some(step)));
        self.steps.end();
        let finished = self.recording.as_mut().ok().filter(|_| phase == Phase::RecordAndReturn);
        let finished =
            finished.and_then(|recording| recording.end_trace(boundary?, timer.all, true));
        // The next trace takes its hold first, so that CUPTI is not switched off in between.
        self.begin_step(boundary);
        if let Some((recording, stretch)) = self.recording.as_ref().ok().zip(finished) {
            recording.delivery.send(stretch);
        }
    }

    fn begin_step(&mut self, boundary: Option<Boundary>) {
        let phase = self.phase();
        if let Ok(recording) = &mut self.recording {
            let is_on = phase != Phase::Closed;
            match (std::mem::replace(&mut recording.holds_gpu, is_on), is_on) {
                (false, true) => recording.session.recorder().hold_gpu(),
                (true, false) => recording.session.recorder().release_gpu(),
                _ => {}
            }
            if phase >= Phase::Record && recording.from.is_none() {
                recording.from = boundary.or_else(|| Some(Boundary::now(None)));
            }
            recording.session.switch_spans(is_on);
        }
        self.steps.begin();
    }

    pub fn is_in_callback(&self) -> bool {
        self.recording.as_ref().is_ok_and(|recording| recording.delivery.is_this_thread())
    }

    pub fn session(&self) -> Option<&Arc<Session>> {
        self.recording.as_ref().ok().map(|recording| &recording.session)
    }

    /// Returns the rest of the work, which waits and so must hold no lock.
    pub fn snapshot(&self, last: Duration) -> impl FnOnce() -> Result<Trace, Error> + use<> {
        let source = (self.recording.as_ref())
            .map(|recording| (recording.session.clone(), recording.started_ns))
            .map_err(Clone::clone);
        let (timeout, has_steps) = (self.timeout, self.steps.number > 0);
        move || {
            let (session, started_ns) = match source {
                Ok(source) => source,
                Err(process) => return Ok(Draft::empty(process).build()),
            };
            let (asked, to) = (Instant::now(), clock::now_ns());
            let from = to.saturating_sub(last.as_nanos().try_into().unwrap_or(u64::MAX));
            let is_whole = session.recorder().await_gpu(|| asked.elapsed() >= timeout);
            let times = from.max(started_ns)..to;
            let mut draft = session.cut(vec![times], is_whole)?;
            if !has_steps {
                draft.remove_first_step();
            }
            Ok(draft.build())
        }
    }

    pub fn stop(mut self, timing: Timing) -> Result<Trace, Error> {
        let step = self.steps.number;
        let to = Boundary::now(Some(step));
        self.steps.end();
        let mut recording = match self.recording {
            Ok(recording) => recording,
            Err(mut process) => {
                process.extra.insert("timing".into(), timing.to_string());
                return Ok(Draft::empty(process).build());
            }
        };
        recording.session.switch_spans(false);
        if let Some(stretch) = recording.end_trace(to, timing, step > 0) {
            recording.delivery.send(stretch);
        }
        let Recording { session, delivery, holds_gpu, .. } = recording;
        let trace = delivery.finish(self.timeout);
        if holds_gpu {
            session.recorder().release_gpu();
        }
        session.finish();
        trace
    }
}

impl Recording {
    /// The stretch takes the hold on the GPU with it.
    fn end_trace(&mut self, to: Boundary, timing: Timing, has_steps: bool) -> Option<Stretch> {
        let from = self.from.take()?;
        self.holds_gpu = false;
        Some(Stretch { from, to, timing, has_steps })
    }
}
