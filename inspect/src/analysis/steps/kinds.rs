//! Sorts steps by what they run, so that each is compared only with its like.
//!
//! Times play no part in that, as a step that is merely slow must stay with its kind.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use trace_model::steps::run_alike;

use crate::analysis::labels::{Label, Labels};
use crate::wording::short_name;

/// Fewer steps are odd ones of the usual kind, and no kind of their own.
const FEWEST_STEPS: u64 = 3;
const MOST_CLUSTERS: usize = 32;

/// What tells one kernel's place in a step from another's.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Feature {
    /// The family of the range that launched it.
    pub range: Option<Label>,
    pub in_graph: bool,
    pub kernel: Label,
    pub says_prefill: bool,
}

/// Some steps that are alike. A kind has one or more of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cluster(u32);

/// How many kernels a step has with each feature.
#[derive(Default)]
struct Profile(FxHashMap<Feature, u32>);

struct Alike {
    /// That of the steps' own range.
    family: Option<Label>,
    /// Of the first.
    profile: Profile,
    steps: u64,
    name: Option<Label>,
}

#[derive(Default)]
pub struct Kinds {
    settled: u32,
    /// Of the steps after those.
    open: VecDeque<Profile>,
    clusters: Vec<Alike>,
    by_family: FxHashMap<Option<Label>, Vec<usize>>,
}

impl Profile {
    fn says_prefill(&self) -> bool {
        self.0.keys().any(|feature| feature.says_prefill)
    }

    fn has_graph(&self) -> bool {
        self.0.keys().any(|feature| feature.in_graph)
    }

    fn is_plainly_unlike(&self, other: &Profile) -> bool {
        (self.says_prefill(), self.has_graph()) != (other.says_prefill(), other.has_graph())
    }

    fn is_like(&self, other: &Profile) -> bool {
        !self.is_plainly_unlike(other) && run_alike(&self.0, &other.0)
    }

    /// The name that it has most of, and `other` none.
    fn own(
        &self,
        other: &Profile,
        name: fn(&Feature) -> Option<Label>,
        labels: &Labels,
    ) -> Option<String> {
        let mut counts = FxHashMap::<Label, u64>::default();
        for (label, &count) in
            self.0.iter().filter_map(|(feature, count)| Some((name(feature)?, count)))
        {
            *counts.entry(label).or_default() += u64::from(count);
        }
        other.0.keys().filter_map(name).for_each(|label| _ = counts.remove(&label));
        let (_, name) =
            counts.into_iter().map(|(label, count)| (count, labels.text(label))).max()?;
        Some(short_name(name.rsplit("::").next()?, 40))
    }

    fn name_beside(&self, other: &Profile, labels: &Labels) -> String {
        let by_word = (self.says_prefill() && !other.says_prefill()).then(|| "prefill".to_owned());
        let by_launch = if self.has_graph() { "graph replays" } else { "eager launches" };
        by_word
            .or_else(|| self.own(other, |feature| feature.range, labels))
            .or_else(|| self.0.is_empty().then(|| "no kernels".to_owned()))
            .or_else(|| (self.has_graph() != other.has_graph()).then(|| by_launch.to_owned()))
            .or_else(|| self.own(other, |feature| Some(feature.kernel), labels))
            .unwrap_or_else(|| "the rest".to_owned())
    }
}

impl Kinds {
    /// How many steps have their clusters.
    pub fn settled(&self) -> u32 {
        self.settled
    }

    #[inline]
    pub fn add(&mut self, step: u32, feature: Feature) {
        let Some(index) = step.checked_sub(self.settled).map(|index| index as usize) else {
            return;
        };
        if index >= self.open.len() {
            self.open.resize_with(index + 1, Profile::default);
        }
        let count = self.open[index].0.entry(feature).or_default();
        *count = count.saturating_add(1);
    }

    /// Takes the next step, which is a range of this `family` if it is one at all.
    pub fn settle(&mut self, family: Option<Label>) -> Cluster {
        let profile = self.open.pop_front().unwrap_or_default();
        self.settled += 1;
        let known = self.by_family.entry(family).or_default();
        let like =
            known.iter().copied().find(|&index| self.clusters[index].profile.is_like(&profile));
        let largest = || known.iter().copied().max_by_key(|&index| self.clusters[index].steps);
        let index = like
            .or_else(|| largest().filter(|_| known.len() >= MOST_CLUSTERS))
            .unwrap_or_else(|| {
                known.push(self.clusters.len());
                self.clusters.push(Alike { family, profile, steps: 0, name: family });
                self.clusters.len() - 1
            });
        self.clusters[index].steps += 1;
        Cluster(index as u32)
    }

    /// Makes kinds of the clusters, once there are no more steps.
    pub fn name_all(&mut self, labels: &Labels) {
        self.open = VecDeque::new();
        for known in self.by_family.values_mut() {
            known.sort_by_key(|&index| std::cmp::Reverse(self.clusters[index].steps));
            let usual = &self.clusters[known[0]];
            let stands_apart = |it: &Alike| {
                it.steps >= FEWEST_STEPS
                    || !it.profile.0.is_empty() && it.profile.is_plainly_unlike(&usual.profile)
            };
            let Some(second) =
                known[1..].iter().map(|&index| &self.clusters[index]).find(|it| stands_apart(it))
            else {
                continue;
            };
            let name = |one: &Alike, other: &Alike| {
                let name = one.profile.name_beside(&other.profile, labels);
                labels.of(&one
                    .family
                    .map_or(name.clone(), |family| format!("{} ({name})", labels.text(family))))
            };
            let names = Vec::from_iter(known.iter().map(|&index| match &self.clusters[index] {
                apart if index != known[0] && stands_apart(apart) => name(apart, usual),
                _ => name(usual, second),
            }));
            known
                .iter()
                .zip(names)
                .for_each(|(&index, name)| self.clusters[index].name = Some(name));
        }
        self.clusters.iter_mut().for_each(|cluster| cluster.profile = Profile::default());
    }

    pub fn name(&self, cluster: Cluster) -> Option<Label> {
        self.clusters[cluster.0 as usize].name
    }
}
