//! Follows the events that a forced flush found unfinished, until later ones show that they ended.

use std::collections::BTreeMap;

use trace_model::{
    Call, Detail, DeviceEvent, Dictionary, Gap, GapCause, UNFINISHED, WaitKind, Work,
};

use crate::clock;
use crate::recorder::Shared;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Lane {
    Stream { device: u32, stream: u32 },
    Thread(u64),
}

/// The unfinished events of one lane.
struct Found {
    events: u64,
    launched_from_ns: u64,
    latest_start_ns: u64,
    found_ns: u64,
}

#[derive(Default)]
pub struct Pending(BTreeMap<Lane, Found>);

/// The events of one buffer.
pub struct Rows<'a> {
    pub calls: &'a [Call],
    pub device: &'a [DeviceEvent],
    pub dictionary: &'a Dictionary,
}

impl Pending {
    pub fn follow(&mut self, rows: &Rows, forced_at: Option<u64>, shared: &Shared) {
        for (lane, found) in self.take_ended(rows) {
            let (from_ns, to_ns) = (found.launched_from_ns, Some(clock::now_ns()));
            shared.lose_during(Gap { from_ns, to_ns, cause: GapCause::NoTimestamp }, found.events);
            let resumed = &mut shared.process.lock().resumed;
            resumed.events += found.events;
            match lane {
                Lane::Thread(thread) => resumed.threads.insert(thread, found.latest_start_ns),
                Lane::Stream { device, stream } => {
                    resumed.streams.entry(device).or_default().insert(stream, found.latest_start_ns)
                }
            };
        }
        let Some(found_ns) = forced_at else { return };
        let launched_from_ns = shared.process.lock().whole_until_ns;
        let calls = rows.calls.iter().map(|call| (Lane::Thread(call.thread), call.start, call.end));
        let work = rows.device.iter().map(|event| {
            let Work { device, stream, .. } = rows.dictionary[event.work];
            (Lane::Stream { device, stream }, event.start, event.end)
        });
        for (lane, start, _) in calls.chain(work).filter(|&(.., end)| end == UNFINISHED) {
            let none = Found { events: 0, launched_from_ns, latest_start_ns: start, found_ns };
            let found = self.0.entry(lane).or_insert(none);
            found.events += 1;
            found.latest_start_ns = found.latest_start_ns.max(start);
            found.found_ns = found_ns;
        }
    }

    fn take_ended(&mut self, rows: &Rows) -> Vec<(Lane, Found)> {
        let has_ended = |(&lane, found): (&Lane, &Found)| {
            rows.show_progress(lane, found.found_ns).then_some(lane)
        };
        let ended: Vec<Lane> = self.0.iter().filter_map(has_ended).collect();
        ended.into_iter().filter_map(|lane| self.0.remove_entry(&lane)).collect()
    }
}

impl Rows<'_> {
    /// Whether something has ended after `time` that had to wait for all that `lane` held then.
    fn show_progress(&self, lane: Lane, time: u64) -> bool {
        let is_later = |end: u64| end > time && end != UNFINISHED;
        match lane {
            Lane::Thread(id) => self.calls.iter().any(|c| c.thread == id && is_later(c.end)),
            Lane::Stream { device, stream } => {
                let later = self.device.iter().filter(|event| is_later(event.end));
                let mut works = later.map(|event| &self.dictionary[event.work]);
                works.any(|work| {
                    work.device == device
                        && match work.detail {
                            Detail::Wait(WaitKind::Context) => true,
                            // It is only enqueued by then.
                            Detail::Wait(WaitKind::StreamForEvent) => false,
                            _ => work.stream == stream || stream == Work::NO_STREAM,
                        }
                })
            }
        }
    }
}
