//! Where the time went, and what to look at first. The JSON is documented in docs/inspecting.md.

mod findings;
mod fold;
mod names;
mod occupation;

use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::Serialize;
use trace_model::{Losses, Trace};

pub use self::findings::{Finding, FindingKind};
pub use self::fold::Fold;
pub use self::names::KernelNames;
use crate::{ALL_TIME, Error, Inputs, Recording};

/// How many kernels the lists of top kernels and of unfinished work have at most.
const LISTED: usize = 10;

#[derive(Debug, Serialize)]
pub struct Summary {
    /// When the first process began recording.
    pub start_ns: u64,
    pub processes: Vec<Process>,
    /// Over all processes.
    pub top_kernels: Vec<KernelTime>,
    /// The gravest kind first, and within a kind the worst case.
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
    pub kernels: u64,
    pub memcpys: u64,
    pub memsets: u64,
    pub kernel_ns: u64,
    pub devices: Vec<Device>,
    /// Set if a profiler recorded the host alone.
    pub why_no_gpu: Option<String>,
    /// Set if the start of the run is gone.
    pub detail: Option<DetailedPart>,
    pub unfinished_count: u64,
    /// The oldest of them.
    pub unfinished: Vec<Unfinished>,
    /// Device events that came after their stretch of time had been added up.
    pub late_events: u64,
    /// All kernels, by falling time. The JSON has the first few.
    #[serde(rename = "top_kernels", serialize_with = "first_few")]
    pub kernel_times: Vec<KernelTime>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Device {
    pub id: u32,
    pub name: Option<String>,
    pub span_ns: u64,
    pub busy_ns: u64,
    pub compute_ns: u64,
    pub comm_ns: u64,
    pub exposed_comm_ns: u64,
    /// The union of graph replays that were recorded whole. The figures above leave them out.
    pub graph_ns: u64,
}

/// The part of a run whose events are at hand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct DetailedPart {
    pub from_ns: u64,
    pub to_ns: u64,
    pub omitted_events: u64,
    /// Whether the process's counts and `kernel_ns` still cover the whole run.
    pub counts_cover_run: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Unfinished {
    pub start_ns: u64,
    pub device: u32,
    pub stream: u32,
    pub name: Arc<str>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct KernelTime {
    pub name: Arc<str>,
    pub count: u64,
    pub total_ns: u64,
}

impl Summary {
    pub fn of(paths: &[impl AsRef<Path>], names: &KernelNames) -> Result<Summary, Error> {
        let Inputs { processes, warnings, start_ns, .. } =
            crate::open_each(paths, |recording| Process::of(&recording, names))?;
        Ok(Summary::new(processes, warnings, start_ns))
    }

    /// Of a trace in memory, as the profiling crate returns it.
    pub fn of_trace(trace: &Trace, names: &KernelNames) -> Result<Summary, Error> {
        let process = Process::of(&trace.clone().into(), names)?;
        Ok(Summary::new(vec![process], Vec::new(), trace.process().start_ns))
    }

    fn new(processes: Vec<Process>, warnings: Vec<String>, start_ns: u64) -> Summary {
        let mut all = KernelTimes::default();
        processes.iter().flat_map(|process| &process.kernel_times).for_each(|time| all.add(time));
        let mut top_kernels = all.ranked();
        top_kernels.truncate(LISTED);
        let findings = findings::of(&processes, start_ns);
        Summary { start_ns, processes, top_kernels, findings, warnings }
    }
}

impl Process {
    pub fn of(recording: &Recording, names: &KernelNames) -> Result<Process, Error> {
        let mut fold = Fold::new(names);
        recording.windows(ALL_TIME, |dictionary, window| {
            fold.window(dictionary, window);
            Ok(())
        })?;
        Ok(fold.finish(recording.info(), recording.totals()))
    }

    /// `rank 3`, or `pid 1234` if it has no rank.
    pub fn label(&self) -> String {
        self.rank.map_or_else(|| format!("pid {}", self.pid), |rank| format!("rank {rank}"))
    }
}

/// Counts and times, by name.
#[derive(Default)]
struct KernelTimes(FxHashMap<Arc<str>, (u64, u64)>);

impl KernelTimes {
    fn add(&mut self, more: &KernelTime) {
        let (count, total_ns) = self.0.entry(more.name.clone()).or_default();
        *count += more.count;
        *total_ns = total_ns.saturating_add(more.total_ns);
    }

    fn ranked(self) -> Vec<KernelTime> {
        let time = |(name, (count, total_ns))| KernelTime { name, count, total_ns };
        let mut times: Vec<_> = self.0.into_iter().map(time).collect();
        times.sort_by(|a, b| b.total_ns.cmp(&a.total_ns).then_with(|| a.name.cmp(&b.name)));
        times
    }
}

fn first_few<S: serde::Serializer>(times: &[KernelTime], out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(times.iter().take(LISTED))
}
