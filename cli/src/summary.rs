//! `kerntape summary`.

use anyhow::Result;
use inspect::cells;
use inspect::summary::{KernelNames, Process, Summary};
use inspect::table::Table;
use inspect::wording::{count, duration, share};
use regex_lite::Regex;

use crate::input::Paths;
use crate::terminal::{self, Progress};
use crate::{layout, output};

const DEVICE_ROWS: usize = 8;
const WIDTH: usize = 100;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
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
    let progress = Progress::start("Reading");
    let summary = Summary::of(&args.paths.inputs, &KernelNames::new(args.comm_kernels))?;
    drop(progress);
    terminal::warn(&summary.warnings);
    if args.json {
        return output::json(&summary);
    }
    terminal::write(|out| {
        writeln!(out, "{}", counts(&summary))?;
        for table in [devices(&summary), kernels(&summary)] {
            if !table.rows.is_empty() {
                writeln!(out)?;
                layout::write(&table, Some(WIDTH), out)?;
            }
        }
        writeln!(out)?;
        for alike in summary.findings.chunk_by(|a, b| a.kind == b.kind) {
            write!(out, "{}", layout::paragraph("- ", &alike[0].message, WIDTH))?;
        }
        Ok(())
    })
}

fn total(summary: &Summary, figure: impl Fn(&Process) -> u64) -> u64 {
    summary.processes.iter().map(figure).fold(0, u64::saturating_add)
}

fn counts(summary: &Summary) -> String {
    format!(
        "{}: {} taking {}, {}, {}",
        count(summary.processes.len() as u64, "process", "processes"),
        count(total(summary, |process| process.kernels), "kernel", "kernels"),
        duration(total(summary, |process| process.kernel_ns)),
        count(total(summary, |process| process.memcpys), "copy", "copies"),
        count(total(summary, |process| process.memsets), "memset", "memsets"),
    )
}

fn devices(summary: &Summary) -> Table {
    let mut table = Table::new("process gpu span_ns busy_share compute_share exposed_comm_share");
    for process in summary.processes.iter().take(DEVICE_ROWS) {
        for device in &process.devices {
            let [busy, compute, exposed] =
                [device.busy_ns, device.compute_ns, device.exposed_comm_ns]
                    .map(|time| share(time, device.span_ns));
            table.push(cells![process.label(), device.id, device.span_ns, busy, compute, exposed]);
        }
    }
    table
}

fn kernels(summary: &Summary) -> Table {
    let mut table = Table::new("total_ns count name");
    for kernel in &summary.top_kernels {
        table.push(cells![kernel.total_ns, kernel.count, kernel.name.clone()]);
    }
    table
}
