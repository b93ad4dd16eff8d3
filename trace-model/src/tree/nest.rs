//! Finds the span that each host event lies in. All input is in tree order.

use super::NONE;
use crate::{Call, Span};

/// Walks the spans once, keeping those that could still hold something, outermost first.
struct Sweep<'a> {
    spans: &'a [Span],
    next: usize,
    /// Each one holds the next, so their ends never rise.
    holders: Vec<u32>,
}

impl<'a> Sweep<'a> {
    fn new(spans: &'a [Span]) -> Self {
        Sweep { spans, next: 0, holders: Vec::new() }
    }

    /// Enters the next span, and returns its parent.
    fn enter(&mut self) -> u32 {
        let span = &self.spans[self.next];
        while let Some(&top) = self.holders.last() {
            let top = &self.spans[top as usize];
            if top.thread == span.thread && top.end >= span.end {
                break;
            }
            self.holders.pop();
        }
        let parent = self.holders.last().copied().unwrap_or(NONE);
        self.holders.push(self.next as u32);
        self.next += 1;
        parent
    }

    /// The last span to begin that holds `start..=end`. `(thread, start)` never falls between calls.
    #[inline]
    fn holder(&mut self, thread: u64, start: u64, end: u64) -> u32 {
        let spans = self.spans;
        while spans.get(self.next).is_some_and(|s| (s.thread, s.start) <= (thread, start)) {
            self.enter();
        }
        let holding = self.holders.partition_point(|&row| {
            let span = &spans[row as usize];
            span.thread == thread && span.end >= end
        });
        self.holders[..holding].last().copied().unwrap_or(NONE)
    }
}

pub(super) fn span_parents(spans: &[Span]) -> Vec<u32> {
    let mut sweep = Sweep::new(spans);
    spans.iter().map(|_| sweep.enter()).collect()
}

pub(super) fn call_parents(spans: &[Span], calls: &[Call]) -> Vec<u32> {
    let mut sweep = Sweep::new(spans);
    calls.iter().map(|call| sweep.holder(call.thread, call.start, call.end)).collect()
}

/// The parents of events that have a thread and one time.
pub(super) fn point_parents(spans: &[Span], points: impl Iterator<Item = (u64, u64)>) -> Vec<u32> {
    let (mut begun_before, mut begun_by) = (Sweep::new(spans), Sweep::new(spans));
    let parent = |(thread, time): (u64, u64)| {
        let earlier = time.checked_sub(1).map_or(NONE, |t| begun_before.holder(thread, t, time));
        match spans.get(earlier as usize) {
            Some(span) if span.end == time => earlier,
            _ => begun_by.holder(thread, time, time),
        }
    };
    points.map(parent).collect()
}
