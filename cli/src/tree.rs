//! `kerntape tree`.

use anyhow::Result;
use inspect::analysis::Input;
use inspect::table::{Cell, Table};
use inspect::tree::{self, Pruning};
use regex_lite::Regex;

use crate::input::Paths;
use crate::output::Format;
use crate::scope::{ScopeArgs, pattern, percentage};
use crate::terminal::Progress;

/// Deeper levels are shown by their number.
const INDENTED_LEVELS: i128 = 24;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    /// Show each event, instead of merging those that have one name and one place in the tree
    #[arg(long)]
    each: bool,
    /// Only this many levels below each thread
    #[arg(long, value_name = "N")]
    depth: Option<u32>,
    /// Only branches with this much of their process's host or GPU time, such as 1%
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    min_share: Option<f64>,
    /// Only events whose names match, with what is around them and in them
    #[arg(long, value_name = "REGEX", value_parser = pattern)]
    name: Option<Regex>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    scope: ScopeArgs,
}

pub fn run(args: Args) -> Result<()> {
    let progress = Progress::start("Reading");
    let scope = args.scope.scope(args.name, &progress)?;
    let pruning = Pruning {
        each_event: args.each,
        depth: args.depth,
        min_share: args.min_share.unwrap_or(0.0),
    };
    let mut answer = tree::of(Input::paths(&args.paths.inputs), &scope, pruning)?;
    drop(progress);
    if args.format.is_text() {
        indent(&mut answer.table);
    }
    args.format.answer(&answer)
}

/// Shows each row's depth in its name, which is the last column.
fn indent(table: &mut Table) {
    let depths = table.take_column("depth");
    table.take_column("kind");
    for (row, depth) in table.rows.iter_mut().zip(depths) {
        if let (Some(Cell::Text(name)), Cell::Integer(depth)) = (row.last_mut(), depth) {
            let number =
                if depth > INDENTED_LEVELS { format!("[{depth}] ") } else { String::new() };
            *name =
                format!("{}{number}{name}", " ".repeat(depth.min(INDENTED_LEVELS) as usize)).into();
        }
    }
}
