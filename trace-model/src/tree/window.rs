//! The events that one sealing yields, with their places in the trees.

use std::ops::Range;

use super::lanes::{Displaced, Track};
use super::{Forest, NONE};
use crate::{Call, Dictionary, Events, Renumbering, Span};

/// Every event of a process is in exactly one window, and device work is in that of its call.
#[derive(Clone, Debug, Default)]
pub struct Window {
    pub(super) events: Events,
    /// Spans that a later window yields, here as the ancestors of this one's events.
    /// As parents, their rows follow those of `events.spans`.
    pub(super) continuing: Vec<Span>,
    pub(super) waiting_calls: Vec<Call>,
    pub(super) links: Links,
    pub(super) displaced: Displaced,
    pub(super) device_horizon: u64,
    pub(super) times: Range<u64>,
}

/// The row of each event's parent.
#[derive(Clone, Debug, Default)]
pub(super) struct Links {
    pub spans: Vec<u32>,
    pub calls: Vec<u32>,
    pub device: Vec<u32>,
    pub memory: Vec<u32>,
    pub supplements: Vec<u32>,
}

impl Window {
    /// Device events by start; the others by thread, then start, with the longer first.
    pub fn events(&self) -> &Events {
        &self.events
    }

    /// The call that launched the device event in this row of [`Window::events`].
    #[inline]
    pub fn launch(&self, device_row: usize) -> Option<&Call> {
        self.launch_row(device_row).map(|row| &self.events.calls[row])
    }

    /// No later window has device work that starts before this, if the sealing times were valid.
    pub fn device_horizon(&self) -> u64 {
        self.device_horizon
    }

    /// From the sealing before to this one. Every span that reaches into it has a row here.
    pub fn times(&self) -> Range<u64> {
        self.times.clone()
    }

    /// Calls that began in its [times](Window::times), and that a later window yields.
    pub fn waiting_calls(&self) -> &[Call] {
        &self.waiting_calls
    }

    /// All calls that began in its [times](Window::times), whichever window yields them.
    pub fn begun_calls(&self) -> impl Iterator<Item = &Call> {
        let own = self.events.calls.iter().filter(|call| self.times.contains(&call.start));
        own.chain(&self.waiting_calls)
    }

    /// The rows of all spans, each after its parent's. Rows past those of [`Window::events`] are
    /// ancestors that a later window yields.
    pub fn span_rows(&self) -> impl DoubleEndedIterator<Item = usize> + use<> {
        let own = self.events.spans.len();
        (own..own + self.continuing.len()).chain(0..own)
    }

    /// How many [rows](Window::span_rows) there are.
    pub fn span_count(&self) -> usize {
        self.links.spans.len()
    }

    #[inline]
    pub fn span_parent(&self, row: usize) -> Option<usize> {
        linked(self.links.spans[row])
    }

    /// The row of the span that the call in this row lies in.
    #[inline]
    pub fn call_parent(&self, row: usize) -> Option<usize> {
        linked(self.links.calls[row])
    }

    pub fn memory_parent(&self, row: usize) -> Option<usize> {
        linked(self.links.memory[row])
    }

    pub fn supplement_parent(&self, row: usize) -> Option<usize> {
        linked(self.links.supplements[row])
    }

    pub fn forest(&self) -> Forest<'_> {
        Forest::new(self)
    }

    /// Moves the window to another dictionary.
    pub fn renumber(&mut self, by: &mut Renumbering, from: &Dictionary, to: &mut Dictionary) {
        by.apply(&mut self.events, from, to);
        for span in &mut self.continuing {
            *span = by.span(*span, from, to);
        }
        for call in &mut self.waiting_calls {
            call.api = by.api(call.api, from, to);
        }
    }

    #[inline]
    pub fn launch_row(&self, device_row: usize) -> Option<usize> {
        linked(self.links.device[device_row])
    }

    /// For each supplement, its span's row, which lies past the table if that is not here.
    pub(crate) fn supplement_parents(&self) -> &[u32] {
        &self.links.supplements
    }

    /// 0, unless the slice partly overlaps an earlier one of its track.
    #[inline]
    pub(crate) fn lane(&self, track: Track, start: u64, end: u64) -> u32 {
        if self.displaced.is_empty() {
            return 0;
        }
        self.displaced.get(&(track, start, end)).copied().unwrap_or(0)
    }

    /// The span in one of the [rows](Window::span_rows).
    #[inline]
    pub fn span(&self, row: usize) -> &Span {
        let own = &self.events.spans;
        own.get(row).unwrap_or_else(|| &self.continuing[row - own.len()])
    }
}

#[inline]
fn linked(row: u32) -> Option<usize> {
    (row != NONE).then_some(row as usize)
}
