//! What a recorder's threads tell each other, off the hot path.

use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;
use trace_model::{Gap, GapCause, ProcessInfo};

use crate::clock;

pub struct Shared {
    pub process: Mutex<ProcessInfo>,
    /// Whether a graph's kernel has come without timestamps.
    pub has_untimed_graphs: AtomicBool,
    /// Whether CUPTI is known to record pings, so that its silence after one means something.
    pub has_seen_ping: AtomicBool,
}

impl Shared {
    pub fn new(process: ProcessInfo) -> Shared {
        Shared {
            has_seen_ping: false.into(),
            process: ProcessInfo { whole_until_ns: process.start_ns, ..process }.into(),
            has_untimed_graphs: false.into(),
        }
    }

    /// Puts a fact about the recording, with its time, into the trace.
    pub fn note(&self, key: &str, text: &str) {
        let now = clock::now_ns();
        let mut process = self.process.lock();
        let seconds = now.saturating_sub(process.start_ns) as f64 / 1e9;
        process.extra.insert(key.into(), format!("{text}, from {seconds:.3} s into the run"));
    }

    /// Counts records, or unreadable bytes, that have been lost since the trace was last whole.
    pub fn lose(&self, cause: GapCause, count: u64) {
        if count > 0 {
            let from_ns = self.process.lock().whole_until_ns;
            self.lose_during(Gap { from_ns, to_ns: Some(clock::now_ns()), cause }, count);
        }
    }

    pub fn lose_during(&self, gap: Gap, count: u64) {
        let process = &mut *self.process.lock();
        let losses = &mut process.losses;
        match gap.cause {
            GapCause::CuptiDropped => losses.cupti_dropped += count,
            GapCause::PipelineBehind => losses.pipeline_behind += count,
            GapCause::NoTimestamp => losses.no_timestamp += count,
            GapCause::Unreadable => losses.unreadable_bytes += count,
            // A tape's reader counts what the disk has lost, and nobody can count the others.
            _ => {}
        }
        gap.add_to(&mut process.gaps);
    }

    /// From `from_ns` on, nothing more of the GPU is recorded.
    pub fn end_gpu_records(&self, cause: GapCause, from_ns: u64) {
        if cause == GapCause::HandedOver {
            self.note("handed over", "the job's own profiler has CUPTI");
        }
        self.lose_during(Gap { from_ns, to_ns: None, cause }, 0);
    }
}
