//! Lets onto the tape only what belongs to a window.
//!
//! CUPTI is off outside most windows. But the edges of steps are only known afterwards, so for
//! `--steps` it is on a little longer, and events wait here until their step is known.

use std::mem;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use trace_model::steps::{Rule, Step, Tracker, Turn};
use trace_model::{Dictionary, Events, Renumbering, Span, UNFINISHED};

use crate::clock::now_ns;
use crate::shutter::Shutter;

/// CUPTI goes on this long before the first step is expected, if the job were a quarter faster.
const LEAD_NS: u64 = 1_000_000_000;
const LEAD_STEPS: u64 = 2;
/// Past so many, events are taken to come before the steps.
const MAX_HELD_EVENTS: usize = 1 << 20;

pub struct Gate {
    pub shutter: Arc<Shutter>,
    held: Events,
    /// The tracker's, when the last step of the range ended.
    done_in_epoch: Option<u32>,
    last_step: Option<Step>,
    is_near: bool,
    /// The start of the last window that the spans around it were put on the tape for.
    restated_ns: u64,
    pub left_out: u64,
}

impl Gate {
    pub fn new(shutter: Arc<Shutter>) -> Gate {
        let (held, done_in_epoch, last_step, is_near, restated_ns, left_out) = Default::default();
        Gate { shutter, held, done_in_epoch, last_step, is_near, restated_ns, left_out }
    }

    fn steps(&self) -> Option<RangeInclusive<u64>> {
        self.shutter.plan.steps.clone().filter(|_| !self.shutter.is_by_hand())
    }

    pub fn admit(&mut self, batch: &mut Events) {
        if self.steps().is_some() {
            self.held.append(mem::take(batch));
            if self.held.len() > MAX_HELD_EVENTS {
                *batch = self.release(u64::MAX);
            }
            return;
        }
        let windows = self.shutter.windows();
        if windows.first() != Some(&(0..u64::MAX)) {
            self.left_out +=
                batch.spans.extract_if(.., |span| !belongs(span, &windows)).count() as u64;
        }
    }

    /// Takes the tracker's news, and returns the events that can go to the tape now. `open` has the
    /// spans that were open at `swept_ns`.
    pub fn catch_up(
        &mut self,
        tracker: &mut Tracker,
        news: &[Turn],
        open: impl Iterator<Item = Span>,
        swept_ns: u64,
    ) -> Events {
        let known_until_ns = match self.steps() {
            Some(steps) => self.follow(&steps, tracker, news),
            None => u64::MAX,
        };
        let mut due = self.release(known_until_ns);
        let opened_ns = self.shutter.windows().last().map_or(0, |window| window.start);
        if (self.restated_ns + 1..swept_ns).contains(&opened_ns) {
            self.restated_ns = opened_ns;
            due.spans.extend(open.filter(|span| span.end == UNFINISHED && span.start < opened_ns));
        }
        due
    }

    /// Returns the time up to which the edges are known.
    fn follow(&mut self, steps: &RangeInclusive<u64>, tracker: &mut Tracker, news: &[Turn]) -> u64 {
        let epoch = Some(tracker.epoch());
        self.last_step.take_if(|_| *tracker.rule() == Rule::None);
        for &Turn { step, .. } in news {
            self.last_step = Some(step);
            if self.done_in_epoch == epoch {
                continue;
            }
            if steps.contains(&step.number) {
                self.shutter.mark_edge(true, step.start_ns);
            }
            let edge = if step.number == *steps.end() { step.end_ns } else { step.start_ns };
            if step.number >= *steps.end() && edge != UNFINISHED {
                self.shutter.mark_edge(false, edge);
                (self.done_in_epoch, self.is_near) = (epoch, false);
            }
        }
        let known_until_ns = tracker.known_until_ns();
        let is_due = match self.last_step {
            None => known_until_ns == 0,
            Some(_) if self.done_in_epoch == epoch => false,
            Some(last) => {
                let to_go = steps.start().saturating_sub(last.number);
                let kinds = tracker.pace().into_iter().flat_map(|pace| pace.kinds);
                let step_ns = kinds.map(|kind| kind.recent_ns).min().unwrap_or(0);
                let expected_ns =
                    last.start_ns.saturating_add(to_go.saturating_mul(step_ns / 4 * 3));
                self.is_near |= to_go <= LEAD_STEPS || expected_ns <= now_ns() + LEAD_NS;
                self.is_near || !tracker.rule().needs_only_spans()
            }
        };
        self.shutter.arm(is_due);
        known_until_ns
    }

    /// Of the events that wait and that began, or were launched, before `time`: those in a window.
    fn release(&mut self, time: u64) -> Events {
        let (mut due, windows, before) =
            (Events::default(), self.shutter.windows(), self.held.len());
        let Events { spans, calls, device, memory, .. } = &mut self.held;
        let launches: FxHashMap<_, _> =
            calls.iter().map(|call| (call.correlation, call.start)).collect();
        let launch =
            |id: Option<u32>, start| id.and_then(|id| launches.get(&id).copied()).unwrap_or(start);
        fn take<T>(
            rows: &mut Vec<T>,
            time: u64,
            windows: &[Range<u64>],
            of: impl Fn(&T) -> u64,
        ) -> Vec<T> {
            let is_inside = |row: &T| windows.iter().any(|window| window.contains(&of(row)));
            rows.extract_if(.., |row| of(row) < time).filter(is_inside).collect()
        }
        due.calls = take(calls, time, &windows, |call| call.start);
        due.device = take(device, time, &windows, |event| launch(event.correlation, event.start));
        due.memory = take(memory, time, &windows, |event| event.time);
        let is_known =
            |span: &mut Span| (if span.end == UNFINISHED { span.start } else { span.end }) < time;
        due.spans = spans.extract_if(.., is_known).filter(|span| belongs(span, &windows)).collect();
        due.supplements = take(&mut self.held.supplements, time, &windows, |it| it.time);
        self.left_out += (before - self.held.len() - due.len()) as u64;
        due
    }

    /// Whether all of the step lies in one window.
    pub fn holds(&self) -> impl Fn(&Step) -> bool + use<> {
        let windows = self.shutter.windows();
        move |step| windows.iter().any(|it| it.start <= step.start_ns && step.end_ns <= it.end)
    }

    pub fn renumber(&mut self, by: &mut Renumbering, from: &Dictionary, to: &mut Dictionary) {
        by.apply(&mut self.held, from, to);
    }
}

/// A notice from before a window may be of a span that has ended since, and would never be closed.
fn belongs(span: &Span, windows: &[Range<u64>]) -> bool {
    let end = if span.end == UNFINISHED { span.start } else { span.end };
    windows
        .iter()
        .rev()
        .any(|window| span.start < window.end && (end > window.start || span.start == window.start))
}
