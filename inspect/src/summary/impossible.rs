//! Times that cannot be true, as faulty drivers and profilers leave them.

use rustc_hash::FxHashMap;

use crate::analysis::labels::Label;
use crate::analysis::meaning::Activity;
use crate::analysis::scene::Scene;
use crate::analysis::timeline::Launched;

/// A kernel may start before the one ahead of it has ended, but not end this long before.
const OVERLAP_NS: u64 = 1_000_000;
/// A device's clock is never this far behind the host's.
const SKEW_NS: u64 = 100_000_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Case {
    /// By how much its time is wrong, at least.
    pub wrong_by_ns: u64,
    pub start: u64,
    pub fault: Fault,
    pub name: Label,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    EndsBeforeStart,
    StartsBeforeLaunch,
    OutlastsLaterWork,
}

#[derive(Default)]
pub struct Impossible {
    pub count: u64,
    pub worst: Option<Case>,
    /// The start, end and name of the last work on each stream.
    streams: FxHashMap<(u32, u32), (u64, u64, Label)>,
}

impl Impossible {
    pub fn window(&mut self, scene: &Scene) {
        let events = scene.events;
        let work = (events.device.iter().enumerate().filter(|(_, it)| it.end < it.start))
            .filter(|&(row, _)| scene.wants_work(row))
            .filter_map(|(_, it)| Some((it.start, it.end, scene.task(it)?.label)));
        let calls = (events.calls.iter().filter(|it| it.end < it.start))
            .filter(|it| scene.wants_host(it.thread, it.start))
            .map(|it| (it.start, it.end, scene.function(it).label));
        let spans = (events.spans.iter().zip(&scene.roles).filter(|(it, _)| it.end < it.start))
            .filter(|(it, _)| scene.wants_host(it.thread, it.start))
            .map(|(it, role)| (it.start, it.end, role.label));
        for (start, end, name) in work.chain(calls).chain(spans) {
            self.note(Case {
                wrong_by_ns: start - end,
                start,
                fault: Fault::EndsBeforeStart,
                name,
            });
        }
    }

    /// Takes work in the order of its starts.
    #[inline]
    pub fn work(&mut self, work: &Launched) {
        let &Launched { start, end, task, call, .. } = work;
        let early = call.map_or(0, |call| call.start.saturating_sub(start));
        if early > SKEW_NS {
            let fault = Fault::StartsBeforeLaunch;
            return self.note(Case { wrong_by_ns: early, start, fault, name: task.label });
        }
        // The branches of a graph run side by side under the id of one stream.
        if task.activity == Activity::Graph || call.is_some_and(|call| call.function.launches_graph)
        {
            return;
        }
        let earlier = self.streams.insert((task.device, task.stream), (start, end, task.label));
        if let Some((start, earlier_end, name)) =
            earlier.filter(|it| it.1.saturating_sub(end) > OVERLAP_NS)
        {
            self.note(Case {
                wrong_by_ns: earlier_end - end,
                start,
                fault: Fault::OutlastsLaterWork,
                name,
            });
        }
    }

    fn note(&mut self, case: Case) {
        self.count += 1;
        self.worst = self.worst.max(Some(case));
    }
}
