//! Counts that stay exact for a whole run, after its oldest events have been deleted.

use serde::{Deserialize, Serialize};

use crate::{Detail, DeviceEvent, Dictionary, Events, UNFINISHED};

/// Finished events, by kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    pub events: u64,
    pub kernels: u64,
    pub memcpys: u64,
    pub memsets: u64,
    /// The plain sum of the kernels' durations.
    pub kernel_ns: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Counted {
    Kernel,
    Memcpy,
    Memset,
    Other,
}

impl Counted {
    pub fn of(detail: &Detail) -> Counted {
        match detail {
            Detail::Kernel(_) => Counted::Kernel,
            Detail::Memcpy(_) => Counted::Memcpy,
            Detail::Memset(_) => Counted::Memset,
            Detail::Wait(_) | Detail::Graph => Counted::Other,
        }
    }
}

/// Device events, counted one at a time.
#[derive(Default)]
pub(crate) struct WorkTally {
    /// By [`Counted`], as kinds come in no order that a branch could predict.
    counts: [u64; 4],
    nanoseconds: [u64; 4],
}

impl WorkTally {
    #[inline(always)]
    pub fn add(&mut self, event: &DeviceEvent, dictionary: &Dictionary) {
        if let Some(duration) = event.duration() {
            let kind = dictionary.counted_as[event.work.index()] as usize;
            self.counts[kind] += 1;
            self.nanoseconds[kind] = self.nanoseconds[kind].saturating_add(duration);
        }
    }
}

impl Totals {
    pub fn add(&mut self, events: &Events, dictionary: &Dictionary) {
        let mut work = WorkTally::default();
        events.device.iter().for_each(|event| work.add(event, dictionary));
        self.add_tallied(events, &work);
    }

    /// `work` has seen the device events of `events`.
    pub(crate) fn add_tallied(&mut self, events: &Events, work: &WorkTally) {
        let open_spans = events.spans.iter().filter(|span| span.end == UNFINISHED).count();
        self.events += (events.len() - events.device.len() - open_spans) as u64;
        self.events += work.counts.iter().sum::<u64>();
        self.kernels += work.counts[Counted::Kernel as usize];
        self.memcpys += work.counts[Counted::Memcpy as usize];
        self.memsets += work.counts[Counted::Memset as usize];
        self.kernel_ns = self.kernel_ns.saturating_add(work.nanoseconds[Counted::Kernel as usize]);
    }
}
