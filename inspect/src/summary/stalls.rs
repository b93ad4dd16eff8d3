//! How much of the time the job's threads could not run, from the counters that the agent samples.

use rustc_hash::FxHashMap;
use trace_model::SpanKind;

use crate::analysis::scene::Scene;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Shortage {
    /// The thread was ready, and other threads had the CPUs.
    RunQueue,
    /// The cgroup had used up its quota.
    Throttling,
}

/// By thread, the sum of the samples' shares and their number.
#[derive(Default)]
pub struct Stalls(FxHashMap<(Shortage, u64), (f64, u32)>);

impl Stalls {
    pub fn window(&mut self, scene: &Scene) {
        let counters = scene.events.spans.iter().filter(|span| span.kind == SpanKind::Counter);
        for sample in counters.filter(|span| scene.wants_host(span.thread, span.start)) {
            let key = match &scene.dictionary[sample.name] {
                "cgroup throttled %" => (Shortage::Throttling, 0),
                name if name.starts_with("run-queue delay %") => {
                    (Shortage::RunQueue, sample.thread)
                }
                _ => continue,
            };
            let percent =
                scene.dictionary.args(sample.fields).get("value").and_then(|it| it.as_f64());
            let (sum, count) = self.0.entry(key).or_default();
            *sum += percent.unwrap_or(0.0).clamp(0.0, 100.0) / 100.0;
            *count += 1;
        }
    }

    /// That of the thread which lost most. One that seldom launches has few samples, and loses little.
    pub fn share(&self, shortage: Shortage) -> f64 {
        let alike = || self.0.iter().filter(|(key, _)| key.0 == shortage).map(|(_, sums)| sums);
        let samples = alike().map(|it| it.1).max().unwrap_or(1);
        alike().map(|it| it.0).fold(0.0, f64::max) / f64::from(samples)
    }
}
