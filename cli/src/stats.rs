//! `kerntape stats`.

use anyhow::{Context, Result};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use inspect::analysis::{By, Input};
use inspect::stats::{Subject, TABLES};
use regex_lite::Regex;

use crate::input::Paths;
use crate::output::Format;
use crate::scope::{ScopeArgs, pattern};
use crate::terminal::Progress;

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = subject())]
    table: &'static Subject,
    #[command(flatten)]
    paths: Paths,
    /// Group the rows by these columns, such as rank,name
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', value_parser = grouping())]
    by: Vec<By>,
    /// Only rows whose names match
    #[arg(long, value_name = "REGEX", value_parser = pattern)]
    name: Option<Regex>,
    /// Sort by this column, the largest first
    #[arg(long, value_name = "COLUMN")]
    sort: Option<String>,
    /// Put the last row first
    #[arg(long)]
    reverse: bool,
    /// Only the first N rows
    #[arg(long, alias = "limit", value_name = "N")]
    top: Option<usize>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    scope: ScopeArgs,
}

fn subject() -> impl TypedValueParser<Value = &'static Subject> {
    let names = TABLES.iter().map(|subject| PossibleValue::new(subject.name).help(subject.about));
    PossibleValuesParser::new(names).map(|name| Subject::named(&name).expect("it is one of them"))
}

fn grouping() -> impl TypedValueParser<Value = By> {
    let mut all = Vec::from_iter(TABLES.iter().flat_map(|subject| subject.groupings).copied());
    all.sort();
    all.dedup();
    PossibleValuesParser::new(all.iter().map(|by| by.key()).collect::<Vec<_>>())
        .map(move |key| *all.iter().find(|by| by.key() == key).expect("it is one of them"))
}

pub fn run(args: Args) -> Result<()> {
    let progress = Progress::start("Reading");
    let scope = args.scope.scope(args.name, &progress)?;
    let mut answer = args.table.answer(Input::paths(&args.paths.inputs), &scope, &args.by)?;
    drop(progress);
    let table = &mut answer.table;
    if let Some(name) = &args.sort {
        let column = table.position(name).with_context(|| {
            let titles = Vec::from_iter(table.columns.iter().map(|column| column.title()));
            format!("there is no column {name} to sort by, only {}", titles.join(", "))
        })?;
        table.sort(column, args.reverse);
    } else if args.reverse {
        table.rows.reverse();
    }
    table.rows.truncate(args.top.unwrap_or(usize::MAX));
    args.format.answer(&answer)
}
