//! From what each process has added up to one table.

use std::collections::BTreeSet;

use super::Answer;
use crate::Error;
use crate::analysis::distribution::{Distribution, Figures};
use crate::analysis::scene::Needs;
use crate::analysis::tally::{Merge, Part, Tally};
use crate::analysis::{By, Digests, Input, Job, Refusal, Scan};
use crate::cells;
use crate::table::{Cell, Column, Table};
use crate::wording::share;

pub struct Query<'a> {
    pub job: Job<'a>,
    pub input: Input<'a>,
    /// In order.
    pub by: Vec<By>,
}

impl Query<'_> {
    /// `least`, or more if the grouping asks for that.
    pub fn needs(&self, least: Needs) -> Needs {
        let needs = |by: &By| match by {
            By::Step => Needs::Steps,
            By::Parent => Needs::Spans,
            _ => Needs::Work,
        };
        self.by.iter().map(needs).fold(least, Needs::max)
    }

    pub fn read<T: Send>(
        &self,
        each: impl Fn(&mut Scan) -> Result<T, Error> + Sync,
    ) -> Result<Digests<T>, Refusal> {
        let mut digests = self.job.answer(self.input.clone(), each)?;
        digests.warn_of_lacks();
        Ok(digests)
    }

    pub fn tally<R: Merge>(
        &self,
        each: impl Fn(&mut Scan, &mut Tally<R>) -> Result<(), Error> + Sync,
    ) -> Result<Grouped<R>, Refusal> {
        let digests = self.read(|scan| {
            let mut tally = Tally::new(&self.by);
            each(scan, &mut tally).map(|()| tally)
        })?;
        let (tallies, digests) = digests.split();
        Ok(Grouped { tally: Tally::merged(&self.by, tallies), digests })
    }
}

pub struct Grouped<R> {
    pub tally: Tally<R>,
    pub digests: Digests<()>,
}

impl<R> Grouped<R> {
    pub fn sum(&self, figure: impl Fn(&R) -> u64) -> u64 {
        self.tally.rows.values().map(figure).fold(0, u64::saturating_add)
    }

    /// The `figures` go between the short columns of the grouping and its names. Rows are in the
    /// falling order of the first figure.
    pub fn answer(
        self,
        query: &Query,
        figures: &str,
        mut cells: impl FnMut(&[Part], R) -> Vec<Cell>,
    ) -> Answer {
        let short = query.by.partition_point(|&by| by < By::Call);
        let keys = |by: &[By]| Vec::from_iter(by.iter().map(|&by| column(by))).join(" ");
        let mut table = Table::new(&format!(
            "{} {figures} {}",
            keys(&query.by[..short]),
            keys(&query.by[short..])
        ));
        let processes = process_cells(&self.digests);
        let part_cells = |&part: &Part| match part {
            Part::None => vec![Cell::Null],
            Part::Number(number) => cells![number].into(),
            Part::Time(time) => cells![time.saturating_sub(self.digests.start_ns)].into(),
            Part::Word(word) => cells![word].into(),
            Part::Span(kind) => cells![format!("{kind:?}")].into(),
            Part::Name(label) => cells![query.job.labels.text(label)].into(),
            Part::Process(index) => processes[index].to_vec(),
        };
        for (key, row) in self.tally.rows {
            let (before, after) = key.split_at(short);
            let row = before.iter().flat_map(part_cells).chain(cells(&key, row));
            table.push(row.chain(after.iter().flat_map(part_cells)));
        }
        let first =
            figures.split_whitespace().next().map(|key| Column::keyed(key.trim_end_matches('?')));
        if let Some(position) = first.and_then(|first| table.position(&first.key)) {
            table.sort(position, false);
        }
        let mut notes = Vec::new();
        if query.by.contains(&By::Step) || !query.job.scope.filter.steps.is_empty() {
            notes.extend(self.digests.step_rule());
        }
        Answer { table, notes, warnings: self.digests.warnings }
    }
}

fn column(by: By) -> &'static str {
    match by {
        By::Rank => PROCESS,
        By::Gap => "start_ns",
        By::Size => "size_bytes",
        By::Group => "group?",
        _ => by.key(),
    }
}

/// The columns that name a process.
pub const PROCESS: &str = "rank? pid?";

/// The pid is left out if ranks tell all processes apart.
pub fn process_cells<T>(digests: &Digests<T>) -> Vec<[Cell; 2]> {
    let infos = || digests.processes.iter().map(|process| &process.info);
    let ranks: BTreeSet<_> = infos().filter_map(|info| info.rank).collect();
    let needs_pid = ranks.len() < digests.processes.len();
    infos().map(|info| cells![info.rank, needs_pid.then_some(info.pid)]).collect()
}

/// The columns of [`times`].
pub const TIMES: &str =
    "total_ns share count mean_ns median_ns? p99_ns? max_ns? min_ns? stddev_ns?";

pub fn times(mut times: Distribution, whole_ns: u64) -> Vec<Cell> {
    let Figures { mean, min, median, p99, max, stddev } = times.figures();
    cells![
        times.total,
        share(times.total, whole_ns),
        times.count,
        mean,
        median,
        p99,
        max,
        min,
        stddev
    ]
    .into()
}

/// Bytes a nanosecond are gigabytes a second.
pub fn gb_per_s(bytes: u64, nanoseconds: u64) -> Option<f64> {
    (nanoseconds > 0).then(|| share(bytes, nanoseconds))
}
