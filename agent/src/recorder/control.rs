//! The thread that calls CUPTI and the driver, either of which can stall.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::Shared;
use crate::GraphTrace;
use crate::capture::Capture;
use crate::guest::{Inbox, say};

const FLUSH_PERIOD: Duration = Duration::from_millis(500);
/// CUPTI 13.0 is reported to leak 43 bytes of GPU memory for each, so this is about 85 MB.
const GRAPH_KERNEL_BUDGET: u64 = 2_000_000;

pub struct Control {
    capture: Capture,
    shared: Arc<Shared>,
    /// How many graph kernels to trace one by one. `None` once that no longer matters.
    graph_budget: Option<u64>,
    /// CUPTI makes records while anyone holds it.
    holds: usize,
}

impl Control {
    /// It starts with one hold.
    pub fn new(capture: Capture, graph_trace: GraphTrace, shared: Arc<Shared>) -> Control {
        let graph_budget = match graph_trace {
            GraphTrace::Auto => Some(GRAPH_KERNEL_BUDGET),
            GraphTrace::Node => None,
            GraphTrace::Graph => Some(0),
        };
        let mut control = Control { capture, shared, graph_budget, holds: 1 };
        control.keep_graph_budget();
        control
    }

    pub fn run(mut self, inbox: &Inbox<Control>) {
        while inbox.serve_for(FLUSH_PERIOD, &mut self) {
            self.flush(false);
            self.keep_graph_budget();
        }
        self.describe_devices();
        let dropped = self.capture.stop();
        self.shared.process.lock().losses.cupti_dropped += dropped;
    }

    pub fn flush(&mut self, forced: bool) {
        self.describe_devices();
        let dropped = self.capture.flush(forced);
        self.shared.process.lock().losses.cupti_dropped += dropped;
    }

    pub fn hold(&mut self) {
        self.holds += 1;
        if self.holds == 1
            && let Err(error) = self.capture.resume()
        {
            self.shared.note(trace_model::Trace::NO_GPU, &error.to_string());
        }
    }

    pub fn release(&mut self) {
        self.holds = self.holds.saturating_sub(1);
        if self.holds == 0 {
            self.capture.pause();
        }
    }

    fn describe_devices(&self) {
        if self.capture.is_active() && self.shared.process.lock().devices.is_empty() {
            let devices = self.capture.devices();
            self.shared.process.lock().devices = devices;
        }
    }

    fn keep_graph_budget(&mut self) {
        let traced = self.shared.graph_kernels.load(Relaxed);
        if self.holds > 0 && self.graph_budget.take_if(|budget| traced >= *budget).is_some() {
            match self.capture.trace_whole_graphs() {
                Ok(()) => self.shared.note("CUDA graphs", "one event for each replay"),
                Err(error) => say(&format!("graph kernels are still traced one by one: {error}")),
            }
        }
    }
}
