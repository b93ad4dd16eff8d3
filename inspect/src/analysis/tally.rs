//! Rows of figures, grouped by whichever columns were asked for.

use std::sync::atomic::Ordering;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use trace_model::SpanKind;

use super::Job;
use super::distribution::Distribution;
use super::labels::Label;

/// How many rows one process may give an answer.
pub const MOST_ROWS: usize = 1 << 20;

/// A column to group by. Tables show them in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum By {
    /// Each process apart.
    Rank,
    Device,
    Stream,
    Thread,
    Step,
    /// Each idle gap apart.
    Gap,
    Place,
    Cause,
    Wait,
    Kind,
    Group,
    Size,
    Call,
    Parent,
    Span,
    Name,
}

impl By {
    pub fn key(self) -> &'static str {
        match self {
            By::Rank => "rank",
            By::Device => "device",
            By::Stream => "stream",
            By::Thread => "thread",
            By::Step => "step",
            By::Gap => "gap",
            By::Place => "place",
            By::Cause => "cause",
            By::Wait => "wait",
            By::Kind => "kind",
            By::Group => "group",
            By::Size => "size",
            By::Call => "call",
            By::Parent => "parent",
            By::Span => "span",
            By::Name => "name",
        }
    }
}

/// A row's value in one such column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    None,
    Number(u64),
    Time(u64),
    Word(&'static str),
    Span(SpanKind),
    Name(Label),
    /// An index into the job's processes.
    Process(usize),
}

impl From<Option<u64>> for Part {
    fn from(number: Option<u64>) -> Part {
        number.map_or(Part::None, Part::Number)
    }
}

impl From<Option<Label>> for Part {
    fn from(label: Option<Label>) -> Part {
        label.map_or(Part::None, Part::Name)
    }
}

pub trait Merge: Default + Send {
    fn merge(&mut self, other: Self);
}

impl Merge for u64 {
    fn merge(&mut self, other: u64) {
        *self = self.saturating_add(other);
    }
}

/// The largest of some figures.
#[derive(Clone, Copy, Default)]
pub struct Most(pub u64);

impl Most {
    pub fn note(&mut self, figure: u64) {
        self.0 = self.0.max(figure);
    }
}

impl Merge for Most {
    fn merge(&mut self, other: Most) {
        self.note(other.0);
    }
}

impl Merge for Distribution {
    fn merge(&mut self, other: Distribution) {
        Distribution::merge(self, other);
    }
}

/// Declares a struct whose fields all merge.
macro_rules! merging {
    ($(#[$doc:meta])* pub struct $name:ident { $($(#[$field_doc:meta])* pub $field:ident: $kind:ty,)* }) => {
        $(#[$doc])*
        #[derive(Default)]
        pub struct $name { $($(#[$field_doc])* pub $field: $kind,)* }

        impl $crate::analysis::tally::Merge for $name {
            fn merge(&mut self, other: Self) {
                $($crate::analysis::tally::Merge::merge(&mut self.$field, other.$field);)*
            }
        }
    };
}
pub(crate) use merging;

pub struct Tally<R> {
    by: Vec<By>,
    pub rows: IndexMap<Box<[Part]>, R, FxBuildHasher>,
    key: Vec<Part>,
    wanted: WantedNames,
}

/// Remembers whether the filter lets each name through.
#[derive(Default)]
pub struct WantedNames(FxHashMap<Label, bool>);

impl WantedNames {
    pub fn has(&mut self, job: &Job, name: Label) -> bool {
        let Some(pattern) = &job.scope.filter.name else { return true };
        *self.0.entry(name).or_insert_with(|| pattern.is_match(&job.labels.text(name)))
    }
}

impl<R: Merge> Tally<R> {
    pub fn new(by: &[By]) -> Tally<R> {
        Tally {
            by: by.to_vec(),
            rows: IndexMap::default(),
            key: Vec::new(),
            wanted: WantedNames::default(),
        }
    }

    /// The row of an event whose columns `part` gives, unless the filter leaves its name out.
    #[inline]
    pub fn row(&mut self, job: &Job, part: impl Fn(By) -> Part) -> Option<&mut R> {
        if job.scope.filter.name.is_some() {
            let is_wanted = match part(By::Name) {
                Part::Name(name) => self.wanted.has(job, name),
                _ => false,
            };
            if !is_wanted {
                return None;
            }
        }
        self.key.clear();
        self.key.extend(self.by.iter().map(|&by| part(by)));
        let index = self.rows.get_index_of(&self.key[..]);
        if index.is_none() && self.rows.len() >= MOST_ROWS {
            job.has_too_many_rows.store(true, Ordering::Relaxed);
            return None;
        }
        let index =
            index.unwrap_or_else(|| self.rows.insert_full(self.key[..].into(), R::default()).0);
        Some(&mut self.rows[index])
    }

    /// The tallies of a job's processes as one.
    pub fn merged(by: &[By], each: impl IntoIterator<Item = Tally<R>>) -> Tally<R> {
        let mut all = Tally::<R>::new(by);
        let rank = by.iter().position(|&by| by == By::Rank);
        for (process, tally) in each.into_iter().enumerate() {
            for (mut key, row) in tally.rows {
                if let Some(rank) = rank {
                    key[rank] = Part::Process(process);
                }
                all.rows.entry(key).or_default().merge(row);
            }
        }
        all
    }
}
