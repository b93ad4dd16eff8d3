//! What stands out in a summary's figures.

use serde::Serialize;

use super::{Device, Process};
use crate::wording::{count, duration, function_name, percent, share};

/// The share of a device's span from which exposed communication is worth a finding.
const EXPOSED_SHARE: f64 = 0.1;
/// The same for idle time.
const IDLE_SHARE: f64 = 0.5;
/// Shares of a shorter span say nothing about a job.
const SHORTEST_SPAN_NS: u64 = 1_000_000;

#[derive(Debug, Serialize)]
pub struct Finding {
    pub kind: FindingKind,
    pub rank: Option<u32>,
    pub pid: u64,
    pub device: Option<u32>,
    pub message: String,
    /// Orders findings of one kind.
    #[serde(skip)]
    weight: f64,
}

/// The gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    Incomplete,
    Unfinished,
    LostRecords,
    PartialDetail,
    LateEvents,
    NoGpuWork,
    WholeGraphs,
    ExposedComm,
    IdleGpu,
}

pub(super) fn of(processes: &[Process], start_ns: u64) -> Vec<Finding> {
    let mut findings = Vec::new();
    for process in processes {
        let mut note = |device: Option<u32>, (kind, weight, text): Note| {
            let gpu = device.map(|id| format!(", GPU {id}")).unwrap_or_default();
            let message = format!("{}{gpu}: {text}", process.label());
            let (rank, pid) = (process.rank, process.pid);
            findings.push(Finding { kind, rank, pid, device, message, weight });
        };
        of_process(process, start_ns).into_iter().for_each(|found| note(None, found));
        for device in &process.devices {
            of_device(device, process).into_iter().for_each(|found| note(Some(device.id), found));
        }
    }
    findings.sort_by(|a, b| a.kind.cmp(&b.kind).then(b.weight.total_cmp(&a.weight)));
    findings
}

/// A finding's kind, weight and text.
type Note = (FindingKind, f64, String);

fn of_process(process: &Process, start_ns: u64) -> Vec<Note> {
    let into_run = |time: u64| duration(time.saturating_sub(start_ns));
    let mut notes = Vec::new();
    if !process.complete {
        let text =
            "the record is incomplete: the process died or is still running, or its file was cut";
        notes.push((FindingKind::Incomplete, 0.0, text.to_owned()));
    }
    if let Some(oldest) = process.unfinished.first() {
        let text = format!(
            "{} not seen to end; the oldest is {:.60}, on GPU {} from {} into the run",
            count(process.unfinished_count, "GPU event was", "GPU events were"),
            function_name(&oldest.name).trim_end(),
            oldest.device,
            into_run(oldest.start_ns),
        );
        notes.push((FindingKind::Unfinished, -(oldest.start_ns as f64), text));
    }
    if let Some(losses) = process.losses.describe() {
        notes.push((FindingKind::LostRecords, process.lost_records as f64, losses));
    }
    if let Some(part) = process.detail {
        let text = format!(
            "detail is only from {} to {} of the run, without {}; {}",
            into_run(part.from_ns),
            into_run(part.to_ns),
            count(part.omitted_events, "earlier event", "earlier events"),
            if part.counts_cover_run {
                "the counts and the kernel time include those, the other figures do not"
            } else {
                "all figures are of that part"
            }
        );
        notes.push((FindingKind::PartialDetail, part.from_ns as f64, text));
    }
    if process.late_events > 0 {
        let late = count(process.late_events, "GPU event", "GPU events");
        let text = format!("{late} came far out of order, so busy times may be too low");
        notes.push((FindingKind::LateEvents, process.late_events as f64, text));
    }
    if process.devices.is_empty() && process.unfinished_count == 0 && process.detail.is_none() {
        let text = match &process.why_no_gpu {
            Some(reason) => format!("the GPU was not recorded: {reason}"),
            None => {
                "the trace has no kernels, copies or memsets in a form that kerntape knows".into()
            }
        };
        notes.push((FindingKind::NoGpuWork, 0.0, text));
    }
    notes
}

fn of_device(device: &Device, process: &Process) -> Vec<Note> {
    if device.graph_ns > 0 {
        let text = format!(
            "{} went to CUDA graphs that were recorded without their kernels, which the other \
             figures leave out",
            duration(device.graph_ns)
        );
        return vec![(FindingKind::WholeGraphs, device.graph_ns as f64, text)];
    }
    let mut notes = Vec::new();
    // Work that is missing from the figures could fill the gaps in them.
    let has_gaps = process.losses.describe().is_some() || process.late_events > 0;
    if has_gaps || device.span_ns < SHORTEST_SPAN_NS {
        return notes;
    }
    let of_span =
        |time| format!("{} of the time ({})", percent(time, device.span_ns), duration(time));
    let exposed = share(device.exposed_comm_ns, device.span_ns);
    if exposed >= EXPOSED_SHARE {
        let text =
            format!("communication ran with no compute for {}", of_span(device.exposed_comm_ns));
        notes.push((FindingKind::ExposedComm, exposed, text));
    }
    let idle_ns = device.span_ns - device.busy_ns;
    let idle = share(idle_ns, device.span_ns);
    if idle >= IDLE_SHARE {
        let text = format!("none of this process's work ran for {}", of_span(idle_ns));
        notes.push((FindingKind::IdleGpu, idle, text));
    }
    notes
}
