//! What stands out in a summary's figures, in the order that it deserves.

use std::cmp::Reverse;

use serde::Serialize;

use super::fold::Folded;
use super::slowdowns::Case;
use super::{lacks, pace};
use crate::analysis::labels::Labels;
use crate::analysis::verdict::Verdict;

#[derive(Debug, Serialize)]
pub struct Finding {
    pub kind: FindingKind,
    pub rank: Option<u32>,
    pub pid: u64,
    pub device: Option<u32>,
    /// The evidence.
    pub message: String,
    /// What to try.
    pub advice: Option<&'static str>,
    /// About how much sooner the process could end. `None` for what the record lacks.
    pub at_stake_ns: Option<u64>,
    /// Whether other findings explain it, so that people need not read it.
    #[serde(skip)]
    pub is_explained: bool,
    #[serde(skip)]
    weight: u64,
}

/// What the record lacks comes first, from the gravest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    Incomplete,
    Unfinished,
    LostRecords,
    Damaged,
    NotRecorded,
    Paused,
    PartialDetail,
    LateEvents,
    ImpossibleDuration,
    NoGpuWork,
    WholeGraphs,
    Straggler,
    WaitedFor,
    DataLoading,
    Recompilation,
    Compilation,
    GarbageCollection,
    CpuThrottled,
    CpuContention,
    LaunchBound,
    HostBound,
    SyncInLoop,
    PageableCopies,
    ExposedCopies,
    AllocationInLoop,
    LongStall,
    SlowSteps,
    ExposedComm,
    IdleGpu,
}

impl FindingKind {
    fn is_about_the_record(self) -> bool {
        self <= FindingKind::WholeGraphs
    }
}

/// A finding that does not yet say whom it is about.
pub struct Note {
    pub kind: FindingKind,
    /// The time at stake, or else whatever orders findings of its kind.
    pub weight: u64,
    pub text: String,
    pub advice: Option<&'static str>,
    pub is_explained: bool,
}

impl Note {
    pub fn new(kind: FindingKind, weight: u64, text: impl Into<String>) -> Note {
        Note { kind, weight, text: text.into(), advice: None, is_explained: false }
    }

    pub fn advising(self, advice: &'static str) -> Note {
        Note { advice: Some(advice), ..self }
    }
}

pub fn of(
    processes: &[Folded],
    verdicts: Vec<Verdict>,
    start_ns: u64,
    labels: &Labels,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut add = |found: &Folded, device: Option<u32>, note: Note| {
        let (process, Note { kind, weight, text, advice, is_explained }) = (&found.process, note);
        let gpu = device.map(|id| format!(", GPU {id}")).unwrap_or_default();
        findings.push(Finding {
            kind,
            rank: process.rank,
            pid: process.pid,
            device,
            message: format!("{}{gpu}: {text}", process.label()),
            advice,
            at_stake_ns: (!kind.is_about_the_record()).then_some(weight),
            is_explained,
            weight,
        });
    };
    let mut is_waiting_explained = false;
    for verdict in verdicts {
        let (found, device) = (&processes[verdict.seat.0], verdict.seat.1);
        if let Some(note) = pace::of_verdict(verdict, &found.process) {
            add(found, Some(device), note);
            is_waiting_explained = true;
        }
    }
    // A host-only process is no news beside others that have the work.
    let has_work = processes.iter().any(|found| !found.process.devices.is_empty());
    for (index, found) in processes.iter().enumerate() {
        for mut note in lacks::of(found, start_ns, labels) {
            note.is_explained = note.kind == FindingKind::NoGpuWork
                && found.process.rank.is_none()
                && found.launches == 0
                && (has_work || index > 0);
            add(found, None, note);
        }
        let mut paused_ns = 0;
        for (device, evidence) in found.process.devices.iter().zip(&found.evidence) {
            let notes =
                Case { found, device, evidence, start_ns, labels }.notes(is_waiting_explained);
            for note in lacks::of_device(device).into_iter().chain(notes) {
                if matches!(note.kind, FindingKind::Recompilation | FindingKind::GarbageCollection)
                {
                    paused_ns = note.weight.max(paused_ns);
                }
                add(found, Some(device.id), note);
            }
        }
        for mut note in found.process.steps.iter().filter_map(pace::of_steps) {
            // A pause that accounts for most of the slow steps is the better lead, and goes first.
            if paused_ns > note.weight / 2 {
                note.weight = note.weight.min(paused_ns);
            }
            add(found, None, note);
        }
    }
    findings.sort_by_key(|finding| {
        let gravity =
            if finding.kind.is_about_the_record() { finding.kind } else { FindingKind::IdleGpu };
        (gravity, Reverse(finding.weight), finding.kind)
    });
    findings
}
