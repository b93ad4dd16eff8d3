//! Findings on the job: where it loses time, and what to try.

use super::findings::FindingKind::*;
use super::findings::Note;
use super::fold::{Blame, Evidence, Folded};
use super::{Device, Process, StepTimes};
use crate::analysis::IdleCause;
use crate::analysis::host::overlap;
use crate::analysis::labels::Labels;
use crate::analysis::verdict::{Verdict, VerdictKind};
use crate::wording::{count, duration, percent, share, short_name};

/// Shares of a shorter span say nothing about a job.
const SHORTEST_SPAN_NS: u64 = 1_000_000;
/// From this share of a device's span, a fault with a plain cure is worth a finding.
const FAULT_SHARE: f64 = 0.05;
/// The same for what every job has some of.
const COST_SHARE: f64 = 0.1;
const LAUNCH_SHARE: f64 = 0.15;
const IDLE_SHARE: f64 = 0.5;
const SLOW_STEPS_SHARE: f64 = 0.03;
/// What happens this often is in a loop, as is what happens in every step.
const LOOP_TURNS: u64 = 3;
const FEWEST_LAUNCHES: u64 = 10;

pub fn of_verdict(verdict: Verdict, process: &Process) -> Option<Note> {
    let span_ns = process.devices.iter().find(|device| device.id == verdict.seat.1)?.span_ns;
    let matters =
        span_ns >= SHORTEST_SPAN_NS && share(verdict.waited_for_ns, span_ns) >= COST_SHARE;
    let (kind, advice) = match verdict.kind {
        VerdictKind::Straggler => (
            Straggler,
            "`kerntape stats ranks` shows whether its kernels are slow (check its GPU's clocks and \
             its share of the data) or its GPU is idle (check its host)",
        ),
        VerdictKind::Undecided if matters => (WaitedFor, "record 10 steps or more"),
        _ => return None,
    };
    Some(Note::new(kind, verdict.waited_for_ns, verdict.text).advising(advice))
}

pub fn of_steps(steps: &StepTimes) -> Option<Note> {
    let (number, time) = steps.slowest_step.zip(steps.slowest_ns)?;
    let text = format!(
        "{} of {} steps took far longer than the median of {}, by {} in all; the worst is step {number}, at {}",
        steps.slow_count,
        steps.count,
        duration(steps.median_ns),
        duration(steps.slow_excess_ns),
        duration(time),
    );
    let advice = "run `kerntape summary --steps N` on that step, to see what it waited for";
    let matters = steps.slow_excess_ns >= SHORTEST_SPAN_NS
        && share(steps.slow_excess_ns, steps.total_ns) >= SLOW_STEPS_SHARE;
    matters.then(|| Note::new(SlowSteps, steps.slow_excess_ns, text).advising(advice))
}

pub fn of_device(
    found: &Folded,
    device: &Device,
    evidence: &Evidence,
    is_waiting_explained: bool,
    labels: &Labels,
) -> Vec<Note> {
    let process = &found.process;
    // Work that is missing from unknown places could fill any gap.
    let has_holes = process.losses.describe().is_some() && process.gaps.is_empty()
        || process.damaged_bytes > 0 && process.losses.disk > 0
        || process.late_events > 0;
    if has_holes || device.graph_ns > 0 || device.span_ns < SHORTEST_SPAN_NS {
        return Vec::new();
    }
    let case = Case { found, device, evidence, labels };
    let mut notes: Vec<Note> = [
        case.data_loading(),
        case.launch_bound(),
        case.host_bound(),
        case.sync(),
        case.allocation(),
    ]
    .into_iter()
    .flatten()
    .collect();
    let pageable = case.pageable_copies();
    let explained_ns = notes.iter().map(|note| note.weight).sum::<u64>()
        + pageable.as_ref().map_or(0, |_| case.idle_ns(IdleCause::PageableCopy));
    let rest = [
        pageable,
        case.exposed_copies(),
        case.exposed_comm(is_waiting_explained),
        case.idle(explained_ns),
    ];
    notes.extend(rest.into_iter().flatten());
    notes
}

struct Case<'a> {
    found: &'a Folded,
    device: &'a Device,
    evidence: &'a Evidence,
    labels: &'a Labels,
}

impl Case<'_> {
    fn reaches(&self, time: u64, limit: f64) -> bool {
        share(time, self.device.span_ns) >= limit
    }

    fn of_span(&self, time: u64) -> String {
        format!("{} of the time ({})", percent(time, self.device.span_ns), duration(time))
    }

    fn idle_ns(&self, cause: IdleCause) -> u64 {
        self.evidence.causes.get(&cause).map_or(0, |blame| blame.idle_ns)
    }

    fn blame(&self, cause: IdleCause, limit: f64) -> Option<&Blame> {
        self.evidence.causes.get(&cause).filter(|blame| self.reaches(blame.idle_ns, limit))
    }

    fn is_in_loop(&self, times: u64) -> bool {
        times
            >= self
                .found
                .process
                .steps
                .first()
                .map_or(LOOP_TURNS, |steps| steps.count.min(LOOP_TURNS))
    }

    /// Such as `; most of it is for cudaMalloc in aten::empty`, if any one site stands out.
    fn site(&self, blame: &Blame, preposition: &str) -> String {
        let name = |label| short_name(&self.labels.text(label), 70);
        let sites = blame.sites.iter().map(|(&(span, call), &time)| {
            (time, Vec::from_iter([call, span].into_iter().flatten().map(name)).join(" in "))
        });
        match sites.max().filter(|(time, _)| *time >= blame.idle_ns / 5) {
            Some((time, site)) if time == blame.idle_ns => format!(", {preposition} {site}"),
            Some((time, site)) => format!("; {} of that is {preposition} {site}", duration(time)),
            None => String::new(),
        }
    }

    fn data_loading(&self) -> Option<Note> {
        let blame = self.blame(IdleCause::DataLoading, FAULT_SHARE)?;
        let text = format!(
            "it waits for data for {} of the time: {} of its {} of idle time lie under data loading{}",
            percent(blame.idle_ns, self.device.span_ns),
            duration(blame.idle_ns),
            duration(self.device.idle_ns),
            self.site(blame, "in"),
        );
        let advice = "load ahead in more workers (num_workers, prefetch_factor), or make each sample cheaper to prepare";
        Some(Note::new(DataLoading, blame.idle_ns, text).advising(advice))
    }

    fn launch_bound(&self) -> Option<Note> {
        let idle_ns = self.idle_ns(IdleCause::Launch) + self.idle_ns(IdleCause::Turnaround);
        let kernels = self.evidence.compute_kernels;
        if kernels < FEWEST_LAUNCHES || !self.reaches(idle_ns, LAUNCH_SHARE) {
            return None;
        }
        let text = format!(
            "it is launch-bound: {} goes to short gaps between {kernels} kernels that last {} on average",
            self.of_span(idle_ns),
            duration(self.device.compute_ns / kernels),
        );
        let advice = if self.evidence.graph_kernels > kernels / 2 {
            "fuse kernels (torch.compile), or use larger batches"
        } else {
            "capture the step in a CUDA graph, fuse kernels (torch.compile), or use larger batches"
        };
        Some(Note::new(LaunchBound, idle_ns, text).advising(advice))
    }

    fn host_bound(&self) -> Option<Note> {
        let blame = self.blame(IdleCause::Host, COST_SHARE)?;
        let text = format!(
            "it waits for host code for {}, in {} of over 1 ms{}",
            self.of_span(blame.idle_ns),
            count(blame.gaps, "gap", "gaps"),
            self.site(blame, "in"),
        );
        let advice = "`kerntape stats idle` lists what the host was in; move that out of the loop, or to another thread";
        Some(Note::new(HostBound, blame.idle_ns, text).advising(advice))
    }

    fn sync(&self) -> Option<Note> {
        let blame =
            self.blame(IdleCause::Sync, FAULT_SHARE).filter(|it| self.is_in_loop(it.gaps))?;
        let text = format!(
            "the host waits for it in the loop, and it then runs dry for {}{}",
            self.of_span(blame.idle_ns),
            self.site(blame, "due to"),
        );
        let advice = "take .item(), .cpu(), prints and synchronize() out of the loop, and copy with non_blocking=True";
        Some(Note::new(SyncInLoop, blame.idle_ns, text).advising(advice))
    }

    fn allocation(&self) -> Option<Note> {
        let blame =
            self.blame(IdleCause::Allocation, FAULT_SHARE).filter(|it| self.is_in_loop(it.gaps))?;
        let text = format!(
            "memory is allocated or freed again and again, which leaves it idle for {}{}",
            self.of_span(blame.idle_ns),
            self.site(blame, "due to"),
        );
        let advice = "allocate once and reuse; in PyTorch drop empty_cache(), or set expandable_segments:True";
        Some(Note::new(AllocationInLoop, blame.idle_ns, text).advising(advice))
    }

    fn pageable_copies(&self) -> Option<Note> {
        let time = self.device.exposed_pageable_ns + self.idle_ns(IdleCause::PageableCopy);
        let text = format!(
            "{} to or from pageable memory kept kernels from running for {}",
            count(self.evidence.pageable_copies, "copy", "copies"),
            self.of_span(time),
        );
        let advice = "pin the host's buffers (pin_memory=True, cudaMallocHost), and copy with non_blocking=True";
        self.reaches(time, FAULT_SHARE)
            .then(|| Note::new(PageableCopies, time, text).advising(advice))
    }

    fn exposed_copies(&self) -> Option<Note> {
        let time = self.device.exposed_copy_ns.saturating_sub(self.device.exposed_pageable_ns);
        let text =
            format!("copies and memsets ran with no kernel beside them for {}", self.of_span(time));
        let advice = "`kerntape stats copies --by parent,name` shows whose they are; copy less, or ahead on another stream";
        self.reaches(time, COST_SHARE)
            .then(|| Note::new(ExposedCopies, time, text).advising(advice))
    }

    fn exposed_comm(&self, is_waiting_explained: bool) -> Option<Note> {
        let (exposed_ns, (first, last)) = (self.device.exposed_comm_ns, self.found.extent);
        // Compute that was not recorded may have run beside it.
        let gaps = self
            .found
            .process
            .gaps
            .iter()
            .map(|gap| overlap(gap.from_ns, gap.end_ns(), &(first..last)));
        let sure_ns = gaps.fold(exposed_ns, u64::saturating_sub);
        if !self.reaches(sure_ns, COST_SHARE) {
            return None;
        }
        let mut text =
            format!("communication ran with no compute for {}", self.of_span(exposed_ns));
        let waiting_ns = self.device.waiting_ns.unwrap_or(0).min(self.device.comm_ns);
        let advice = if waiting_ns > self.device.comm_ns / 2 {
            let waiting = percent(waiting_ns, self.device.comm_ns);
            text += &format!("; {waiting} of the time in collectives is waiting for other ranks");
            "`kerntape stats ranks` shows which ranks come late"
        } else if self.device.waiting_ns.is_some() {
            "overlap it with compute (gradient buckets, async collectives, prefetching), or send less"
        } else {
            "overlap it with compute, or send less; with the other ranks' traces, waiting for them is told apart"
        };
        let stake_ns =
            if is_waiting_explained { sure_ns.saturating_sub(waiting_ns) } else { sure_ns };
        let is_explained = !self.reaches(stake_ns, COST_SHARE);
        Some(Note { is_explained, ..Note::new(ExposedComm, stake_ns, text).advising(advice) })
    }

    /// `explained_ns` of the idle time is in other findings.
    fn idle(&self, explained_ns: u64) -> Option<Note> {
        let idle_ns = self.device.idle_ns;
        if !self.reaches(idle_ns, IDLE_SHARE) {
            return None;
        }
        let text = format!("none of this process's work ran for {}", self.of_span(idle_ns));
        let stake_ns = idle_ns.saturating_sub(explained_ns);
        let note = Note::new(IdleGpu, stake_ns, text)
            .advising("`kerntape stats idle` gives each gap a cause");
        Some(Note { is_explained: stake_ns < idle_ns / 3, ..note })
    }
}
