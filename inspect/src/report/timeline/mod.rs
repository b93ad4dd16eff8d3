//! Timelines of a typical step and of the slowest, or of the whole of a run without steps.

mod sketch;

use std::cmp::Reverse;
use std::ops::{ControlFlow, Range, RangeInclusive};

use serde::Serialize;
use trace_model::tree::Window;
use trace_model::{Dictionary, ProcessInfo};

use self::sketch::Sketch;
use super::course::{Course, Found, Timed, by_number};
use super::slices::Row;
use super::step_chart::kinds;
use super::texts::Texts;
use crate::analysis::scene::Needs;
use crate::analysis::{Digest, Filter, Input, Job, Scope, Source};
use crate::wording::duration;
use crate::{ALL_TIME, Error, Recording};

/// The views of one timeline share these.
const MOST_SLICES: usize = 16_000;
/// From this many steps on, the first is taken to be a warm-up, as it is by the findings.
const FEWEST_STEPS: usize = 5;

#[derive(Serialize)]
pub struct Timeline {
    title: &'static str,
    views: Vec<View>,
}

/// Of one process.
#[derive(Serialize)]
struct View {
    label: String,
    notes: Vec<String>,
    /// What `kerntape view` takes to show all of it.
    options: String,
    length_ns: u64,
    rows: Vec<Row>,
}

pub fn of(
    course: &Course,
    timed: &[Timed],
    job: &Job,
    texts: &mut Texts,
) -> Result<Vec<Timeline>, Error> {
    let processes = &course.0.processes;
    // A recorder also counts the steps whose events it did not keep.
    let has_events =
        |it: &&Timed| it.step.work_ns.is_some() || !processes[it.process].info.is_partial();
    let timed = &Vec::from_iter(timed.iter().filter(has_events).copied());
    let Some(main) = kinds(timed).into_iter().next() else {
        let has_work = |process: &&Digest<Found>| !process.found.flame.is_empty();
        let Some(process) = processes.iter().find(has_work).or(processes.first()) else {
            return Ok(Vec::new());
        };
        let from_start = |offset: u64| course.0.start_ns.saturating_add(offset);
        let times = (job.scope.filter.offsets.as_ref())
            .map_or(ALL_TIME, |it| from_start(*it.start())..=from_start(*it.end()));
        let view = view(process, times, None, MOST_SLICES, job.scope, texts)?;
        return Ok(vec![Timeline { title: "Timeline", views: vec![view] }]);
    };

    let longest = |step: &&[Timed]| step.iter().map(|it| it.time_ns).max();
    let steps = Vec::from_iter(by_number(timed));
    let mut usual = steps.clone();
    usual.retain(|step| step.iter().any(|it| it.step.kind == main));
    usual.sort_by_key(longest);
    let typical = usual[(usual.len() - 1) / 2];
    let judged = &steps[usize::from(steps.len() >= FEWEST_STEPS)..];
    let slowest = judged.iter().copied().max_by_key(longest).unwrap_or(typical);
    let chosen = match slowest {
        _ if steps.len() == 1 => vec![("The step", typical)],
        _ if longest(&steps[0]) > longest(&slowest) => {
            vec![("A typical step", typical), ("The slowest step after the first", slowest)]
        }
        _ => vec![("A typical step", typical), ("The slowest step", slowest)],
    };

    let mut timeline = |(title, step): (_, &[Timed])| {
        let shown = extremes(step);
        let views = shown.iter().map(|&&Timed { process, step, time_ns, .. }| {
            let (times, own) = (step.start_ns..=step.done_ns(), step.start_ns..step.end_ns);
            let room = MOST_SLICES / shown.len();
            let mut view = view(&processes[process], times, Some(own), room, job.scope, texts)?;
            let (number, time) = (step.number, duration(time_ns));
            view.notes.insert(0, format!("Step {number} took {time} on {}.", view.label));
            view.options = format!("--steps {number} {}", view.options);
            Ok(view)
        });
        Ok(Timeline { title, views: views.collect::<Result<_, Error>>()? })
    };
    chosen.into_iter().map(&mut timeline).collect()
}

/// The process that the others waited for, as it spent least time in communication, and the one
/// that spent most. Where there is none, the slowest and the quickest.
fn extremes<'a, 'b>(step: &'a [Timed<'b>]) -> Vec<&'a Timed<'b>> {
    let mut all = Vec::from_iter(step);
    all.sort_by_key(|it| (it.kernels.comm_ns, Reverse(it.time_ns)));
    all.drain(1..(all.len() - 1).max(1));
    all
}

/// What began outside `own` is another step's.
fn view(
    process: &Digest<Found>,
    times: RangeInclusive<u64>,
    own: Option<Range<u64>>,
    room: usize,
    scope: &Scope,
    texts: &mut Texts,
) -> Result<View, Error> {
    let rank = process.info.rank.map(|rank| format!("--ranks {rank} "));
    let step = scope.step.as_ref().and_then(|it| shlex::try_quote(it.as_str()).ok());
    let options = rank.into_iter().chain(step.map(|step| format!("--step {step} "))).collect();

    let Filter { devices, threads, .. } = scope.filter.clone();
    let filter = Filter { devices, threads, ..Filter::default() };
    let scope = Scope { filter, step: None, progress: Default::default(), ..scope.clone() };
    let job = Job::new(&scope);
    let stretch = Stretch { recording: process.found.recording, times: times.clone() };
    let mut read = job.each(Input::open([&stretch]), |scan| {
        let mut sketch = Sketch::new(times.clone(), own.clone());
        scan.run(Needs::Spans, |scene| sketch.window(scene)).map(|()| sketch)
    })?;
    let drawn = read.processes.remove(0).found.finish(room, &process.info, &job, texts);
    Ok(View {
        label: process.label(),
        notes: drawn.notes,
        options,
        length_ns: drawn.length_ns,
        rows: drawn.rows,
    })
}

/// A part of a recording, without the minutes around it that an analysis would read for launches.
struct Stretch<'a> {
    recording: &'a Recording,
    times: RangeInclusive<u64>,
}

impl Source for Stretch<'_> {
    fn info(&self) -> &ProcessInfo {
        self.recording.info()
    }

    fn play(
        &self,
        _: RangeInclusive<u64>,
        visit: &mut dyn FnMut(&Dictionary, &Window) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        Source::play(self.recording, self.times.clone(), visit)
    }
}
