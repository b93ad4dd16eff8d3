//! One process's recording: its three threads, from their start to the closing message.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use trace_model::ProcessInfo;

use crate::capture::{Capture, Error, Exchange};
use crate::disk::{Disk, Trace, Written};
use crate::guest::{Stop, Worker, contain, say};
use crate::pipeline::Pipeline;
use crate::{GraphTrace, Options, identity};

const FLUSH_PERIOD: Duration = Duration::from_millis(500);
/// CUPTI 13.0 is reported to leak 43 bytes of GPU memory for each, so this is about 85 MB.
const GRAPH_KERNEL_BUDGET: u64 = 2_000_000;
/// How long the job waits for CUPTI's last buffers, and at exit for everything.
const STOP_LIMIT: Duration = Duration::from_secs(3);
const EXIT_LIMIT: Duration = Duration::from_secs(15);

/// What the threads tell each other, off the hot path.
pub struct Shared {
    pub process: Mutex<ProcessInfo>,
    pub graph_kernels: AtomicU64,
}

impl Shared {
    /// Puts a fact about the recording, with its time, into the trace.
    fn note(&self, key: &str, text: &str) {
        let mut process = self.process.lock();
        let seconds = identity::now_ns().saturating_sub(process.start_ns) as f64 / 1e9;
        process.extra.insert(key.into(), format!("{text}, from {seconds:.3} s into the run"));
    }
}

pub struct Recorder {
    shared: Arc<Shared>,
    exchange: &'static Exchange,
    control: Worker<()>,
    pipeline: Worker<Option<Trace>>,
    disk: Arc<Disk>,
}

impl Recorder {
    pub fn start(options: &Options, mut process: ProcessInfo) -> Result<Recorder, Error> {
        let capture = Capture::start(options.cupti.as_deref())?;
        process.cupti_version = Some(capture.cupti_version());
        process.driver_version = Some(capture.driver_version());
        let stem = identity::file_stem(&process);
        let shared = Arc::new(Shared { process: process.into(), graph_kernels: 0.into() });
        let exchange = capture.exchange();

        let disk = Arc::new(Disk::start(options.output.clone(), stem, options.keep)?);
        let pipeline =
            Pipeline::new(options, exchange, capture.calls(), shared.clone(), disk.clone());

        let graph_budget = match options.graph_trace {
            GraphTrace::Auto => Some(GRAPH_KERNEL_BUDGET),
            GraphTrace::Node => None,
            GraphTrace::Graph => Some(0),
        };
        let mut control = Control { capture, shared: shared.clone(), graph_budget };
        control.keep_graph_budget();
        let control = Worker::spawn("kerntape-flush", |stop| control.run(stop))?;
        let capture_stop = control.stop();
        let pipeline = Worker::spawn("kerntape-pipe", move |stop| {
            let trace = contain(|| pipeline.run(stop));
            // Only matters after a panic, when nobody would read further records.
            capture_stop.ask();
            trace.flatten()
        })
        .inspect_err(|_| control.stop().ask())?;
        exchange.wake_for_buffers(pipeline.thread().clone());
        Ok(Recorder { shared, exchange, control, pipeline, disk })
    }

    /// Collects the last records and frees CUPTI for the job's own profiler.
    pub fn hand_over(&self) {
        self.control.finish(Instant::now() + STOP_LIMIT);
        self.shared.note("handed over", "the job's own profiler has CUPTI");
    }

    /// Ends the tape and writes the Chrome trace.
    pub fn finish(&self) {
        let deadline = Instant::now() + EXIT_LIMIT;
        self.control.finish(Instant::now() + STOP_LIMIT);
        self.shared.process.lock().losses.unreadable_bytes += self.exchange.lent_bytes() as u64;
        let Some(trace) = self.pipeline.finish(deadline).flatten() else { return };

        let (mut losses, omitted) = (trace.process.losses, trace.process.omitted_events);
        let written = self.disk.finish(trace, deadline);
        losses.disk = self.disk.lost_events();
        let mut parts = Vec::from_iter(self.disk.take_complaint());
        parts.push(written.map_or_else(
            || "gave up waiting for the disk, so the tape may be cut short".into(),
            |written| describe(&written, omitted),
        ));
        parts.extend(losses.describe());
        say(&parts.join("; "));
    }
}

fn describe(written: &Written, omitted: u64) -> String {
    let tape = written.tape.as_ref().map(|tape| tape.display());
    match (&written.chrome, tape) {
        (Some(Ok(chrome)), _) => describe_chrome_trace(chrome, omitted),
        (Some(Err(error)), Some(tape)) => format!("wrote {tape}, but no Chrome trace: {error}"),
        (None, Some(tape)) => format!("wrote {tape}"),
        (_, None) => "wrote nothing".into(),
    }
}

/// Tells the user of a Chrome trace, and how to get at the `omitted` events before it.
pub fn describe_chrome_trace(path: &Path, omitted: u64) -> String {
    let mut text = format!("wrote {}", path.display());
    if omitted > 0 {
        let folder = path.parent().unwrap_or(path).to_string_lossy();
        text += &format!(
            ", without the first {omitted} events. For another part of the run: \
             kerntape export {} --from 0s --to 10s -o part.json",
            shell_words::quote(&folder)
        );
    }
    text
}

/// The thread that calls CUPTI and the driver, either of which can stall.
struct Control {
    capture: Capture,
    shared: Arc<Shared>,
    /// How many graph kernels to trace one by one. `None` once that no longer matters.
    graph_budget: Option<u64>,
}

impl Control {
    fn run(mut self, stop: &Stop) {
        while stop.sleep(FLUSH_PERIOD) {
            self.describe_devices();
            let dropped = self.capture.flush(false);
            self.shared.process.lock().losses.cupti_dropped += dropped;
            self.keep_graph_budget();
        }
        self.describe_devices();
        let dropped = self.capture.stop();
        self.shared.process.lock().losses.cupti_dropped += dropped;
    }

    fn describe_devices(&self) {
        if self.capture.is_active() && self.shared.process.lock().devices.is_empty() {
            let devices = self.capture.devices();
            self.shared.process.lock().devices = devices;
        }
    }

    fn keep_graph_budget(&mut self) {
        let traced = self.shared.graph_kernels.load(Relaxed);
        if self.graph_budget.take_if(|budget| traced >= *budget).is_some() {
            match self.capture.trace_whole_graphs() {
                Ok(()) => self.shared.note("CUDA graphs", "one event for each replay"),
                Err(error) => say(&format!("graph kernels are still traced one by one: {error}")),
            }
        }
    }
}
