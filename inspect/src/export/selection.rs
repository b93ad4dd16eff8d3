//! Which processes and events of a run are wanted, and on which clock.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;
use regex_lite::Regex;
use trace_model::steps::{self, Rule};
use trace_model::tree::{Bounds, Builder, Window};
use trace_model::{Call, DeviceEvent, Dictionary, ProcessInfo};

use super::Failure;
use crate::analysis::scene::{Needs, Scene};
use crate::analysis::{self, Input, Job, Refusal, Scope, Step, process_label};
use crate::{ALL_TIME, Error, Recording};

/// The ranks of one collective end up to this far apart, so a smaller offset may be none.
const LEAST_SHIFT_NS: u64 = 50_000;

/// An empty list lets everything through.
#[derive(Clone, Debug, Default)]
pub struct Choice {
    /// What an event must touch, in nanoseconds from the start of the run.
    pub offsets: Option<RangeInclusive<u64>>,
    pub steps: Vec<RangeInclusive<u64>>,
    /// The spans that are steps, in place of those that a profiler marked.
    pub step: Option<Regex>,
    pub ranks: Vec<RangeInclusive<u32>>,
    /// Whether several processes are put on one clock.
    pub aligns: bool,
    /// Counts the events that have been played, for a progress line.
    pub progress: Arc<AtomicU64>,
}

pub struct Selection<'a> {
    pub parts: Vec<Part<'a>>,
    pub warnings: Vec<String>,
}

/// What is wanted of one process.
pub struct Part<'a> {
    /// On the clock of the selection, as are the events.
    pub info: ProcessInfo,
    /// When the first process of the run began recording.
    pub run_start_ns: u64,
    /// The run's name, in place of that of the recording's folder.
    pub run: Option<String>,
    recording: &'a Recording,
    shift_ns: i64,
    /// On the process's own clock, as are the steps.
    times: RangeInclusive<u64>,
    steps: Option<Vec<Step>>,
    step_pattern: Option<Regex>,
    events_played: AtomicU64,
    progress: Arc<AtomicU64>,
}

impl Choice {
    /// Refuses a rank or a step that the input lacks.
    pub fn of<'a>(&self, recordings: &'a [Recording]) -> Result<Selection<'a>, Refusal> {
        let has = |ranks: &RangeInclusive<u32>, one: &Recording| {
            one.info().rank.is_some_and(|rank| ranks.contains(&rank))
        };
        let is_absent = |ranks: &&_| !recordings.iter().any(|one| has(ranks, one));
        if let Some((first, last)) = self.ranks.iter().find(is_absent).map(|r| (r.start(), r.end()))
        {
            let asked = if first == last { first.to_string() } else { format!("{first}-{last}") };
            return Err(Refusal::Unanswerable(format!("no process in the input has rank {asked}")));
        }
        let is_wanted =
            |one: &Recording| self.ranks.is_empty() || self.ranks.iter().any(|r| has(r, one));

        let mut warnings = Vec::new();
        let shifts = match self.aligns && recordings.iter().filter(|it| is_wanted(it)).count() > 1 {
            true => shifts(recordings, &mut warnings)?,
            false => vec![0; recordings.len()],
        };
        let shifted = || recordings.iter().zip(shifts.iter().copied());
        let starts = shifted().map(|(one, shift)| one.info().start_ns.saturating_add_signed(shift));
        let run_start_ns = starts.min().unwrap_or(0);
        let mut parts: Vec<_> = (shifted().filter(|(one, _)| is_wanted(one)))
            .map(|(recording, shift_ns)| self.part(recording, shift_ns, run_start_ns))
            .collect();
        if !self.steps.is_empty() {
            self.keep_steps(&mut parts)?;
        }
        warnings.extend(analysis::lacks(parts.iter().map(|part| &part.info)));
        Ok(Selection { parts, warnings })
    }

    fn part<'a>(&self, recording: &'a Recording, shift_ns: i64, run_start_ns: u64) -> Part<'a> {
        let own_time = |offset: u64| {
            (i128::from(run_start_ns) + i128::from(offset) - i128::from(shift_ns))
                .clamp(0, u64::MAX.into()) as u64
        };
        let times = self.offsets.as_ref().map_or(ALL_TIME, |offsets| {
            // Work can have begun before the recording did.
            let from = if *offsets.start() == 0 { 0 } else { own_time(*offsets.start()) };
            from..=own_time(*offsets.end())
        });
        let mut part = Part::new(recording, times);
        shift(&mut part.info, shift_ns);
        let (step_pattern, progress) = (self.step.clone(), self.progress.clone());
        Part { run_start_ns, shift_ns, step_pattern, progress, ..part }
    }

    fn keep_steps(&self, parts: &mut [Part]) -> Result<(), Refusal> {
        let known = parts.par_iter().map(Part::own_steps).collect::<Result<Vec<_>, _>>()?;
        let is_wanted = |step: &Step| self.steps.iter().any(|range| range.contains(&step.number));
        if !known.iter().flatten().any(is_wanted) {
            let numbers = known.iter().flatten().map(|step| step.number);
            return Err(Refusal::no_such_step(numbers));
        }
        for (part, mut steps) in parts.iter_mut().zip(known) {
            steps.retain(is_wanted);
            part.steps = Some(steps);
        }
        Ok(())
    }
}

/// What to add to each process's times.
fn shifts(recordings: &[Recording], warnings: &mut Vec<String>) -> Result<Vec<i64>, Error> {
    let offsets = analysis::clock_offsets(Input::open(recordings))?;
    let known = || recordings.iter().zip(&offsets).filter_map(|(one, it)| Some((one, (*it)?)));
    let reference = known().next().map_or(&recordings[0], |(one, _)| one).info();
    let shift = |(recording, offset): (&Recording, &Option<i64>)| {
        let info = recording.info();
        // A host has one clock, also for a process that does not communicate.
        let is_beside = |other: &ProcessInfo| !info.host.is_empty() && other.host == info.host;
        let neighbours = || known().find(|(one, _)| is_beside(one.info())).map(|(_, it)| it);
        let offset = offset.or_else(neighbours).or((info.host == reference.host).then_some(0));
        if offset.is_none() && warnings.is_empty() {
            let [own, other] = [info, reference].map(|it| process_label(it.rank, it.pid));
            warnings.push(format!(
                "{own} shares no collective with {other}, so its host's clock is left as it is"
            ));
        }
        offset.filter(|it| it.unsigned_abs() >= LEAST_SHIFT_NS).map_or(0, i64::saturating_neg)
    };
    Ok(recordings.iter().zip(&offsets).map(shift).collect())
}

fn shift(info: &mut ProcessInfo, nanoseconds: i64) {
    info.clock_shift_ns = info.clock_shift_ns.saturating_add(nanoseconds);
    let gaps = info.gaps.iter_mut().flat_map(|gap| [Some(&mut gap.from_ns), gap.to_ns.as_mut()]);
    let stated = [&mut info.stated_ns, &mut info.whole_until_ns].into_iter().filter(|t| **t != 0);
    for time in gaps.flatten().chain(stated).chain([&mut info.start_ns]) {
        *time = time.saturating_add_signed(nanoseconds);
    }
}

impl<'a> Part<'a> {
    /// The events that touch `times`, on the process's own clock.
    pub fn new(recording: &'a Recording, times: RangeInclusive<u64>) -> Part<'a> {
        // What was resumed is gone from the windows already.
        let info = ProcessInfo { resumed: Default::default(), ..recording.info().clone() };
        Part {
            run_start_ns: info.start_ns,
            info,
            run: None,
            recording,
            shift_ns: 0,
            times,
            steps: None,
            step_pattern: None,
            events_played: AtomicU64::new(0),
            progress: Arc::default(),
        }
    }

    pub(crate) fn run_name(&self) -> String {
        let of_folder = || {
            let file = std::path::absolute(self.recording.path()).ok()?;
            Some(file.parent()?.canonicalize().ok()?.file_name()?.to_string_lossy().into_owned())
        };
        self.run.clone().or_else(of_folder).unwrap_or_else(|| "unnamed".to_owned())
    }

    pub(crate) fn events_played(&self) -> u64 {
        self.events_played.load(Ordering::Relaxed)
    }

    fn own_steps(&self) -> Result<Vec<Step>, Error> {
        analysis::steps(self.recording, self.step_pattern.clone())
    }

    /// The wanted ones, with their starts and ends on the clock of the selection.
    pub(crate) fn steps(&self) -> Result<Vec<Step>, Error> {
        Ok(self.select(self.steps.clone().map_or_else(|| self.own_steps(), Ok)?))
    }

    /// Those of them that have no marks. This reads no further than it must to number them.
    pub(crate) fn inferred_steps(&self) -> Result<Vec<steps::Step>, Error> {
        let scope = Scope { step: self.step_pattern.clone(), ..Scope::default() };
        let may_have_more = |scene: &Scene| {
            let is_past = |step: &Step| step.start_ns > *self.times.end();
            let steps = scene.steps();
            !matches!(steps.rule(), Rule::None | Rule::Marks)
                && !steps.all().last().is_some_and(is_past)
        };
        let find = || {
            let read = Job::new(&scope).each(Input::open([self.recording]), |scan| {
                scan.run_while(Needs::Steps, may_have_more)
            })?;
            Ok::<_, Error>(read.processes.iter().flat_map(|it| it.steps.all()).copied().collect())
        };
        let steps = self.select(self.steps.clone().map_or_else(find, Ok)?);
        Ok(steps.iter().filter_map(Step::inferred).collect())
    }

    fn select(&self, mut steps: Vec<Step>) -> Vec<Step> {
        steps.retain(|it| it.start_ns <= *self.times.end() && it.done_ns() >= *self.times.start());
        for step in &mut steps {
            step.start_ns = step.start_ns.saturating_add_signed(self.shift_ns);
            if step.is_finished() {
                step.end_ns = step.end_ns.saturating_add_signed(self.shift_ns);
            }
        }
        steps
    }

    /// Leaves out what begins after `time`, which is on the clock of the selection.
    pub(super) fn end_at(&mut self, time: u64) {
        let (from, to) = self.times.clone().into_inner();
        self.times = from..=time.saturating_sub_signed(self.shift_ns).clamp(from, to);
    }

    pub(crate) fn play(
        &self,
        mut visit: impl FnMut(&Dictionary, &Window) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let mut counted = |dictionary: &Dictionary, window: &Window| {
            for count in [&self.events_played, &*self.progress] {
                count.fetch_add(window.events().len() as u64, Ordering::Relaxed);
            }
            visit(dictionary, window)
        };
        let times = match self.steps.as_deref() {
            None => self.times.clone(),
            Some([]) => return Ok(()),
            // Work of earlier steps is known as such only by its launch.
            Some(steps) => {
                let from = steps[0].start_ns.saturating_sub(Bounds::default().queued_ns);
                from..=steps.iter().map(Step::done_ns).fold(0, u64::max)
            }
        };
        self.recording.try_windows(times, Builder::default(), |dictionary, window| {
            if self.steps.is_none() && self.shift_ns == 0 {
                return counted(dictionary, window);
            }
            let mut window = window.clone();
            if let Some(steps) = &self.steps {
                let touches = |start, end| start <= *self.times.end() && end >= *self.times.start();
                let is_theirs = |event: &DeviceEvent, launch: Option<&Call>| {
                    let time = launch.map_or(event.start, |call| call.start);
                    is_within(steps, time, time) && touches(event.start, event.end)
                };
                window
                    .retain(|from, to| is_within(steps, from, to) && touches(from, to), is_theirs);
            }
            window.shift(self.shift_ns);
            counted(dictionary, &window)
        })
    }
}

/// Whether something begins in one of `steps`, or reaches into it. Its neighbours only touch it.
fn is_within(steps: &[Step], start: u64, end: u64) -> bool {
    let next = steps.get(steps.partition_point(|step| step.end_ns <= start));
    next.is_some_and(|step| step.start_ns <= start || step.start_ns < end)
}
