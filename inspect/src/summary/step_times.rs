//! How long the steps of one kind took, and which were far slower than the rest.

use std::sync::Arc;

use serde::Serialize;

use crate::analysis::distribution::{Distribution, Precision};
use crate::analysis::labels::Labels;
use crate::analysis::noise::{Sample, signed};
use crate::analysis::steps::Steps;

/// Fewer steps do not show what is usual.
const FEWEST_STEPS: usize = 5;
/// A slow step takes this many times the median, and lies this many deviations above it.
const SLOW_FACTOR: f64 = 1.5;
const SLOW_DEVIATIONS: f64 = 5.0;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct StepTimes {
    pub rule: &'static str,
    /// The rule in words.
    pub found_by: String,
    /// Their range without its numbers, or what sets them apart from the other steps.
    pub kind: Option<Arc<str>>,
    pub count: u64,
    pub total_ns: u64,
    pub median_ns: u64,
    pub min_ns: u64,
    pub p99_ns: u64,
    pub max_ns: u64,
    /// How many were far slower than the median, and how much longer they took in all.
    pub slow_count: u64,
    pub slow_excess_ns: u64,
    /// The number and the time of the worst of those.
    pub slowest_step: Option<u64>,
    pub slowest_ns: Option<u64>,
}

pub fn of(steps: &Steps, labels: &Labels) -> Vec<StepTimes> {
    let kinds = steps.kinds().into_iter().filter_map(|alike| {
        let mut times = Distribution::default();
        alike.iter().for_each(|&(_, _, time)| times.add(time, Precision::Exact));
        let figures = times.figures();
        let median_ns = figures.median?;
        let usual = Sample::of(alike.iter().map(|&(_, _, time)| signed(time)))?;
        let limit =
            (SLOW_FACTOR * median_ns as f64).max(median_ns as f64 + SLOW_DEVIATIONS * usual.spread);
        // The first step warms up the job, or the profiler.
        let judged = if alike.len() >= FEWEST_STEPS { &alike[1..] } else { &[] };
        let slow = || judged.iter().filter(|&&(_, _, time)| time as f64 > limit);
        let slowest = slow().max_by_key(|&&(_, _, time)| time);
        Some(StepTimes {
            rule: steps.rule().key(),
            found_by: steps.found_by(),
            kind: alike[0].1.kind.map(|kind| labels.text(kind)),
            count: times.count,
            total_ns: times.total,
            median_ns,
            min_ns: figures.min?,
            p99_ns: figures.p99?,
            max_ns: figures.max?,
            slow_count: slow().count() as u64,
            slow_excess_ns: slow().fold(0, |sum, it| sum.saturating_add(it.2 - median_ns)),
            slowest_step: slowest.map(|(_, step, _)| step.number),
            slowest_ns: slowest.map(|&(_, _, time)| time),
        })
    });
    kinds.collect()
}
