//! Finds the slices that partly overlap an earlier one on their track, and gives each a free lane.
//!
//! Viewers drop such slices. Only the builder sees a window together with what carries over from
//! it, so the lanes are chosen here and not by the writer.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::dictionary::slot;
use crate::{Detail, Dictionary, Events, UNFINISHED, Work};

/// A row of a timeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Track {
    Thread(u64),
    /// Waits overlap the work that they wait for, so they have a track beside it.
    Stream {
        device: u32,
        stream: u32,
        waits: bool,
    },
}

impl Track {
    pub fn of(work: &Work) -> Track {
        let waits = matches!(work.detail, Detail::Wait(_));
        Track::Stream { device: work.device, stream: work.stream, waits }
    }
}

/// The lane, from 1, of each slice that does not fit on its track, by track, start and end.
pub(super) type Displaced = FxHashMap<(Track, u64, u64), u32>;

#[derive(Debug, Default)]
pub(super) struct Lanes {
    /// When each extra lane of a track falls free.
    extra: FxHashMap<Track, BinaryHeap<Reverse<(u64, u32)>>>,
    /// From the last window, as a slice that carries over keeps its lane.
    earlier: Displaced,
    /// The starts of open spans that have outlived the slice that they began in. They take a lane
    /// when their end is known, by which time that slice is gone.
    owed_a_lane: FxHashSet<(Track, u64)>,
}

impl Lanes {
    /// Places the slices that start before `time`. `events` are in tree order.
    pub fn place(&mut self, events: &Events, dictionary: &Dictionary, time: u64) -> Displaced {
        let mut displaced = Displaced::default();
        let owed_a_lane = std::mem::take(&mut self.owed_a_lane);
        let mut place = |ends: &mut Vec<u64>, track: Track, start: u64, end: u64| {
            if start >= time {
                return;
            }
            while ends.last().is_some_and(|&open| open <= start) {
                ends.pop();
            }
            let key = (track, start, end);
            let may_close =
                end == UNFINISHED && time != u64::MAX && matches!(track, Track::Thread(_));
            let least_end = if may_close { time } else { end };
            let room = ends.last().copied().unwrap_or(UNFINISHED);
            let is_owed = !owed_a_lane.is_empty() && owed_a_lane.contains(&(track, start));
            if !self.earlier.is_empty()
                && let Some(&lane) = self.earlier.get(&key)
            {
                displaced.insert(key, lane);
            } else if room >= least_end && !is_owed {
                ends.push(end.min(room));
            } else if may_close {
                self.owed_a_lane.insert((track, start));
            } else {
                let lanes = self.extra.entry(track).or_default();
                displaced.entry(key).or_insert_with(|| take_lane(lanes, start, end));
            }
        };

        let mut spans = events.spans.iter().map(|e| (e.thread, e.start, Reverse(e.end))).peekable();
        let mut calls = events.calls.iter().map(|e| (e.thread, e.start, Reverse(e.end))).peekable();
        let (mut ends, mut current) = (Vec::new(), None);
        while let Some((thread, start, Reverse(end))) = spans
            .next_if(|span| calls.peek().is_none_or(|call| span <= call))
            .or_else(|| calls.next())
        {
            if current.replace(thread) != Some(thread) {
                ends.clear();
            }
            place(&mut ends, Track::Thread(thread), start, end);
        }

        let mut tracks: indexmap::IndexMap<Track, Vec<u64>> = Default::default();
        let mut track_of_work = Vec::new();
        for event in &events.device {
            let index = *slot(&mut track_of_work, event.work.index()).get_or_insert_with(|| {
                let entry = tracks.entry(Track::of(&dictionary[event.work]));
                let index = entry.index() as u32;
                entry.or_default();
                index
            });
            if let Some((&track, ends)) = tracks.get_index_mut(index as usize) {
                place(ends, track, event.start, event.end);
            }
        }

        self.earlier.clone_from(&displaced);
        displaced
    }
}

fn take_lane(lanes: &mut BinaryHeap<Reverse<(u64, u32)>>, start: u64, end: u64) -> u32 {
    let lane = match lanes.peek() {
        Some(&Reverse((free_from, lane))) if free_from <= start => {
            lanes.pop();
            lane
        }
        _ => lanes.len() as u32 + 1,
    };
    lanes.push(Reverse((end, lane)));
    lane
}
