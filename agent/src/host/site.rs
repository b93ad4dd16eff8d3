//! Spans with literal names, which a log refers to by number.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::entry::MAX_SITES;

const UNNUMBERED: u32 = u32::MAX;

static NAMES: [OnceLock<&'static str>; MAX_SITES] = [const { OnceLock::new() }; MAX_SITES];
static NEXT: AtomicU32 = AtomicU32::new(0);

/// One use of `span!` in the source.
pub struct Site {
    pub(super) name: &'static str,
    number: AtomicU32,
}

impl Site {
    /// For a `static`.
    pub const fn new(name: &'static str) -> Site {
        Site { name, number: AtomicU32::new(UNNUMBERED) }
    }

    #[inline]
    pub(super) fn number(&self) -> Option<u32> {
        Some(self.number.load(Acquire)).filter(|&number| number != UNNUMBERED)
    }

    /// Threads that race here each take a number, and any of them serves. Once the numbers have run
    /// out, a site's name is copied as a run-time name is.
    pub(super) fn take_a_number(&self) {
        let has_room = |next: u32| ((next as usize) < MAX_SITES).then_some(next + 1);
        if self.number().is_none()
            && let Ok(number) = NEXT.try_update(Relaxed, Relaxed, has_room)
        {
            NAMES[number as usize].get_or_init(|| self.name);
            self.number.store(number, Release);
        }
    }
}

pub(super) fn name(number: u32) -> &'static str {
    NAMES[number as usize].get().copied().unwrap_or_default()
}
