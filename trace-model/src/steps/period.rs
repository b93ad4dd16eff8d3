//! After how many beats a loop repeats.

/// The share of stretches that may differ from those a period earlier.
const WORST_MISFIT: f64 = 0.3;
/// So few kernels must be the same ones. More need only be about as many.
const FEW_KERNELS: usize = 16;

/// What the host did from one beat to the next.
#[derive(Clone, Copy, Default)]
pub struct Stretch {
    pub launches: usize,
    /// The same for the same kernels, in any order.
    pub names: u64,
}

impl Stretch {
    fn is_like(&self, other: &Stretch) -> bool {
        match self.launches.max(other.launches) {
            most @ FEW_KERNELS.. => self.launches.abs_diff(other.launches) <= most / 10,
            _ => (self.launches, self.names) == (other.launches, other.names),
        }
    }
}

/// The shortest period, up to `longest`, after which the stretches repeat about as well as after any.
pub fn period(stretches: &[Stretch], longest: usize) -> Option<usize> {
    let misfit = |period: usize| {
        // Empty stretches are alike in any program, so they are no sign of a loop.
        let pairs =
            stretches.iter().zip(&stretches[period..]).filter(|(a, b)| a.launches + b.launches > 0);
        let (unlike, all) = pairs
            .fold((0, 0), |(unlike, all), (a, b)| (unlike + u32::from(!a.is_like(b)), all + 1));
        if all == 0 { 1.0 } else { f64::from(unlike) / f64::from(all) }
    };
    let misfits = Vec::from_iter((1..=longest.min(stretches.len())).map(misfit));
    let best = misfits.iter().copied().reduce(f64::min).filter(|&best| best <= WORST_MISFIT)?;
    // Something that the loop does only now and then, such as logging, should not make its period.
    Some(1 + misfits.iter().position(|&misfit| misfit <= 1.5 * best + 0.05)?)
}

/// Whether nearly all are of two or three sorts that have work, as a server's are in any order.
pub fn are_of_few_sorts(stretches: &[Stretch]) -> bool {
    const SORTS: usize = 3;
    const FEWEST: usize = 12;
    let mut left = stretches.to_vec();
    for _ in 0..SORTS {
        let alike = |one: &&Stretch| left.iter().filter(|other| other.is_like(one)).count();
        let usual = left.iter().filter(|it| it.launches > 0).take(32).max_by_key(alike).copied();
        left.retain(|other| usual.is_none_or(|usual| !other.is_like(&usual)));
    }
    stretches.len() >= FEWEST && left.len() <= stretches.len() / 10
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of_counts(counts: &[usize], longest: usize) -> Option<usize> {
        period(
            &Vec::from_iter(counts.iter().map(|&launches| Stretch { launches, names: 0 })),
            longest,
        )
    }

    #[test]
    fn a_period_is_the_shortest_that_fits() {
        assert_eq!(of_counts(&[9; 12], 4), Some(1));
        assert_eq!(of_counts(&[90, 2, 0].repeat(6), 6), Some(3));
        let logging = Vec::from_iter((0..400).map(|n| if n % 100 == 0 { 0 } else { 50 }));
        assert_eq!(of_counts(&logging, 133), Some(1));
        assert_eq!(of_counts(&[1, 40, 7, 300, 2, 90, 15, 800, 4], 3), None);
    }

    #[test]
    fn waits_with_no_work_between_them_are_no_loop() {
        assert_eq!(of_counts(&[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 40, 0, 3], 5), None);
    }

    #[test]
    fn single_kernels_are_told_apart_by_name() {
        let stretches = Vec::from_iter((0..20).map(|n| Stretch { launches: 1, names: n % 5 }));
        assert_eq!(period(&stretches, 6), Some(5));
    }
}
