//! What an analysis is asked to look at, and how to read names.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use regex_lite::Regex;

use super::KernelNames;

#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub kernels: KernelNames,
    /// The spans that are steps, in place of those that a profiler marked.
    pub step: Option<Regex>,
    /// Keeps the numbers of steps and of NVTX operators in their names.
    pub exact_names: bool,
    pub filter: Filter,
    /// Counts the events that have been analysed, for a progress line.
    pub progress: Arc<AtomicU64>,
}

/// An empty list lets everything through.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// When an event must start, in nanoseconds from the start of the run.
    pub offsets: Option<RangeInclusive<u64>>,
    pub steps: Vec<RangeInclusive<u64>>,
    pub ranks: Vec<RangeInclusive<u32>>,
    pub devices: Vec<RangeInclusive<u64>>,
    pub threads: Vec<RangeInclusive<u64>>,
    /// For the names of a table's rows.
    pub name: Option<Regex>,
}

impl Filter {
    /// Whether a process that passes keeps all its events.
    pub(crate) fn keeps_all_events(&self) -> bool {
        self.offsets.is_none()
            && self.steps.is_empty()
            && self.devices.is_empty()
            && self.threads.is_empty()
    }
}

/// Something unknown passes only an empty list.
#[inline]
pub(super) fn passes<T: PartialOrd>(
    list: &[RangeInclusive<T>],
    value: impl FnOnce() -> Option<T>,
) -> bool {
    list.is_empty() || value().is_some_and(|value| list.iter().any(|range| range.contains(&value)))
}
