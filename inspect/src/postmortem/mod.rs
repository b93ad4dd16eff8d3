//! What each rank was doing when its job hung or died, and whose fault that was. See docs/hangs.md.

mod blame;
mod endings;
mod waits;
mod witness;
mod words;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;

use self::witness::Witness;
pub use self::words::processes_in_words;
use crate::analysis::scene::Needs;
use crate::analysis::{Input, Job, KernelNames, Refusal, Scope};
use crate::live;

#[derive(Debug, Serialize)]
pub struct Postmortem {
    pub suspect_ranks: BTreeSet<u32>,
    /// There is at least one.
    pub verdicts: Vec<Verdict>,
    pub processes: Vec<Process>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Verdict {
    pub kind: VerdictKind,
    pub suspects: Vec<Who>,
    /// That of the collective that the others wait in, or else the suspect's last.
    pub step: Option<u64>,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum VerdictKind {
    Died,
    NoTape,
    StuckInKernel,
    NeverEntered,
    Mismatch,
    StuckInCollective,
    NoEvidence,
    EndedNormally,
}

/// A rank that left no tape has no pid.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Who {
    pub rank: Option<u32>,
    pub pid: Option<u64>,
    pub host: String,
    /// Whether its rank alone would not tell which process it is.
    #[serde(skip)]
    needs_pid: bool,
}

#[derive(Debug, Serialize)]
pub struct Process {
    #[serde(flatten)]
    pub who: Who,
    pub complete: bool,
    /// How it ended, in words.
    pub ending: String,
    /// The last time at which it is known to have lived.
    pub last_sign_ns: u64,
    pub last_step: Option<u64>,
    /// By thread, the outermost first.
    pub open_spans: Vec<OpenSpan>,
    pub unfinished_count: u64,
    /// The oldest of them, in the order of their launches.
    pub unfinished: Vec<Unfinished>,
}

#[derive(Debug, Serialize)]
pub struct OpenSpan {
    pub name: Arc<str>,
    pub thread: u64,
    pub start_ns: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Unfinished {
    pub name: Arc<str>,
    pub device: u32,
    pub stream: u32,
    pub launched_ns: u64,
    pub collective: Option<Collective>,
}

/// Without NCCL's ranges all ranks count as one communicator, and kernels give the rest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Collective {
    pub operation: Arc<str>,
    pub bytes: Option<u64>,
    #[serde(flatten)]
    pub series: Series,
    pub sequence: u64,
}

/// Collectives that are numbered together.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Series {
    pub communicator: Option<Arc<str>>,
    /// For a send or a receive: the other's rank in the communicator, and whether this receives.
    #[serde(skip)]
    peer: Option<(u32, bool)>,
}

impl Postmortem {
    /// Of a folder's tapes only the ends are read, and of a restarted job only one `attempt`.
    pub fn of_paths(
        paths: &[PathBuf],
        attempt: Option<u32>,
        kernels: KernelNames,
    ) -> Result<Postmortem, Refusal> {
        let (mut files, mut warnings) = (Vec::new(), Vec::new());
        for path in paths {
            files.extend(files_of(path, attempt, &mut warnings)?);
        }
        let mut postmortem = Postmortem::of(Input::paths(&files), kernels)?;
        postmortem.warnings.extend(warnings);
        Ok(postmortem)
    }

    pub fn of(input: Input, kernels: KernelNames) -> Result<Postmortem, Refusal> {
        let scope = Scope { kernels, ..Scope::default() };
        let digests = Job::new(&scope).each(input, |scan| {
            let mut witness = Witness::new(scan);
            scan.run(Needs::Steps, |scene| witness.window(scene))?;
            Ok(witness.finish(scan))
        })?;
        let mut witnesses = Vec::from_iter(digests.processes.into_iter().map(|it| it.found));
        for alike in witnesses.chunk_by_mut(|a, b| a.info.rank == b.info.rank) {
            let is_shared = alike.len() > 1;
            alike.iter_mut().for_each(|it| it.process.who.needs_pid |= is_shared);
        }
        let verdicts = blame::verdicts(&witnesses);
        Ok(Postmortem {
            suspect_ranks: verdicts
                .iter()
                .flat_map(|it| &it.suspects)
                .filter_map(|it| it.rank)
                .collect(),
            verdicts,
            processes: witnesses.into_iter().map(Witness::into_process).collect(),
            warnings: digests.warnings,
        })
    }
}

fn files_of(
    path: &Path,
    attempt: Option<u32>,
    warnings: &mut Vec<String>,
) -> Result<Vec<PathBuf>, Refusal> {
    let mut tapes = if path.is_dir() { live::processes(path)? } else { Vec::new() };
    let attempts = BTreeSet::from_iter(tapes.iter().filter_map(|it| it.info.restart_count));
    match (attempt, attempts.last()) {
        (Some(wanted), last) if !attempts.contains(&wanted) && (wanted > 0 || last.is_some()) => {
            return Err(Refusal::Unanswerable(format!("{} has no attempt {wanted}", path.display())));
        }
        (None, Some(last)) if attempts.len() > 1 => warnings.push(format!(
            "the job was restarted, and this is attempt {last}; --attempt {} shows what ended the one before",
            last - 1
        )),
        _ => {}
    }
    live::keep_attempt(&mut tapes, attempt);
    let ends = Vec::from_iter(tapes.iter().flat_map(live::Latest::last_segments).cloned());
    Ok(if ends.is_empty() { vec![path.to_owned()] } else { ends })
}
