//! The events that one sealing yields, with their places in the trees.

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
    pub(super) links: Links,
    pub(super) displaced: Displaced,
    pub(super) device_horizon: u64,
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
    pub fn launch(&self, device_row: usize) -> Option<&Call> {
        self.launch_row(device_row).map(|row| &self.events.calls[row])
    }

    /// No later window has device work that starts before this, if the sealing times were valid.
    pub fn device_horizon(&self) -> u64 {
        self.device_horizon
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
    }

    pub(crate) fn launch_row(&self, device_row: usize) -> Option<usize> {
        Some(self.links.device[device_row]).filter(|&row| row != NONE).map(|row| row as usize)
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

    pub(super) fn span(&self, row: usize) -> &Span {
        let own = &self.events.spans;
        own.get(row).unwrap_or_else(|| &self.continuing[row - own.len()])
    }
}
