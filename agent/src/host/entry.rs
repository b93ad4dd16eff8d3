//! What a thread's log holds. Fresh memory costs as much as reading the clock, so entries are small.
//!
//! An entry's first word has a tag, a small number, and the counter's ticks since its chunk began.

use std::borrow::Cow;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};
use trace_model::{SEQUENCE_NUMBER, SpanKind, Supplement};

use super::{Allocation, recent};

/// Over half an hour. A thread that has been quiet for longer begins a new chunk.
pub const TICK_LIMIT: u64 = 1 << TICK_BITS;
const TICK_BITS: u32 = 43;
const TAG_SHIFT: u32 = 62;
pub const NEAR_LIMIT: u32 = 1 << (TAG_SHIFT - TICK_BITS);
const KIND_BITS: u32 = 5;
/// Above the kind: a bit for the spelling, two for the form, and then the slot.
const FORM_SHIFT: u32 = KIND_BITS + 1;
const SLOT_SHIFT: u32 = FORM_SHIFT + 2;
pub const MAX_SITES: usize = (NEAR_LIMIT >> KIND_BITS) as usize;
const _: () = assert!(SpanKind::ALL.len() <= 1 << KIND_BITS);
const _: () = assert!(recent::SLOTS <= (NEAR_LIMIT >> SLOT_SHIFT) as usize);
/// An entry with more after it is dropped and counted.
pub const MAX_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spelling {
    Plain,
    /// The name may have more packed into it.
    Nvtx,
}

/// What ties a backward node of PyTorch's to its forward operator.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Tie {
    pub sequence: u32,
    pub forward_thread: u32,
}

#[derive(Clone, Copy)]
pub enum Entry {
    Begin {
        kind: SpanKind,
        site: u32,
    },
    /// Of the span that began this many before the log's latest.
    NearEnd {
        back: u32,
    },
    /// A begin or an instant with a recent name. A tie takes a second word.
    Known {
        kind: SpanKind,
        spelling: Spelling,
        slot: u32,
        tie: Option<Tie>,
    },
    /// The rest take a second word.
    End {
        token: u64,
    },
    /// A begin or an instant, whose name and fields are in the words that follow.
    Named {
        kind: SpanKind,
        spelling: Spelling,
        name_bytes: u32,
        field_bytes: u32,
    },
    /// The words that follow hold the slot's name from now on.
    Name {
        slot: u32,
        bytes: u32,
    },
    /// The words that follow hold a [`Record`].
    Record {
        bytes: u32,
    },
}

impl Entry {
    #[inline(always)]
    pub fn pack(self, ticks: u64) -> (u64, Option<u64>) {
        let pair = |low: u32, high: u32| u64::from(high) << u32::BITS | u64::from(low);
        let named = |kind: SpanKind, spelling: Spelling, form: u32, slot: u32| {
            slot << SLOT_SHIFT | form << FORM_SHIFT | (spelling as u32) << KIND_BITS | kind as u32
        };
        let (tag, number, second) = match self {
            Entry::Begin { kind, site } => (0, site << KIND_BITS | kind as u32, None),
            Entry::NearEnd { back } => (1, back, None),
            Entry::Known { kind, spelling, slot, tie } => {
                let tie = tie.map(|tie| pair(tie.sequence, tie.forward_thread));
                (2, named(kind, spelling, tie.is_some().into(), slot), tie)
            }
            Entry::Named { kind, spelling, name_bytes, field_bytes } => {
                (2, named(kind, spelling, 2, 0), Some(pair(name_bytes, field_bytes)))
            }
            Entry::End { token } => (3, 0, Some(token)),
            Entry::Record { bytes } => (3, 1, Some(bytes.into())),
            Entry::Name { slot, bytes } => (3, 2, Some(pair(slot, bytes))),
        };
        (tag << TAG_SHIFT | u64::from(number) << TICK_BITS | ticks, second)
    }

    /// Takes the next entry off `words`, with its ticks.
    #[inline]
    pub fn unpack(words: &mut &[AtomicU64]) -> Option<(Entry, u64)> {
        let mut next = || Some(words.split_off_first()?.load(Relaxed));
        let pair = |word: u64| (word as u32, (word >> u32::BITS) as u32);
        let first = next()?;
        let number = (first >> TICK_BITS) as u32 % NEAR_LIMIT;
        let kind = || SpanKind::ALL[number as usize % (1 << KIND_BITS)];
        let entry = match (first >> TAG_SHIFT, number) {
            (0, _) => Entry::Begin { kind: kind(), site: number >> KIND_BITS },
            (1, back) => Entry::NearEnd { back },
            (2, _) => {
                let (kind, slot) = (kind(), number >> SLOT_SHIFT);
                let spelling =
                    [Spelling::Plain, Spelling::Nvtx][(number >> KIND_BITS) as usize % 2];
                match (number >> FORM_SHIFT) % 4 {
                    0 => Entry::Known { kind, spelling, slot, tie: None },
                    1 => {
                        let (sequence, forward_thread) = pair(next()?);
                        let tie = Some(Tie { sequence, forward_thread });
                        Entry::Known { kind, spelling, slot, tie }
                    }
                    _ => {
                        let (name_bytes, field_bytes) = pair(next()?);
                        Entry::Named { kind, spelling, name_bytes, field_bytes }
                    }
                }
            }
            (_, 0) => Entry::End { token: next()? },
            (_, 1) => Entry::Record { bytes: next()? as u32 },
            _ => {
                let (slot, bytes) = pair(next()?);
                Entry::Name { slot, bytes }
            }
        };
        Some((entry, first % TICK_LIMIT))
    }
}

impl Tie {
    pub fn fields(self) -> String {
        let sequence = format!(r#"{{"{SEQUENCE_NUMBER}":{}"#, self.sequence);
        // PyTorch counts threads from 1, and nearly every job has one forward thread.
        match self.forward_thread {
            1 => sequence + "}",
            thread => format!(r#"{sequence},"Fwd thread id":{thread}}}"#),
        }
    }
}

/// The rarer events, in postcard.
#[derive(Serialize, Deserialize)]
pub enum Record<'a> {
    Memory(#[serde(borrow)] Allocation<'a>),
    Supplement(Cow<'a, Supplement>),
}

/// Gives out the tokens of one log. Its writer and its reader count in step.
/// A token is its log's id, above its span's serial number in that log.
#[derive(Clone, Copy)]
pub struct Tokens {
    pub log: u32,
    pub serial: u32,
}

impl Tokens {
    #[inline]
    pub fn take(&mut self) -> u64 {
        self.serial = self.serial.wrapping_add(1);
        self.earlier(0)
    }

    #[inline]
    pub fn earlier(self, back: u32) -> u64 {
        u64::from(self.log) << u32::BITS | u64::from(self.serial.wrapping_sub(back))
    }

    #[inline]
    pub fn near_end(self, token: u64) -> Option<Entry> {
        let back = self.serial.wrapping_sub(token as u32);
        (log_of(token) == self.log && back < NEAR_LIMIT).then_some(Entry::NearEnd { back })
    }
}

#[inline]
pub fn log_of(token: u64) -> u32 {
    (token >> u32::BITS) as u32
}
