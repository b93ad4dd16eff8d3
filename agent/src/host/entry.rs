//! What a thread's log holds. Fresh memory costs as much as reading the clock, so entries are small.
//!
//! An entry's first word has a tag, a small number, and the counter's ticks since its chunk began.

use std::borrow::Cow;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};
use trace_model::{SpanKind, Supplement};

use super::Allocation;

/// Over half an hour. A thread that has been quiet for longer begins a new chunk.
pub const TICK_LIMIT: u64 = 1 << TICK_BITS;
const TICK_BITS: u32 = 43;
const TAG_SHIFT: u32 = 62;
pub const NEAR_LIMIT: u32 = 1 << (TAG_SHIFT - TICK_BITS);
const KIND_BITS: u32 = 5;
pub const MAX_SITES: usize = (NEAR_LIMIT >> KIND_BITS) as usize;
const _: () = assert!(SpanKind::ALL.len() <= 1 << KIND_BITS);
/// An entry with more after it is dropped and counted.
pub const MAX_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spelling {
    Plain,
    /// The name may have more packed into it.
    Nvtx,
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
    /// The words that follow hold a [`Record`].
    Record {
        bytes: u32,
    },
}

impl Entry {
    #[inline]
    pub fn pack(self, ticks: u64) -> (u64, Option<u64>) {
        let (tag, number, second) = match self {
            Entry::Begin { kind, site } => (0, site << KIND_BITS | kind as u32, None),
            Entry::NearEnd { back } => (1, back, None),
            Entry::Named { kind, spelling, name_bytes, field_bytes } => {
                let lengths = u64::from(field_bytes) << u32::BITS | u64::from(name_bytes);
                (2, (spelling as u32) << KIND_BITS | kind as u32, Some(lengths))
            }
            Entry::End { token } => (3, 0, Some(token)),
            Entry::Record { bytes } => (3, 1, Some(bytes.into())),
        };
        (tag << TAG_SHIFT | u64::from(number) << TICK_BITS | ticks, second)
    }

    /// Takes the next entry off `words`, with its ticks.
    #[inline]
    pub fn unpack(words: &mut &[AtomicU64]) -> Option<(Entry, u64)> {
        let mut next = || Some(words.split_off_first()?.load(Relaxed));
        let first = next()?;
        let number = (first >> TICK_BITS) as u32 % NEAR_LIMIT;
        let kind = || SpanKind::ALL[number as usize % (1 << KIND_BITS)];
        let entry = match (first >> TAG_SHIFT, number) {
            (0, _) => Entry::Begin { kind: kind(), site: number >> KIND_BITS },
            (1, back) => Entry::NearEnd { back },
            (2, _) => {
                let lengths = next()?;
                Entry::Named {
                    kind: kind(),
                    spelling: if number >> KIND_BITS == 0 {
                        Spelling::Plain
                    } else {
                        Spelling::Nvtx
                    },
                    name_bytes: lengths as u32,
                    field_bytes: (lengths >> u32::BITS) as u32,
                }
            }
            (_, 0) => Entry::End { token: next()? },
            _ => Entry::Record { bytes: next()? as u32 },
        };
        Some((entry, first % TICK_LIMIT))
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
