//! `kerntape summary`.

use std::path::PathBuf;

use anyhow::Result;
use comfy_table::{CellAlignment, Table, presets};
use inspect::summary::{KernelNames, Process, Summary};
use inspect::wording::{count, duration, percent};
use regex_lite::Regex;

use crate::terminal::{self, escape, shorten};

/// With these the text fits a screen of 100 columns and 40 lines.
const DEVICE_ROWS: usize = 8;
const DEVICE_NAME_WIDTH: usize = 24;
const KERNEL_NAME_WIDTH: usize = 68;

#[derive(clap::Args)]
pub struct Args {
    /// Run folders, tapes, or Chrome/Kineto traces (plain or gzip)
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Print every figure as JSON
    #[arg(long)]
    json: bool,
    /// Count kernels whose names match as communication too (may be repeated)
    #[arg(long, value_name = "REGEX", value_parser = pattern)]
    comm_kernels: Vec<Regex>,
}

fn pattern(text: &str) -> Result<Regex> {
    anyhow::ensure!(!text.is_empty(), "an empty pattern would match every kernel");
    Ok(Regex::new(text)?)
}

pub fn run(args: Args) -> Result<()> {
    let summary = Summary::of(&args.inputs, &KernelNames::new(args.comm_kernels))?;
    terminal::warn(&summary.warnings);
    let text = if args.json {
        serde_json::to_string_pretty(&summary)?
    } else {
        let sections = [counts, devices, kernels, findings].map(|section| section(&summary));
        sections.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
    };
    terminal::print(&(text + "\n"))
}

fn total(summary: &Summary, figure: impl Fn(&Process) -> u64) -> u64 {
    summary.processes.iter().map(figure).fold(0, u64::saturating_add)
}

fn counts(summary: &Summary) -> Option<String> {
    Some(format!(
        "{}: {} taking {}, {}, {}",
        count(summary.processes.len() as u64, "process", "processes"),
        count(total(summary, |process| process.kernels), "kernel", "kernels"),
        duration(total(summary, |process| process.kernel_ns)),
        count(total(summary, |process| process.memcpys), "copy", "copies"),
        count(total(summary, |process| process.memsets), "memset", "memsets"),
    ))
}

fn devices(summary: &Summary) -> Option<String> {
    let all: Vec<_> = (summary.processes.iter())
        .flat_map(|process| process.devices.iter().map(move |device| (process, device)))
        .collect();
    let rows = all.iter().take(DEVICE_ROWS).map(|(process, device)| {
        let name = shorten(device.name.as_deref().unwrap_or_default(), DEVICE_NAME_WIDTH);
        let shares = [device.busy_ns, device.compute_ns, device.comm_ns, device.exposed_comm_ns];
        [process.label(), format!("{} {name}", device.id), duration(device.span_ns)]
            .into_iter()
            .chain(shares.map(|time| percent(time, device.span_ns)))
            .collect()
    });
    let header = ["Process", "GPU", "Span", "Busy", "Compute", "Comm", "Exposed comm"];
    let mut text = table(&header, 2..7, rows)?;
    if all.len() > DEVICE_ROWS {
        text += &format!("\n... and {} more, which --json lists", all.len() - DEVICE_ROWS);
    }
    Some(text)
}

fn kernels(summary: &Summary) -> Option<String> {
    // Not `kernel_ns`, which also covers deleted segments.
    let all_ns = total(summary, |process| {
        process.kernel_times.iter().map(|kernel| kernel.total_ns).fold(0, u64::saturating_add)
    });
    let rows = summary.top_kernels.iter().map(|kernel| {
        vec![
            duration(kernel.total_ns),
            percent(kernel.total_ns, all_ns),
            kernel.count.to_string(),
            shorten(&without_noise(&kernel.name), KERNEL_NAME_WIDTH),
        ]
    });
    table(&["Time", "Share", "Calls", "Top kernels"], 0..3, rows)
}

/// Leaves more room for the part of a name that tells kernels apart.
fn without_noise(name: &str) -> String {
    let name = name.strip_prefix("void ").unwrap_or(name);
    name.replace("(anonymous namespace)::", "").replace("at::native::", "")
}

/// The worst finding of each kind.
fn findings(summary: &Summary) -> Option<String> {
    let lines: Vec<_> = (summary.findings.chunk_by(|a, b| a.kind == b.kind))
        .map(|alike| match alike.len() - 1 {
            0 => format!("- {}", escape(&alike[0].message)),
            others => format!("- {} [and {others} more]", escape(&alike[0].message)),
        })
        .collect();
    (!lines.is_empty()).then(|| format!("Findings\n{}", lines.join("\n")))
}

/// `None` if there are no rows. The columns in `figures` are aligned to the right.
fn table(
    header: &[&str],
    figures: std::ops::Range<usize>,
    rows: impl Iterator<Item = Vec<String>>,
) -> Option<String> {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(header).add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
        if figures.contains(&column.index) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    (!table.is_empty()).then(|| table.trim_fmt())
}
