//! One recording and its three threads. The preloaded agent has one for the life of its process.
//! A profiler joins that, or has one of its own from start to stop.

mod control;
mod message;
mod shared;
mod stall;

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use trace_model::{GapCause, ProcessInfo};

pub use self::control::Control;
pub use self::message::describe_chrome_trace;
pub use self::shared::Shared;
use crate::capture::{Capture, Exchange};
use crate::disk::{Disk, Trace};
use crate::guest::{Actor, contain, say};
use crate::host::Hub;
use crate::pipeline::{self, Course, Pipeline};
use crate::shutter::Shutter;
use crate::sources::{self, Sources};
use crate::{Options, clock, identity};

/// How long the job waits for a call of CUPTI's, and at exit for everything.
pub const CUPTI_LIMIT: Duration = Duration::from_secs(3);
const EXIT_LIMIT: Duration = Duration::from_secs(15);
/// How long the job's own profiler waits for the work that was launched before it.
const HANDOVER_WORK: Duration = Duration::from_secs(2);
/// The pipeline waits for nothing, so this only has to cover its work on a full store.
const PIPELINE_LIMIT: Duration = Duration::from_secs(120);

/// What to record, and where to.
pub struct Plan<'a> {
    pub options: &'a Options,
    pub process: ProcessInfo,
    pub capture: Option<Capture>,
    pub sources: Sources,
    pub files: Files,
    /// How far the pipeline may fall behind the threads' spans, in bytes.
    pub span_backlog: usize,
    /// Whether CUPTI is on at first.
    pub is_armed: bool,
    /// Only the preloaded agent has windows, takes orders and saves slow steps.
    pub is_agent: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Files {
    Never,
    /// So that a launcher, which only counts the GPUs, leaves none.
    OnceGpuIsUsed,
    AtOnce,
}

pub struct Recorder {
    pub shared: Arc<Shared>,
    pub hub: Arc<Hub>,
    gpu: Option<Gpu>,
    pipeline: Actor<Pipeline, Option<Trace>>,
    disk: Arc<Disk>,
}

struct Gpu {
    exchange: &'static Exchange,
    control: Arc<Actor<Control>>,
}

impl Recorder {
    /// Spans are off until the hub is switched on.
    pub fn start(plan: Plan) -> io::Result<Recorder> {
        let Plan {
            options,
            mut process,
            capture,
            sources,
            files,
            span_backlog,
            is_armed,
            is_agent,
        } = plan;
        let writes_files = files != Files::Never;
        process.cupti_version = capture.as_ref().map(Capture::cupti_version);
        process.driver_version = capture.as_ref().map(Capture::driver_version);
        let stem = identity::file_stem(&process);
        let shared = Arc::new(Shared::new(process));
        let disk = Arc::new(Disk::start(options, stem)?);
        let hub = Hub::new(span_backlog);
        let shutter =
            is_agent.then(|| Shutter::new(options.windows.clone(), is_armed, shared.clone()));
        let course = writes_files.then(|| {
            let waits_for_gpu = files == Files::OnceGpuIsUsed && capture.is_some();
            let slow_factor = options.slow_factor.filter(|_| is_agent);
            Course::new(pipeline::Files::new(options, waits_for_gpu), shutter.clone(), slow_factor)
        });
        let pipeline = Pipeline::new(
            capture.as_ref(),
            sources,
            hub.clone(),
            course,
            shared.clone(),
            disk.clone(),
        );

        let start_gpu = |capture: Capture| {
            let exchange = capture.exchange();
            let control = Control::new(capture, options, writes_files, is_armed, shared.clone());
            let shared = shared.clone();
            let control = Actor::spawn("kerntape-flush", move |inbox| {
                if contain(|| control.run(&inbox)).is_none() {
                    shared.end_gpu_records(GapCause::Failed, exchange.whole_until_ns());
                }
            })?;
            io::Result::Ok(Gpu { exchange, control: control.into() })
        };
        let gpu = capture.map(start_gpu).transpose()?;
        let control = gpu.as_ref().map(|gpu| Arc::downgrade(&gpu.control));
        if let Some(shutter) = shutter {
            shutter.connect(control.clone().unwrap_or_default());
            options.windows.nvtx_range().inspect(|_| sources::watch_ranges());
        }
        let spans = hub.clone();
        let pipeline = Actor::spawn("kerntape-pipe", move |inbox| {
            let trace = contain(|| pipeline.run(&inbox));
            // This only matters after a panic, when nobody would read further records.
            spans.switch(false);
            if let Some(control) = control.and_then(|control| control.upgrade()) {
                control.finish(Duration::ZERO);
            }
            trace.flatten()
        })?;
        hub.wake_for_chunks(pipeline.thread().clone());
        if let Some(gpu) = &gpu {
            gpu.exchange.wake_for_buffers(pipeline.thread().clone());
        }
        Ok(Recorder { shared, hub, gpu, pipeline, disk })
    }

    /// `None` if the pipeline has ended.
    pub fn ask_pipeline<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Pipeline) -> T + Send + 'static,
    ) -> Option<T> {
        self.pipeline.ask(PIPELINE_LIMIT, job)
    }

    /// The process's details, with the names of all threads that the pipeline has seen.
    pub fn process(&self) -> ProcessInfo {
        self.disk.catch_up();
        self.shared.process.lock().clone()
    }

    /// Has CUPTI make records from now until a matching [`Self::release_gpu`].
    pub fn hold_gpu(&self) {
        self.ask_control(Control::hold);
    }

    pub fn release_gpu(&self) {
        self.ask_control(Control::release);
    }

    /// Waits, until told to give up, for the records of all work launched so far. Returns whether
    /// the pipeline has them all.
    pub fn await_gpu(&self, mut gives_up: impl FnMut() -> bool) -> bool {
        let Some(Gpu { exchange, .. }) = &self.gpu else { return true };
        let mark = exchange.mark();
        let started = Instant::now();
        while self.ask_control(|control| _ = control.flush(false))
            && !exchange.has_back(mark)
            && !gives_up()
        {
            // Each flush takes CUPTI's locks, so a long wait has few of them.
            thread::sleep((started.elapsed() / 4).min(Duration::from_millis(100)));
        }
        exchange.has_back(mark)
    }

    /// Takes the records of unfinished work as they are. CUPTI never completes them after that.
    pub fn force_gpu(&self) -> bool {
        self.ask_control(|control| _ = control.flush(true))
    }

    fn ask_control(&self, job: impl FnOnce(&mut Control) + Send + 'static) -> bool {
        self.gpu.as_ref().and_then(|gpu| gpu.control.ask(CUPTI_LIMIT, job)).is_some()
    }

    /// Collects the last records and frees CUPTI for the job's own profiler. Spans go on.
    /// Returns whether it had CUPTI until now.
    pub fn hand_over(&self) -> bool {
        let Some(Gpu { exchange, control }) = &self.gpu else { return false };
        let had_cupti = !exchange.is_abandoned();
        if had_cupti {
            let since = clock::now_ns();
            control.post(|control| control.wait_for_last_work(HANDOVER_WORK));
            control.finish(CUPTI_LIMIT);
            exchange.abandon();
            self.shared.end_gpu_records(GapCause::HandedOver, since);
        }
        had_cupti
    }

    /// Ends the threads. If there is a tape, this ends it, writes the Chrome trace, and says so.
    pub fn finish(&self) {
        let deadline = Instant::now() + EXIT_LIMIT;
        let time_left = || deadline.saturating_duration_since(Instant::now());
        self.hub.switch(false);
        if let Some(Gpu { exchange, control }) = &self.gpu {
            let has_stopped = control.finish(CUPTI_LIMIT).is_some() || exchange.is_abandoned();
            let since = exchange.whole_until_ns();
            if exchange.write_off_loans() > 0 || !has_stopped {
                self.shared.end_gpu_records(GapCause::Unreadable, since);
            }
        }
        let trace = self.pipeline.finish(time_left()).flatten();
        if trace.is_none() && time_left().is_zero() {
            say("gave up waiting for the last records, so the tape may be cut short");
        }
        let Some(trace) = trace else { return self.disk.stop(time_left()) };

        let (mut losses, omitted) = (trace.process.losses, trace.process.omitted_events);
        let course = message::describe_course(&trace.process);
        let written = self.disk.finish(trace, time_left());
        losses.disk = self.disk.lost_events();
        let mut parts = Vec::from_iter(self.disk.take_complaint());
        parts.push(message::describe(written, omitted));
        parts.extend(course);
        parts.extend(losses.describe());
        say(&parts.join("; "));
    }
}
