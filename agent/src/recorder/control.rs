//! The thread that calls CUPTI and the driver, either of which can stall.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{mem, thread};

use trace_model::GapCause;

use super::Shared;
use super::stall::{State, Watch};
use crate::capture::{Capture, Exchange};
use crate::guest::{Inbox, say};
use crate::{GraphTrace, Options, clock, sources};

const FLUSH_PERIOD: Duration = Duration::from_millis(250);
/// How long work that is still running at the end may take to finish.
const LAST_WORK: Duration = Duration::from_millis(200);
const LAST_WORK_POLL: Duration = Duration::from_millis(5);

pub struct Control {
    capture: Capture,
    exchange: &'static Exchange,
    shared: Arc<Shared>,
    /// `Node` once no switch to whole graphs is due any more.
    graph_trace: GraphTrace,
    /// CUPTI makes records while anyone holds it.
    holds: usize,
    watch: Option<Watch>,
    /// How often CUPTI had called back when the last flush began, and when that was.
    last_flush: (u64, u64),
    /// It has called back since this time.
    heard_since_ns: u64,
    last_work: Duration,
}

impl Control {
    /// It starts with one hold if it `is_armed`. Only a tape can show a stall, so only with one does it look at any.
    pub fn new(
        capture: Capture,
        options: &Options,
        has_tape: bool,
        is_armed: bool,
        shared: Arc<Shared>,
    ) -> Control {
        let start_ns = shared.process.lock().start_ns;
        let mut control = Control {
            exchange: capture.exchange(),
            capture,
            shared,
            graph_trace: options.graph_trace,
            holds: is_armed.into(),
            watch: options.hang_timeout.filter(|_| has_tape).map(Watch::new),
            last_flush: (0, start_ns),
            heard_since_ns: start_ns,
            last_work: LAST_WORK,
        };
        sources::pause(!is_armed);
        control.choose_graph_trace();
        control
    }

    pub fn run(mut self, inbox: &Inbox<Control>) {
        while inbox.serve_for(FLUSH_PERIOD, &mut self) && !self.exchange.is_abandoned() {
            self.flush(false);
            self.choose_graph_trace();
            self.keep_watch();
        }
        sources::pause(false);
        self.collect_the_rest();
    }

    /// Collects the buffers whose work has ended or, if `forced`, all. Returns whether CUPTI obeyed.
    pub fn flush(&mut self, forced: bool) -> bool {
        if self.exchange.is_abandoned() {
            return true;
        }
        self.describe_devices();
        let (began, callbacks) = (clock::now_ns(), self.exchange.callbacks());
        let (callbacks_before, began_before) =
            mem::replace(&mut self.last_flush, (callbacks, began));
        if callbacks > callbacks_before {
            self.heard_since_ns = began_before;
        }
        let is_flushed = self.capture.flush(forced);
        let dropped = self.capture.take_dropped_records();
        self.shared.lose(GapCause::CuptiDropped, dropped.unwrap_or(0));
        let has_obeyed = is_flushed && dropped.is_some();
        if has_obeyed {
            self.exchange.note_flush(began);
        }
        has_obeyed
    }

    pub fn hold(&mut self) {
        self.holds += 1;
        if self.holds == 1
            && let Err(error) = self.capture.resume()
        {
            self.shared.note(trace_model::Trace::NO_GPU, &error.to_string());
        }
        sources::pause(false);
        self.choose_graph_trace();
    }

    pub fn release(&mut self) {
        self.holds = self.holds.saturating_sub(1);
        if self.holds == 0 {
            self.capture.pause();
            sources::pause(true);
        }
    }

    pub fn wait_for_last_work(&mut self, limit: Duration) {
        self.last_work = limit;
    }

    fn describe_devices(&self) {
        if self.capture.is_active() && self.shared.process.lock().devices.is_empty() {
            let devices = self.capture.devices();
            self.shared.process.lock().devices = devices;
        }
    }

    fn choose_graph_trace(&mut self) {
        let is_due = match self.graph_trace {
            // CUPTI's pool on the GPU has run out, and graph kernels are what fills it fastest.
            GraphTrace::Auto => self.shared.has_untimed_graphs.load(Relaxed),
            GraphTrace::Node => false,
            GraphTrace::Graph => true,
        };
        if is_due && self.holds > 0 {
            self.graph_trace = GraphTrace::Node;
            match self.capture.trace_whole_graphs() {
                Ok(()) => self.shared.note("CUDA graphs", "one event for each replay"),
                Err(error) => say(&format!("graph kernels are still traced one by one: {error}")),
            }
        }
    }

    fn keep_watch(&mut self) {
        let Some(watch) = self.watch.as_mut() else { return };
        match watch.check(self.exchange) {
            State::Stuck => {
                self.shared.note("last stall", "unfinished work was recorded as it stood");
                if self.flush(true) && self.holds > 0 {
                    self.check_ownership();
                }
            }
            State::Silent => self.check_ownership_if_idle(),
            State::Moving => {}
        }
    }

    fn check_ownership_if_idle(&mut self) {
        if self.holds > 0
            && self.shared.has_seen_ping.load(Relaxed)
            && self.exchange.lent().is_empty()
        {
            self.check_ownership();
        }
    }

    /// A profiler that neither subscribes nor passes our hooks takes CUPTI without a word. The last
    /// flush must have left no buffer of ours in use, so that a ping needs a new one.
    fn check_ownership(&mut self) {
        let (callbacks, exchange) = (self.last_flush.0, self.exchange);
        let is_silent = || exchange.callbacks() == callbacks && !exchange.is_abandoned();
        if is_silent() && self.capture.ping() && self.flush(false) && is_silent() {
            exchange.abandon();
            let since = self.heard_since_ns.min(exchange.whole_until_ns());
            self.shared.end_gpu_records(GapCause::HandedOver, since);
            say("another profiler has taken CUPTI, so recording of the GPU has ended");
        }
    }

    fn collect_the_rest(mut self) {
        let deadline = Instant::now() + self.last_work;
        // Other threads can launch on, so only what they have launched so far is waited for.
        self.flush_until_back(deadline);
        self.check_ownership_if_idle();
        let has_stopped = self.capture.pause();
        self.flush_until_back(deadline);
        if !self.flush(true) || !has_stopped {
            self.shared.end_gpu_records(GapCause::Failed, self.exchange.whole_until_ns());
        }
    }

    fn flush_until_back(&mut self, deadline: Instant) {
        let mark = self.exchange.mark();
        self.flush(false);
        while !self.exchange.has_back(mark) && Instant::now() < deadline {
            thread::sleep(LAST_WORK_POLL);
            self.flush(false);
        }
    }
}
