//! Turns the CPU counter's ticks into the recording's time.
//!
//! The system clock is steered as the job runs, so no one rate holds. Ticks are placed on the
//! straight line between the two nearest readings of both clocks.

use std::collections::VecDeque;

use super::counter::Counter;
use crate::clock::now_ns;

/// A few seconds' worth for a pipeline that is busy, and more for one that is not.
const MAX_READINGS: usize = 1 << 14;
const TRIES_PER_READING: usize = 5;
const RATE_BITS: u32 = 32;

#[derive(Clone, Copy, Default)]
struct Reading {
    ticks: u64,
    ns: u64,
}

/// The line from one reading to the next.
#[derive(Clone, Copy, Default)]
struct Stretch {
    from: Reading,
    ticks: u64,
    ns_per_tick: u64,
}

impl Stretch {
    fn new(from: Reading, to: Reading) -> Stretch {
        let ticks = to.ticks.saturating_sub(from.ticks).max(1);
        let ns = u128::from(to.ns.saturating_sub(from.ns));
        Stretch { from, ticks, ns_per_tick: ((ns << RATE_BITS) / u128::from(ticks)) as u64 }
    }

    #[inline]
    fn scale(&self, ticks: u64) -> u64 {
        ((u128::from(ticks) * u128::from(self.ns_per_tick)) >> RATE_BITS) as u64
    }
}

pub struct Timeline {
    clock: Counter,
    readings: VecDeque<Reading>,
    last_used: Stretch,
}

impl Timeline {
    pub fn new(clock: Counter) -> Timeline {
        let readings = VecDeque::from([read_both(clock)]);
        Timeline { clock, readings, last_used: Stretch::default() }
    }

    /// Call a few times a second.
    pub fn take_reading(&mut self) {
        if self.readings.len() == MAX_READINGS {
            self.readings.remove(1);
        }
        self.readings.push_back(read_both(self.clock));
    }

    #[inline]
    pub fn time(&mut self, ticks: u64) -> u64 {
        if ticks.wrapping_sub(self.last_used.from.ticks) >= self.last_used.ticks {
            self.last_used = self.stretch_of(ticks);
        }
        let Stretch { from, .. } = self.last_used;
        from.ns + self.last_used.scale(ticks.saturating_sub(from.ticks))
    }

    #[cold]
    fn stretch_of(&mut self, ticks: u64) -> Stretch {
        if self.readings.len() < 2 || self.readings.back().is_some_and(|last| last.ticks <= ticks) {
            self.take_reading();
        }
        let after = self.readings.partition_point(|reading| reading.ticks <= ticks);
        let after = after.clamp(1, self.readings.len() - 1);
        Stretch::new(self.readings[after - 1], self.readings[after])
    }
}

/// Takes the try that was least disturbed.
fn read_both(clock: Counter) -> Reading {
    let tries = (0..TRIES_PER_READING).map(|_| {
        let (before, ns, after) = (clock.read(), now_ns(), clock.read());
        (after.abs_diff(before), Reading { ticks: before.midpoint(after), ns })
    });
    tries.min_by_key(|&(width, _)| width).unwrap_or_default().1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_follow_a_clock_that_changes_its_rate() {
        let mut timeline = Timeline::new(Counter::new());
        let readings = [(100, 5000), (300, 5100), (400, 5300)];
        timeline.readings = readings.map(|(ticks, ns)| Reading { ticks, ns }).into();
        let times = [200, 350, 100, 299, 0].map(|ticks| timeline.time(ticks));
        assert_eq!(times, [5050, 5200, 5000, 5099, 5000]);
    }
}
