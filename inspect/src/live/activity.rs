//! What a process's GPUs have done in its last few recorded seconds.

use std::collections::BTreeMap;
use std::ops::Range;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use trace_model::tape::{self, Tape};
use trace_model::{Detail, ProcessInfo, demangle};

use super::Latest;
use crate::analysis::occupation::Union;
use crate::summary::KernelTime;
use crate::wording::share;

const PERIOD_NS: u64 = 5_000_000_000;

#[derive(Default)]
pub struct Activity {
    /// The mean over the GPUs that had any work. `None` if nothing has been recorded.
    pub busy_share: Option<f64>,
    /// The one that took longest comes first.
    pub kernels: Vec<KernelTime>,
}

impl Activity {
    pub fn of_each(processes: &[Latest]) -> Vec<Activity> {
        processes.par_iter().map(Activity::of).collect()
    }

    fn of(process: &Latest) -> Activity {
        let times = period(&process.info);
        let segments = process.with_ending(|ending| ending.since(times.start).ok());
        let tape = segments.as_ref().and_then(|it| Tape::open(it.iter().map(Vec::as_slice)).ok());
        tape.filter(|_| !times.is_empty())
            .and_then(|tape| add_up(&tape, times).ok())
            .unwrap_or_default()
    }

    /// The kernels of several, as one list.
    pub fn kernels_of<'a>(each: impl IntoIterator<Item = &'a KernelTime>) -> Vec<KernelTime> {
        let mut by_name = BTreeMap::new();
        for KernelTime { name, count, total_ns } in each {
            let none = || KernelTime { name: name.clone(), count: 0, total_ns: 0 };
            let sum = by_name.entry(name).or_insert_with(none);
            (sum.count, sum.total_ns) = (sum.count + count, sum.total_ns.saturating_add(*total_ns));
        }
        let mut all = Vec::from_iter(by_name.into_values());
        all.sort_by_key(|kernel| std::cmp::Reverse(kernel.total_ns));
        all
    }
}

/// The end of the last window, or of what has come of the one that is open.
fn period(info: &ProcessInfo) -> Range<u64> {
    let pauses = || info.gaps.iter().filter(|gap| gap.is_pause());
    let paused_ns = pauses().find(|pause| pause.to_ns.is_none()).map(|pause| pause.from_ns);
    let end = paused_ns.unwrap_or(u64::MAX).min(info.whole_until_ns);
    let opened_ns = pauses().filter_map(|pause| pause.to_ns).filter(|&time| time < end).max();
    end.saturating_sub(PERIOD_NS).max(opened_ns.unwrap_or(info.start_ns))..end
}

fn add_up(tape: &Tape, mut times: Range<u64>) -> Result<Activity, tape::Error> {
    // `--keep` may have left less.
    if tape.process().omitted_events > 0 {
        times.start = times.start.max(tape.earliest().unwrap_or(0)).min(times.end);
    }
    let (mut devices, mut kernels) = (BTreeMap::<u32, Union>::new(), Vec::new());
    tape.windows(times.start..=times.end, |dictionary, window| {
        let mut sums = FxHashMap::<_, (u64, u64)>::default();
        for event in window.events().device.iter().filter(|event| event.duration().is_some()) {
            let work = &dictionary[event.work];
            let [start, end] = [event.start, event.end].map(|it| it.clamp(times.start, times.end));
            if !matches!(work.detail, Detail::Wait(_)) {
                devices.entry(work.device).or_default().add(start, end);
            }
            if let Detail::Kernel(_) | Detail::Graph = work.detail {
                let (count, total_ns) = sums.entry(work.name).or_default();
                (*count, *total_ns) =
                    (*count + 1, total_ns.saturating_add(end.saturating_sub(start)));
            }
        }
        kernels.extend(sums.into_iter().map(|(name, (count, total_ns))| KernelTime {
            name: demangle(&dictionary[name]).into(),
            count,
            total_ns,
        }));
        Ok::<_, tape::Error>(())
    })?;
    let shares = devices.values().map(|busy| share(busy.length, times.end - times.start));
    let busy_share = shares.fold(0.0, |sum, share| sum + share) / devices.len().max(1) as f64;
    Ok(Activity { busy_share: Some(busy_share), kernels: Activity::kernels_of(&kernels) })
}
