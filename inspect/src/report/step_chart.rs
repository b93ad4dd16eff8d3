//! Step time over the run.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::course::{Course, Timed, stretches};
use super::texts::{Text, Texts};
use crate::analysis::Job;
use crate::analysis::labels::Label;
use crate::analysis::noise::median;

const MOST_POINTS: usize = 400;
/// Further kinds of step share a series.
const NAMED_KINDS: usize = 3;

#[derive(Serialize)]
pub struct StepChart {
    notes: Vec<Text>,
    series: Vec<Series>,
}

#[derive(Serialize)]
struct Series {
    label: Text,
    /// The first and the last number of some steps, and their least, median and greatest time
    /// over all processes.
    points: Vec<[u64; 5]>,
}

pub fn by_kind(course: &Course, timed: &[Timed], job: &Job, texts: &mut Texts) -> StepChart {
    let kinds = kinds(timed);
    let named = &kinds[..kinds.len().min(NAMED_KINDS)];
    let mut all = Vec::new();
    for &kind in named {
        let label = texts.name(kind.map_or("steps".into(), |kind| job.labels.text(kind)));
        all.extend(series(label, timed.iter().filter(|it| it.step.kind == kind)));
    }
    let others = timed.iter().filter(|it| !named.contains(&it.step.kind));
    all.extend(series(texts.sentence("other kinds"), others));
    let notes = course.0.step_rule().iter().map(|rule| texts.sentence(rule)).collect();
    StepChart { notes, series: all }
}

pub fn side_by_side(runs: [&Course; 2], notes: &[String], texts: &mut Texts) -> StepChart {
    let all = ["before", "after"].into_iter().zip(runs).filter_map(|(label, run)| {
        let timed = run.timed_steps();
        let main = *kinds(&timed).first()?;
        series(texts.sentence(label), timed.iter().filter(|it| it.step.kind == main))
    });
    let series = all.collect();
    StepChart { notes: notes.iter().map(|note| texts.sentence(note)).collect(), series }
}

/// The kind that took longest comes first.
pub fn kinds(timed: &[Timed]) -> Vec<Option<Label>> {
    let mut totals = BTreeMap::<_, u128>::new();
    timed.iter().for_each(|it| *totals.entry(it.step.kind).or_default() += u128::from(it.time_ns));
    let mut kinds = Vec::from_iter(totals.keys().copied());
    kinds.sort_by_key(|kind| Reverse(totals[kind]));
    kinds
}

fn series<'a>(label: Text, timed: impl Iterator<Item = &'a Timed<'a>>) -> Option<Series> {
    let timed = Vec::from_iter(timed.copied());
    let point = |steps: &[Timed]| {
        let times = Vec::from_iter(steps.iter().map(|it| it.time_ns));
        let (least, most) = (*times.iter().min()?, *times.iter().max()?);
        Some([steps[0].step.number, steps.last()?.step.number, least, median(times)?, most])
    };
    let points = Vec::from_iter(stretches(&timed, MOST_POINTS).into_iter().filter_map(point));
    (!points.is_empty()).then_some(Series { label, points })
}
