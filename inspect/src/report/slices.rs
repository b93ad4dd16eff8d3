//! Rows of slices, which the flame graph and the timelines are made of.

use serde::Serialize;

use super::texts::Text;
use crate::analysis::meaning::{Activity, Role};

/// What gives a slice its colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Step,
    Range,
    Python,
    Operator,
    Call,
    Compute,
    Communication,
    Copy,
    Unfinished,
    OtherStep,
}

impl Kind {
    /// Each at the index of its number.
    pub const ALL: [Kind; 10] = {
        use Kind::*;
        [Step, Range, Python, Operator, Call, Compute, Communication, Copy, Unfinished, OtherStep]
    };

    /// A Python function that is a phase, as a module is, counts as a range.
    pub fn of_span(role: &Role) -> Kind {
        match role {
            _ if role.is_step => Kind::Step,
            _ if role.is_operator => Kind::Operator,
            _ if role.is_range || role.phase.is_some() => Kind::Range,
            _ => Kind::Python,
        }
    }

    pub fn of_work(activity: Activity) -> Kind {
        match activity {
            Activity::Compute | Activity::Graph => Kind::Compute,
            Activity::Communication => Kind::Communication,
            Activity::Transfer => Kind::Copy,
        }
    }
}

#[derive(Default, Serialize)]
pub struct Row {
    pub label: Option<Text>,
    /// The start, from that of the slice before; the length; the name; the kind; and how many
    /// events it stands for.
    slices: Vec<(i64, u64, Text, u8, u64)>,
    #[serde(skip)]
    last_start: i64,
}

impl Row {
    pub fn push(&mut self, start: i64, length: u64, name: Text, kind: Kind, count: u64) {
        self.slices.push((start.saturating_sub(self.last_start), length, name, kind as u8, count));
        self.last_start = start;
    }
}
