//! `kerntape postmortem`.

use std::collections::BTreeMap;

use anyhow::Result;
use inspect::analysis::KernelNames;
use inspect::postmortem::{Postmortem, Process, processes_in_words};
use inspect::wording::short_name;
use regex_lite::Regex;
use trace_model::conventions::without_numbers;

use crate::input::Paths;
use crate::scope::pattern;
use crate::terminal::{self, Progress};
use crate::{layout, output};

const NAME_WIDTH: usize = 50;
const INNERMOST_SPANS: usize = 3;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    /// Of a job that was restarted: this attempt, counted from 0, in place of the last
    #[arg(long, value_name = "N")]
    attempt: Option<u32>,
    /// Count kernels whose names match as communication too (may be repeated)
    #[arg(long, value_name = "REGEX", value_parser = pattern)]
    comm_kernels: Vec<Regex>,
    /// Print everything as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<()> {
    let progress = Progress::start("Reading");
    let postmortem = Postmortem::of_paths(
        &args.paths.inputs,
        args.attempt,
        KernelNames::new(args.comm_kernels),
    )?;
    drop(progress);
    terminal::warn(&postmortem.warnings);
    if args.json {
        return output::json(&postmortem);
    }
    let mut alike = BTreeMap::new();
    for process in &postmortem.processes {
        // Spans that are numbered by rank or request are still one state.
        let (exact, masked) = (state(process, str::to_owned), state(process, without_numbers));
        let (shown, processes) = alike.entry(masked.clone()).or_insert((exact.clone(), Vec::new()));
        if *shown != exact {
            *shown = masked;
        }
        processes.push(process.who.clone());
    }
    let mut lines = Vec::from_iter(alike.into_values());
    lines.sort_by(|a, b| a.1.cmp(&b.1));
    let width = terminal::page_width();
    terminal::write(|out| {
        for (state, processes) in &lines {
            write!(
                out,
                "{}",
                layout::paragraph(
                    "- ",
                    &format!("{}: {state}", processes_in_words(processes)),
                    width
                )
            )?;
        }
        for verdict in &postmortem.verdicts {
            write!(
                out,
                "\n{}",
                layout::paragraph("Verdict: ", &format!("{}.", verdict.message), width)
            )?;
        }
        Ok(())
    })
}

/// The same for ranks that are in the same state, so it has no time, thread or communicator.
fn state(process: &Process, span_name: fn(&str) -> String) -> String {
    let mut parts = vec![process.ending.clone()];
    parts.extend(process.last_step.map(|step| format!("step {step}")));
    let mut spans = Vec::from_iter(&process.open_spans);
    spans.sort_by_key(|span| span.start_ns);
    let innermost = spans[spans.len().saturating_sub(INNERMOST_SPANS)..].iter();
    let names =
        Vec::from_iter(innermost.map(|span| short_name(&span_name(&span.name), NAME_WIDTH)));
    parts.extend((!names.is_empty()).then(|| format!("in {}", names.join(" > "))));
    parts.push(match process.unfinished.first() {
        None => "nothing unfinished on the GPU".to_owned(),
        Some(oldest) => {
            let name = short_name(&oldest.name, NAME_WIDTH);
            let behind = if process.unfinished_count > 1 { ", with more behind it" } else { "" };
            format!("{name} unfinished{behind}")
        }
    });
    parts.join("; ")
}
