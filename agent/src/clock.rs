//! The recording's clock: CUPTI's, which is the wall clock, without the steps that it is set by.

use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

const TRIES_PER_READING: usize = 5;
/// A smaller change could be an error of reading.
const MIN_STEP_NS: u64 = 2000;
const MAX_ERAS: usize = 16;
/// A GPU's timestamps only follow the wall clock roughly.
const SLACK_NS: u64 = 1_000_000_000;

/// A moment, and the wall clock's time then.
static ORIGIN: LazyLock<(Instant, u64)> = LazyLock::new(|| {
    let Reading { moment, wall_ns, .. } = Reading::best();
    (moment, wall_ns)
});

/// Nanoseconds since 1970, by the wall clock as it was set at the first call.
pub fn now_ns() -> u64 {
    LazyLock::force(&ORIGIN);
    time_of(Instant::now())
}

/// The time since this was first asked, which the agent does as it is loaded.
pub fn since_loading() -> Duration {
    static LOADED: LazyLock<Instant> = LazyLock::new(Instant::now);
    LOADED.elapsed()
}

fn time_of(moment: Instant) -> u64 {
    ORIGIN.1 + moment.saturating_duration_since(ORIGIN.0).as_nanos() as u64
}

struct Reading {
    moment: Instant,
    wall_ns: u64,
    error_ns: u64,
}

impl Reading {
    fn take() -> Reading {
        let (before, wall) = (Instant::now(), SystemTime::UNIX_EPOCH.elapsed());
        let error = before.elapsed() / 2;
        let wall_ns = wall.unwrap_or_default().as_nanos() as u64;
        Reading { moment: before + error, wall_ns, error_ns: error.as_nanos() as u64 }
    }

    fn best() -> Reading {
        let better = |best: Reading, _| {
            std::cmp::min_by_key(best, Reading::take(), |reading| reading.error_ns)
        };
        (1..TRIES_PER_READING).fold(Reading::take(), better)
    }

    /// By how much the wall clock is ahead of ours, if that is surely not `known`.
    fn new_lead(&self, known: i64) -> Option<i64> {
        let lead = self.wall_ns.wrapping_sub(time_of(self.moment)).cast_signed();
        (lead.abs_diff(known) > MIN_STEP_NS + self.error_ns).then_some(lead)
    }
}

/// A time in which the wall clock was not set. Eras overlap, as a step is only noticed later.
struct Era {
    from: u64,
    to: u64,
    lead: i64,
}

/// The steps that the wall clock has taken.
pub struct Steps {
    /// Oldest first. The last has no end.
    eras: Vec<Era>,
    checked_at: u64,
}

impl Steps {
    pub fn new() -> Steps {
        let checked_at = now_ns();
        let lead = Reading::best().new_lead(0).unwrap_or(0);
        Steps { eras: vec![Era { from: 0, to: u64::MAX, lead }], checked_at }
    }

    /// How far the wall clock is ahead of the recording's.
    pub fn lead_ns(&self) -> i64 {
        self.eras.last().map_or(0, |era| era.lead)
    }

    pub fn are_any(&self) -> bool {
        self.eras.len() > 1 || self.lead_ns() != 0
    }

    /// Call several times a second, and before placing timestamps.
    pub fn check(&mut self) {
        let (known, reading) = (self.lead_ns(), Reading::take());
        let lead = reading.new_lead(known).and_then(|_| Reading::best().new_lead(known));
        self.note(lead, time_of(reading.moment));
    }

    fn note(&mut self, new_lead: Option<i64>, now: u64) {
        if let (Some(lead), Some(last)) = (new_lead, self.eras.last_mut()) {
            last.to = now;
            self.eras.push(Era { from: self.checked_at, to: u64::MAX, lead });
            self.eras.drain(..self.eras.len().saturating_sub(MAX_ERAS));
        }
        self.checked_at = now;
    }

    /// The recording's time for a wall-clock stamp: of those that it can mean, the latest one up to
    /// `limit` or the last check. `None` if the wall clock never showed it.
    pub fn place(&self, stamp: u64, limit: u64) -> Option<u64> {
        let meanings = self.eras.iter().filter_map(|era| {
            let time = stamp.checked_add_signed(era.lead.checked_neg()?)?;
            let end = era.to.min(self.checked_at);
            let misfit = era.from.saturating_sub(time).max(time.saturating_sub(end));
            (misfit <= SLACK_NS && time <= limit).then_some((misfit, time))
        });
        meanings.min_by_key(|&(misfit, time)| (misfit, u64::MAX - time)).map(|(_, time)| time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000_000;

    #[test]
    fn stamps_from_either_side_of_a_step_get_their_true_times() {
        for lead in [3600, 5, -5, -3600].map(|seconds| seconds * SECOND.cast_signed()) {
            let eras = vec![Era { from: 0, to: u64::MAX, lead: 0 }];
            let mut steps = Steps { eras, checked_at: 10_000 * SECOND };
            steps.note(Some(lead), 10_001 * SECOND);
            steps.note(None, 10_002 * SECOND);
            let (before, after) = (9_999 * SECOND, 10_002 * SECOND - 7);
            assert_eq!(steps.place(before, u64::MAX), Some(before));
            assert_eq!(steps.place(after.wrapping_add_signed(lead), u64::MAX), Some(after));
            assert_eq!(steps.place(20_000 * SECOND, u64::MAX), None);

            // The wall clock can show a time twice, but a call began before it ended.
            steps.note(None, 15_000 * SECOND);
            assert_eq!(steps.place(before, after), Some(before));
        }
    }
}
