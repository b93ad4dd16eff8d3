//! Which events belong to some stretches of time.

use std::ops::Range;

use rustc_hash::FxHashSet;
use trace_model::{Call, Events, UNFINISHED};

pub struct Choice<'a> {
    /// In order.
    times: &'a [Range<u64>],
    /// The correlation ids of those stretches, in order and counted from `zero`, as ids wrap. CUPTI
    /// counts them up, so they also cover work whose own call was lost or is not recorded.
    ids: Vec<Range<u64>>,
    zero: u32,
    /// Threads race for ids, so a few in those ranges belong to calls just outside the times.
    others: FxHashSet<u32>,
}

impl<'a> Choice<'a> {
    pub fn new<'c>(times: &'a [Range<u64>], calls: impl Iterator<Item = &'c Call> + Clone) -> Self {
        let inside = calls.clone().filter_map(|call| Some((position(times, call.start)?, call)));
        let any = inside.clone().next().map_or(0, |(_, call)| call.correlation);
        let mut choice = Choice {
            times,
            ids: Vec::new(),
            zero: any.wrapping_sub(1 << 31),
            others: FxHashSet::default(),
        };

        let mut ids = vec![(u64::MAX, 0); times.len()];
        for (stretch, call) in inside {
            let (id, (first, past)) = (choice.count(call.correlation), ids[stretch]);
            ids[stretch] = (first.min(id), past.max(id + 1));
        }
        ids.sort_unstable();
        for (first, past) in ids.into_iter().filter(|(first, past)| first < past) {
            match choice.ids.last_mut() {
                Some(last) if last.end >= first => last.end = last.end.max(past),
                _ => choice.ids.push(first..past),
            }
        }
        let outside = calls.filter(|call| position(times, call.start).is_none());
        choice.others =
            outside.map(|call| call.correlation).filter(|&id| choice.has_id(id)).collect();
        choice
    }

    /// Keeps what was begun or launched in the stretches. A span that outlasts them is left open.
    pub fn apply(&self, events: &mut Events) {
        let last = self.times.last().map_or(0, |times| times.end);
        events.spans.retain_mut(|span| {
            let next = self.times.partition_point(|times| times.end <= span.start);
            let touches = |times: &Range<u64>| span.end > times.start || span.start >= times.start;
            let is_kept = self.times.get(next).is_some_and(touches);
            span.end = if span.end > last { UNFINISHED } else { span.end };
            is_kept
        });
        let has = |time| position(self.times, time).is_some();
        events.calls.retain(|call| has(call.start));
        events.device.retain(|event| event.correlation.is_some_and(|id| self.has_id(id)));
        events.memory.retain(|event| has(event.time));
        events.supplements.retain(|event| has(event.time));
    }

    fn count(&self, id: u32) -> u64 {
        id.wrapping_sub(self.zero).into()
    }

    fn has_id(&self, id: u32) -> bool {
        position(&self.ids, self.count(id)).is_some() && !self.others.contains(&id)
    }
}

/// Of the range that holds `value`, among ranges in order.
#[inline]
fn position(ranges: &[Range<u64>], value: u64) -> Option<usize> {
    let next = ranges.partition_point(|range| range.end <= value);
    ranges.get(next)?.contains(&value).then_some(next)
}

#[cfg(test)]
mod tests {
    use trace_model::{Api, ApiDomain, Detail, DeviceEvent, Dictionary, Work};

    use super::*;

    #[test]
    fn work_goes_with_its_launch_when_ids_wrap_race_or_have_no_call() {
        let mut dictionary = Dictionary::default();
        let name = dictionary.name("");
        let api =
            dictionary.api(Api { name, domain: ApiDomain::Driver, callback_id: 0, args: None });
        let detail = Detail::Graph;
        let work = dictionary.work(Work {
            name,
            device: 0,
            context: 0,
            stream: 0,
            graph: 0,
            graph_node: 0,
            detail,
            args: None,
        });

        let launches = [(9, -4), (10, -3), (9, -2), (19, 1), (20, 2), (30, 4), (40, 5)];
        let call = |(start, id): (u64, i32)| Call {
            start,
            end: start,
            thread: 1,
            correlation: id as u32,
            api,
        };
        let event = |id: i32| DeviceEvent {
            start: 99,
            end: 99,
            correlation: Some(id as u32),
            work,
            cuda_event: 0,
        };
        let (calls, device) = (launches.map(call).into(), (-5..7).map(event).collect());
        let mut events = Events { calls, device, ..Events::default() };
        Choice::new(&[10..20, 22..25, 30..40], events.calls.clone().iter()).apply(&mut events);
        assert_eq!(events.device, [-3, -1, 0, 1, 4].map(event));
    }
}
