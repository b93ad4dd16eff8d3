//! Times by rank and step.

use serde::Serialize;

use super::course::{Course, Timed, evenly, stretches};
use crate::analysis::noise::median;

const MOST_ROWS: usize = 96;
const MOST_COLUMNS: usize = 120;

/// By row and column. A cell is the mean over its steps, and of several processes' means the one
/// that lies furthest from the column's median, so that one odd rank shows among many.
type Cells = Vec<Vec<Option<u64>>>;

#[derive(Serialize)]
pub struct HeatMap {
    rows: Vec<String>,
    /// The first and the last number of each column's steps.
    columns: Vec<[u64; 2]>,
    step: Cells,
    compute: Cells,
    communication: Cells,
}

pub fn of(course: &Course, timed: &[Timed]) -> Option<HeatMap> {
    let processes = &course.0.processes;
    let stepping = (0..processes.len()).filter(|&it| processes[it].steps.timed().next().is_some());
    let stepping = Vec::from_iter(stepping);
    let rows = Vec::from_iter(evenly(&stepping, MOST_ROWS));
    let columns = stretches(timed, MOST_COLUMNS);

    let cells = |time: fn(&Timed) -> u64| {
        let mut cells = vec![Vec::new(); rows.len()];
        for steps in &columns {
            let mut sums = vec![(0, 0); processes.len()];
            for step in *steps {
                let (sum, count) = &mut sums[step.process];
                (*sum, *count) = (time(step).saturating_add(*sum), *count + 1);
            }
            let mean = |&process: &usize| sums[process].0.checked_div(sums[process].1);
            let usual = median(stepping.iter().filter_map(mean).collect()).unwrap_or(0);
            for (row, members) in cells.iter_mut().zip(&rows) {
                row.push(members.iter().filter_map(mean).max_by_key(|it| it.abs_diff(usual)));
            }
        }
        cells
    };
    let label = |members: &&[usize]| range_label(members, |&it| processes[it].label());
    let numbers = |steps: &&[Timed]| [steps[0].step.number, steps[steps.len() - 1].step.number];
    (!timed.is_empty()).then(|| HeatMap {
        rows: rows.iter().map(label).collect(),
        columns: columns.iter().map(numbers).collect(),
        step: cells(|it| it.time_ns),
        compute: cells(|it| it.kernels.compute_ns),
        communication: cells(|it| it.kernels.comm_ns),
    })
}

/// Such as `rank 0 to rank 7`.
pub fn range_label<T>(members: &[T], label: impl Fn(&T) -> String) -> String {
    match members {
        [first, .., last] => format!("{} to {}", label(first), label(last)),
        _ => members.iter().map(label).collect(),
    }
}
