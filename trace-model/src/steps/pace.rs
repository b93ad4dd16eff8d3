//! The times of a run's steps, by kind, in memory that does not grow with the run.

use std::collections::VecDeque;
use std::hash::Hash;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::distribution::{Distribution, Precision};

/// Steps are alike if each has no more than this share of kernels that the other lacks.
const MOST_FOREIGN: f64 = 0.1;
const MOST_KINDS: usize = 16;
/// The running median is of so many steps, and needs so many.
const RECENT_STEPS: usize = 64;
const FEWEST_STEPS: usize = 5;

/// What a recorder has counted, over the whole run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pace {
    /// The [key](super::Rule::key) of the rule.
    pub rule: String,
    /// The number of the last step that has begun.
    pub step: u64,
    /// The kind that took longest comes first.
    pub kinds: Vec<StepTotals>,
    /// The steps that `--on-slow-step` has kept.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub saved: Vec<SlowStep>,
}

/// Of the finished steps of one kind. The median and the 99th percentile are within 0.4%.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct StepTotals {
    pub kind: Option<String>,
    pub count: u64,
    pub total_ns: u64,
    pub min_ns: u64,
    pub median_ns: u64,
    pub p99_ns: u64,
    pub max_ns: u64,
    pub slowest_step: u64,
    /// The running median.
    pub recent_ns: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SlowStep {
    pub number: u64,
    pub time_ns: u64,
    /// The running median of its kind before it.
    pub usual_ns: u64,
}

impl SlowStep {
    pub fn factor(&self) -> f64 {
        self.time_ns as f64 / self.usual_ns.max(1) as f64
    }
}

/// Takes how many kernels each of two steps has of each sort.
pub fn run_alike<K: Eq + Hash>(one: &FxHashMap<K, u32>, other: &FxHashMap<K, u32>) -> bool {
    let fits = |one: &FxHashMap<K, u32>, other: &FxHashMap<K, u32>| {
        let foreign = one.iter().filter(|(sort, _)| !other.contains_key(sort));
        let all: f64 = one.values().copied().map(f64::from).sum();
        foreign.map(|it| f64::from(*it.1)).sum::<f64>() <= MOST_FOREIGN * all
    };
    fits(one, other) && fits(other, one)
}

/// What sets a step's kind.
#[derive(Default)]
pub(super) struct Traits {
    /// That of its own range, if it is one.
    pub family: Option<String>,
    pub has_graph: bool,
    pub kernels: FxHashMap<u64, u32>,
}

struct Kind {
    /// Of its first step.
    traits: Traits,
    times: Distribution,
    /// The time and the number.
    slowest: (u64, u64),
    recent: VecDeque<u64>,
}

#[derive(Default)]
pub(super) struct Kinds(Vec<Kind>);

impl Kinds {
    pub fn are_several(&self) -> bool {
        self.0.len() > 1
    }

    /// Returns the running median of the steps like it before it, which is one of `working_ns`.
    pub fn add(
        &mut self,
        traits: Traits,
        number: u64,
        span_ns: u64,
        working_ns: u64,
    ) -> Option<u64> {
        let is_like = |Kind { traits: known, .. }: &Kind| {
            (&known.family, known.has_graph) == (&traits.family, traits.has_graph)
                && run_alike(&known.kernels, &traits.kernels)
        };
        let like = self.0.iter().position(is_like);
        if like.is_none() && self.0.len() == MOST_KINDS {
            self.merge_the_rarest();
        }
        let kind = match like {
            Some(index) => &mut self.0[index],
            None => {
                let (times, slowest, recent) = Default::default();
                self.0.push_mut(Kind { traits, times, slowest, recent })
            }
        };
        let usual = (kind.recent.len() >= FEWEST_STEPS).then(|| kind.recent_ns());
        kind.times.add(span_ns, Precision::Rounded);
        kind.slowest = kind.slowest.max((span_ns, number));
        if kind.recent.len() == RECENT_STEPS {
            kind.recent.pop_front();
        }
        kind.recent.push_back(working_ns);
        usual
    }

    /// So that odd steps, as at a job's start, leave room for the kinds that come later.
    fn merge_the_rarest(&mut self) {
        self.0.sort_by_key(|kind| std::cmp::Reverse(kind.times.count));
        if let Some((rarest, next)) = self.0.pop().zip(self.0.last_mut()) {
            next.times.merge(rarest.times);
            next.slowest = next.slowest.max(rarest.slowest);
        }
    }

    pub fn totals(&mut self) -> Vec<StepTotals> {
        let is_mixed =
            self.0.iter().any(|kind| kind.traits.has_graph != self.0[0].traits.has_graph);
        let totals = |kind: &mut Kind| {
            let figures = kind.times.figures();
            let by_launch = if kind.traits.has_graph { "graph replays" } else { "eager launches" };
            StepTotals {
                kind: kind.traits.family.clone().or_else(|| is_mixed.then(|| by_launch.into())),
                count: kind.times.count,
                total_ns: kind.times.total,
                min_ns: figures.min.unwrap_or(0),
                median_ns: figures.median.unwrap_or(0),
                p99_ns: figures.p99.unwrap_or(0),
                max_ns: kind.slowest.0,
                slowest_step: kind.slowest.1,
                recent_ns: kind.recent_ns(),
            }
        };
        let mut all = Vec::from_iter(self.0.iter_mut().map(totals));
        all.sort_by_key(|kind| std::cmp::Reverse(kind.total_ns));
        all
    }
}

impl Kind {
    fn recent_ns(&self) -> u64 {
        let mut times = Vec::from(self.recent.clone());
        *times.select_nth_unstable(self.recent.len() / 2).1
    }
}
