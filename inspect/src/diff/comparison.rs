//! Two samples of one time, and whether they differ by more than chance.

use std::sync::Arc;

use serde::Serialize;

use super::Measure;
use super::side::StepKind;
use crate::analysis::noise::{Sample, needed_errors, signed};

/// Chance alone makes a run look slower about once in 100 times.
const SIGMAS: f64 = 2.33;
/// Fewer steps do not show how much they vary.
const FEWEST_STEPS: usize = 3;

#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    pub measure: Measure,
    pub kind: Option<Arc<str>>,
    /// Medians.
    pub before_ns: i64,
    pub after_ns: i64,
    pub change_share: f64,
    /// How large a change chance can make, if there are steps enough to tell.
    pub noise_share: Option<f64>,
    pub before_steps: usize,
    pub after_steps: usize,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Slower,
    Faster,
    WithinNoise,
    NoiseUnknown,
}

impl Outcome {
    pub fn words(self) -> &'static str {
        match self {
            Outcome::Slower => "slower",
            Outcome::Faster => "faster",
            Outcome::WithinNoise => "within noise",
            Outcome::NoiseUnknown => "noise unknown",
        }
    }
}

impl Comparison {
    /// `None` unless both runs have some of the time.
    pub(super) fn of(measure: Measure, before: &StepKind, after: &StepKind) -> Option<Comparison> {
        let sample = |kind: &StepKind| {
            Sample::of(kind.steps.iter().map(|step| signed(step[measure as usize])))
                .filter(|it| it.median > 0)
        };
        let (old, new) = (sample(before)?, sample(after)?);
        let change_share = (new.median - old.median) as f64 / old.median as f64;
        let noise_share = noise(old, new).map(|noise| noise / old.median as f64);
        Some(Comparison {
            measure,
            kind: before.name.clone(),
            before_ns: old.median,
            after_ns: new.median,
            change_share,
            noise_share,
            before_steps: old.count,
            after_steps: new.count,
            outcome: match noise_share {
                None => Outcome::NoiseUnknown,
                Some(noise) if change_share > noise => Outcome::Slower,
                Some(noise) if change_share < -noise => Outcome::Faster,
                Some(_) => Outcome::WithinNoise,
            },
        })
    }

    /// Such as `kernel time of decode`.
    pub fn title(&self) -> String {
        let time = match self.measure {
            Measure::Step => "step time",
            Measure::Kernels => "kernel time",
            Measure::Ops => "operator time",
            Measure::Ranges => "range time",
        };
        self.kind.as_ref().map_or(time.to_owned(), |kind| format!("{time} of {kind}"))
    }

    /// Where noise is unknown the limit alone decides, as a gate should not pass what it cannot judge.
    pub fn exceeds(&self, limit: f64) -> bool {
        self.change_share > limit && self.outcome != Outcome::WithinNoise
    }
}

/// Welch's test, on medians.
fn noise(one: Sample, other: Sample) -> Option<f64> {
    if one.count.min(other.count) < FEWEST_STEPS {
        return None;
    }
    let variance = one.error().powi(2) + other.error().powi(2);
    let weight = |sample: Sample| sample.error().powi(4) / (sample.count - 1) as f64;
    let freedom = variance.powi(2) / (weight(one) + weight(other)).max(f64::MIN_POSITIVE);
    Some(variance.sqrt() * needed_errors(SIGMAS, freedom as usize))
}
