//! How long steps take, by the host's clock alone.

use std::fmt;
use std::time::Duration;

/// The speed of some steps, from [`Profiler::timing`](crate::Profiler::timing). It prints as a line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timing {
    /// How many steps have ended.
    pub steps: u64,
    /// How many samples they were said to have.
    pub samples: u64,
    /// From one call of `step` to the next.
    pub step: StepTimes,
    /// The part of each step that was spent loading data.
    pub loading: StepTimes,
}

/// One length of time, over several steps. All are zero if there were none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct StepTimes {
    /// In all the steps together.
    pub total: Duration,
    /// In the average step.
    pub mean: Duration,
    /// In the step where it was shortest.
    pub min: Duration,
    /// In the step where it was longest.
    pub max: Duration,
}

impl Timing {
    /// `None` if no step was given its samples.
    pub fn samples_per_second(&self) -> Option<f64> {
        (self.samples > 0).then(|| self.samples as f64 / self.step.total.as_secs_f64())
    }

    pub(super) fn add(&mut self, step: Duration, loading: Duration, samples: u64) {
        self.steps += 1;
        self.samples = self.samples.saturating_add(samples);
        for (times, time) in [(&mut self.step, step), (&mut self.loading, loading)] {
            times.total = times.total.saturating_add(time);
            times.mean = times.total.div_f64(self.steps as f64);
            times.min = if self.steps == 1 { time } else { times.min.min(time) };
            times.max = times.max.max(time);
        }
    }
}

impl fmt::Display for Timing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Timing { steps, step: StepTimes { mean, min, max, .. }, loading, .. } = self;
        write!(f, "steps: {steps}, each {mean:.1?} ({min:.1?} to {max:.1?})")?;
        if !loading.total.is_zero() {
            write!(f, ", loading data {:.1?}", loading.mean)?;
        }
        self.samples_per_second().map_or(Ok(()), |rate| write!(f, ", {rate:.1} samples/s"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_add_up_to_a_rate() {
        let mut timing = Timing::default();
        for (step, loading) in [(300, 50), (100, 0), (200, 10)] {
            timing.add(Duration::from_millis(step), Duration::from_millis(loading), 30);
        }
        let line =
            "steps: 3, each 200.0ms (100.0ms to 300.0ms), loading data 20.0ms, 150.0 samples/s";
        assert_eq!(timing.to_string(), line);
        assert_eq!((timing.loading.min.as_millis(), timing.loading.max.as_millis()), (0, 50));
    }
}
