//! Findings on the record itself: what it lacks, and what in it cannot be true.

use trace_model::Gap;

use super::Device;
use super::findings::FindingKind::*;
use super::findings::Note;
use super::fold::Folded;
use super::impossible::{Case, Fault};
use crate::analysis::labels::Labels;
use crate::wording::{bytes, count, duration, short_name};

pub fn of(found: &Folded, start_ns: u64, labels: &Labels) -> Vec<Note> {
    let process = &found.process;
    let into_run = |time: u64| duration(time.saturating_sub(start_ns));
    let mut notes = Vec::new();
    if !process.complete {
        let text =
            "the record is incomplete: the process died or is still running, or its file was cut";
        notes.push(Note::new(Incomplete, 0, text));
    }
    if let Some(oldest) = process.unfinished.first() {
        let text = format!(
            "{} not seen to end; the oldest is {}, on GPU {} from {} into the run",
            count(process.unfinished_count, "GPU event was", "GPU events were"),
            short_name(&oldest.name, 60),
            oldest.device,
            into_run(oldest.start_ns),
        );
        notes.push(Note::new(Unfinished, u64::MAX - oldest.start_ns, text));
    }
    notes.extend(
        process.losses.describe().map(|text| Note::new(LostRecords, process.lost_records, text)),
    );
    if process.damaged_bytes > 0 {
        let text = format!(
            "{} of the tape are damaged, and were passed over",
            bytes(process.damaged_bytes)
        );
        notes.push(Note::new(Damaged, process.damaged_bytes, text));
    }
    let (pauses, losses): (Vec<Gap>, Vec<Gap>) =
        process.gaps.iter().partition(|gap| gap.is_pause());
    notes.extend(gaps(&losses, into_run));
    notes.extend(windows(&pauses, into_run));
    if let Some(part) = process.detail {
        let text = format!(
            "detail is only from {} to {} of the run, without {}; {}",
            into_run(part.from_ns),
            into_run(part.to_ns),
            count(part.omitted_events, "earlier event", "earlier events"),
            if part.kernels_cover_run {
                "the counts and the kernels' times include those, the other figures do not"
            } else if part.counts_cover_run {
                "the counts and the kernel time include those, the other figures do not"
            } else {
                "all figures are of that part"
            }
        );
        notes.push(Note::new(PartialDetail, part.from_ns, text));
    }
    if process.late_events > 0 {
        let late = count(process.late_events, "GPU event", "GPU events");
        let text = format!("{late} came far out of order, so busy times may be too low");
        notes.push(Note::new(LateEvents, process.late_events, text));
    }
    if let Some(Case { wrong_by_ns, start, fault, name }) = found.impossible.worst {
        let by = duration(wrong_by_ns);
        let text = format!(
            "{} impossible times, which skew the figures; the worst is {}, at {}, which {}",
            count(found.impossible.count, "event has", "events have"),
            short_name(&labels.text(name), 60),
            into_run(start),
            match fault {
                Fault::EndsBeforeStart => format!("ends {by} before it starts"),
                Fault::StartsBeforeLaunch => format!("starts {by} before its launch"),
                Fault::OutlastsLaterWork => format!("ends {by} after later work on its stream"),
            }
        );
        notes.push(Note::new(ImpossibleDuration, wrong_by_ns, text));
    }
    if process.devices.is_empty() && process.unfinished_count == 0 && process.detail.is_none() {
        let text = match (&process.why_no_gpu, found.launches) {
            (Some(reason), _) => format!("the GPU was not recorded: {reason}"),
            (None, 0) => "there are only host events: no kernel, copy or memset".to_owned(),
            (None, launches) => format!(
                "the host made {}, but their work on the GPU was not recorded",
                count(launches, "launch", "launches")
            ),
        };
        notes.push(Note::new(NoGpuWork, found.launches, text));
    }
    notes
}

fn windows(pauses: &[Gap], into_run: impl Fn(u64) -> String) -> Option<Note> {
    let longest = pauses
        .iter()
        .max_by_key(|pause| pause.to_ns.map(|end| end.saturating_sub(pause.from_ns)))?;
    let text = format!(
        "recording was paused {}, {}from {} into the run {}; that time does not count as idle",
        count(pauses.len() as u64, "time", "times"),
        if pauses.len() > 1 { "for instance " } else { "" },
        into_run(longest.from_ns),
        longest.to_ns.map_or("on".to_owned(), |end| format!("to {}", into_run(end))),
    );
    Some(Note::new(Paused, 0, text))
}

fn gaps(gaps: &[Gap], into_run: impl Fn(u64) -> String) -> Option<Note> {
    let length = |gap: &Gap| gap.end_ns().saturating_sub(gap.from_ns);
    let longest = gaps.iter().max_by_key(|gap| length(gap))?;
    let mut text = format!(
        "records may be missing from {} {}, as {}",
        into_run(longest.from_ns),
        longest
            .to_ns
            .map_or("into the run on".to_owned(), |end| format!("to {} of the run", into_run(end))),
        longest.cause.describe(),
    );
    if gaps.len() > 1 {
        text += &format!(
            ", and in {}",
            count(gaps.len() as u64 - 1, "shorter stretch", "shorter stretches")
        );
    }
    Some(Note::new(NotRecorded, length(longest), text + "; that time does not count as idle"))
}

pub fn of_device(device: &Device) -> Option<Note> {
    (device.graph_ns > 0).then(|| {
        let text = format!(
            "{} went to CUDA graphs that were recorded without their kernels, which the other \
             figures leave out",
            duration(device.graph_ns)
        );
        Note::new(WholeGraphs, device.graph_ns, text)
    })
}
