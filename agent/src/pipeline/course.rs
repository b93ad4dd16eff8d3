//! The course of a run that has a tape: its steps, its windows, and the orders that it is given.

use std::sync::Arc;
use std::time::{Duration, Instant};

use trace_model::steps::{Rule, Tracker};
use trace_model::{Dictionary, Events, Renumbering, Span, UNFINISHED};

use super::files::Files;
use super::gate::Gate;
use super::slow_steps::SlowSteps;
use crate::clock::now_ns;
use crate::disk::Disk;
use crate::recorder::Shared;
use crate::request::Order;
use crate::shutter::Shutter;

/// A thread can stamp an entry this long before the pipeline can see it.
const STAMP_SLACK_NS: u64 = 50_000_000;
const POLL_PERIOD: Duration = Duration::from_millis(350);
/// How long an answer waits for the records of work that is still running.
const ANSWER_PATIENCE_NS: u64 = 1_000_000_000;

pub struct Course {
    pub files: Files,
    tracker: Tracker,
    gate: Option<Gate>,
    slow: Option<SlowSteps>,
    polled_at: Instant,
    /// The last request's id, and when it came.
    request: Option<(u64, u64)>,
}

/// How far the pipeline has read.
pub struct Reached {
    pub host_ns: u64,
    pub gpu_ns: u64,
}

impl Course {
    /// Only the agent has a `shutter`.
    pub fn new(files: Files, shutter: Option<Arc<Shutter>>, slow_factor: Option<f64>) -> Course {
        Course {
            files,
            tracker: Tracker::new(slow_factor.is_some()),
            gate: shutter.map(Gate::new),
            slow: slow_factor.map(SlowSteps::new),
            polled_at: Instant::now(),
            request: None,
        }
    }

    /// Does what is due, and returns the time until more is.
    pub fn follow_clock(&self) -> Option<Duration> {
        self.gate.as_ref()?.shutter.follow_clock()
    }

    pub fn push(
        &mut self,
        batch: &mut Events,
        dictionary: &Dictionary,
        shared: &Shared,
        disk: &Disk,
    ) {
        self.tracker.hurry(self.files.tape.is_hurried());
        self.tracker.push(batch, dictionary);
        if let Some(gate) = &mut self.gate {
            gate.admit(batch);
        }
        self.files.push(batch, dictionary, shared, disk);
    }

    /// `open` has the spans that are open.
    pub fn catch_up(
        &mut self,
        Reached { host_ns, gpu_ns }: Reached,
        open: impl Iterator<Item = Span>,
        dictionary: &Dictionary,
        shared: &Shared,
        disk: &Disk,
    ) {
        let sure_ns = if host_ns == u64::MAX { host_ns } else { host_ns - STAMP_SLACK_NS };
        self.tracker.advance(sure_ns, gpu_ns, dictionary);
        let mut news = self.tracker.take_news();
        if !news.is_empty() || *self.tracker.rule() == Rule::None {
            shared.process.lock().pace = self.tracker.pace();
        }
        let mut due = Events::default();
        if let Some(gate) = &mut self.gate {
            due = gate.catch_up(&mut self.tracker, &news, open, host_ns);
            shared.process.lock().filtered_records += std::mem::take(&mut gate.left_out);
            let holds = gate.holds();
            news.retain(|turn| holds(&turn.step));
            if gate.shutter.has_context() {
                self.files.begin(dictionary, shared, disk);
            }
        }
        news.retain(|turn| turn.step.end_ns != UNFINISHED);
        if self.tracker.rule().counts_from_start() {
            self.files.tape.list_steps(self.tracker.epoch(), news.iter().map(|turn| turn.step));
        }
        self.take_orders(gpu_ns, shared, disk);
        let mut saves = Vec::new();
        if let Some(slow) = &mut self.slow {
            news.into_iter().for_each(|turn| slow.follow(turn));
            saves = slow.take_due(self.tracker.known_until_ns().min(gpu_ns));
            shared
                .process
                .lock()
                .pace
                .iter_mut()
                .for_each(|pace| pace.saved.clone_from(&slow.saved));
        }
        self.files.push(&due, dictionary, shared, disk);
        saves.into_iter().for_each(|save| self.files.save(save, shared, disk));
    }

    fn take_orders(&mut self, whole_until_ns: u64, shared: &Shared, disk: &Disk) {
        let Some(Gate { shutter, .. }) = &self.gate else { return };
        let start_ns = shared.process.lock().start_ns;
        let request = disk.take_request().filter(|it| it.start_ns == start_ns);
        if let Some(request) = request.filter(|it| self.request.is_none_or(|(id, _)| id != it.id)) {
            self.request = Some((request.id, now_ns()));
            if request.order != Order::Flush {
                shutter.follow_order(request.order == Order::Start);
            }
        }
        if let Some((id, came_ns)) = self.request
            && whole_until_ns.max(now_ns() - ANSWER_PATIENCE_NS) >= came_ns
        {
            shared.process.lock().answered = Some(id);
        }
        if self.polled_at.elapsed() >= POLL_PERIOD {
            self.polled_at = Instant::now();
            disk.poll();
        }
    }

    pub fn renumber(&mut self, by: &mut Renumbering, from: &Dictionary, to: &mut Dictionary) {
        self.tracker.renumber(by, from, to);
        self.gate.iter_mut().for_each(|gate| gate.renumber(by, from, to));
        self.files.renumber(by, from, to);
    }
}
