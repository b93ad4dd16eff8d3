//! Where the time went, and what to look at first. The JSON is documented in docs/inspecting.md.

mod evidence;
mod findings;
mod fold;
mod impossible;
mod lacks;
mod pace;
mod slowdowns;
mod stalls;
mod step_times;
mod top;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use trace_model::steps::Pace;
use trace_model::{Gap, Losses, Trace};

pub use self::findings::{Finding, FindingKind};
use self::fold::{Fold, Folded};
pub use self::slowdowns::SHORTEST_SPAN_NS;
pub use self::step_times::StepTimes;
pub use self::top::{KernelTime, SpanTime};
pub use crate::analysis::KernelNames;
use crate::analysis::scene::Needs;
use crate::analysis::standing::{groups, standings};
use crate::analysis::verdict::verdicts;
use crate::analysis::{
    DeviceTimes, Digests, IdleCause, Input, Job, Refusal, Scan, Scope, process_label,
};
use crate::{Error, Recording};

/// How long the lists of top kernels, operators and ranges, and that of unfinished work, are.
const LISTED: usize = 10;

#[derive(Debug, Serialize)]
pub struct Summary {
    /// When the first process began recording.
    pub start_ns: u64,
    pub processes: Vec<Process>,
    /// Over all processes, as are the operators and the ranges.
    pub top_kernels: Vec<KernelTime>,
    pub top_operators: Vec<SpanTime>,
    pub top_ranges: Vec<SpanTime>,
    /// What the record lacks, the gravest first. Then the rest, by the time at stake.
    pub findings: Vec<Finding>,
    pub warnings: Vec<String>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Process {
    pub rank: Option<u32>,
    pub host: String,
    pub pid: u64,
    pub complete: bool,
    pub lost_records: u64,
    pub losses: Losses,
    /// When records may be missing.
    pub gaps: Vec<Gap>,
    /// Of the tape, without a last chunk that is merely cut.
    pub damaged_bytes: u64,
    pub kernels: u64,
    pub memcpys: u64,
    pub memsets: u64,
    pub kernel_ns: u64,
    pub devices: Vec<Device>,
    /// One for each kind of step. The kind that took longest comes first.
    pub steps: Vec<StepTimes>,
    /// The steps that the recorder counted, if the tape has only parts of the run or it saved some.
    pub whole_run: Option<Pace>,
    /// Set if a profiler recorded the host alone.
    pub why_no_gpu: Option<String>,
    /// Set if the start of the run is gone.
    pub detail: Option<DetailedPart>,
    pub unfinished_count: u64,
    /// The oldest of them.
    pub unfinished: Vec<Unfinished>,
    /// Device events that came after their stretch of time had been added up.
    pub late_events: u64,
    pub top_kernels: Vec<KernelTime>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Device {
    pub id: u32,
    pub name: Option<String>,
    #[serde(flatten)]
    pub times: DeviceTimes,
    pub idle_causes: BTreeMap<IdleCause, u64>,
    /// From its first work to the end of the first step, if findings leave that out. Otherwise 0.
    pub startup_ns: u64,
    /// The part of that in which it was busy.
    pub startup_busy_ns: u64,
    /// The part of its collectives that went on waiting for other ranks, if those are in the input.
    pub waiting_ns: Option<u64>,
}

impl std::ops::Deref for Device {
    type Target = DeviceTimes;

    fn deref(&self) -> &DeviceTimes {
        &self.times
    }
}

/// The part of a run whose events are at hand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct DetailedPart {
    pub from_ns: u64,
    pub to_ns: u64,
    pub omitted_events: u64,
    /// Whether the process's counts and `kernel_ns` still cover the whole run.
    pub counts_cover_run: bool,
    /// Whether its top kernels do too.
    pub kernels_cover_run: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Unfinished {
    pub start_ns: u64,
    pub device: u32,
    pub stream: u32,
    pub name: Arc<str>,
}

impl Summary {
    /// Of the part of a job that `scope` lets through.
    pub fn within(input: Input, scope: &Scope) -> Result<Summary, Refusal> {
        let job = Job::new(scope);
        Ok(Summary::new(&job, job.answer(input, fold)?))
    }

    /// Every GPU, with the process that used it.
    pub fn devices(&self) -> impl Iterator<Item = (&Process, &Device)> {
        self.processes
            .iter()
            .flat_map(|process| process.devices.iter().map(move |it| (process, it)))
    }

    pub fn of(paths: &[impl AsRef<Path>], names: &KernelNames) -> Result<Summary, Error> {
        Summary::of_all(Input::paths(paths), names)
    }

    /// Of a trace in memory, as the profiling crate returns it.
    pub fn of_trace(trace: &Trace, names: &KernelNames) -> Result<Summary, Error> {
        Summary::of_all(Input::open([&Recording::from(trace.clone())]), names)
    }

    fn of_all(input: Input, names: &KernelNames) -> Result<Summary, Error> {
        let scope = Scope { kernels: names.clone(), ..Scope::default() };
        let job = Job::new(&scope);
        Ok(Summary::new(&job, job.each(input, fold)?))
    }

    fn new(job: &Job, mut digests: Digests<Folded>) -> Summary {
        digests.warn(|process| process.steps.warning());
        digests.warn(|process| process.found.collectives.warning());
        let standings = standings(&groups(&digests, |found| &found.collectives));
        let Digests { processes, warnings, start_ns } = digests;
        let mut folded = Vec::from_iter(processes.into_iter().map(|process| process.found));
        for (index, found) in folded.iter_mut().enumerate() {
            for device in &mut found.process.devices {
                device.waiting_ns = standings.get(&(index, device.id)).map(|it| it.waiting_ns);
            }
        }
        Summary {
            start_ns,
            findings: findings::of(&folded, verdicts(&standings), start_ns, &job.labels),
            top_kernels: top::kernels(folded.iter().map(|found| &found.kernels), &job.labels),
            top_operators: top::spans(folded.iter().map(|found| &found.operators), &job.labels),
            top_ranges: top::spans(folded.iter().map(|found| &found.ranges), &job.labels),
            processes: folded.into_iter().map(|found| found.process).collect(),
            warnings,
        }
    }
}

fn fold(scan: &mut Scan) -> Result<Folded, Error> {
    let mut fold = Fold::new(scan.source.info());
    scan.run(Needs::Steps, |scene| fold.window(scene))?;
    Ok(fold.finish(scan))
}

impl Process {
    /// `rank 3`, or `pid 1234` if it has no rank.
    pub fn label(&self) -> String {
        process_label(self.rank, self.pid)
    }
}
