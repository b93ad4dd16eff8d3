//! The steps of a process, and how long each took.

pub(crate) mod kinds;

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;
use trace_model::conventions::Meaning;
use trace_model::steps::{self, Cutter, Family, Rule};
use trace_model::tree::Window;
use trace_model::{Dictionary, ProcessInfo, SpanKind, UNFINISHED};

use self::kinds::{Cluster, Feature, Kinds};
use super::job::allowance;
use super::labels::Label;
use super::meaning::{Activity, Task};
use super::noise::median;
use super::scene::Needs;
use super::scope::passes;
use super::{Filter, Input, Job, Scope, Source};
use crate::Error;
use crate::wording::short_name;

/// How many steps the processes of a job keep between them. Each keeps its latest.
const KEPT_STEPS: usize = 2 << 20;
/// A step's kind is settled once the GPU is so many steps further, or the host so many.
const GPU_LEAD: u32 = 8;
const HOST_LEAD: u32 = 2048;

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
    cluster: Option<Cluster>,
    is_marked: bool,
    /// Whether an operator or a range began in it. Known only for the last step.
    has_spans: bool,
}

impl Step {
    /// For a Chrome trace, if it is finished and has no mark there already.
    pub(crate) fn inferred(&self) -> Option<steps::Step> {
        let &Step { number, thread, start_ns, end_ns, .. } = self;
        (self.is_finished() && !self.is_marked).then_some(steps::Step {
            number,
            thread,
            start_ns,
            end_ns,
        })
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

impl StepId {
    pub fn is_first(self) -> bool {
        self.0 == 0
    }
}

#[derive(Default)]
pub struct Steps {
    cutter: Cutter,
    /// The recorder's, for the next window.
    given: Vec<steps::Step>,
    /// When each pause began, in order.
    pauses: Vec<u64>,
    kept: VecDeque<Step>,
    most: usize,
    dropped: u32,
    /// Those of them that were asked for.
    dropped_by_cluster: FxHashMap<Cluster, u64>,
    first_number: u64,
    kinds: Kinds,
    /// All work that starts before this has been in a window.
    horizon: u64,
    /// When each stream first ran a step's work, and when the last ended what came before.
    begun_streams: FxHashMap<(u32, u32), u64>,
    backlog_end: u64,
    /// Whether the device runs so far behind the host that spans say little of a step's cost.
    pub paced_by_device: bool,
}

impl Steps {
    pub fn new(info: &ProcessInfo) -> Steps {
        let pauses = info.gaps.iter().filter(|gap| gap.is_pause()).map(|gap| gap.from_ns).collect();
        Steps { most: allowance(KEPT_STEPS, info), pauses, ..Steps::default() }
    }

    pub(super) fn follow(&mut self, rule: Rule) {
        self.cutter = Cutter::new(rule);
    }

    pub(super) fn give(&mut self, steps: impl Iterator<Item = steps::Step>) {
        self.given.extend(steps);
    }

    pub fn rule(&self) -> &Rule {
        self.cutter.rule()
    }

    /// For people, after "steps are".
    pub fn found_by(&self) -> String {
        self.rule().describe(|name| format!("`{}`", short_name(name, 40)))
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
        *self.rule() != Rule::None
    }

    /// The sum of the spans of the steps that count, if there are any.
    pub fn spans_ns(&self) -> Option<u64> {
        self.timed().map(|(_, step, _)| step.span_ns()).reduce(u64::saturating_add)
    }

    /// How many steps of a kind an analysis has added up, given how many of those kept count.
    pub fn added_up(&self, kind: Option<Label>, counted: usize) -> u64 {
        let dropped =
            self.dropped_by_cluster.iter().filter(|(cluster, _)| self.kind_of(**cluster) == kind);
        counted as u64 + dropped.map(|(_, count)| count).sum::<u64>()
    }

    /// The steps that a step is like, once all that tells has come.
    pub fn cluster(&self, id: StepId) -> Option<Cluster> {
        self.get(id)?.cluster
    }

    /// Known only at the end of the run.
    pub fn kind_of(&self, cluster: Cluster) -> Option<Label> {
        self.kinds.name(cluster)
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
        (time < self.kept[index].end_ns).then_some(StepId(self.dropped + index as u32))
    }

    /// Forgets the oldest of too many, and adds the steps of a window.
    pub(super) fn window(
        &mut self,
        job: &Job,
        dictionary: &Dictionary,
        window: &Window,
        times: &RangeInclusive<u64>,
    ) {
        let excess = self.kept.len().saturating_sub(self.most);
        let passed = self.kept.partition_point(|step| step.start_ns < self.horizon) as u32;
        self.settle(self.dropped + passed.saturating_sub(HOST_LEAD).max(excess as u32));
        self.horizon = window.device_horizon();
        for step in
            self.kept.drain(..excess).filter(|step| step.is_wanted(&job.scope.filter, times))
        {
            *self.dropped_by_cluster.entry(step.cluster.expect("it is settled")).or_default() += 1;
        }
        self.dropped += excess as u32;

        let matches = |name: &str| job.scope.step.as_ref().is_some_and(|step| step.is_match(name));
        let pattern = job.scope.step.is_some().then_some(&matches as _);
        let is_marks = *self.rule() == Rule::Marks;
        for (found, name) in self
            .given
            .drain(..)
            .map(|step| (step, None))
            .chain(self.cutter.window(dictionary, window, pattern))
        {
            let steps::Step { number, thread, start_ns, end_ns } = found;
            match self.kept.back_mut() {
                Some(last) if last.start_ns == start_ns => {
                    last.end_ns = end_ns;
                    continue;
                }
                Some(_) => {}
                None => self.first_number = number,
            }
            let range = name
                .filter(|_| !is_marks)
                .map(|name| Meaning::of(&dictionary[name], SpanKind::UserDefined));
            self.kept.push_back(Step {
                number,
                thread,
                start_ns,
                end_ns,
                work_ns: None,
                kernels: 0,
                kernel_ns: 0,
                time_ns: None,
                kind: range.map(|range| job.labels.of(&Family::of(&range).0)),
                cluster: None,
                has_spans: false,
                is_marked: is_marks
                    || range.is_some_and(|range| range.kind == SpanKind::ProfileStep),
            });
        }
    }

    /// Takes the starts of a window's operators and ranges.
    pub(super) fn add_spans(&mut self, mut starts: impl Iterator<Item = u64>) {
        if let Some(last) = self.kept.back_mut().filter(|last| !last.has_spans) {
            last.has_spans = starts.any(|start| (last.start_ns..last.end_ns).contains(&start));
        }
    }

    fn end(&self) -> u32 {
        self.dropped + self.kept.len() as u32
    }

    /// Gives the steps before this one their clusters.
    fn settle(&mut self, end: u32) {
        for index in self.kinds.settled()..end {
            let step = &mut self.kept[(index - self.dropped) as usize];
            step.cluster = Some(self.kinds.settle(step.kind));
        }
    }

    #[inline]
    pub(super) fn add_work(&mut self, id: Option<StepId>, start: u64, length: u64, task: &Task) {
        let stream = (task.device, task.stream);
        let Some(id) = id else {
            if self.kinds.settled() == 0
                && self.begun_streams.get(&stream).is_none_or(|&begun| start < begun)
            {
                self.backlog_end = self.backlog_end.max(start + length);
            }
            return;
        };
        if self.kinds.settled() == 0 {
            let begun = self.begun_streams.entry(stream).or_insert(start);
            *begun = start.min(*begun);
        }
        let step = &mut self.kept[(id.0 - self.dropped) as usize];
        let (first, last) = step.work_ns.unwrap_or((start, start));
        step.work_ns = Some((first.min(start), last.max(start + length)));
        step.kernels += u64::from(task.activity.is_kernel());
        if task.activity != Activity::Transfer {
            step.kernel_ns = step.kernel_ns.saturating_add(length);
        }
    }

    #[inline]
    pub(super) fn add_kernel(&mut self, id: StepId, start: u64, feature: Feature) {
        // A graph's kernels can come in a later window than work that ran after them.
        if start < self.horizon {
            self.settle(id.0.saturating_sub(GPU_LEAD));
        }
        self.kinds.add(id.0, feature);
    }

    /// Gives each step its kind, and each that counts its time.
    pub(super) fn finish(&mut self, job: &Job, times: &RangeInclusive<u64>) {
        let filter = &job.scope.filter;
        self.settle(self.end());
        self.kinds.name_all(&job.labels);
        for step in &mut self.kept {
            step.kind = step.cluster.and_then(|cluster| self.kinds.name(cluster));
        }
        let mut counted = self.kept.iter().take_while(|step| step.is_finished()).count();
        // A profiler that stops just after a step began leaves a stub.
        if let [.., before, last] = &self.kept.make_contiguous()[..counted] {
            let is_short = last.span_ns() < before.span_ns() / 10 && last.kind == before.kind;
            let is_empty = match before.kernels {
                0 => last.kernels == 0 && !last.has_spans,
                kernels => last.kernels <= kernels / 10,
            };
            counted -= usize::from(is_short && is_empty);
        }
        let steps = &mut self.kept.make_contiguous()[..counted];

        // The first step's own time begins once the GPU is done with what was launched before it.
        let own_start = |step: &Step| match step.work_ns {
            Some((_, end)) if (step.start_ns..end).contains(&self.backlog_end) => self.backlog_end,
            Some((start, _)) => start,
            None => step.start_ns,
        };
        let mut reached = steps.first().map_or(0, own_start);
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
            let next_pause =
                self.pauses.get(self.pauses.partition_point(|&time| time <= step.start_ns));
            step.time_ns = (step.is_wanted(filter, times)
                && next_pause.is_none_or(|&time| time >= step.end_ns))
            .then(|| if self.paced_by_device { pace } else { step.span_ns() });
        }
    }
}
