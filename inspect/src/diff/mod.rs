//! What got slower from one run to another.

mod comparison;
mod names;
mod side;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

pub use self::comparison::{Comparison, Outcome};
use self::side::{Side, StepKind, Times};
use crate::analysis::{Input, Refusal, Scope};
use crate::cells;
use crate::table::Table;

/// A time that each step has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "&str")]
pub enum Measure {
    Step,
    /// These three are of the names that the filter lets through.
    Kernels,
    Ops,
    Ranges,
}

impl Measure {
    pub const ALL: [Measure; 4] = [Measure::Step, Measure::Kernels, Measure::Ops, Measure::Ranges];
}

impl From<Measure> for &'static str {
    fn from(measure: Measure) -> Self {
        ["step", "kernels", "ops", "ranges"][measure as usize]
    }
}

#[derive(Debug, Serialize)]
pub struct Diff {
    /// Whether the times are means per step. Otherwise they are of whole runs, per process.
    pub per_step: bool,
    /// For each measure that both runs have, and each kind of step.
    pub comparisons: Vec<Comparison>,
    /// Kernels, copies, operators and ranges. Within each, the largest change comes first.
    #[serde(rename = "rows")]
    pub table: Table,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
}

impl Diff {
    pub fn of(before: Input, after: Input, scope: &Scope) -> Result<Diff, Refusal> {
        let (before, after) =
            rayon::join(|| Side::read(before, scope), || Side::read(after, scope));
        let (before, after) = (before?, after?);
        let pairs = pair_kinds(&before, &after);
        let mut notes = Vec::new();
        match (&before.step_rule, &after.step_rule) {
            _ if pairs.is_empty() => notes.push(
                "The runs have no steps in common, so whole runs are compared. --step REGEX names a span that is a step.".to_owned(),
            ),
            (Some(one), Some(other)) if one != other => {
                notes.extend([format!("Before: {one}"), format!("After: {other}")]);
            }
            (rule, _) => notes.extend(rule.clone()),
        }
        let wholes = [(&before.whole, &after.whole)];
        let compared = if pairs.is_empty() { &wholes[..] } else { &pairs };
        if let [(main, _), _, ..] = compared {
            notes.push(format!(
                "The rows are of the steps of kind `{}`.",
                main.name.as_deref().unwrap_or_default()
            ));
        }
        let comparisons = (compared.iter())
            .flat_map(|&(before, after)| {
                Measure::ALL.map(|measure| Comparison::of(measure, before, after))
            })
            .flatten()
            .collect();
        let table = rows(compared[0].0, compared[0].1);
        let warnings = [("before", &before), ("after", &after)]
            .iter()
            .flat_map(|(which, side)| {
                side.warnings.iter().map(move |warning| format!("{which}: {warning}"))
            })
            .collect();
        Ok(Diff { per_step: !pairs.is_empty(), comparisons, table, notes, warnings })
    }

    /// The comparisons on `measure` that are slower by more than `limit`, and by more than noise.
    pub fn failures(&self, measure: Measure, limit: f64) -> Result<Vec<&Comparison>, Refusal> {
        let judged = Vec::from_iter(self.comparisons.iter().filter(|it| it.measure == measure));
        if judged.is_empty() {
            return Err(Refusal::Unanswerable(match measure {
                Measure::Step => "the runs have no steps in common: name one with --step REGEX, or use --on kernels".to_owned(),
                _ => format!("there are no such {} in both runs to compare", <&str>::from(measure)),
            }));
        }
        Ok(judged.into_iter().filter(|it| it.exceeds(limit)).collect())
    }
}

/// Kinds go by name. A name depends on the other kinds of its run, so if none is in both, the kinds
/// that took longest are compared.
fn pair_kinds<'a>(before: &'a Side, after: &'a Side) -> Vec<(&'a StepKind, &'a StepKind)> {
    let same = |kind: &'a StepKind| {
        Some((kind, after.kinds.iter().find(|other| other.name == kind.name)?))
    };
    let pairs = Vec::from_iter(before.kinds.iter().filter_map(same));
    if pairs.is_empty() { before.kinds.iter().zip(&after.kinds).take(1).collect() } else { pairs }
}

fn rows(before: &StepKind, after: &StepKind) -> Table {
    let mut both = BTreeMap::<_, (Arc<str>, [Times; 2])>::new();
    for (index, kind) in [before, after].into_iter().enumerate() {
        for (key, (name, times)) in &kind.by_name {
            both.entry(key).or_insert_with(|| (name.clone(), Default::default())).1[index] = *times;
        }
    }
    let per_step = |total: u64, kind: &StepKind| {
        i128::from(total.saturating_add(kind.count / 2) / kind.count.max(1))
    };
    let mut rows = Vec::from_iter(both.into_iter().map(|(&(sort, _), (name, [old, new]))| {
        let (before_ns, after_ns) = (per_step(old.own_ns, before), per_step(new.own_ns, after));
        let gpu_change = per_step(new.gpu_ns, after) - per_step(old.gpu_ns, before);
        let change = after_ns - before_ns;
        let row = cells![
            sort.key(),
            change,
            (before_ns > 0).then(|| change as f64 / before_ns as f64),
            before_ns,
            after_ns,
            (old.gpu_ns > 0 || new.gpu_ns > 0).then_some(gpu_change),
            old.count as f64 / before.count.max(1) as f64,
            new.count as f64 / after.count.max(1) as f64,
            name,
        ];
        ((sort, -change.abs().max(gpu_change.abs())), row)
    }));
    rows.sort_by_key(|(order, _)| *order);
    let mut table = Table::new(
        "kind change_ns change_share before_ns after_ns gpu_change_ns? before_count? after_count? name",
    );
    rows.into_iter().for_each(|(_, row)| table.push(row));
    table
}
