//! What makes a step.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use crate::conventions::{Meaning, without_numbers};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Rule {
    #[default]
    None,
    /// The spans whose names match a pattern.
    Pattern,
    /// The spans that a profiler marked as steps.
    Marks,
    /// Those that the recorder has listed on a tape that has only parts of its run.
    Recorded,
    /// The ranges of these families, each of which is a kind of step.
    Ranges { thread: u64, families: Vec<Family> },
    /// From each start of a range to the next.
    RangeStarts { thread: u64, family: Family },
    /// From one beat to the one `period` later. Beat number `first` is the first cut, and a step
    /// that ends there begins at `from_ns`.
    Cycle { beat: Beat, thread: u64, period: usize, first: usize, from_ns: Option<u64> },
    /// Up to the first wait after a graph launch, or after `bulk` other launches.
    Serving { thread: u64, bulk: usize },
}

/// The name of some ranges, without its numbers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Family(pub String);

impl Family {
    pub fn of(range: &Meaning) -> Family {
        Family(without_numbers(range.bare))
    }

    pub(super) fn id(&self) -> u64 {
        FxBuildHasher.hash_one(&self.0)
    }
}

/// Something that a loop does at one point of each turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Beat {
    OptimizerEnd,
    WaitEnd,
    GraphLaunch,
    KernelLaunch,
}

impl Rule {
    /// Its name in JSON.
    pub fn key(&self) -> &'static str {
        match self {
            Rule::None => "none",
            Rule::Pattern => "pattern",
            Rule::Marks => "marks",
            Rule::Recorded => "recorded",
            Rule::Ranges { .. } | Rule::RangeStarts { .. } => "range",
            Rule::Cycle { beat: Beat::OptimizerEnd, .. } => "optimizer",
            Rule::Cycle { beat: Beat::WaitEnd, .. } | Rule::Serving { .. } => "waits",
            Rule::Cycle { .. } => "graph_launches",
        }
    }

    /// For people, after "steps are". `named` quotes a name.
    pub fn describe(&self, named: impl Fn(&str) -> String) -> String {
        match self {
            Rule::None => "not found".to_owned(),
            Rule::Pattern => "the spans that --step names".to_owned(),
            Rule::Marks => "the profiler's marks".to_owned(),
            Rule::Recorded => "those that the recorder counted".to_owned(),
            Rule::Ranges { families, .. } => {
                let names = Vec::from_iter(families.iter().map(|family| named(&family.0)));
                format!("the repeating range {}", names.join(" or "))
            }
            Rule::RangeStarts { family, .. } => {
                format!("cut at each start of {}", named(&family.0))
            }
            Rule::Serving { .. } => {
                "cut at the wait after each graph or run of launches".to_owned()
            }
            Rule::Cycle { beat, period, .. } => {
                let beat = match beat {
                    Beat::OptimizerEnd => "optimizer step",
                    Beat::WaitEnd => "wait for the GPU",
                    Beat::GraphLaunch | Beat::KernelLaunch => "graph launch",
                };
                match period {
                    1 => format!("cut at each {beat}"),
                    _ => format!("cut at one {beat} in {period}"),
                }
            }
        }
    }

    /// Tuning kernels and capturing graphs are loops too, and can outlast a survey.
    pub fn may_be_of_start_up(&self) -> bool {
        self.rank() > 1
    }

    /// Whether it can count steps while CUPTI is off.
    pub fn needs_only_spans(&self) -> bool {
        self.rank() <= 2
    }

    pub(super) fn family_ids(&self) -> Vec<u64> {
        match self {
            Rule::Ranges { families, .. } => families.iter().map(Family::id).collect(),
            Rule::RangeStarts { family, .. } => vec![family.id()],
            _ => Vec::new(),
        }
    }

    /// The better of this rule from the start of a run, and one from a later part of it.
    pub fn or_later(self, later: Rule) -> Rule {
        let cycle = |rule: &Rule| match *rule {
            Rule::Cycle { beat, thread, period, .. } => Some((beat, thread, period)),
            _ => None,
        };
        match later {
            _ if later.rank() > self.rank() => self,
            Rule::Cycle { .. } if cycle(&later) == cycle(&self) => self,
            // Its beats were not counted from the start, so its turns may begin at any of them.
            Rule::Cycle { beat, thread, period, .. } => {
                Rule::Cycle { beat, thread, period, first: period - 1, from_ns: None }
            }
            _ => later,
        }
    }

    /// The surest sign of a step comes first.
    fn rank(&self) -> u8 {
        match self {
            Rule::Pattern | Rule::Marks | Rule::Recorded => 0,
            Rule::Cycle { beat: Beat::OptimizerEnd, .. } => 1,
            Rule::Ranges { .. } | Rule::RangeStarts { .. } => 2,
            Rule::Cycle { beat: Beat::GraphLaunch, .. } | Rule::Serving { .. } => 3,
            Rule::Cycle { .. } => 4,
            Rule::None => 5,
        }
    }

    /// Whether steps are numbered by counting them, so that reading must begin at the run's start.
    pub fn counts_from_start(&self) -> bool {
        !matches!(self, Rule::None | Rule::Marks | Rule::Recorded)
    }
}
