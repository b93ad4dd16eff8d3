//! A part of a window, and a window on another clock. Neither builds its trees again.

use super::window::Links;
use super::{NONE, Window};
use crate::{Call, DeviceEvent, Span, UNFINISHED};

impl Window {
    /// Keeps the host events whose start and end `host` accepts, and the device events that `device`
    /// accepts with their launches. An event whose parent is dropped has none.
    pub fn retain(
        &mut self,
        host: impl Fn(u64, u64) -> bool,
        device: impl Fn(&DeviceEvent, Option<&Call>) -> bool,
    ) {
        let Window { events, continuing, waiting_calls, links, times, .. } = self;
        // An open span may yet end at any time, and must not be kept now and dropped then.
        let goes_on = |span: &Span| host(span.start, span.end.min(times.end));
        let own = events.spans.iter().map(|span| host(span.start, span.end));
        let spans = Rows::kept(own.chain(continuing.iter().map(goes_on)));
        let calls = Rows::kept(events.calls.iter().map(|call| host(call.start, call.end)));
        let launches = links.device.iter().map(|&row| events.calls.get(row as usize));
        let work = Rows::kept(events.device.iter().zip(launches).map(|(e, call)| device(e, call)));
        let memory = Rows::kept(events.memory.iter().map(|e| host(e.time, e.time)));
        let supplements = Rows::kept(events.supplements.iter().map(|e| host(e.time, e.time)));

        *links = Links {
            spans: spans.links(&links.spans, &spans),
            calls: calls.links(&links.calls, &spans),
            device: work.links(&links.device, &calls),
            memory: memory.links(&links.memory, &spans),
            supplements: supplements.links(&links.supplements, &spans),
        };
        continuing.retain(goes_on);
        waiting_calls.retain(|call| host(call.start, call.end));
        spans.apply(&mut events.spans);
        calls.apply(&mut events.calls);
        work.apply(&mut events.device);
        memory.apply(&mut events.memory);
        supplements.apply(&mut events.supplements);
    }

    /// Moves all of it in time.
    pub fn shift(&mut self, nanoseconds: i64) {
        let moved = |time: u64| match time {
            UNFINISHED => time,
            _ => time.saturating_add_signed(nanoseconds),
        };
        self.events.shift(nanoseconds.into());
        for span in &mut self.continuing {
            (span.start, span.end) = (moved(span.start), moved(span.end));
        }
        for call in &mut self.waiting_calls {
            (call.start, call.end) = (moved(call.start), moved(call.end));
        }
        self.times = moved(self.times.start)..moved(self.times.end);
        self.displaced = (self.displaced.drain())
            .map(|((track, start, end), lane)| ((track, moved(start), moved(end)), lane))
            .collect();
        self.device_horizon = moved(self.device_horizon);
    }
}

/// For each row of a table its new number, or [`NONE`] if it is dropped.
struct Rows(Vec<u32>);

impl Rows {
    fn kept(are_kept: impl Iterator<Item = bool>) -> Rows {
        let mut numbers = 0..;
        Rows(
            are_kept
                .map(|is_kept| is_kept.then(|| numbers.next()).flatten().unwrap_or(NONE))
                .collect(),
        )
    }

    fn apply<T>(&self, table: &mut Vec<T>) {
        let mut rows = self.0.iter();
        table.retain(|_| rows.next() != Some(&NONE));
    }

    fn links(&self, links: &[u32], parents: &Rows) -> Vec<u32> {
        let kept = links.iter().zip(&self.0).filter(|&(_, &row)| row != NONE);
        kept.map(|(&parent, _)| parents.0.get(parent as usize).copied().unwrap_or(NONE)).collect()
    }
}
