//! The steps of a process, and how long each took.

pub(super) mod rule;
pub(super) mod survey;

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;
use trace_model::{ProcessInfo, UNFINISHED};

use self::rule::Rule;
use super::job::allowance;
use super::labels::Label;
use super::meaning::Activity;
use super::noise::median;
use super::scene::Needs;
use super::scope::passes;
use super::{Filter, Input, Job, Scope, Source};
use crate::Error;

/// How many steps the processes of a job keep between them. Each keeps its latest.
const KEPT_STEPS: usize = 2 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    /// From its name, or else counted from 0. It rises from step to step.
    pub number: u64,
    pub thread: u64,
    pub start_ns: u64,
    /// Of its span, or [`UNFINISHED`].
    pub end_ns: u64,
    /// The first start and the last end of the work that it launched.
    pub work_ns: Option<(u64, u64)>,
    pub kernels: u64,
    /// The plain sum of its kernels, and of graphs recorded whole.
    pub kernel_ns: u64,
    /// What it added to the run. `None` if it is unfinished, a stub or not asked for.
    pub time_ns: Option<u64>,
    /// Steps are compared only with those of their kind.
    pub(crate) kind: Option<Label>,
}

impl Step {
    fn open(thread: u64, start_ns: u64) -> Step {
        Step {
            number: 0,
            thread,
            start_ns,
            end_ns: UNFINISHED,
            work_ns: None,
            kernels: 0,
            kernel_ns: 0,
            time_ns: None,
            kind: None,
        }
    }

    fn is_wanted(&self, filter: &Filter, times: &RangeInclusive<u64>) -> bool {
        times.contains(&self.start_ns) && passes(&filter.steps, || Some(self.number))
    }

    pub fn is_finished(&self) -> bool {
        self.end_ns != UNFINISHED
    }

    pub fn span_ns(&self) -> u64 {
        self.end_ns.saturating_sub(self.start_ns)
    }

    /// When both its span and its work had ended.
    pub fn done_ns(&self) -> u64 {
        self.work_ns.map_or(self.end_ns, |(_, end)| end.max(self.end_ns))
    }
}

/// The steps of one process. Of a very long run, the latest 262,144 or fewer.
pub fn steps(source: &dyn Source, step: Option<regex_lite::Regex>) -> Result<Vec<Step>, Error> {
    let scope = Scope { step, ..Scope::default() };
    let read =
        Job::new(&scope).each(Input::Open(vec![source]), |scan| scan.run(Needs::Steps, |_| ()))?;
    Ok(read.processes.iter().flat_map(|process| process.steps.all()).copied().collect())
}

/// Counts from the first step of a process, kept or not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StepId(u32);

pub struct Steps {
    pub rule: Rule,
    /// How many beats of the rule's cycle there have been.
    beats: usize,
    kept: VecDeque<Step>,
    most: usize,
    dropped: u32,
    /// Those of them that were asked for.
    dropped_by_kind: FxHashMap<Option<Label>, u64>,
    first_number: u64,
    /// Whether the device runs so far behind the host that spans say little of a step's cost.
    pub paced_by_device: bool,
}

impl Steps {
    pub fn new(info: &ProcessInfo) -> Steps {
        let most = allowance(KEPT_STEPS, info);
        Steps {
            rule: Rule::None,
            beats: 0,
            kept: VecDeque::new(),
            most,
            dropped: 0,
            dropped_by_kind: FxHashMap::default(),
            first_number: 0,
            paced_by_device: false,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.kept.is_empty()
    }

    pub fn all(&self) -> impl Iterator<Item = &Step> {
        self.kept.iter()
    }

    /// The steps that count, each with its time.
    pub fn timed(&self) -> impl Iterator<Item = (StepId, &Step, u64)> {
        let ids = (self.dropped..).map(StepId);
        ids.zip(&self.kept).filter_map(|(id, step)| Some((id, step, step.time_ns?)))
    }

    /// The steps that count, by kind. The kind that took longest comes first.
    pub fn kinds(&self) -> Vec<Vec<(StepId, &Step, u64)>> {
        let mut timed = Vec::from_iter(self.timed());
        timed.sort_by_key(|(_, step, _)| step.kind);
        let mut kinds =
            Vec::from_iter(timed.chunk_by(|a, b| a.1.kind == b.1.kind).map(<[_]>::to_vec));
        kinds.sort_by_cached_key(|steps| {
            (std::cmp::Reverse(steps.iter().map(|it| u128::from(it.2)).sum::<u128>()), steps[0].0)
        });
        kinds
    }

    pub fn are_expected(&self) -> bool {
        self.rule != Rule::None
    }

    /// The sum of the spans of the steps that count, if there are any.
    pub fn spans_ns(&self) -> Option<u64> {
        self.timed().map(|(_, step, _)| step.span_ns()).reduce(u64::saturating_add)
    }

    /// How many steps of a kind an analysis has added up, given how many of those kept count.
    pub fn added_up(&self, kind: Option<Label>, counted: usize) -> u64 {
        counted as u64 + self.dropped_by_kind.get(&kind).copied().unwrap_or(0)
    }

    pub fn has_had(&self, numbers: &[RangeInclusive<u64>]) -> bool {
        let had = |range: &RangeInclusive<u64>, last: &Step| {
            *range.start() <= last.number && *range.end() >= self.first_number
        };
        self.kept.back().is_some_and(|last| numbers.iter().any(|range| had(range, last)))
    }

    pub fn warning(&self) -> Option<String> {
        let (kept, dropped) = (self.kept.len(), self.dropped);
        (dropped > 0).then(|| {
            format!(
                "figures of steps are of the last {kept}; --to reaches the {dropped} before them"
            )
        })
    }

    #[inline]
    pub fn get(&self, id: StepId) -> Option<&Step> {
        self.kept.get(id.0.checked_sub(self.dropped)? as usize)
    }

    pub fn number(&self, id: Option<StepId>) -> Option<u64> {
        Some(self.get(id?)?.number)
    }

    /// The step that the host was in at `time`.
    #[inline]
    pub fn at(&self, time: u64) -> Option<StepId> {
        let has_begun = |step: &Step| step.start_ns <= time;
        // Most questions are about the latest steps.
        let recent = self.kept.iter().rev().take(4).position(has_begun);
        let begun = recent
            .map_or_else(|| self.kept.partition_point(has_begun), |back| self.kept.len() - back);
        let index = begun.checked_sub(1)?;
        (time <= self.kept[index].end_ns).then_some(StepId(self.dropped + index as u32))
    }

    pub(super) fn trim(&mut self, filter: &Filter, times: &RangeInclusive<u64>) {
        let excess = self.kept.len().saturating_sub(self.most);
        for step in self.kept.drain(..excess).filter(|step| step.is_wanted(filter, times)) {
            *self.dropped_by_kind.entry(step.kind).or_default() += 1;
        }
        self.dropped += excess as u32;
    }

    /// Takes a step that may be known already. One inside another is no step.
    fn note(&mut self, mut step: Step) {
        match self.kept.back_mut() {
            Some(last)
                if !last.is_finished()
                    && (last.start_ns, last.thread) == (step.start_ns, step.thread) =>
            {
                last.end_ns = step.end_ns;
                return;
            }
            Some(last) if step.start_ns <= last.start_ns || step.start_ns < last.end_ns => return,
            Some(last) => step.number = step.number.max(last.number.saturating_add(1)),
            None => self.first_number = step.number,
        }
        self.kept.push_back(step);
    }

    /// Ends the last step of a cycle, and begins the next.
    fn turn(&mut self, thread: u64, time: u64) {
        if let Some(last) = self.kept.back_mut().filter(|last| last.start_ns < time) {
            last.end_ns = time;
        }
        self.note(Step::open(thread, time));
    }

    pub(super) fn add_work(&mut self, id: StepId, start: u64, length: u64, activity: Activity) {
        let step = &mut self.kept[(id.0 - self.dropped) as usize];
        let (first, last) = step.work_ns.unwrap_or((start, start));
        step.work_ns = Some((first.min(start), last.max(start + length)));
        step.kernels += u64::from(activity.is_kernel());
        if activity != Activity::Transfer {
            step.kernel_ns = step.kernel_ns.saturating_add(length);
        }
    }

    /// Gives each step that counts its time.
    pub(super) fn finish(&mut self, filter: &Filter, times: &RangeInclusive<u64>) {
        let mut counted = self.kept.iter().take_while(|step| step.is_finished()).count();
        // A profiler that stops just after a step began leaves a stub.
        if let [.., before, last] = &self.kept.make_contiguous()[..counted] {
            let is_short = last.span_ns() < before.span_ns() / 10 && last.kind == before.kind;
            counted -= usize::from(is_short && last.kernels <= before.kernels / 10);
        }
        let steps = &mut self.kept.make_contiguous()[..counted];

        let first_start = |step: &Step| step.work_ns.map_or(step.start_ns, |(start, _)| start);
        let mut reached = steps.first().map_or(0, first_start);
        let paces: Vec<u64> = (steps.iter())
            .map(|step| {
                let pace = step.done_ns().saturating_sub(reached.max(step.start_ns));
                reached = reached.max(step.done_ns());
                pace
            })
            .collect();
        let lag = median(steps.iter().map(|step| step.done_ns() - step.end_ns).collect());
        self.paced_by_device = lag > median(paces.clone()).map(|pace| pace / 2);
        for (step, pace) in steps.iter_mut().zip(paces) {
            step.time_ns = step
                .is_wanted(filter, times)
                .then(|| if self.paced_by_device { pace } else { step.span_ns() });
        }
    }
}
