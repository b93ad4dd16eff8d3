//! Reads each process of a job, and hands its windows to an analysis.

use std::io::ErrorKind;
use std::ops::{ControlFlow, RangeInclusive};
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use trace_model::steps::{Rule, Step, Survey};
use trace_model::tape::{Damage, KernelTotal};
use trace_model::tree::{Bounds, Builder, Window};
use trace_model::{Dictionary, ProcessInfo, Totals};

use super::Scope;
use super::distribution::Precision;
use super::labels::{Label, Labels};
use super::meaning::KernelName;
use super::scene::{Needs, Scene, Stage};
use super::scope::passes;
use super::steps::Steps;
use super::tally::MOST_ROWS;
use crate::{ALL_TIME, Cause, Error, Keep, Recording};

/// Medians are exact in a job of up to this many events.
const EXACT_EVENTS: u64 = 8 << 20;
/// The memo of demangled names is emptied at this size.
const REMEMBERED_KERNELS: usize = 1 << 15;

/// The events of one process.
pub trait Source: Sync {
    fn info(&self) -> &ProcessInfo;

    /// Of the whole run, if that is more than the windows hold.
    fn totals(&self) -> Option<Totals> {
        None
    }

    /// The kernels of the part of the run that was deleted, if it has their totals.
    fn earlier_kernels(&self) -> Option<&[KernelTotal]> {
        None
    }

    /// Those that its recorder counted, if it has too little of the run to find them.
    fn recorded_steps(&self) -> Option<Box<dyn Iterator<Item = Step> + '_>> {
        None
    }

    fn damage(&self) -> &[Damage] {
        &[]
    }

    /// Where the last quarter of its events begins, if reading can begin there.
    fn last_quarter_ns(&self) -> Option<u64> {
        None
    }

    /// Shows `visit` at least the events that touch `times`, in the order of sealing.
    fn play(
        &self,
        times: RangeInclusive<u64>,
        visit: &mut dyn FnMut(&Dictionary, &Window) -> ControlFlow<()>,
    ) -> Result<(), Error>;
}

impl Source for Recording {
    fn info(&self) -> &ProcessInfo {
        Recording::info(self)
    }

    fn totals(&self) -> Option<Totals> {
        Recording::totals(self)
    }

    fn earlier_kernels(&self) -> Option<&[KernelTotal]> {
        self.tape().filter(|_| self.totals().is_some())?.earlier_kernels()
    }

    fn recorded_steps(&self) -> Option<Box<dyn Iterator<Item = Step> + '_>> {
        let info = Recording::info(self);
        Some(Box::new(self.tape().filter(|_| info.is_partial())?.steps(info.omitted_events > 0)?))
    }

    fn damage(&self) -> &[Damage] {
        Recording::damage(self)
    }

    fn last_quarter_ns(&self) -> Option<u64> {
        Recording::last_quarter_ns(self)
    }

    fn play(
        &self,
        times: RangeInclusive<u64>,
        visit: &mut dyn FnMut(&Dictionary, &Window) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        // Only a tape is quicker to read in part.
        let times = if self.totals().is_some() { times } else { ALL_TIME };
        let mut is_stopped = false;
        let played =
            self.try_windows::<Error>(times, Builder::without_lanes(), |dictionary, window| {
                is_stopped = visit(dictionary, window).is_break();
                let stop = || Cause::Io(ErrorKind::Interrupted.into()).at(self.path());
                if is_stopped { Err(stop()) } else { Ok(()) }
            });
        if is_stopped { Ok(()) } else { played }
    }
}

/// The processes of one job.
#[derive(Clone)]
pub enum Input<'a> {
    Paths(Vec<&'a Path>),
    Open(Vec<&'a dyn Source>),
}

impl<'a> Input<'a> {
    pub fn paths(paths: &'a [impl AsRef<Path>]) -> Input<'a> {
        Input::Paths(paths.iter().map(AsRef::as_ref).collect())
    }

    pub fn open<S: Source + 'a>(sources: impl IntoIterator<Item = &'a S>) -> Input<'a> {
        Input::Open(sources.into_iter().map(|source| source as &dyn Source).collect())
    }
}

/// Why there is no answer.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    Unreadable(#[from] Error),
    /// The question does not fit the input.
    #[error("{0}")]
    Unanswerable(String),
}

impl Refusal {
    /// Takes the numbers of the steps that there are.
    pub(crate) fn no_such_step(numbers: impl Iterator<Item = u64>) -> Refusal {
        let range = numbers.map(|it| (it, it)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        Refusal::Unanswerable(match range {
            Some((first, last)) => format!("no such step: the input has {first} to {last}"),
            None => "the input has no steps; --step REGEX names a span that is one".to_owned(),
        })
    }
}

/// `rank 3`, or `pid 1234` for a process with no rank.
pub fn process_label(rank: Option<u32>, pid: u64) -> String {
    rank.map_or_else(|| format!("pid {pid}"), |rank| format!("rank {rank}"))
}

pub(crate) struct Job<'a> {
    pub scope: &'a Scope,
    pub labels: Labels,
    /// How much of other tools' traces is read.
    keep: Mutex<Keep>,
    /// Set once an answer has more than [`MOST_ROWS`]. Reading then stops.
    pub has_too_many_rows: AtomicBool,
    kernels: Mutex<FxHashMap<Box<str>, KernelName>>,
    events: AtomicU64,
}

/// What was made of one process.
pub(crate) struct Digest<T> {
    pub info: ProcessInfo,
    pub steps: Steps,
    pub found: T,
}

impl<T> Digest<T> {
    pub fn label(&self) -> String {
        process_label(self.info.rank, self.info.pid)
    }
}

pub(crate) struct Digests<T> {
    pub processes: Vec<Digest<T>>,
    pub warnings: Vec<String>,
    pub start_ns: u64,
}

impl<'a> Job<'a> {
    pub fn new(scope: &'a Scope) -> Job<'a> {
        Job {
            scope,
            labels: Labels::default(),
            keep: Mutex::default(),
            has_too_many_rows: AtomicBool::new(false),
            kernels: Mutex::default(),
            events: AtomicU64::new(0),
        }
    }

    pub fn keep_only(&self, keep: Keep) {
        *self.keep.lock() = keep;
    }

    pub fn check_rows(&self) -> Result<(), Refusal> {
        if !self.has_too_many_rows.load(Ordering::Relaxed) {
            return Ok(());
        }
        let advice = "ask for less, with --from and --to or --steps";
        Err(Refusal::Unanswerable(format!("the answer has over {MOST_ROWS} rows: {advice}")))
    }

    pub fn kernel(&self, recorded: &str) -> KernelName {
        if let Some(&known) = self.kernels.lock().get(recorded) {
            return known;
        }
        let found = KernelName::of(recorded, self);
        let mut kernels = self.kernels.lock();
        if kernels.len() >= REMEMBERED_KERNELS {
            kernels.clear();
        }
        *kernels.entry(recorded.into()).or_insert(found)
    }

    /// Runs `analyse` on each process that the filter lets through.
    pub fn each<T: Send>(
        &self,
        input: Input,
        analyse: impl Fn(&mut Scan) -> Result<T, Error> + Sync,
    ) -> Result<Digests<T>, Error> {
        let (filter, keep) = (&self.scope.filter, *self.keep.lock());
        let digest = |source: &dyn Source, start_ns: u64| {
            let info = source.info();
            if !passes(&filter.ranks, || info.rank) {
                return Ok(None);
            }
            let times = filter.offsets.as_ref().map_or(ALL_TIME, |offsets| {
                start_ns.saturating_add(*offsets.start())..=start_ns.saturating_add(*offsets.end())
            });
            let mut scan = Scan { job: self, source, stage: Stage::new(times, info) };
            let found = analyse(&mut scan)?;
            Ok(Some(Digest { info: info.clone(), steps: scan.stage.steps, found }))
        };
        let (processes, mut warnings, start_ns) = match input {
            Input::Paths(paths) if filter.offsets.is_none() => {
                let inputs = crate::open_keeping(&paths, keep, |recording| digest(&recording, 0))?;
                (inputs.processes, inputs.warnings, inputs.start_ns)
            }
            // The start of the run is known only once all are open.
            Input::Paths(paths) => {
                let inputs = crate::open(&paths)?;
                let digests = inputs.processes.par_iter().map(|one| digest(one, inputs.start_ns));
                (digests.collect::<Result<_, _>>()?, inputs.warnings, inputs.start_ns)
            }
            Input::Open(sources) => {
                let start_ns = sources.iter().map(|one| one.info().start_ns).min().unwrap_or(0);
                let digests = sources.par_iter().map(|&one| digest(one, start_ns));
                (digests.collect::<Result<_, _>>()?, Vec::new(), start_ns)
            }
        };
        warnings.extend(self.labels.warning());
        Ok(Digests { processes: processes.into_iter().flatten().collect(), warnings, start_ns })
    }

    /// As [`Job::each`], but refuses a filter that names nothing in the input.
    pub fn answer<T: Send>(
        &self,
        input: Input,
        analyse: impl Fn(&mut Scan) -> Result<T, Error> + Sync,
    ) -> Result<Digests<T>, Refusal> {
        let digests = self.each(input, analyse)?;
        self.check_rows()?;
        let Scope { filter, step, .. } = self.scope;
        let steps = || digests.processes.iter().flat_map(|process| process.steps.all());
        let refusal = if digests.processes.is_empty() && !filter.ranks.is_empty() {
            "no process in the input has such a rank".to_owned()
        } else if step.is_some() && steps().next().is_none() {
            "no span matches the pattern for steps".to_owned()
        } else if !filter.steps.is_empty()
            && !digests.processes.iter().any(|process| process.steps.has_had(&filter.steps))
        {
            return Err(Refusal::no_such_step(steps().map(|step| step.number)));
        } else {
            return Ok(digests);
        };
        Err(Refusal::Unanswerable(refusal))
    }
}

impl<T> Digests<T> {
    /// Takes out what was found.
    pub fn split(self) -> (Vec<T>, Digests<()>) {
        let split = |Digest { info, steps, found }| (found, Digest { info, steps, found: () });
        let (found, processes) = self.processes.into_iter().map(split).unzip();
        (found, Digests { processes, warnings: self.warnings, start_ns: self.start_ns })
    }

    /// A sentence on how the steps were found, if there are any.
    pub fn step_rule(&self) -> Option<String> {
        let process = self.processes.iter().find(|process| !process.steps.is_empty())?;
        Some(format!("Steps are {}.", process.steps.found_by()))
    }

    /// Adds a warning for each way in which the input falls short of what happened.
    pub fn warn_of_lacks(&mut self) {
        self.warnings.extend(lacks(self.processes.iter().map(|process| &process.info)));
        self.warn(|process| process.steps.warning());
    }

    /// One warning, however many processes `concern` has words for.
    pub fn warn(&mut self, concern: impl Fn(&Digest<T>) -> Option<String>) {
        let concerns = self.processes.iter().map(|process| (&process.info, concern(process)));
        self.warnings.extend(one_warning(concerns));
    }
}

/// A warning for each way in which these recordings fall short of what happened.
pub(crate) fn lacks<'a>(infos: impl Iterator<Item = &'a ProcessInfo> + Clone) -> Vec<String> {
    let lacks: [fn(&ProcessInfo) -> Option<String>; 4] = [
        |info| info.losses.describe(),
        |info| {
            let text = "the process died or is still running, or its file was cut";
            (!info.complete).then(|| text.to_owned())
        },
        |info| {
            let gap = info.gaps.first()?;
            Some(format!("a part of the run is not recorded, as {}", gap.cause.describe()))
        },
        |info| {
            let omitted = info.omitted_events;
            (omitted > 0).then(|| format!("the input lacks the run's first {omitted} events"))
        },
    ];
    lacks.iter().filter_map(|lack| one_warning(infos.clone().map(|it| (it, lack(it))))).collect()
}

fn one_warning<'a>(
    concerns: impl Iterator<Item = (&'a ProcessInfo, Option<String>)>,
) -> Option<String> {
    let mut concerned = concerns.filter_map(|(info, concern)| {
        Some(format!("{}: {}", process_label(info.rank, info.pid), concern?))
    });
    let first = concerned.next()?;
    Some(match concerned.count() {
        0 => first,
        others => format!("{first} [and {others} more]"),
    })
}

/// One process, ready to be read.
pub(crate) struct Scan<'a> {
    pub job: &'a Job<'a>,
    pub source: &'a dyn Source,
    stage: Stage,
}

impl Scan<'_> {
    pub fn run(&mut self, needs: Needs, mut visit: impl FnMut(&Scene)) -> Result<(), Error> {
        self.run_while(needs, |scene| {
            visit(scene);
            true
        })
    }

    /// `visit` returns whether it wants the next window.
    pub fn run_while(
        &mut self,
        needs: Needs,
        mut visit: impl FnMut(&Scene) -> bool,
    ) -> Result<(), Error> {
        let job = self.job;
        let is_about_steps = !job.scope.filter.steps.is_empty() || job.scope.step.is_some();
        let needs = if is_about_steps { Needs::Steps } else { needs };
        if needs == Needs::Steps {
            let rule = self.rule()?;
            self.stage.steps.follow(rule);
        }
        let source = self.source;
        let is_recorded = *self.stage.steps.rule() == Rule::Recorded;
        let mut recorded =
            is_recorded.then(|| source.recorded_steps()).flatten().into_iter().flatten().peekable();
        // Work can be this far from its launch.
        let margin = Bounds::default().queued_ns;
        let wanted = &self.stage.times;
        let from = if self.stage.steps.rule().counts_from_start() {
            0
        } else {
            wanted.start().saturating_sub(margin)
        };
        self.source.play(
            from..=wanted.end().saturating_add(margin),
            &mut |dictionary, window| {
                let has_begun = |step: &Step| step.start_ns < window.times().end;
                self.stage.steps.give(std::iter::from_fn(|| recorded.next_if(has_begun)));
                let events = window.events().len() as u64;
                let so_far = job.events.fetch_add(events, Ordering::Relaxed) + events;
                let precision =
                    if so_far <= EXACT_EVENTS { Precision::Exact } else { Precision::Rounded };
                let wants_more =
                    visit(&self.stage.scene(job, dictionary, window, needs, precision));
                job.scope.progress.fetch_add(events, Ordering::Relaxed);
                stop_if(!wants_more || job.has_too_many_rows.load(Ordering::Relaxed))
            },
        )?;
        self.stage.steps.finish(job, &self.stage.times);
        Ok(())
    }

    fn rule(&mut self) -> Result<Rule, Error> {
        if self.job.scope.step.is_some() {
            return Ok(Rule::Pattern);
        }
        if self.source.recorded_steps().is_some() {
            return Ok(Rule::Recorded);
        }
        let (early, is_partial) = self.survey(0)?;
        match self.source.last_quarter_ns() {
            Some(time) if is_partial && early.may_be_of_start_up() => {
                Ok(early.or_later(self.survey(time)?.0))
            }
            _ => Ok(early),
        }
    }

    /// The rule that fits from this time on, and whether the run goes on past what it was picked by.
    fn survey(&self, from_ns: u64) -> Result<(Rule, bool), Error> {
        let (mut survey, mut is_partial) = (Survey::default(), false);
        self.source.play(from_ns..=u64::MAX, &mut |dictionary, window| {
            is_partial = survey.window(dictionary, window) && window.times().end != u64::MAX;
            stop_if(is_partial)
        })?;
        Ok((survey.rule(), is_partial))
    }

    /// The kernels and graphs that were deleted, if the question is about the whole run.
    pub fn earlier_kernels(&self) -> Option<impl Iterator<Item = (Label, &KernelTotal)>> {
        let totals =
            self.source.earlier_kernels().filter(|_| self.job.scope.filter.keeps_all_events())?;
        Some(totals.iter().map(|total| (self.job.kernel(&total.name).label, total)))
    }

    pub fn steps(&self) -> &Steps {
        &self.stage.steps
    }
}

fn stop_if(is_done: bool) -> ControlFlow<()> {
    if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}

/// A process's part of a whole job's allowance, so that memory is bounded over any number of ranks.
pub(super) fn allowance(whole_job: usize, info: &ProcessInfo) -> usize {
    whole_job / info.world_size.unwrap_or(1).clamp(8, 4096) as usize
}
