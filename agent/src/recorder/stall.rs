//! Notices when the GPU has stopped making progress, from the buffers that CUPTI will not give back.

use std::time::{Duration, Instant};

use cupti_sys::{Record, Records};
use rustc_hash::FxHashMap;

use crate::capture::Exchange;

const CHECKS_PER_TIMEOUT: u32 = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Moving,
    /// Some buffer has waited for the whole timeout, with no sign of progress.
    Stuck,
    /// CUPTI has held no buffer for that long: the job is idle, or CUPTI is no longer ours.
    Silent,
}

/// What changes while the work in a buffer, or ahead of it, goes on.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Progress {
    older_buffers: usize,
    launched: usize,
    ended: usize,
}

pub struct Watch {
    timeout: Duration,
    checked_at: Instant,
    /// By a buffer's number, its progress and when that was first seen.
    lent: FxHashMap<u64, (Progress, Instant)>,
    /// CUPTI's callbacks so far, and when that was first seen.
    heard: (u64, Instant),
}

impl Watch {
    pub fn new(timeout: Duration) -> Watch {
        let now = Instant::now();
        Watch { timeout, checked_at: now, lent: FxHashMap::default(), heard: (0, now) }
    }

    /// Call after each plain flush.
    pub fn check(&mut self, exchange: &Exchange) -> State {
        let now = Instant::now();
        if now - self.checked_at < self.timeout / CHECKS_PER_TIMEOUT {
            return State::Moving;
        }
        self.checked_at = now;
        let watch = |(older_buffers, number): (usize, u64)| {
            let progress = exchange.peek(number, |records| Progress::of(records, older_buffers))?;
            let same = self.lent.get(&number).filter(|(before, _)| *before == progress);
            Some((number, same.copied().unwrap_or((progress, now))))
        };
        self.lent = exchange.lent().into_iter().enumerate().filter_map(watch).collect();
        if self.heard.0 != exchange.callbacks() {
            self.heard = (exchange.callbacks(), now);
        }

        // Half a period's grace, as checks are never exactly on time.
        let patience = self.timeout - self.timeout / CHECKS_PER_TIMEOUT / 2;
        if self.lent.values().any(|&(_, since)| now - since >= patience) {
            self.lent.clear();
            State::Stuck
        } else if self.lent.is_empty() && now - self.heard.1 >= patience {
            self.heard.1 = now;
            State::Silent
        } else {
            State::Moving
        }
    }
}

impl Progress {
    /// Calls and waits are no progress, as a job can poll a GPU that hangs.
    fn of(records: Records, older_buffers: usize) -> Progress {
        let ends = records.filter_map(|record| match record {
            Record::Kernel(kernel) => Some(kernel.end),
            Record::Memcpy(copy) => Some(copy.end),
            Record::PeerCopy(copy) => Some(copy.end),
            Record::Memset(memset) => Some(memset.end),
            Record::Graph(graph) => Some(graph.end),
            Record::Wait(_) | Record::Call(_) | Record::Memory(_) | Record::Other(_) => None,
        });
        let count = |(all, ended), end| (all + 1, ended + usize::from(end != 0));
        let (launched, ended) = ends.fold((0, 0), count);
        Progress { older_buffers, launched, ended }
    }
}
