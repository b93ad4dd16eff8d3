//! `kerntape diff`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use inspect::analysis::{Input, Scope};
use inspect::cells;
use inspect::diff::{Comparison, Diff, Measure};
use inspect::report::Report;
use inspect::table::{Cell, Table};
use inspect::wording::percentage as worded;
use regex_lite::Regex;
use serde::Serialize;

use crate::layout;
use crate::output::{self, Format};
use crate::report::{Page, page_path, title};
use crate::scope::{ScopeArgs, pattern, percentage};
use crate::terminal::{self, Progress};

const LIMIT_PASSED: u8 = 1;
const USUAL_ROWS: usize = 6;

#[derive(clap::Args)]
pub struct Args {
    /// The earlier run: a folder or a trace
    before: PathBuf,
    /// The later run
    after: PathBuf,
    /// Exit with 1 if the later run is slower by more than this, such as 5%, and by more than noise
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    fail_above: Option<f64>,
    /// The time in each step that --fail-above judges
    #[arg(long, default_value = "step", requires = "fail_above", value_parser = measure())]
    on: Measure,
    /// Only kernels, operators and ranges whose names match
    #[arg(long, value_name = "REGEX", value_parser = pattern)]
    name: Option<Regex>,
    /// Only the N largest changes of each kind [default: 6, or all in JSON and CSV]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Also write the comparison as one self-contained page
    #[arg(short, long, value_name = "OUT.html", value_parser = page_path)]
    output: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    scope: ScopeArgs,
}

fn measure() -> impl TypedValueParser<Value = Measure> {
    PossibleValuesParser::new(Measure::ALL.map(<&str>::from)).map(|key| {
        Measure::ALL
            .into_iter()
            .find(|&measure| <&str>::from(measure) == key)
            .expect("it is one of them")
    })
}

#[derive(Serialize)]
struct Judged<'a> {
    #[serde(flatten)]
    diff: &'a Diff,
    /// Null without a limit.
    failed: Option<bool>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let page = args.output.as_deref().map(Page::begin).transpose()?;
    let progress = Progress::start("Reading");
    let scope = args.scope.scope(args.name, &progress)?;
    let (before, after) = ([&*args.before], [&*args.after]);
    let (mut diff, report) = match page {
        Some(_) => with_report(before, after, &scope).map(|(diff, report)| (diff, Some(report)))?,
        None => (Diff::of(Input::paths(&before), Input::paths(&after), &scope)?, None),
    };
    drop(progress);
    if let Some((page, report)) = page.zip(report) {
        page.finish(&report)?;
    }
    if let Some(top) = args.top.or(args.format.is_text().then_some(USUAL_ROWS)) {
        let kinds = diff.table.rows.chunk_by(|a, b| a[0] == b[0]);
        diff.table.rows = kinds.flat_map(|rows| rows.iter().take(top).cloned()).collect();
    }
    let failures = args.fail_above.map(|limit| diff.failures(args.on, limit)).transpose()?;
    let failed = failures.as_ref().map(|failures| !failures.is_empty());

    terminal::warn(&diff.warnings);
    if args.format.json {
        output::json(&Judged { diff: &diff, failed })?;
    } else if args.format.csv {
        output::csv(&diff.table)?;
        diff.notes.iter().for_each(|note| terminal::say(note));
    } else {
        terminal::write(|out| write(&diff, out))?;
    }
    if let Some(limit) = args.fail_above {
        let judged = diff.comparisons.iter().filter(|it| it.measure == args.on);
        judged.for_each(|comparison| terminal::say(&verdict(comparison, limit)));
    }
    Ok(if failed == Some(true) { ExitCode::from(LIMIT_PASSED) } else { ExitCode::SUCCESS })
}

/// The runs are kept open, as the page reads them again.
fn with_report(before: [&Path; 1], after: [&Path; 1], scope: &Scope) -> Result<(Diff, Report)> {
    let title = format!("{} against {}", title(&after), title(&before));
    let (before, after) = (inspect::open(&before)?, inspect::open(&after)?);
    let mut diff = Diff::of(Input::open(&before.processes), Input::open(&after.processes), scope)?;
    diff.warnings.extend([&before.warnings[..], &after.warnings].concat());
    let report = Report::of_diff(&title, &diff, [&before, &after], scope)?;
    Ok((diff, report))
}

fn verdict(comparison: &Comparison, limit: f64) -> String {
    let result = if comparison.exceeds(limit) { "failed" } else { "passed" };
    let noise = match comparison.noise_share {
        None => "; there are too few steps to tell noise from change".to_owned(),
        Some(noise) if noise > limit => {
            format!(
                "; steps vary so much that only a change above {} can be told from noise",
                worded(noise)
            )
        }
        Some(_) => String::new(),
    };
    let change = 100.0 * comparison.change_share;
    format!(
        "{result}: {} changed by {change:+.1}%, and the limit is {}{noise}",
        comparison.title(),
        worded(limit)
    )
}

fn write(diff: &Diff, out: &mut dyn Write) -> io::Result<()> {
    let mut table =
        Table::new("median before_ns after_ns change_share noise_share? steps? outcome");
    for comparison in &diff.comparisons {
        let &Comparison {
            before_ns,
            after_ns,
            change_share,
            noise_share,
            before_steps,
            after_steps,
            ..
        } = comparison;
        let steps = diff.per_step.then(|| format!("{before_steps}, {after_steps}"));
        table.push(cells![
            comparison.title(),
            before_ns,
            after_ns,
            change_share,
            noise_share,
            steps,
            comparison.outcome.words()
        ]);
    }
    let width = terminal::page_width();
    layout::write(&table, Some(width), out)?;
    for rows in diff.table.rows.chunk_by(|a, b| a[0] == b[0]) {
        let mut table = Table { columns: diff.table.columns.clone(), rows: rows.to_vec() };
        join_counts(&mut table);
        if let (Cell::Text(kind), Some(name)) =
            (&table.take_column("kind")[0], table.columns.last_mut())
        {
            name.key = format!("{kind}{}", if diff.per_step { ", per step" } else { "" });
        }
        writeln!(out)?;
        layout::write(&table, Some(width), out)?;
    }
    output::write_notes(&diff.notes, out)
}

/// One count says nothing without the other, so they share a column.
fn join_counts(table: &mut Table) {
    let afters = table.take_column("after_count");
    let Some(column) = table.position("before_count") else { return };
    table.columns[column].key = "counts".to_owned();
    for (row, after) in table.rows.iter_mut().zip(afters) {
        if let (&Cell::Real(before), Cell::Real(after)) = (&row[column], after) {
            let [before, after] = [before, after].map(|count| (count * 100.0).round() / 100.0);
            row[column] = format!("{before}, {after}").into();
        }
    }
}
