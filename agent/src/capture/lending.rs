//! Counts the buffers that CUPTI holds, so that one can wait for those lent before some moment.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

const COUNT_BITS: u32 = 20;
const COUNT_MASK: u64 = (1 << COUNT_BITS) - 1;

/// From the top: the number of marks so far, the buffers lent before the last, and those lent since.
/// They share a word so that a mark cannot fall between a buffer's stamp and its count.
#[derive(Default)]
pub struct Lending(AtomicU64);

impl Lending {
    /// Returns the stamp to give back.
    pub fn lend(&self) -> u64 {
        marks(self.0.fetch_add(1, AcqRel))
    }

    pub fn give_back(&self, stamp: u64) {
        self.update(|state| state - if marks(state) == stamp { 1 } else { 1 << COUNT_BITS });
    }

    pub fn mark(&self) {
        self.update(|state| {
            let lent = marked(state) + (state & COUNT_MASK);
            (marks(state) + 1) << (2 * COUNT_BITS) | lent << COUNT_BITS
        });
    }

    pub fn has_marked_back(&self) -> bool {
        marked(self.0.load(Acquire)) == 0
    }

    fn update(&self, change: impl Fn(u64) -> u64) {
        let _ = self.0.fetch_update(AcqRel, Acquire, |state| Some(change(state)));
    }
}

fn marks(state: u64) -> u64 {
    state >> (2 * COUNT_BITS)
}

fn marked(state: u64) -> u64 {
    state >> COUNT_BITS & COUNT_MASK
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_buffers_lent_before_a_mark_are_waited_for() {
        let lending = Lending::default();
        let first = lending.lend();
        lending.mark();
        let second = lending.lend();
        lending.mark();
        let (third, _still_lent) = (lending.lend(), lending.lend());
        for stamp in [third, second, first] {
            assert!(!lending.has_marked_back());
            lending.give_back(stamp);
        }
        assert!(lending.has_marked_back());
    }
}
