//! Tells a real difference from chance, in samples that may have outliers.

/// The mean of the middle two, rounded down, if there is no one middle.
pub fn median<T: Copy + Ord + Into<i128> + TryFrom<i128>>(mut values: Vec<T>) -> Option<T> {
    values.sort_unstable();
    let (lower, upper) =
        (values[..].get(values.len().checked_sub(1)? / 2)?, values[values.len() / 2]);
    ((*lower).into() + upper.into()).div_euclid(2).try_into().ok()
}

/// Where a sample lies, and how surely.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub count: usize,
    pub median: i64,
    /// An estimate of the standard deviation that a few outliers do not move.
    pub spread: f64,
}

impl Sample {
    pub fn of(values: impl IntoIterator<Item = i64>) -> Option<Sample> {
        /// Below this, too few values lie around the middle for their median distance to mean much.
        const FEW: usize = 5;
        /// The standard deviation of a normal distribution, in median distances.
        const NORMAL: f64 = 1.4826;
        let values = Vec::from_iter(values);
        let (count, middle) = (values.len(), median(values.clone())?);
        let distances = values.iter().map(|value| value.abs_diff(middle));
        let spread = if count < FEW {
            let squares: f64 = distances.map(|distance| (distance as f64).powi(2)).sum();
            (squares / (count - 1).max(1) as f64).sqrt()
        } else {
            NORMAL * median(distances.collect())? as f64
        };
        Some(Sample { count, median: middle, spread })
    }

    /// The standard error of the median.
    pub fn error(&self) -> f64 {
        self.spread * (std::f64::consts::FRAC_PI_2 / self.count as f64).sqrt()
    }
}

/// How many standard errors a difference must be, with so many degrees of freedom, to be as rare by
/// chance as `sigmas` are in a normal distribution. This is Wallace's approximation of Student's t.
pub fn needed_errors(sigmas: f64, freedom: usize) -> f64 {
    let freedom = freedom.max(1) as f64;
    let scaled = sigmas * (8.0 * freedom + 3.0) / (8.0 * freedom + 1.0);
    (freedom * (scaled.powi(2) / freedom).exp_m1()).sqrt()
}

pub fn signed(time: u64) -> i64 {
    time.try_into().unwrap_or(i64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_needed_errors_are_near_students_table() {
        for (freedom, tabled) in [(4, 3.747), (10, 2.764), (30, 2.457), (1000, 2.330)] {
            let ratio = needed_errors(2.326, freedom) / tabled;
            assert!((ratio - 1.0).abs() < 0.01, "{freedom}: {ratio}");
        }
    }

    #[test]
    fn an_outlier_moves_neither_the_median_nor_the_spread() {
        let sample = Sample::of([98, 99, 100, 101, 9000]).unwrap();
        assert_eq!((sample.median, sample.spread), (100, 1.4826));
    }
}
