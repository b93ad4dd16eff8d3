//! One of the two runs, in terms that do not depend on its length or its producer.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use trace_model::Detail;

use super::Measure;
use super::names::canonical;
use crate::analysis::labels::{Label, Labels};
use crate::analysis::meaning::Role;
use crate::analysis::noise::median;
use crate::analysis::rollup::{Rollup, length};
use crate::analysis::scene::{Needs, Scene};
use crate::analysis::steps::kinds::Cluster;
use crate::analysis::steps::{StepId, Steps};
use crate::analysis::tally::{Merge, WantedNames, merging};
use crate::analysis::{Digest, Input, Job, Refusal, Scope};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Sort {
    Kernel,
    Copy,
    Operator,
    Range,
}

impl Sort {
    pub fn key(self) -> &'static str {
        ["kernel", "copy", "operator", "range"][self as usize]
    }
}

merging! {
    #[derive(Clone, Copy)]
    pub struct Times {
        pub count: u64,
        /// An operator's leaves out the operators in it.
        pub own_ns: u64,
        /// Of the work that a span launched.
        pub gpu_ns: u64,
    }
}

/// A time for each [`Measure`].
type Measured = [u64; 4];

pub struct Side {
    /// The kind that took longest comes first.
    pub kinds: Vec<StepKind>,
    /// The whole run, as if it were one step.
    pub whole: StepKind,
    pub step_rule: Option<String>,
    pub warnings: Vec<String>,
}

#[derive(Default)]
pub struct StepKind {
    pub name: Option<Arc<str>>,
    /// Ranks move in step, so each step counts once, with its median over the processes.
    pub steps: Vec<Measured>,
    /// How many steps `by_name` adds up, over all processes.
    pub count: u64,
    /// By the canonical name.
    pub by_name: BTreeMap<(Sort, String), (Arc<str>, Times)>,
}

#[derive(Default)]
struct Fold {
    /// With no cluster for what lies outside the steps that count.
    by_name: FxHashMap<(Option<Cluster>, Sort, Label), Times>,
    /// Until each step's cluster is known.
    unsettled: BTreeMap<Option<StepId>, FxHashMap<(Sort, Label), Times>>,
    by_step: FxHashMap<Option<StepId>, Measured>,
    rollups: [Rollup; 2],
    wanted: WantedNames,
}

impl Side {
    pub fn read(input: Input, scope: &Scope) -> Result<Side, Refusal> {
        let job = Job::new(scope);
        let mut digests = job.answer(input, |scan| {
            let mut fold = Fold::default();
            scan.run(Needs::Steps, |scene| fold.window(scene))?;
            fold.settle(scan.steps(), true);
            Ok(fold)
        })?;
        digests.warn_of_lacks();
        // Helper processes without work would water down the means.
        let has_work =
            |process: &Digest<Fold>| process.found.by_name.keys().any(|key| key.1 == Sort::Kernel);
        if digests.processes.iter().any(has_work) {
            digests.processes.retain(has_work);
        }

        let mut kinds = BTreeMap::<Option<Label>, (StepKind, BTreeMap<u64, Vec<Measured>>)>::new();
        let (mut whole, mut wholes) = (StepKind::default(), Vec::new());
        for Digest { steps, found, .. } in &digests.processes {
            for alike in steps.kinds() {
                let label = alike[0].1.kind;
                let (kind, by_number) = kinds.entry(label).or_default();
                kind.name = label.map(|label| job.labels.text(label));
                kind.count += steps.added_up(label, alike.len());
                kind.add(found, &job.labels, |cluster| {
                    cluster.is_some_and(|it| steps.kind_of(it) == label)
                });
                for (id, step, time) in alike {
                    let mut measured = found.by_step.get(&Some(id)).copied().unwrap_or_default();
                    measured[Measure::Step as usize] = time;
                    by_number.entry(step.number).or_default().push(measured);
                }
            }
            whole.count += 1;
            whole.add(found, &job.labels, |_| true);
            wholes.push(std::array::from_fn(|index| {
                found.by_step.values().fold(0, |sum: u64, it| sum.saturating_add(it[index]))
            }));
        }
        whole.steps = vec![medians(&wholes)];
        let mut kinds = Vec::from_iter(kinds.into_values().map(|(kind, by_number)| StepKind {
            steps: by_number.values().map(|processes| medians(processes)).collect(),
            ..kind
        }));
        kinds.sort_by_cached_key(|kind| {
            std::cmp::Reverse(kind.steps.iter().map(|it| u128::from(it[0])).sum::<u128>())
        });
        Ok(Side { kinds, whole, step_rule: digests.step_rule(), warnings: digests.warnings })
    }
}

fn medians(all: &[Measured]) -> Measured {
    std::array::from_fn(|index| median(all.iter().map(|it| it[index]).collect()).unwrap_or(0))
}

impl StepKind {
    fn add(&mut self, fold: &Fold, labels: &Labels, counts: impl Fn(Option<Cluster>) -> bool) {
        for (&(_, sort, label), &times) in fold.by_name.iter().filter(|(key, _)| counts(key.0)) {
            let name = labels.text(label);
            let key = if sort == Sort::Kernel { canonical(&name) } else { name.to_string() };
            let (shown, sum) =
                self.by_name.entry((sort, key)).or_insert((name.clone(), Times::default()));
            *shown = name.min(shown.clone());
            sum.merge(times);
        }
    }
}

impl Fold {
    fn window(&mut self, scene: &Scene) {
        let mut copies = FxHashMap::default();
        for run in scene.runs() {
            // Producers agree on the direction of a copy, and not on its name.
            let mut copy = |name: &'static str| {
                (Sort::Copy, *copies.entry(name).or_insert_with(|| scene.job.labels.of(name)))
            };
            let (sort, label) = match scene.dictionary[scene.events.device[run.row].work].detail {
                Detail::Memcpy(memcpy) => copy(memcpy.kind.label()),
                Detail::Memset(_) => copy("memset"),
                _ => (Sort::Kernel, run.task.label),
            };
            if self.wanted.has(scene.job, label) {
                let (step, times) =
                    (scene.step_of(run.row), Times { count: 1, own_ns: run.length(), gpu_ns: 0 });
                self.unsettled
                    .entry(step)
                    .or_default()
                    .entry((sort, label))
                    .or_default()
                    .merge(times);
                if sort == Sort::Kernel {
                    self.by_step.entry(step).or_default()[Measure::Kernels as usize]
                        .merge(run.length());
                }
            }
        }
        self.spans(scene, Measure::Ops, Role::is_telling_operator);
        self.spans(scene, Measure::Ranges, Role::is_plain_range);
        // The last window's steps are settled once it is known which of them count.
        if scene.window.times().end != u64::MAX {
            self.settle(scene.steps(), false);
        }
    }

    fn settle(&mut self, steps: &Steps, is_over: bool) {
        while let Some(first) = self.unsettled.first_entry() {
            let known = first.key().and_then(|id| Some((steps.get(id)?, steps.cluster(id))));
            let cluster = match known {
                Some((_, None)) => return,
                Some((step, cluster)) => cluster.filter(|_| !is_over || step.time_ns.is_some()),
                None => None,
            };
            for ((sort, label), times) in first.remove() {
                self.by_name.entry((cluster, sort, label)).or_default().merge(times);
            }
        }
    }

    fn spans(&mut self, scene: &Scene, measure: Measure, counts: fn(&Role) -> bool) {
        let is_wanted = |role: &Role| counts(role) && self.wanted.has(scene.job, role.label);
        let wanted = Vec::from_iter(scene.roles.iter().map(is_wanted));
        let outermost = scene.outermost(|row| wanted[row]);
        let is_operator = measure == Measure::Ops;
        self.rollups[usize::from(is_operator)].window(
            scene,
            |row| counts(&scene.roles[row]),
            |row, below| {
                let span = scene.window.span(row);
                let Some(length) = length(span)
                    .filter(|_| wanted[row] && scene.wants_host(span.thread, span.start))
                else {
                    return;
                };
                let (sort, own_ns, gpu_ns) = match is_operator {
                    true => {
                        (Sort::Operator, length.saturating_sub(below.nested_ns), below.self_gpu_ns)
                    }
                    false => (Sort::Range, length, below.gpu_ns),
                };
                let step = scene.steps().at(span.start);
                let key = (sort, scene.roles[row].family);
                self.unsettled.entry(step).or_default().entry(key).or_default().merge(Times {
                    count: 1,
                    own_ns,
                    gpu_ns,
                });
                if outermost[row] == Some(row as u32) {
                    self.by_step.entry(step).or_default()[measure as usize].merge(length);
                }
            },
        );
    }
}
