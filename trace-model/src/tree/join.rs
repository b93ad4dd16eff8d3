//! Joins device events to calls by correlation id.

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::NONE;
use crate::{Call, DeviceEvent};

/// In place of a row: several calls have this id.
const SHARED: u32 = NONE - 1;

pub(super) struct Join {
    /// For each device event, the row of its call.
    pub launches: Vec<u32>,
    /// Calls made inside another with the same id, which gets their work.
    pub inner_calls: Vec<u32>,
}

/// `calls` are in tree order.
pub(super) fn join(calls: &[Call], device: &[DeviceEvent]) -> Join {
    let mut by_id = FxHashMap::with_capacity_and_hasher(calls.len(), FxBuildHasher);
    let mut shared = Vec::new();
    let mut inner_calls = Vec::new();
    let mut outer: Option<&Call> = None;
    for (row, call) in (0..).zip(calls) {
        if outer.is_some_and(|outer| {
            outer.correlation == call.correlation
                && outer.thread == call.thread
                && outer.end >= call.end
        }) {
            inner_calls.push(row);
            continue;
        }
        if outer.is_none_or(|outer| outer.thread != call.thread || outer.end < call.end) {
            outer = Some(call);
        }
        if let Some(earlier) = by_id.insert(call.correlation, row) {
            by_id.insert(call.correlation, SHARED);
            shared.extend([earlier, row].into_iter().filter(|&row| row != SHARED));
        }
    }

    let key = |row: u32| (calls[row as usize].correlation, calls[row as usize].start);
    shared.sort_unstable_by_key(|&row| (key(row), row));
    let launch = |event: &DeviceEvent| {
        let id = event.correlation?;
        let row = *by_id.get(&id)?;
        if row != SHARED {
            return Some(row);
        }
        // Skewed clocks can put work before all its calls; the first one takes it then.
        let first = shared.partition_point(|&row| key(row).0 < id);
        let begun = shared.partition_point(|&row| key(row) <= (id, event.start));
        Some(shared[begun.saturating_sub(1).max(first)])
    };
    Join {
        launches: device.iter().map(|event| launch(event).unwrap_or(NONE)).collect(),
        inner_calls,
    }
}
