//! Pairs the collectives of two ranks without comparing their clocks.
//!
//! A collective ends at nearly the same moment on all its ranks. So where two series line up, the
//! times from one end to the next are the same in both, whatever either clock reads.

use super::collectives::{Collective, Series};

/// Ends this close count as one moment.
const TOGETHER_NS: u64 = 20_000;
/// No one pair counts for more than this in the misfit of a shift.
const WORST_NS: u64 = 1_000_000;
const COMPARED: usize = 64;
/// How far from a likely shift the true one is looked for.
const SEARCHED: isize = 256;
/// So many pairs in a row must fit before either series is taken to have lost some.
const CONFIRMING: usize = 4;

pub struct Pairs {
    /// Indices into the reference and into the other series.
    pub indices: Vec<(usize, usize)>,
    /// Whether the ends bear the pairing out.
    pub ends_agree: bool,
}

/// `None` if the two do not look like the same collectives.
pub fn pair(reference: &Series, other: &Series) -> Option<Pairs> {
    let (ours, theirs) = (&reference.kept[..], &other.kept[..]);
    let by_sequence = shift_by(ours, theirs, |it| it.sequence);
    let numbered = by_sequence.or_else(|| shift_by(ours, theirs, |it| it.step));
    let from_start = reference.dropped as isize - other.dropped as isize;
    let from_end = theirs.len() as isize - ours.len() as isize;
    let likely = numbered.unwrap_or(from_start);

    let (mut shift, mut fit) = (likely, misfit(ours, theirs, likely));
    // Where ends are a little apart, a wrong shift can fit better by luck.
    if by_sequence.is_none() && fit.is_none_or(|misfit| misfit > TOGETHER_NS) {
        let near = |centre: isize| (0..=SEARCHED).flat_map(move |by| [centre + by, centre - by]);
        let fitted = |shift| Some((misfit(ours, theirs, shift)?, shift));
        let best = near(likely).chain(near(from_end)).filter_map(fitted).min_by_key(|it| it.0);
        if let Some((misfit, better)) = best.filter(|best| best.0 < fit.unwrap_or(WORST_NS) / 4) {
            (shift, fit) = (better, Some(misfit));
        }
    }

    let spacing = (ours.last()?.end - ours[0].end) / ours.len() as u64;
    let agreement = fit.filter(|&misfit| misfit <= (spacing / 20).clamp(TOGETHER_NS, WORST_NS / 4));
    let counts = [reference, other].map(|series| series.dropped + series.kept.len());
    let is_as_long = counts[0].abs_diff(counts[1]) <= counts[0] / 10;
    let indices = match agreement {
        Some(misfit) => follow(ours, theirs, shift, (4 * misfit).max(TOGETHER_NS)),
        None if is_as_long || numbered.is_some() => {
            let (first, second) = starts(shift);
            (first..ours.len()).zip(second..theirs.len()).collect()
        }
        None => return None,
    };
    Some(Pairs { indices, ends_agree: agreement.is_some() })
}

/// A shift is what is added to an index of ours to give theirs.
fn starts(shift: isize) -> (usize, usize) {
    ((-shift).max(0) as usize, shift.max(0) as usize)
}

/// By the first sequence number or step that both have. Recording may have begun within a step, so
/// the step's last collectives are lined up, unless recording may have ended within it.
fn shift_by(
    ours: &[Collective],
    theirs: &[Collective],
    number: fn(&Collective) -> Option<u32>,
) -> Option<isize> {
    let first = ours.iter().find_map(number)?.max(theirs.iter().find_map(number)?);
    let places = |series: &[Collective]| {
        let start = series.iter().position(|it| number(it) == Some(first))?;
        let length = series[start..].iter().position(|it| number(it) != Some(first));
        Some((start as isize, length.map(|length| length as isize)))
    };
    let ((our_start, our_length), (their_start, their_length)) = (places(ours)?, places(theirs)?);
    Some(their_start - our_start + their_length.zip(our_length).map_or(0, |(a, b)| a - b))
}

/// The mean difference between the two series' times from end to end. `None` if too few overlap.
fn misfit(ours: &[Collective], theirs: &[Collective], shift: isize) -> Option<u64> {
    let (first, second) = starts(shift);
    let overlap = ours.get(first..)?.len().min(theirs.get(second..)?.len());
    let shorter = ours.len().min(theirs.len());
    // A shift of a short series could fit by luck.
    if overlap < (shorter / 2).clamp(shorter.clamp(2, 5), COMPARED) {
        return None;
    }
    let steps = ours[first..].windows(2).zip(theirs[second..].windows(2)).take(COMPARED);
    let differences =
        steps.map(|(a, b)| (a[1].end - a[0].end).abs_diff(b[1].end - b[0].end).min(WORST_NS));
    Some(differences.sum::<u64>() / (overlap - 1).min(COMPARED) as u64)
}

/// Walks both series in step, follows the drift of their clocks, and passes over what one lacks.
fn follow(
    ours: &[Collective],
    theirs: &[Collective],
    shift: isize,
    tolerance: u64,
) -> Vec<(usize, usize)> {
    let offset =
        |i: usize, j: usize| Some(i128::from(theirs.get(j)?.end) - i128::from(ours.get(i)?.end));
    let fits = |i, j, expected: i128| {
        offset(i, j).is_some_and(|it| it.abs_diff(expected) <= tolerance.into())
    };
    let holds = |i, j, expected| (0..CONFIRMING).all(|n| fits(i + n, j + n, expected));
    let first_from = |series: &[Collective], time: i128| {
        series.partition_point(|it| i128::from(it.end) < time - i128::from(tolerance))
    };

    let (mut i, mut j) = starts(shift);
    let mut pairs = Vec::new();
    let mut expected = offset(i, j).unwrap_or(0);
    while let Some(found) = offset(i, j) {
        if !fits(i, j, expected) {
            let skips = [
                (first_from(ours, i128::from(theirs[j].end) - expected).max(i), j),
                (i, first_from(theirs, i128::from(ours[i].end) + expected).max(j)),
            ];
            if let Some(skip) = skips.into_iter().find(|&(i, j)| holds(i, j, expected)) {
                (i, j) = skip;
                continue;
            }
        }
        if fits(i, j, expected) || fits(i + 1, j + 1, found) {
            expected = found;
        }
        pairs.push((i, j));
        (i, j) = (i + 1, j + 1);
    }
    pairs
}
