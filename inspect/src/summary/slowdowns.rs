//! Findings on one device: where it loses time, and what to try.

use super::Device;
use super::evidence::{Blame, Evidence, Site};
use super::findings::FindingKind::*;
use super::findings::Note;
use super::fold::Folded;
use super::stalls::Shortage;
use crate::analysis::IdleCause;
use crate::analysis::host::overlap;
use crate::analysis::labels::Labels;
use crate::wording::{count, duration, percent, percentage, share, short_name};

/// Shares of a shorter span say nothing about a job.
pub const SHORTEST_SPAN_NS: u64 = 1_000_000;
/// From this share of a device's span, a fault with a plain cure is worth a finding.
const FAULT_SHARE: f64 = 0.05;
/// The same for what every job has some of, and for a fault in too few steps to show a habit.
pub const COST_SHARE: f64 = 0.1;
const LAUNCH_SHARE: f64 = 0.15;
const IDLE_SHARE: f64 = 0.5;
/// What happens this often is in a loop, as is what happens in every step.
const LOOP_TURNS: u64 = 3;
const FEWEST_LAUNCHES: u64 = 10;

pub struct Case<'a> {
    pub found: &'a Folded,
    pub device: &'a Device,
    pub evidence: &'a Evidence,
    pub start_ns: u64,
    pub labels: &'a Labels,
}

impl Case<'_> {
    pub fn notes(&self, is_waiting_explained: bool) -> Vec<Note> {
        let process = &self.found.process;
        // Work that is missing from unknown places could fill any gap.
        let has_holes = process.losses.describe().is_some() && process.gaps.is_empty()
            || process.damaged_bytes > 0 && process.losses.disk > 0
            || process.late_events > 0;
        if has_holes || self.device.graph_ns > 0 || self.evidence.times.span_ns < SHORTEST_SPAN_NS {
            return Vec::new();
        }
        let of_idle_time = [
            self.data_loading(),
            self.compilation(),
            self.garbage_collection(),
            self.launch_bound(),
            self.host_bound(),
            self.long_stall(),
            self.sync(),
            self.allocation(),
        ];
        let mut notes = Vec::from_iter(of_idle_time.into_iter().flatten());
        let pageable = self.pageable_copies();
        let explained_ns = notes.iter().map(|note| note.weight).sum::<u64>()
            + pageable.as_ref().map_or(0, |_| self.evidence.idle_ns(IdleCause::PageableCopy));
        let rest = [
            pageable,
            self.cpu_shortage(Shortage::Throttling)
                .or_else(|| self.cpu_shortage(Shortage::RunQueue)),
            self.exposed_copies(),
            self.exposed_comm(is_waiting_explained),
            self.idle(explained_ns),
        ];
        notes.extend(rest.into_iter().flatten());
        notes
    }

    fn reaches(&self, time: u64, limit: f64) -> bool {
        share(time, self.evidence.times.span_ns) >= limit
    }

    fn of_span(&self, time: u64) -> String {
        format!("{} of the time ({})", percent(time, self.evidence.times.span_ns), duration(time))
    }

    fn blame(&self, cause: IdleCause, limit: f64) -> Option<&Blame> {
        self.evidence.causes.get(&cause).filter(|blame| self.reaches(blame.idle_ns, limit))
    }

    /// How many steps there are, if that is too few for a loop.
    fn few_steps(&self) -> Option<u64> {
        let steps = self.found.process.steps.iter().map(|steps| steps.count).sum();
        (1..LOOP_TURNS).contains(&steps).then_some(steps)
    }

    fn fault(&self, cause: IdleCause) -> Option<&Blame> {
        self.blame(cause, if self.few_steps().is_some() { COST_SHARE } else { FAULT_SHARE })
    }

    fn is_in_loop(&self, blame: &Blame) -> bool {
        self.few_steps().map_or(blame.recurs(), |steps| blame.gaps >= steps)
    }

    fn site_name(&self, (span, call): Site) -> String {
        let name = |label| short_name(&self.labels.text(label), 70);
        Vec::from_iter([call, span].into_iter().flatten().map(name)).join(" in ")
    }

    /// Such as `; 4 ms of that is due to cudaMalloc in aten::empty`, if any one site stands out.
    fn site(&self, blame: &Blame, preposition: &str) -> String {
        let large = blame.sites.iter().filter(|(_, time)| **time >= blame.idle_ns / 5);
        match large.map(|(&site, &time)| (time, self.site_name(site))).max() {
            Some((time, site)) if share(time, blame.idle_ns) > 0.95 => {
                format!(", {preposition} {site}")
            }
            Some((time, site)) => format!("; {} of that is {preposition} {site}", duration(time)),
            None => String::new(),
        }
    }

    fn data_loading(&self) -> Option<Note> {
        let blame = self.fault(IdleCause::DataLoading)?;
        let text = format!(
            "it waits for data for {} of the time: {} of its {} of idle time lie under data loading{}",
            percent(blame.idle_ns, self.evidence.times.span_ns),
            duration(self.evidence.loading_ns),
            duration(self.evidence.times.idle_ns),
            self.site(blame, "in"),
        );
        let advice = "load ahead in more workers (num_workers, prefetch_factor), or make each sample cheaper to prepare";
        Some(Note::new(DataLoading, blame.idle_ns, text).advising(advice))
    }

    fn compilation(&self) -> Option<Note> {
        let blame = self.blame(IdleCause::Compilation, FAULT_SHARE)?;
        let (again_ns, site) = (self.evidence.recompiling_ns, self.site(blame, "in"));
        if self.reaches(again_ns, FAULT_SHARE) {
            let text = format!(
                "code is compiled or loaded after the first step, which leaves it idle for {}{site}",
                self.of_span(again_ns)
            );
            let advice = "TORCH_LOGS=recompiles or JAX_LOG_COMPILES=1 says why; pad inputs to a few shapes, or mark the sizes that vary as dynamic";
            return Some(Note::new(Recompilation, again_ns, text).advising(advice));
        }
        let text = format!(
            "it waits for code to be compiled or loaded for {}{site}",
            self.of_span(blame.idle_ns)
        );
        let advice =
            "keep the compiler's cache between runs; --from or --steps leaves the warm-up out";
        Some(Note::new(Compilation, blame.idle_ns, text).advising(advice))
    }

    fn garbage_collection(&self) -> Option<Note> {
        let blame = self.fault(IdleCause::GarbageCollection)?;
        let text = format!(
            "Python's garbage collector leaves it idle for {}, in {} of up to {}",
            self.of_span(blame.idle_ns),
            count(blame.gaps, "gap", "gaps"),
            duration(blame.longest[0].length),
        );
        let advice = "call gc.freeze() after start-up, or gc.disable() and collect on all ranks in the same step";
        Some(Note::new(GarbageCollection, blame.idle_ns, text).advising(advice))
    }

    /// A host that is short of CPU costs only as much as the device waits for it.
    fn cpu_shortage(&self, shortage: Shortage) -> Option<Note> {
        use IdleCause::{DataLoading, Host, Launch, Sync};
        let stalled = self.found.stalls.share(shortage);
        let late_ns: u64 =
            [Launch, Host, Sync, DataLoading].map(|it| self.evidence.idle_ns(it)).iter().sum();
        let stake_ns = late_ns.min((stalled * self.evidence.times.span_ns as f64) as u64);
        let (kind, fact, advice) = match shortage {
            Shortage::Throttling => (
                CpuThrottled,
                "the job's cgroup was throttled",
                "raise the container's CPU limit, or run fewer workers and threads (OMP_NUM_THREADS)",
            ),
            Shortage::RunQueue => (
                CpuContention,
                "a launching thread was ready but had no CPU",
                "give the job more cores or pin its ranks, and run fewer workers and threads (OMP_NUM_THREADS)",
            ),
        };
        let text = format!(
            "{fact} for {} of the time, and the GPU waited for the host for {}",
            percentage(stalled),
            duration(late_ns)
        );
        self.reaches(stake_ns, FAULT_SHARE)
            .then(|| Note::new(kind, stake_ns, text).advising(advice))
    }

    fn launch_bound(&self) -> Option<Note> {
        let idle_ns =
            self.evidence.idle_ns(IdleCause::Launch) + self.evidence.idle_ns(IdleCause::Turnaround);
        let kernels = self.evidence.compute_kernels;
        if kernels < FEWEST_LAUNCHES || !self.reaches(idle_ns, LAUNCH_SHARE) {
            return None;
        }
        let text = format!(
            "it is launch-bound: {} goes to short gaps between {kernels} kernels that last {} on average",
            self.of_span(idle_ns),
            duration(self.evidence.times.compute_ns / kernels),
        );
        let advice = if self.evidence.graph_kernels > kernels / 2 {
            "fuse kernels (torch.compile), or use larger batches"
        } else {
            "capture the step in a CUDA graph, fuse kernels (torch.compile), or use larger batches"
        };
        Some(Note::new(LaunchBound, idle_ns, text).advising(advice))
    }

    fn host_bound(&self) -> Option<Note> {
        let blame = self.blame(IdleCause::Host, COST_SHARE).filter(|it| self.is_in_loop(it))?;
        let text = format!(
            "it waits for host code for {}, in {} of over 1 ms{}",
            self.of_span(blame.idle_ns),
            count(blame.gaps, "gap", "gaps"),
            self.site(blame, "in"),
        );
        let advice = "`kerntape stats idle` lists what the host was in; move that out of the loop, or to another thread";
        Some(Note::new(HostBound, blame.idle_ns, text).advising(advice))
    }

    /// Of the causes that are no habit of the loop's.
    fn long_stall(&self) -> Option<Note> {
        let causes = [IdleCause::Host, IdleCause::Allocation, IdleCause::Sync];
        let rare = causes.iter().filter_map(|cause| self.evidence.causes.get(cause));
        let stalls =
            Vec::from_iter(rare.filter(|it| !self.is_in_loop(it)).flat_map(|it| it.longest));
        let (idle_ns, longest) =
            (stalls.iter().map(|stall| stall.length).sum(), stalls.iter().max()?);
        let site = self.site_name(longest.site);
        let text = format!(
            "a few long stalls of the host leave it idle for {}; the longest, of {} from {} into the run, is {}",
            self.of_span(idle_ns),
            duration(longest.length),
            duration(longest.start.saturating_sub(self.start_ns)),
            if site.is_empty() { "in no span".to_owned() } else { format!("in {site}") },
        );
        let advice = "if that is start-up, leave it out with --from; `kerntape stats idle --by gap,cause,name` lists them";
        let matters = self.reaches(idle_ns, COST_SHARE) && longest.length >= SHORTEST_SPAN_NS;
        matters.then(|| Note::new(LongStall, idle_ns, text).advising(advice))
    }

    fn sync(&self) -> Option<Note> {
        let blame = self.fault(IdleCause::Sync).filter(|it| self.is_in_loop(it))?;
        let text = format!(
            "the host waits for it in the loop, and it then runs dry for {}{}",
            self.of_span(blame.idle_ns),
            self.site(blame, "due to"),
        );
        let advice = "wait less often, and copy asynchronously; in PyTorch look for .item(), .cpu(), prints and copies without non_blocking=True";
        Some(Note::new(SyncInLoop, blame.idle_ns, text).advising(advice))
    }

    fn allocation(&self) -> Option<Note> {
        let blame = self.fault(IdleCause::Allocation).filter(|it| self.is_in_loop(it))?;
        let text = format!(
            "memory is allocated or freed again and again, which leaves it idle for {}{}",
            self.of_span(blame.idle_ns),
            self.site(blame, "due to"),
        );
        let advice = "allocate once and reuse; in PyTorch drop empty_cache(), or set expandable_segments:True";
        Some(Note::new(AllocationInLoop, blame.idle_ns, text).advising(advice))
    }

    fn pageable_copies(&self) -> Option<Note> {
        let time = self.evidence.times.exposed_pageable_ns
            + self.evidence.idle_ns(IdleCause::PageableCopy);
        let text = format!(
            "{} to or from pageable memory kept kernels from running for {}",
            count(self.evidence.pageable_copies, "copy", "copies"),
            self.of_span(time),
        );
        let advice =
            "pin the host's buffers (cudaMallocHost, pin_memory=True), and copy asynchronously";
        self.reaches(time, FAULT_SHARE)
            .then(|| Note::new(PageableCopies, time, text).advising(advice))
    }

    fn exposed_copies(&self) -> Option<Note> {
        let times = &self.evidence.times;
        let time = times.exposed_copy_ns.saturating_sub(times.exposed_pageable_ns);
        let text =
            format!("copies and memsets ran with no kernel beside them for {}", self.of_span(time));
        let advice = "`kerntape stats copies --by parent,name` shows whose they are; copy less, or ahead on another stream";
        self.reaches(time, COST_SHARE)
            .then(|| Note::new(ExposedCopies, time, text).advising(advice))
    }

    fn exposed_comm(&self, is_waiting_explained: bool) -> Option<Note> {
        let (exposed_ns, (first, last)) = (self.evidence.times.exposed_comm_ns, self.found.extent);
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
        let (idle_ns, held_ns) =
            (self.evidence.times.idle_ns, self.evidence.idle_ns(IdleCause::Dependency));
        if !self.reaches(idle_ns, IDLE_SHARE) && !self.reaches(held_ns, LAUNCH_SHARE) {
            return None;
        }
        let mut text = format!("none of this process's work ran for {}", self.of_span(idle_ns));
        let mut advice = "`kerntape stats idle` gives each gap a cause";
        if held_ns > idle_ns / 2 {
            text += &format!(", though for {} of that work was queued", duration(held_ns));
            advice = "look for another process on this GPU, for waits on another GPU's events, and for kernels that the profiler missed, as old ones do in CUDA graphs";
        }
        let stake_ns = idle_ns.saturating_sub(explained_ns);
        Some(Note {
            is_explained: stake_ns < idle_ns / 3,
            ..Note::new(IdleGpu, stake_ns, text).advising(advice)
        })
    }
}
