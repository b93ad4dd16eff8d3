//! The allocators' totals over time.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::course::Course;
use super::texts::{Text, Texts};
use crate::analysis::Job;
use crate::analysis::labels::Label;
use crate::analysis::scene::Scene;

const MOST_CURVES: usize = 8;
const MOST_STRETCHES: usize = 400;

/// Of one process.
#[derive(Default)]
pub struct Memory {
    places: BTreeMap<Label, Levels>,
    /// The end of its last work.
    end_ns: u64,
}

/// Time is cut into stretches of 2^`shift` ns, which double whenever there are too many.
#[derive(Default)]
struct Levels {
    shift: u32,
    stretches: BTreeMap<u64, Stretch>,
}

#[derive(Clone, Copy)]
struct Stretch {
    peak: Level,
    last: Level,
}

#[derive(Clone, Copy, PartialEq)]
struct Level {
    time: u64,
    allocated: u64,
    reserved: u64,
}

#[derive(Serialize)]
pub struct Curves {
    /// Those of GPUs come first, then those with the highest peaks.
    shown: Vec<Curve>,
    all: usize,
    /// How long the last levels hold, as many a job allocates only at its start.
    end_ns: u64,
}

#[derive(Serialize)]
struct Curve {
    label: Text,
    /// The time from the start of the run, and the bytes allocated and reserved from then on.
    points: Vec<[u64; 3]>,
}

impl Memory {
    pub fn window(&mut self, scene: &Scene) {
        self.end_ns = scene.runs().map(|run| run.end).fold(self.end_ns, u64::max);
        let mut places = FxHashMap::default();
        for event in scene.events.memory.iter().filter(|it| scene.wants_host(it.thread, it.time)) {
            let place = (places.entry(event.place))
                .or_insert_with(|| scene.job.labels.of(&scene.dictionary[event.place]));
            let (allocated, reserved) = (event.current_allocated, event.current_reserved);
            let level = Level { time: event.time, allocated, reserved };
            let levels = self.places.entry(*place).or_default();
            levels.add(Stretch { peak: level, last: level });
            while levels.stretches.len() > MOST_STRETCHES {
                levels.shift += 1;
                std::mem::take(&mut levels.stretches).into_values().for_each(|it| levels.add(it));
            }
        }
    }
}

impl Levels {
    fn add(&mut self, more: Stretch) {
        let stretch = self.stretches.entry(more.last.time >> self.shift).or_insert(more);
        stretch.peak = std::cmp::max_by_key(stretch.peak, more.peak, |it| it.allocated);
        stretch.last = std::cmp::max_by_key(stretch.last, more.last, |it| it.time);
    }

    fn peak(&self) -> u64 {
        self.stretches.values().map(|it| it.peak.allocated).fold(0, u64::max)
    }
}

pub fn curves(course: &Course, job: &Job, texts: &mut Texts) -> Curves {
    let mut all = Vec::new();
    for process in &course.0.processes {
        // Producers that do not state the totals leave them at 0.
        let stated = process.found.memory.places.iter().filter(|(_, levels)| levels.peak() > 0);
        all.extend(stated.map(|(&place, levels)| (process, job.labels.text(place), levels)));
    }
    all.sort_by_cached_key(|(_, place, levels)| {
        Reverse((place.to_lowercase().contains("gpu"), levels.peak()))
    });
    let shown = all.iter().take(MOST_CURVES).map(|(process, place, levels)| {
        let mut levels =
            Vec::from_iter(levels.stretches.values().flat_map(|it| [it.peak, it.last]));
        levels.dedup();
        let point =
            |it: Level| [it.time.saturating_sub(course.0.start_ns), it.allocated, it.reserved];
        let label = texts.sentence(&format!("{}, {place}", process.label()));
        Curve { label, points: levels.into_iter().map(point).collect() }
    });
    let end = all.iter().map(|(process, ..)| process.found.memory.end_ns).fold(0, u64::max);
    Curves { shown: shown.collect(), all: all.len(), end_ns: end.saturating_sub(course.0.start_ns) }
}
