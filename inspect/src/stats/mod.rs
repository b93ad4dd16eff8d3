//! One table in full. docs/inspecting.md defines the columns.

mod calls;
mod comms;
mod devices;
mod grouped;
mod idle;
mod kinds;
mod launches;
mod memory;
mod phases;
mod spans;
mod steps;
mod work;

use self::grouped::Query;
use crate::analysis::{By, Input, Job, Refusal, Scope};
use crate::table::Table;

/// A table, and what to know when reading it.
#[derive(Debug, serde::Serialize)]
pub struct Answer {
    #[serde(rename = "rows")]
    pub table: Table,
    /// What the figures say, or why there are none.
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
}

/// One of the [`TABLES`].
pub struct Subject {
    pub name: &'static str,
    pub about: &'static str,
    /// What its rows are grouped by, unless the user says otherwise.
    pub usual: &'static [By],
    pub groupings: &'static [By],
    /// What there is none of when it has no rows.
    rows: &'static str,
    make: fn(&Query) -> Result<Answer, Refusal>,
}

pub const TABLES: &[Subject] = {
    use By::*;
    &[
        Subject {
            name: "kernels",
            about: "Time on the GPU, by kernel",
            usual: &[Name],
            groupings: &[Rank, Device, Stream, Thread, Step, Kind, Call, Parent, Name],
            rows: "kernels",
            make: work::kernels,
        },
        Subject {
            name: "ops",
            about: "Host and GPU time, by operator",
            usual: &[Name],
            groupings: &[Rank, Thread, Step, Parent, Name],
            rows: "operators",
            make: spans::operators,
        },
        Subject {
            name: "ranges",
            about: "Host and GPU time, by NVTX range or other span",
            usual: &[Name],
            groupings: &[Rank, Thread, Step, Kind, Parent, Name],
            rows: "ranges",
            make: spans::ranges,
        },
        Subject {
            name: "api",
            about: "Time in calls of the runtime and the driver",
            usual: &[Name],
            groupings: &[Rank, Thread, Step, Parent, Name],
            rows: "API calls",
            make: calls::api,
        },
        Subject {
            name: "copies",
            about: "Copies and memsets, with sizes and bandwidth",
            usual: &[Name],
            groupings: &[Rank, Device, Stream, Thread, Step, Kind, Size, Call, Parent, Name],
            rows: "copies or memsets",
            make: work::copies,
        },
        Subject {
            name: "memory",
            about: "Allocations, frees and peaks, by operator",
            usual: &[Place, Kind, Name],
            groupings: &[Rank, Thread, Step, Place, Kind, Span, Name],
            rows: "memory events",
            make: memory::memory,
        },
        Subject {
            name: "steps",
            about: "Each step's time and critical path",
            usual: &[],
            groupings: &[],
            rows: "finished steps; --step REGEX names a span that is one",
            make: steps::steps,
        },
        Subject {
            name: "phases",
            about: "Data loading, forward, backward, optimizer and communication",
            usual: &[Name],
            groupings: &[Rank, Step, Name],
            rows: "steps or phases",
            make: phases::phases,
        },
        Subject {
            name: "launches",
            about: "The cost of launches, their delay, and the depth of the queue",
            usual: &[Call],
            groupings: &[Rank, Device, Stream, Thread, Step, Call, Name],
            rows: "launches with their work",
            make: launches::launches,
        },
        Subject {
            name: "idle",
            about: "Why the GPU had nothing to run, and what the host was in",
            usual: &[Cause, Call, Name],
            groupings: &[Rank, Device, Stream, Thread, Step, Gap, Cause, Wait, Call, Name],
            rows: "gaps between GPU events",
            make: idle::idle,
        },
        Subject {
            name: "comms",
            about: "Collectives: waiting, transfer and bandwidth",
            usual: &[Group, Name],
            groupings: &[Rank, Device, Step, Group, Size, Name],
            rows: "communication kernels; --comm-kernels REGEX names more",
            make: comms::comms,
        },
        Subject {
            name: "ranks",
            about: "Which ranks wait, and for which",
            usual: &[],
            groupings: &[],
            rows: "GPU events",
            make: devices::ranks,
        },
        Subject {
            name: "devices",
            about: "Each GPU's compute, communication, copies and idle time",
            usual: &[],
            groupings: &[],
            rows: "GPU events",
            make: devices::devices,
        },
        Subject {
            name: "kinds",
            about: "The time that each kind of event covers",
            usual: &[Kind],
            groupings: &[Rank, Kind],
            rows: "events",
            make: kinds::kinds,
        },
    ]
};

impl Subject {
    pub fn named(name: &str) -> Option<&'static Subject> {
        TABLES.iter().find(|subject| subject.name == name)
    }

    /// An empty `by` gives the usual rows.
    pub fn answer(&self, input: Input, scope: &Scope, by: &[By]) -> Result<Answer, Refusal> {
        let refuse =
            |reason: String| Err(Refusal::Unanswerable(format!("`{}` {reason}", self.name)));
        if let Some(odd) = by.iter().find(|by| !self.groupings.contains(by)) {
            let keys = Vec::from_iter(self.groupings.iter().map(|by| by.key())).join(", ");
            let choice = if keys.is_empty() { String::new() } else { format!(", only by {keys}") };
            return refuse(format!("cannot be grouped by {}{choice}", odd.key()));
        }
        if scope.filter.name.is_some() && !self.groupings.contains(&By::Name) {
            return refuse("has no names for --name to match".to_owned());
        }
        let mut by = if by.is_empty() { self.usual } else { by }.to_vec();
        by.sort();
        by.dedup();
        let mut answer = (self.make)(&Query { job: Job::new(scope), input, by })?;
        if answer.table.rows.is_empty() {
            let is_whole = scope.filter.keeps_all_events() && scope.filter.name.is_none();
            let part = if is_whole { "The input" } else { "That part of the input" };
            answer.notes = vec![format!("{part} has no {}.", self.rows)];
        }
        Ok(answer)
    }
}
