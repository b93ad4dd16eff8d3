//! `kerntape summary`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::Result;
use inspect::analysis::Input;
use inspect::cells;
use inspect::summary::{Device, Process, SHORTEST_SPAN_NS, SpanTime, Summary};
use inspect::table::{Table, Unit};
use inspect::wording::{count, duration, percent, share, short_name};
use trace_model::tape::slow_step_folder;

use crate::input::Paths;
use crate::scope::ScopeArgs;
use crate::terminal::{self, Progress};
use crate::{layout, output};

const DEVICE_ROWS: usize = 8;
/// The kernels share these with the devices, so that all fits one screen.
const KERNEL_ROWS: usize = 12;
const SPAN_ROWS: usize = 5;
const IDLE_CAUSES: usize = 4;
const STEP_KINDS: usize = 3;
const KIND_WIDTH: usize = 50;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    /// Print every figure as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    scope: ScopeArgs,
}

pub fn run(args: Args) -> Result<()> {
    let progress = Progress::start("Reading");
    let scope = args.scope.scope(None, &progress)?;
    let summary = Summary::within(Input::paths(&args.paths.inputs), &scope)?;
    drop(progress);
    terminal::warn(&summary.warnings);
    if args.json {
        return output::json(&summary);
    }
    let width = terminal::page_width();
    terminal::write(|out| {
        for line in [counts(&summary)]
            .into_iter()
            .chain(steps(&summary))
            .chain(whole_run(&summary))
            .chain(idle(&summary))
            .chain(startup(&summary))
        {
            write!(out, "{}", layout::paragraph("", &line, width))?;
        }
        for table in [devices(&summary), kernels(&summary), spans(&summary)] {
            if !table.rows.is_empty() {
                writeln!(out)?;
                layout::write(&table, Some(width), out)?;
            }
        }
        writeln!(out)?;
        findings(&summary, width, out)
    })
}

fn total(summary: &Summary, figure: impl Fn(&Process) -> u64) -> u64 {
    summary.processes.iter().map(figure).fold(0, u64::saturating_add)
}

fn counts(summary: &Summary) -> String {
    let mut models =
        Vec::from_iter(summary.devices().filter_map(|(_, device)| device.name.as_deref()));
    models.sort();
    models.dedup();
    let processes = count(summary.processes.len() as u64, "process", "processes");
    if total(summary, |process| process.kernels.max(process.memcpys).max(process.memsets)) == 0 {
        return format!("{processes}, with no finished work on a GPU");
    }
    format!(
        "{processes}{}: {} taking {}, {}, {}",
        if let [model] = models[..] { format!(" on {model}") } else { String::new() },
        count(total(summary, |process| process.kernels), "kernel", "kernels"),
        duration(total(summary, |process| process.kernel_ns)),
        count(total(summary, |process| process.memcpys), "copy", "copies"),
        count(total(summary, |process| process.memsets), "memset", "memsets"),
    )
}

/// Those of the process whose steps have the middle length.
fn steps(summary: &Summary) -> Vec<String> {
    let mut stepping =
        Vec::from_iter(summary.processes.iter().filter(|process| !process.steps.is_empty()));
    stepping.sort_by_key(|process| process.steps[0].median_ns);
    let Some(process) = stepping.get(stepping.len() / 2) else { return Vec::new() };
    let whose = if stepping.len() > 1 { format!(" on {}", process.label()) } else { String::new() };
    let lines = process.steps.iter().take(STEP_KINDS).enumerate().map(|(index, steps)| {
        let kind = steps.kind.as_ref().filter(|_| process.steps.len() > 1);
        let [median, min, max] = [steps.median_ns, steps.min_ns, steps.max_ns].map(duration);
        format!(
            "{}{}{whose}: {}{}",
            count(steps.count, "step", "steps"),
            kind.map(|kind| format!(" of {}", short_name(kind, KIND_WIDTH))).unwrap_or_default(),
            if steps.count > 1 { format!("median {median}, from {min} to {max}") } else { median },
            if index == 0 { format!(" (steps are {})", steps.found_by) } else { String::new() },
        )
    });
    let others = &process.steps[process.steps.len().min(STEP_KINDS)..];
    let more = others.iter().map(|steps| steps.count).reduce(u64::saturating_add);
    lines
        .chain(more.map(|more| format!("{} of other kinds", count(more, "step", "steps"))))
        .collect()
}

/// What the recorder of the first process counted.
fn whole_run(summary: &Summary) -> Vec<String> {
    let Some(pace) = summary.processes.iter().find_map(|it| it.whole_run.as_ref()) else {
        return Vec::new();
    };
    let lines = pace.kinds.iter().take(STEP_KINDS).map(|steps| {
        let kind = steps.kind.as_ref().filter(|_| pace.kinds.len() > 1);
        let [median, min, max] = [steps.median_ns, steps.min_ns, steps.max_ns].map(duration);
        format!(
            "In the whole run, {}{}: median {median}, from {min} to {max} (step {})",
            count(steps.count, "step", "steps"),
            kind.map(|kind| format!(" of {}", short_name(kind, KIND_WIDTH))).unwrap_or_default(),
            steps.slowest_step,
        )
    });
    let saved = pace
        .saved
        .iter()
        .map(|it| format!("{} ({:.1}x)", slow_step_folder(it.number), it.factor()));
    lines
        .chain(
            saved
                .reduce(|list, next| format!("{list}, {next}"))
                .map(|list| format!("Saved: {list}")),
        )
        .collect()
}

fn idle(summary: &Summary) -> Option<String> {
    let mut causes = BTreeMap::<&str, u64>::new();
    for (&cause, &time) in summary.devices().flat_map(|(_, device)| &device.idle_causes) {
        let sum = causes.entry(cause.into()).or_default();
        *sum = sum.saturating_add(time);
    }
    let idle_ns = causes.values().copied().reduce(u64::saturating_add)?;
    if summary.devices().all(|(_, device)| device.idle_ns <= device.span_ns / 100) {
        return None;
    }
    let mut causes = Vec::from_iter(causes.into_iter().filter(|&(_, time)| time >= idle_ns / 100));
    causes.sort_by_key(|&(_, time)| std::cmp::Reverse(time));
    let shares = causes
        .iter()
        .take(IDLE_CAUSES)
        .map(|&(cause, time)| format!("{cause} {}", percent(time, idle_ns)));
    Some(format!("{} idle: {}", duration(idle_ns), Vec::from_iter(shares).join(", ")))
}

fn startup(summary: &Summary) -> Option<String> {
    let longest =
        summary.devices().map(|(_, device)| device.startup_ns).max().filter(|&time| time > 0)?;
    let sum = |time: fn(&Device) -> u64| {
        summary.devices().map(|(_, device)| time(device)).fold(0, u64::saturating_add)
    };
    let busy = percent(
        sum(|it| it.busy_ns - it.startup_busy_ns),
        sum(|it| it.span_ns.saturating_sub(it.startup_ns)),
    );
    Some(format!(
        "{busy} busy after {} of start-up, which only the findings leave out",
        duration(longest)
    ))
}

/// Compute, exposed communication, copies, idle time and what was not recorded add up to the span.
fn devices(summary: &Summary) -> Table {
    let mut table =
        Table::new("process gpu span_ns busy compute exposed_comm copies idle not_recorded?");
    table.columns[3..].iter_mut().for_each(|column| column.unit = Unit::Share);
    let has_holes = summary.devices().any(|(_, device)| device.not_recorded_ns > 0);
    for (process, device) in summary.devices().take(DEVICE_ROWS) {
        let times = [
            device.busy_ns,
            device.compute_ns,
            device.exposed_comm_ns,
            device.exposed_copy_ns,
            device.idle_ns,
        ];
        // With whole graphs, gaps can lie outside the span of the other work.
        let whole = device.span_ns.max(device.busy_ns.saturating_add(device.idle_ns));
        let [busy, compute, comm, copies, idle] = times.map(|time| share(time, whole));
        let holes = has_holes.then(|| share(device.not_recorded_ns, whole));
        table.push(cells![
            process.label(),
            device.id,
            device.span_ns,
            busy,
            compute,
            comm,
            copies,
            idle,
            holes
        ]);
    }
    if let more @ 1.. = summary.devices().count() - table.rows.len() {
        let mut row = vec![Default::default(); table.columns.len()];
        row[0] = format!("{more} more").into();
        table.push(row);
    }
    table
}

fn kernels(summary: &Summary) -> Table {
    let mut table = Table::new("total_ns share count name");
    table.columns[3].key = "kernel".to_owned();
    let whole_ns = total(summary, |process| process.kernel_ns);
    for kernel in summary
        .top_kernels
        .iter()
        .take(KERNEL_ROWS - summary.devices().count().min(DEVICE_ROWS - 1))
    {
        table.push(cells![
            kernel.total_ns,
            share(kernel.total_ns, whole_ns),
            kernel.count,
            kernel.name.clone()
        ]);
    }
    // The top kernels are of the part with detail, and the whole is then of more than that.
    if summary
        .processes
        .iter()
        .any(|process| process.detail.is_some_and(|it| !it.kernels_cover_run))
    {
        table.take_column("share");
    }
    table
}

/// The top operators, or else the top ranges.
fn spans(summary: &Summary) -> Table {
    let (title, spans): (_, &[SpanTime]) = match &summary.top_operators[..] {
        [] => ("range", &summary.top_ranges),
        operators => ("operator", operators),
    };
    let mut table = Table::new("self_gpu_ns? self_cpu_ns count name");
    table.columns[3].key = title.to_owned();
    let has_gpu = spans.iter().any(|span| span.self_gpu_ns > 0);
    for span in spans.iter().take(SPAN_ROWS) {
        table.push(cells![
            has_gpu.then_some(span.self_gpu_ns),
            span.self_ns,
            span.count,
            span.name.clone()
        ]);
    }
    table
}

/// The worst of each kind.
fn findings(summary: &Summary, width: usize, out: &mut dyn Write) -> io::Result<()> {
    let worth_reading = || summary.findings.iter().filter(|finding| !finding.is_explained);
    let mut shown = Vec::new();
    for finding in worth_reading() {
        if shown.contains(&finding.kind) {
            continue;
        }
        shown.push(finding.kind);
        let others = match worth_reading().filter(|other| other.kind == finding.kind).count() - 1 {
            0 => String::new(),
            others => format!(" [and {others} more like it]"),
        };
        write!(out, "{}", layout::paragraph("- ", &format!("{}{others}", finding.message), width))?;
        if let Some(advice) = finding.advice {
            write!(out, "{}", layout::paragraph("  Try: ", advice, width))?;
        }
    }
    if shown.is_empty() {
        let is_brief = summary.devices().all(|(_, device)| device.span_ns < SHORTEST_SPAN_NS);
        writeln!(
            out,
            "{}",
            if is_brief { "The GPU's work is too brief to judge." } else { "Nothing stands out." }
        )?;
    }
    Ok(())
}
