//! The args that have no field of their own in our events.

use super::json::Event;

/// They only tie events together, as the trees do.
const SERIAL_NUMBERS: &str = "External id|external id|external ts|Ev Idx|Record function id|\
    Python id|Python parent id";

pub(super) const OF_SPANS: &str = "type|thread|input_shapes|input_dtypes|callstack";
pub(super) const OF_CALLS: &str = "cbid|correlation|thread";
pub(super) const OF_WORK: &str = "device|context|stream|correlation|graph id|graph node id|\
    grid|block|registers per thread|shared memory|dynamic shared memory|local memory per thread|\
    local memory total|queued|submitted|completed|blocks per SM|warps per SM|\
    est. achieved occupancy %|bytes|value|memory bandwidth (GB/s)|copy kind|src kind|dst kind|\
    memory kind|fromDevice|inDevice|toDevice|fromContext|inContext|toContext|cuda_sync_kind|\
    wait_on_cuda_event_id|unfinished";

/// The args that are not among `known`, as the text of an object.
pub(super) fn others(event: &Event, known: &str) -> Option<String> {
    let is_known = |key: &[u8]| {
        known.split('|').chain(SERIAL_NUMBERS.split('|')).any(|known| known.as_bytes() == key)
    };
    let others: serde_json::Map<_, _> = (event.args.iter().filter(|(key, _)| !is_known(key)))
        .map(|(key, value)| {
            (String::from_utf8_lossy(key).into(), value.parse().unwrap_or_default())
        })
        .collect();
    (!others.is_empty()).then(|| serde_json::Value::from(others).to_string())
}
