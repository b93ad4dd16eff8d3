//! Process and thread ids, which can be names, and those that we make up.

use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;

use super::value::Value;

/// Lanes of async events count from here, far above any id of Linux's.
pub(super) const ASYNC_LANES: u64 = 1 << 28;
const NAMED: u64 = 1 << 29;
/// Our writer's extra lanes have ids from here on.
pub(super) const EXTRA_LANES: u64 = 1 << 30;

/// A pid or tid.
pub(super) fn id(value: Value) -> u64 {
    match value.integer() {
        // Kineto has printed the low half of a pthread id with a sign.
        Some(negative @ ..0) => (negative as u32).into(),
        Some(id) => id as u64,
        None if value.is_null() => 0,
        None => made_up(value.text()),
    }
}

/// An id that depends on `name` alone.
pub(super) fn made_up(name: impl Hash) -> u64 {
    NAMED + FxBuildHasher.hash_one(name) % NAMED
}
