//! A window, with what its names mean and which of its events were asked for.

use std::cell::OnceCell;
use std::ops::RangeInclusive;

use trace_model::tree::Window;
use trace_model::{Call, DeviceEvent, Dictionary, Events, ProcessInfo, SpanKind, slot};

use super::distribution::Precision;
use super::labels::Label;
use super::meaning::{Activity, Function, Role, Task};
use super::scope::passes;
use super::steps::kinds::Feature;
use super::steps::{StepId, Steps};
use super::tally::Part;
use super::{By, Job};

/// What an analysis wants worked out for it. Each includes the one before.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Needs {
    Work,
    /// Also the roles of spans.
    Spans,
    /// Also the steps.
    Steps,
}

/// What lasts from one window of a process to the next.
pub(super) struct Stage {
    pub times: RangeInclusive<u64>,
    pub steps: Steps,
    /// The identity of the dictionary whose ids index the caches.
    dictionary: u64,
    tasks: Vec<Option<Task>>,
    functions: Vec<Option<Function>>,
    roles_by_name: Vec<Option<(SpanKind, Role)>>,
    has_calls: bool,
}

impl Stage {
    pub fn new(times: RangeInclusive<u64>, info: &ProcessInfo) -> Stage {
        Stage {
            times,
            steps: Steps::new(info),
            dictionary: 0,
            tasks: Vec::new(),
            functions: Vec::new(),
            roles_by_name: Vec::new(),
            has_calls: false,
        }
    }

    pub fn scene<'a>(
        &'a mut self,
        job: &'a Job<'a>,
        dictionary: &'a Dictionary,
        window: &'a Window,
        needs: Needs,
        precision: Precision,
    ) -> Scene<'a> {
        if self.dictionary != dictionary.identity() {
            self.dictionary = dictionary.identity();
            self.tasks.clear();
            self.functions.clear();
            self.roles_by_name.clear();
        }
        let new_works = dictionary.works().skip(self.tasks.len());
        self.tasks.extend(new_works.map(|work| Task::of(work, dictionary, job)));
        let events = window.events();
        self.has_calls |= !events.calls.is_empty();
        for call in events.calls.iter().chain(window.waiting_calls()) {
            slot(&mut self.functions, call.api.index())
                .get_or_insert_with(|| Function::of(&dictionary[dictionary[call.api].name], job));
        }

        let roles =
            if needs >= Needs::Spans { self.roles(job, dictionary, window) } else { Vec::new() };
        let mut steps = Vec::new();
        if needs == Needs::Steps {
            self.steps.window(job, dictionary, window, &self.times);
            let rows = (0..roles.len())
                .filter(|&row| roles[row].is_operator || roles[row].is_plain_range());
            self.steps.add_spans(rows.map(|row| window.span(row).start));
            steps = self.place_in_steps(window, &roles);
        }
        let operators = OnceCell::new();
        Scene { job, dictionary, window, events, precision, roles, steps, operators, stage: self }
    }

    fn roles(&mut self, job: &Job, dictionary: &Dictionary, window: &Window) -> Vec<Role> {
        let role = |row| {
            let span = window.span(row);
            match slot(&mut self.roles_by_name, span.name.index()) {
                Some((kind, role)) if *kind == span.kind => *role,
                stale => {
                    stale.insert((span.kind, Role::of(&dictionary[span.name], span.kind, job))).1
                }
            }
        };
        (0..window.span_count()).map(role).collect()
    }

    /// The step of each device event, or nothing if there are no steps.
    fn place_in_steps(&mut self, window: &Window, roles: &[Role]) -> Vec<Option<StepId>> {
        if !self.steps.are_expected() {
            return Vec::new();
        }
        let ranges =
            nearest(window, |row| roles[row].is_plain_range() && roles[row].pause.is_none());
        let place = |(row, event): (usize, &DeviceEvent)| {
            let call = window.launch(row);
            // Work with no call among other work's calls was launched before recording began.
            let time = call.map(|call| call.start).or((!self.has_calls).then_some(event.start));
            let step = time.and_then(|time| self.steps.at(time));
            let Some((task, length)) =
                self.tasks[event.work.index()].as_ref().zip(event.duration())
            else {
                return step;
            };
            self.steps.add_work(step, event.start, length, task);
            if let (Some(step), Activity::Compute | Activity::Graph) = (step, task.activity) {
                let parent = window.launch_row(row).and_then(|call| window.call_parent(call));
                let range = parent.and_then(|row| Some(roles[ranges[row]? as usize]));
                let function = call.and_then(|call| self.functions[call.api.index()]);
                self.steps.add_kernel(
                    step,
                    event.start,
                    Feature {
                        range: range.map(|range| range.family),
                        in_graph: function.is_some_and(|function| function.launches_graph),
                        kernel: task.family,
                        says_prefill: task.says_prefill
                            || range.is_some_and(|range| range.says_prefill),
                    },
                );
            }
            step
        };
        window.events().device.iter().enumerate().map(place).collect()
    }
}

fn nearest(window: &Window, counts: impl Fn(usize) -> bool) -> Vec<Option<u32>> {
    let mut nearest = vec![None; window.span_count()];
    for row in window.span_rows() {
        let around = || nearest[window.span_parent(row)?];
        nearest[row] = if counts(row) { Some(row as u32) } else { around() };
    }
    nearest
}

pub struct Scene<'a> {
    pub job: &'a Job<'a>,
    pub dictionary: &'a Dictionary,
    pub window: &'a Window,
    pub events: &'a Events,
    pub precision: Precision,
    /// By the row of each span. Empty without [`Needs::Spans`].
    pub roles: Vec<Role>,
    steps: Vec<Option<StepId>>,
    /// For each span, the nearest operator.
    operators: OnceCell<Vec<Option<u32>>>,
    stage: &'a Stage,
}

/// Finished device work.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub row: usize,
    pub start: u64,
    /// Never before `start`.
    pub end: u64,
    pub task: &'a Task,
}

impl Run<'_> {
    pub fn length(&self) -> u64 {
        self.end - self.start
    }
}

impl<'a> Scene<'a> {
    pub fn steps(&self) -> &'a Steps {
        &self.stage.steps
    }

    #[inline]
    pub fn task(&self, event: &DeviceEvent) -> Option<&'a Task> {
        self.stage.tasks[event.work.index()].as_ref()
    }

    #[inline]
    pub fn function(&self, call: &Call) -> Function {
        self.stage.functions[call.api.index()].expect("every call of the window was looked up")
    }

    /// All finished work, by start.
    pub fn all_runs(&self) -> impl Iterator<Item = Run<'a>> {
        self.events.device.iter().enumerate().filter_map(|(row, event)| {
            let (start, length) = (event.start, event.duration()?);
            Some(Run { row, start, end: start + length, task: self.task(event)? })
        })
    }

    /// The finished work that the filter lets through.
    pub fn runs(&self) -> impl Iterator<Item = Run<'a>> {
        self.all_runs().filter(|run| self.wants_work(run.row))
    }

    /// The step that launched the device event in this row.
    #[inline]
    pub fn step_of(&self, row: usize) -> Option<StepId> {
        self.steps.get(row).copied().flatten()
    }

    #[inline]
    pub fn wants_work(&self, row: usize) -> bool {
        let (filter, event) = (&self.job.scope.filter, &self.events.device[row]);
        self.stage.times.contains(&event.start)
            && passes(&filter.devices, || Some(self.dictionary[event.work].device.into()))
            && passes(&filter.threads, || Some(self.window.launch(row)?.thread))
            && passes(&filter.steps, || self.steps().number(self.step_of(row)))
    }

    #[inline]
    pub fn wants_host(&self, thread: u64, time: u64) -> bool {
        let filter = &self.job.scope.filter;
        self.stage.times.contains(&time)
            && passes(&filter.threads, || Some(thread))
            && passes(&filter.steps, || self.steps().number(self.steps().at(time)))
    }

    /// The row of the span that a device event was launched in.
    #[inline]
    pub fn launched_in(&self, row: usize) -> Option<usize> {
        self.window.call_parent(self.window.launch_row(row)?)
    }

    /// For each span, the row of the nearest that `counts`: itself, or one around it.
    pub fn nearest(&self, counts: impl Fn(usize) -> bool) -> Vec<Option<u32>> {
        nearest(self.window, counts)
    }

    /// For each span, the row of the outermost that `counts`: itself, or one around it.
    pub fn outermost(&self, counts: impl Fn(usize) -> bool) -> Vec<Option<u32>> {
        let mut outermost = vec![None; self.window.span_count()];
        for row in self.window.span_rows() {
            let around = self.window.span_parent(row).and_then(|parent| outermost[parent]);
            outermost[row] = around.or_else(|| counts(row).then_some(row as u32));
        }
        outermost
    }

    /// The nearest operator from the span in this row outwards, or else that span.
    pub fn owner(&self, row: Option<usize>) -> Option<Label> {
        let operators =
            self.operators.get_or_init(|| self.nearest(|row| self.roles[row].is_operator));
        row.map(|row| self.roles[operators[row].map_or(row, |operator| operator as usize)].label)
    }

    /// What any host event has for a column that tables are grouped by.
    pub fn host_part(&self, by: By, thread: u64, time: u64) -> Part {
        match by {
            By::Thread => Part::Number(thread),
            By::Step => self.step_part(by, self.steps().at(time)),
            _ => Part::None,
        }
    }

    /// The same for any device work.
    #[inline]
    pub fn work_part(&self, by: By, run: &Run) -> Part {
        let call = || self.window.launch(run.row);
        match by {
            By::Name => Part::Name(run.task.label),
            By::Device => Part::Number(run.task.device.into()),
            By::Stream => Part::Number(run.task.stream.into()),
            By::Thread => call().map(|call| call.thread).into(),
            By::Call => call().map(|call| self.function(call).label).into(),
            By::Kind => Part::Word(run.task.activity.key()),
            By::Parent => self.owner(self.launched_in(run.row)).into(),
            _ => self.step_part(by, self.step_of(run.row)),
        }
    }

    pub fn step_part(&self, by: By, step: Option<StepId>) -> Part {
        self.steps().number(step).filter(|_| by == By::Step).into()
    }

    /// Only the last window can tell a step that never ends from one that has not yet.
    pub fn may_finish(&self, step: Option<StepId>) -> bool {
        let step = step.and_then(|id| self.steps().get(id));
        step.is_some_and(|step| self.window.times().end != u64::MAX || step.is_finished())
    }
}
