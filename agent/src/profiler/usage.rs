//! How busy the processors were, as Paddle's traces give it.

use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

#[derive(Clone, Copy)]
pub struct Usage {
    at: Instant,
    process: Duration,
    /// The machine's idle ticks and all its ticks.
    system: Option<(u64, u64)>,
}

impl Usage {
    pub fn now() -> Usage {
        let process = clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default();
        Usage { at: Instant::now(), process, system: system_ticks() }
    }

    /// The process's share of one processor, and the machine's share of all, since `earlier`.
    pub fn notes_since(&self, earlier: &Usage) -> impl Iterator<Item = (String, String)> + use<> {
        let elapsed = self.at.duration_since(earlier.at);
        let process = self.process.saturating_sub(earlier.process).div_duration_f64(elapsed);
        let system = self.system.zip(earlier.system).map_or(f64::NAN, |(now, before)| {
            1.0 - now.0.saturating_sub(before.0) as f64 / now.1.saturating_sub(before.1) as f64
        });
        [("Process", process), ("System", system)]
            .into_iter()
            .filter(|(_, share)| share.is_finite())
            .map(|(whose, share)| (format!("{whose} Cpu Utilization"), format!("{share:.6}")))
    }
}

fn system_ticks() -> Option<(u64, u64)> {
    let text = std::fs::read_to_string("/proc/stat").ok()?;
    // Those after the eighth repeat a part of the first two.
    let figures = text.split_whitespace().skip(1).take(8).map(|ticks| ticks.parse().ok());
    let ticks: Vec<u64> = figures.collect::<Option<_>>()?;
    let [_user, _nice, _system, idle, iowait, ..] = ticks[..] else { return None };
    Some((idle + iowait, ticks.iter().sum()))
}
