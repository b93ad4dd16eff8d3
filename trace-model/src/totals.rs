//! Counts that stay exact for a whole run, after its oldest events have been deleted.

use serde::{Deserialize, Serialize};

use crate::{Detail, Dictionary, Events, UNFINISHED};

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

impl Totals {
    pub fn add(&mut self, events: &Events, dictionary: &Dictionary) {
        let mut unfinished = events.spans.iter().filter(|span| span.end == UNFINISHED).count();
        let mut sum = *self;
        for event in &events.device {
            let Some(duration) = event.duration() else {
                unfinished += 1;
                continue;
            };
            // Kinds come in no order that a branch could predict.
            let is = |kind| u64::from(dictionary.counted_as[event.work.index()] == kind);
            sum.kernels += is(Counted::Kernel);
            sum.memcpys += is(Counted::Memcpy);
            sum.memsets += is(Counted::Memset);
            sum.kernel_ns = sum.kernel_ns.saturating_add(duration * is(Counted::Kernel));
        }
        sum.events += (events.len() - unfinished) as u64;
        *self = sum;
    }
}
