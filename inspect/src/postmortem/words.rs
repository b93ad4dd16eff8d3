//! Processes, their endings and their collectives, for people.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use trace_model::ProcessInfo;

use super::witness::Entry;
use super::{Process, Who};
use crate::wording::{bytes, short_name};

/// Such as `ranks 0-3, 6`, or `rank 2 (pid 77)`.
pub fn processes_in_words(processes: &[Who]) -> String {
    const MOST_PIECES: usize = 12;
    let mut sorted = Vec::from_iter(processes);
    sorted.sort_by_key(|it| (it.rank.is_none(), it.rank, it.pid));
    let follows = |a: &&Who, b: &&Who| {
        !a.needs_pid && !b.needs_pid && a.rank.and_then(|it| it.checked_add(1)) == b.rank
    };
    let piece =
        |run: &[&Who]| match (run[0].rank, run[0].pid.filter(|_| run[0].needs_pid), run.len()) {
            (None, pid, _) => format!("pid {}", pid.unwrap_or(0)),
            (Some(rank), Some(pid), _) => format!("{rank} (pid {pid})"),
            (Some(rank), None, 1) => rank.to_string(),
            (Some(rank), None, count) => format!("{rank}-{}", rank as usize + count - 1),
        };
    let runs = Vec::from_iter(sorted.chunk_by(follows));
    let mut text = Vec::from_iter(runs.iter().take(MOST_PIECES).map(|run| piece(run))).join(", ");
    if let more @ 1.. = runs.iter().skip(MOST_PIECES).map(|run| run.len()).sum::<usize>() {
        text += &format!(" and {more} more");
    }
    match &sorted[..] {
        [Who { rank: Some(_), .. }] => format!("rank {text}"),
        [Who { rank: Some(_), .. }, ..] => format!("ranks {text}"),
        _ => text,
    }
}

pub fn ending(info: &ProcessInfo) -> String {
    match info.death.map(|death| death.status.map(ExitStatus::from_raw)) {
        _ if info.complete => "exited".to_owned(),
        Some(Some(status)) => status.to_string(),
        Some(None) => "died".to_owned(),
        None => "killed, or still running".to_owned(),
    }
}

pub fn entry(Entry { collective, step, .. }: &Entry) -> String {
    let mut text = short_name(&collective.operation, 40);
    text.extend(collective.bytes.map(|size| format!(" of {}", bytes(size))));
    let communicator = collective.series.communicator.as_ref();
    text.extend(
        communicator.map(|id| format!(" (number {} on communicator {id})", collective.sequence)),
    );
    text.extend(step.map(|step| format!(" in step {step}")));
    text
}

/// Its innermost span that began last.
pub fn whereabouts(process: &Process) -> String {
    let innermost = process.open_spans.iter().max_by_key(|span| span.start_ns);
    innermost.map(|span| format!(", and was in {}", short_name(&span.name, 60))).unwrap_or_default()
}
