//! Where a trace lacks records, and which unfinished work turned out not to be stuck.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Dictionary, Events, UNFINISHED};

/// Past this many, the last gap of a cause grows instead.
const MAX_GAPS: usize = 64;

/// A time in which records may be missing. Work counts at its launch, and a call at its return.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    pub from_ns: u64,
    /// `None` for the rest of the process's life.
    pub to_ns: Option<u64>,
    pub cause: GapCause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GapCause {
    CuptiDropped,
    PipelineBehind,
    NoTimestamp,
    Disk,
    Unreadable,
    LateStart,
    HandedOver,
    NotClosed,
    /// Outside the windows that were asked for. A tape states only the latest, and they add up.
    Paused,
    #[serde(other)]
    Failed,
}

impl GapCause {
    /// For people, after "as".
    pub fn describe(self) -> &'static str {
        match self {
            GapCause::CuptiDropped => "CUPTI dropped records",
            GapCause::PipelineBehind => "the recorder was behind",
            GapCause::NoTimestamp => "records had no timestamp",
            GapCause::Disk => "the tape was not written or is damaged",
            GapCause::Unreadable => "a buffer could not be read",
            GapCause::LateStart => "CUPTI was slow to start",
            GapCause::HandedOver => "the job's own profiler had CUPTI",
            GapCause::NotClosed => "the tape was not closed",
            GapCause::Paused => "recording was paused",
            GapCause::Failed => "the recorder failed",
        }
    }
}

impl Gap {
    pub fn end_ns(&self) -> u64 {
        self.to_ns.unwrap_or(u64::MAX)
    }

    pub fn is_pause(&self) -> bool {
        self.cause == GapCause::Paused
    }

    /// Keeps the list short, by widening a gap where that is needed.
    pub fn add_to(self, gaps: &mut Vec<Gap>) {
        let is_full = gaps.iter().filter(|gap| !gap.is_pause()).count() >= MAX_GAPS;
        let absorbs = |gap: &&mut Gap| {
            let touches = gap.from_ns <= self.end_ns() && self.from_ns <= gap.end_ns();
            gap.cause == self.cause && (touches || is_full)
        };
        match gaps.iter_mut().rfind(absorbs) {
            Some(gap) => {
                gap.from_ns = gap.from_ns.min(self.from_ns);
                gap.to_ns = gap.to_ns.zip(self.to_ns).map(|(one, other)| one.max(other));
            }
            None => gaps.push(self),
        }
    }
}

/// Events that were recorded as unfinished during a stall, and that later progress shows to have
/// ended. Their times are unknown, so they count as lost, and readers leave them out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Resumed {
    pub events: u64,
    /// By device and stream, the latest start of such work.
    pub streams: BTreeMap<u32, BTreeMap<u32, u64>>,
    /// By thread, the latest start of such a call.
    pub threads: BTreeMap<u64, u64>,
}

impl Resumed {
    pub fn is_empty(&self) -> bool {
        self.events == 0
    }

    pub fn remove_from(&self, events: &mut Events, dictionary: &Dictionary) {
        if self.is_empty() {
            return;
        }
        events.calls.retain(|call| {
            call.end != UNFINISHED || Some(&call.start) > self.threads.get(&call.thread)
        });
        events.device.retain(|event| {
            let work = &dictionary[event.work];
            event.end != UNFINISHED
                || Some(&event.start)
                    > self.streams.get(&work.device).and_then(|s| s.get(&work.stream))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_list_covers_every_gap_under_its_own_cause() {
        let causes = [GapCause::Disk, GapCause::NoTimestamp];
        let gap = |n: u64| Gap {
            from_ns: n * 7919 % 1000 * 10,
            to_ns: (n != 777).then_some(n * 7919 % 1000 * 10 + n % 5),
            cause: causes[n as usize % 2],
        };
        let mut gaps = Vec::new();
        for n in 0..1000 {
            gap(n).add_to(&mut gaps);
            assert!(gaps.len() == MAX_GAPS.min(n as usize + 1));
        }
        for added in (0..1000).map(gap) {
            let holds = |gap: &Gap| gap.from_ns <= added.from_ns && added.end_ns() <= gap.end_ns();
            assert!(gaps.iter().any(|gap| gap.cause == added.cause && holds(gap)), "{added:?}");
        }
    }
}
