//! What each host thread was doing lately, for as long as a device's gap may reach back to it.

use std::collections::VecDeque;
use std::ops::Range;

use rustc_hash::FxHashMap;
use trace_model::conventions::{Pause, Phase};

use super::idle::Cause;
use super::labels::Label;
use super::meaning::Role;
use super::scene::Scene;
use super::timeline::{Blocked, HostCall};

/// How many spans are kept behind the window at hand, and how many calls on a thread.
const MOST_KEPT: usize = 1 << 20;
/// A call that does not block by nature is of note from this length.
const SLOW_CALL_NS: u64 = 200_000;

/// Something that a thread did, in a list where none overlap.
#[derive(Clone, Copy)]
pub struct Stretch<T> {
    pub start: u64,
    pub end: u64,
    pub what: T,
}

#[derive(Clone, Copy)]
struct Nested {
    thread: u64,
    start: u64,
    end: u64,
    label: Label,
    parent: Option<u32>,
}

/// The spans that reach into one window's times, by thread and start.
struct Slice {
    times: Range<u64>,
    spans: Vec<Nested>,
}

#[derive(Default)]
struct Thread {
    blocked: VecDeque<Stretch<Blocked>>,
    slow_calls: VecDeque<Stretch<Label>>,
}

#[derive(Default)]
pub struct Host {
    slices: VecDeque<Slice>,
    threads: FxHashMap<u64, Thread>,
    /// The spans that are causes in themselves.
    holdups: FxHashMap<(Cause, Option<u64>), VecDeque<Stretch<Label>>>,
}

fn holdup(role: &Role) -> Option<Cause> {
    match (role.pause, role.phase) {
        (Some(Pause::GarbageCollection), _) => Some(Cause::GarbageCollection),
        (Some(Pause::Compilation), _) => Some(Cause::Compilation),
        (None, phase) => (phase == Some(Phase::DataLoading)).then_some(Cause::DataLoading),
    }
}

const ANY_LOADER: (Cause, Option<u64>) = (Cause::DataLoading, None);

/// A collection stops every thread of Python's.
fn holdup_key(cause: Cause, thread: u64) -> (Cause, Option<u64>) {
    (cause, (cause != Cause::GarbageCollection).then_some(thread))
}

impl Host {
    /// Keeps no span shorter than `shortest_ns`.
    pub fn window(&mut self, scene: &Scene, blocked: &[Blocked], shortest_ns: u64) {
        let (window, times) = (scene.window, scene.window.times());
        let (mut spans, mut holdups) = (Vec::new(), Vec::new());
        for row in 0..window.span_count() {
            let (span, role) = (window.span(row), scene.roles[row]);
            let (thread, start, end, label) = (span.thread, span.start, span.end, role.label);
            if let Some(cause) = holdup(&role) {
                holdups.push((holdup_key(cause, thread), start, end, label));
                holdups.extend((cause == ANY_LOADER.0).then_some((ANY_LOADER, start, end, label)));
            }
            if end.saturating_sub(start) >= shortest_ns.max(1) {
                spans.push(Nested { thread, start, end, label, parent: None });
            }
            if row < scene.events.spans.len() && start < times.start {
                self.close(thread, start, end, label);
            }
        }
        spans.sort_by_key(|span| (span.thread, span.start, std::cmp::Reverse(span.end)));
        for row in 1..spans.len() {
            let Nested { thread, end, .. } = spans[row];
            let parent = around(&spans, row - 1, thread).find(|&outer| spans[outer].end >= end);
            spans[row].parent = parent.map(|row| row as u32);
        }
        self.slices.push_back(Slice { times: times.clone(), spans });

        holdups.sort_by_key(|&(_, start, end, _)| (start, std::cmp::Reverse(end)));
        for (key, start, end, what) in holdups {
            let list = self.holdups.entry(key).or_default();
            let start = start.max(times.start).max(list.back().map_or(0, |last| last.end));
            let end = end.min(times.end);
            list.extend((start < end).then_some(Stretch { start, end, what }));
        }
        for &what in blocked {
            let HostCall { start, end, thread, .. } = what.call;
            insert(
                &mut self.threads.entry(thread).or_default().blocked,
                Stretch { start, end, what },
            );
        }
        for call in scene
            .events
            .calls
            .iter()
            .filter(|call| call.end.saturating_sub(call.start) >= SLOW_CALL_NS)
        {
            let slow =
                Stretch { start: call.start, end: call.end, what: scene.function(call).label };
            insert(&mut self.threads.entry(call.thread).or_default().slow_calls, slow);
        }
    }

    /// Gives a span that earlier slices have as open its real end.
    fn close(&mut self, thread: u64, start: u64, end: u64, label: Label) {
        for slice in self.slices.iter_mut().rev().take_while(|slice| slice.times.end > start) {
            let first =
                slice.spans.partition_point(|span| (span.thread, span.start) < (thread, start));
            let same = slice.spans[first..]
                .iter_mut()
                .take_while(|span| (span.thread, span.start) == (thread, start));
            same.filter(|span| span.label == label && span.end == trace_model::UNFINISHED)
                .for_each(|span| span.end = end);
        }
    }

    /// Drops what ended before `time`, and the oldest of too much.
    pub fn forget(&mut self, time: u64) {
        let mut kept: usize = self.slices.iter().map(|slice| slice.spans.len() + 1).sum();
        while let Some(oldest) =
            self.slices.front().filter(|it| it.times.end <= time || kept > MOST_KEPT)
        {
            kept -= oldest.spans.len() + 1;
            self.slices.pop_front();
        }
        fn trim<T>(list: &mut VecDeque<Stretch<T>>, time: u64) -> usize {
            let past = list.partition_point(|stretch| stretch.end < time);
            list.drain(..past.max(list.len().saturating_sub(MOST_KEPT)));
            list.len()
        }
        self.holdups.retain(|_, list| trim(list, time) > 0);
        self.threads.retain(|_, thread| {
            trim(&mut thread.blocked, time) + trim(&mut thread.slow_calls, time) > 0
        });
    }

    /// The deepest span of a thread that covers half of `during` or more.
    pub fn span(&self, thread: u64, during: &Range<u64>) -> Option<Label> {
        let middle = during.start.midpoint(during.end);
        let spans =
            &self.slices.get(self.slices.partition_point(|it| it.times.end <= middle))?.spans;
        let last = spans.partition_point(|span| (span.thread, span.start) <= (thread, middle));
        let mut holders = around(spans, last.checked_sub(1)?, thread).map(|row| &spans[row]);
        Some(
            holders
                .find(|span| span.end > middle && covers_half(span.start, span.end, during))?
                .label,
        )
    }

    /// A slow call that covers half of `during` or more.
    pub fn call(&self, thread: u64, during: &Range<u64>) -> Option<Label> {
        let mut calls = within(self.threads.get(&thread).map(|it| &it.slow_calls), during);
        Some(calls.find(|(_, call)| covers_half(call.start, call.end, during))?.1.what)
    }

    pub fn holdups(
        &self,
        cause: Cause,
        thread: u64,
        during: &Range<u64>,
    ) -> impl Iterator<Item = (u64, &Stretch<Label>)> {
        within(self.holdups.get(&holdup_key(cause, thread)), during)
    }

    /// For how much of `during` any thread was loading data.
    pub fn loading_ns(&self, during: &Range<u64>) -> u64 {
        within(self.holdups.get(&ANY_LOADER), during).map(|it| it.0).sum()
    }

    pub fn blocked(
        &self,
        thread: u64,
        during: &Range<u64>,
    ) -> impl Iterator<Item = (u64, &Stretch<Blocked>)> {
        within(self.threads.get(&thread).map(|it| &it.blocked), during)
    }
}

/// A span's row, then those of the spans around it, if they are on `thread`.
fn around(spans: &[Nested], row: usize, thread: u64) -> impl Iterator<Item = usize> {
    let first = Some(row).filter(|&row| spans[row].thread == thread);
    std::iter::successors(first, |&row| spans[row].parent.map(|parent| parent as usize))
}

pub fn overlap(start: u64, end: u64, during: &Range<u64>) -> u64 {
    end.min(during.end).saturating_sub(start.max(during.start))
}

fn covers_half(start: u64, end: u64, during: &Range<u64>) -> bool {
    overlap(start, end, during) >= (during.end - during.start).div_ceil(2)
}

/// Of two that overlap, as a driver's call does inside the runtime's, keeps the outer.
fn insert<T>(list: &mut VecDeque<Stretch<T>>, new: Stretch<T>) {
    let place = list.partition_point(|old| old.end <= new.start);
    if list.get(place).is_some_and(|old| old.start <= new.start && old.end >= new.end) {
        return;
    }
    while list.get(place).is_some_and(|old| old.start < new.end) {
        list.remove(place);
    }
    list.insert(place, new);
}

/// Those that reach into `during`, each with how far.
fn within<'a, T>(
    list: Option<&'a VecDeque<Stretch<T>>>,
    during: &Range<u64>,
) -> impl Iterator<Item = (u64, &'a Stretch<T>)> {
    let later = list
        .into_iter()
        .flat_map(|list| list.range(list.partition_point(|it| it.end <= during.start)..));
    later.take_while(|it| it.start < during.end).map(|it| (overlap(it.start, it.end, during), it))
}
