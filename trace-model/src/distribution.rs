//! The count, sum, extremes and quantiles of many values.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// A rounded value keeps this many binary digits, so it is off by 0.4% at most.
const DIGITS: u32 = 8;
/// So few values take less room as they are.
const ALWAYS_EXACT: usize = 16;

/// How much of each value is kept for the quantiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    Exact,
    Rounded,
    /// No quantile will be asked for.
    Nothing,
}

/// Serialised, it loses its values, and then adds to every figure but the quantiles.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Distribution {
    pub count: u64,
    pub total: u64,
    squares: u128,
    min: u64,
    max: u64,
    #[serde(skip)]
    exact: Vec<u64>,
    #[serde(skip)]
    rounded: FxHashMap<u64, u64>,
}

/// Each is `None` where there is no value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Figures {
    pub mean: Option<u64>,
    pub min: Option<u64>,
    pub median: Option<u64>,
    pub p99: Option<u64>,
    pub max: Option<u64>,
    pub stddev: Option<u64>,
}

impl Distribution {
    #[inline]
    pub fn add(&mut self, value: u64, precision: Precision) {
        self.min = if self.count == 0 { value } else { self.min.min(value) };
        self.max = self.max.max(value);
        self.count += 1;
        self.total = self.total.saturating_add(value);
        self.squares = self.squares.saturating_add(u128::from(value) * u128::from(value));
        match precision {
            Precision::Rounded if self.exact.len() >= ALWAYS_EXACT => {
                *self.rounded.entry(round(value)).or_default() += 1;
            }
            Precision::Exact | Precision::Rounded => self.exact.push(value),
            Precision::Nothing => {}
        }
    }

    pub fn merge(&mut self, mut other: Distribution) {
        if other.count > 0 {
            self.min = if self.count == 0 { other.min } else { self.min.min(other.min) };
        }
        self.max = self.max.max(other.max);
        self.count = self.count.saturating_add(other.count);
        self.total = self.total.saturating_add(other.total);
        self.squares = self.squares.saturating_add(other.squares);
        self.exact.append(&mut other.exact);
        for (value, count) in other.rounded {
            *self.rounded.entry(value).or_default() += count;
        }
    }

    pub fn figures(&mut self) -> Figures {
        let Some(last) = self.count.checked_sub(1) else { return Figures::default() };
        let mut counts: Vec<(u64, u64)> = Vec::new();
        if !self.rounded.is_empty() {
            self.exact
                .drain(..)
                .for_each(|value| *self.rounded.entry(round(value)).or_default() += 1);
            counts.extend(self.rounded.iter().map(|(&value, &count)| (value, count)));
            counts.sort_unstable();
        }
        let values = (self.exact.len() as u64 + self.rounded.values().sum::<u64>()).max(1);
        let mut nth = |n: u64| {
            if counts.is_empty() {
                let is_kept = (n as usize) < self.exact.len();
                return is_kept.then(|| *self.exact.select_nth_unstable(n as usize).1);
            }
            let mut passed = 0;
            let reached = counts.iter().find(|(_, count)| {
                passed += count;
                passed > n
            });
            reached.map(|(value, _)| *value.min(&self.max).max(&self.min))
        };
        let median = nth((values - 1) / 2).zip(nth(values / 2)).map(|(a, b)| a.midpoint(b));
        let p99 = nth((values * 99).div_ceil(100) - 1);
        let around_mean =
            self.squares.saturating_sub(u128::from(self.total).pow(2) / u128::from(self.count));
        Figures {
            mean: Some(self.total.saturating_add(self.count / 2) / self.count),
            min: Some(self.min),
            median,
            p99,
            max: Some(self.max),
            stddev: Some((around_mean / u128::from(last.max(1))).isqrt() as u64),
        }
    }
}

/// The middle of the values that share its leading digits.
fn round(value: u64) -> u64 {
    let dropped = (u64::BITS - value.leading_zeros()).saturating_sub(DIGITS);
    (value >> dropped << dropped) + ((1 << dropped) >> 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn figures(precisions: [Precision; 2]) -> Figures {
        let mut halves = [Distribution::default(), Distribution::default()];
        (1..=1000).rev().for_each(|n| halves[n % 2].add(1000 * n as u64, precisions[n % 2]));
        let [mut all, other] = halves;
        all.merge(other);
        all.figures()
    }

    #[test]
    fn merged_halves_give_the_figures_of_the_whole() {
        let Figures { mean, min, median, p99, max, stddev } = figures([Precision::Exact; 2]);
        let expected = [500_500, 1000, 500_500, 990_000, 1_000_000, 288_819];
        assert_eq!([mean, min, median, p99, max, stddev], expected.map(Some));
    }

    #[test]
    fn rounding_moves_only_the_quantiles_and_those_a_little() {
        let exact = figures([Precision::Exact; 2]);
        let rounded = figures([Precision::Exact, Precision::Rounded]);
        assert_eq!(Figures { median: exact.median, p99: exact.p99, ..rounded }, exact);
        for (exact, rounded) in [(exact.median, rounded.median), (exact.p99, rounded.p99)] {
            assert!(exact.unwrap().abs_diff(rounded.unwrap()) <= exact.unwrap() / 256);
        }
    }
}
