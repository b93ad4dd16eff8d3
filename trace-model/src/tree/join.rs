//! Joins device events to calls by correlation id.

use std::collections::hash_map::Entry;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::NONE;
use crate::{Call, DeviceEvent};

/// The last call so far with some id, and whether an earlier one has it too.
#[derive(Clone, Copy)]
struct Latest {
    row: u32,
    shared: bool,
}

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
    for (row, call) in (0..).zip(calls) {
        let latest = match by_id.entry(call.correlation) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                entry.insert(Latest { row, shared: false });
                continue;
            }
        };
        let Latest { row: earlier_row, shared: is_listed } = *latest;
        let earlier = &calls[earlier_row as usize];
        if earlier.thread == call.thread && earlier.end >= call.end {
            inner_calls.push(row);
            continue;
        }
        if !is_listed {
            shared.push(earlier_row);
        }
        shared.push(row);
        *latest = Latest { row, shared: true };
    }

    let key = |row: u32| (calls[row as usize].correlation, calls[row as usize].start);
    shared.sort_unstable_by_key(|&row| (key(row), row));
    let launch = |event: &DeviceEvent| {
        let id = event.correlation?;
        let latest = by_id.get(&id)?;
        if !latest.shared {
            return Some(latest.row);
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
