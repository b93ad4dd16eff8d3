//! A profile's share of a recorder, and the cutting of its traces.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use trace_model::{Losses, ProcessInfo, SpanKind, Trace};

use super::usage::Usage;
use super::{Builder, Error, steps};
use crate::capture::Capture;
use crate::guest::PerProcess;
use crate::pipeline::{Cut, Store};
use crate::recorder::{Files, Plan, Recorder};
use crate::sources::Sources;
use crate::{clock, injection, labels};

const STILL_RUNNING: &str = "unfinished work";

/// One edge of a trace.
#[derive(Clone, Copy)]
pub struct Boundary {
    pub time: u64,
    /// The recorded step that ends here. Its span has the last word on the time.
    pub step: Option<u64>,
    pub usage: Usage,
}

impl Boundary {
    pub fn now(step: Option<u64>) -> Boundary {
        let usage = Usage::now();
        Boundary { usage, step, time: clock::now_ns() }
    }
}

pub struct Session {
    recorder: Arc<Recorder>,
    /// Whether the recorder is the preloaded agent's, which records all the time.
    is_joined: bool,
    /// The losses and the filtered records that came before the next trace.
    reported: Mutex<(Losses, u64)>,
}

impl Session {
    /// It starts with one hold on the GPU.
    pub fn start(settings: &Builder, mut process: ProcessInfo) -> Result<Session, Error> {
        let joined = injection::join();
        let recorder = match joined.clone() {
            Some(recorder) => {
                recorder.hold_gpu();
                recorder
            }
            None => {
                let sources = settings.options.sources.unwrap_or(Sources::CUDA);
                let capture = capture(settings, sources)
                    .map_err(|why| process.extra.insert(Trace::NO_GPU.into(), why));
                let options = &settings.options;
                let files = if settings.writes_files { Files::AtOnce } else { Files::Never };
                // Memory is what a profile spends, so it need not drop a burst of spans.
                let span_backlog = usize::try_from(options.keep).unwrap_or(usize::MAX);
                let plan = Plan {
                    options,
                    process,
                    capture: capture.ok(),
                    sources,
                    files,
                    span_backlog,
                    is_armed: true,
                    is_agent: false,
                };
                let recorder = Recorder::start(plan).map_err(Error::NoThread)?;
                sources.activate();
                recorder.into()
            }
        };
        let store = Store::new(settings.options.keep);
        recorder.ask_pipeline(|pipeline| pipeline.begin_profile(store)).ok_or(Error::Ended)?;
        let process = recorder.shared.process.lock().clone();
        let reported = Mutex::new((process.losses, process.filtered_records));
        Ok(Session { recorder, is_joined: joined.is_some(), reported })
    }

    pub fn recorder(&self) -> &Recorder {
        &self.recorder
    }

    pub fn switch_spans(&self, on: bool) {
        self.recorder.hub.switch(on || self.is_joined);
    }

    /// The time of a boundary, once its step has ended: at the foot of a loop's body that is a
    /// moment after `step` is called.
    pub fn settle(&self, boundary: Boundary, mut is_stopping: impl FnMut() -> bool) -> u64 {
        let Boundary { time, step: Some(step), .. } = boundary else { return boundary.time };
        // These add up to more than a step ever waits for its spans.
        for pause in (0..15).map(|doubling| Duration::from_micros(50 << doubling)) {
            let (name, at_once) = (steps::name(step), is_stopping());
            match self.recorder.ask_pipeline(move |it| it.end_of_step(&name, time, at_once)) {
                Some(Some(end)) => return end,
                Some(None) if !at_once => thread::sleep(pause),
                _ => break,
            }
        }
        time
    }

    /// `is_whole` is whether the records of all its work have come.
    pub fn cut(&self, stretches: Vec<Range<u64>>, is_whole: bool) -> Result<Draft, Error> {
        let start_ns = stretches.first().map_or_else(clock::now_ns, |times| times.start);
        let end_ns = stretches.last().map_or(start_ns, |times| times.end);
        let mut cut =
            self.recorder.ask_pipeline(move |it| it.cut(&stretches)).ok_or(Error::Ended)?;
        let mut process = self.recorder.process();
        // The tape's windows and steps are not the profile's.
        process
            .gaps
            .retain(|gap| !gap.is_pause() && gap.from_ns < end_ns && gap.end_ns() > start_ns);
        process.pace = None;
        std::mem::take(&mut process.resumed).remove_from(&mut cut.events, &cut.dictionary);
        let (losses, filtered) = *self.reported.lock();
        let totals = (process.losses, process.filtered_records);
        process.losses = process.losses.since(&losses);
        process.filtered_records -= filtered;
        (process.start_ns, process.omitted_events, process.complete) =
            (start_ns, cut.omitted, is_whole);
        if !is_whole {
            let text = "the GPU was still busy at the timeout, so the latest records are missing";
            process.extra.insert(STILL_RUNNING.into(), text.into());
        }
        labels::apply(&mut process);
        Ok(Draft { process, cut, totals })
    }

    /// Frees the events before `time`, and counts losses afresh from `draft` on.
    pub fn move_past(&self, draft: &Draft, time: u64) {
        *self.reported.lock() = draft.totals;
        self.recorder.ask_pipeline(move |it| it.store.as_mut().map(|s| s.discard_before(time)));
    }

    pub fn finish(&self) {
        if self.is_joined {
            self.recorder.ask_pipeline(|pipeline| pipeline.store = None);
        } else {
            self.recorder.finish();
        }
    }
}

fn capture(settings: &Builder, sources: Sources) -> Result<Capture, String> {
    if !settings.gpu || !sources.contains(Sources::CUDA) {
        return Err("the profiler was told to leave the GPU alone".into());
    }
    Capture::start(&settings.options, sources, true).map_err(|error| error.to_string())
}

/// A trace whose trees are not built yet.
pub struct Draft {
    pub process: ProcessInfo,
    cut: Cut,
    totals: (Losses, u64),
}

impl Draft {
    pub fn empty(process: ProcessInfo) -> Draft {
        Draft { process, cut: Cut::default(), totals: Default::default() }
    }

    /// A program that never calls `step` has no use for the one step that holds everything.
    pub fn remove_first_step(&mut self) {
        if let Some(name) = self.cut.dictionary.find_name(&steps::name(0)) {
            self.cut.events.spans.retain(|s| (s.name, s.kind) != (name, SpanKind::ProfileStep));
        }
    }

    pub fn build(mut self) -> Trace {
        static TRACES: PerProcess<AtomicU32> = PerProcess::new();
        self.process.span_index = TRACES.get().fetch_add(1, Relaxed);
        Trace::new(self.process, self.cut.dictionary, self.cut.events)
    }
}
