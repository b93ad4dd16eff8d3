//! One of the client's buffers, while CUPTI holds it.

use std::ops::Range;
use std::{ptr, slice};

use super::as_buffer_callback;
use crate::config::ForcedFlush;
use crate::constants::*;
use crate::layout::{Caller, Layout};
use crate::ledger::{Ledger, Line};
use crate::process::forbid;

const UNKNOWN_KIND: CUpti_ActivityKind = 4242;
/// In the last byte of an unfinished record's kind, which stops a walk of a buffer that CUPTI holds.
const PENDING: u8 = 0x80;

pub type RequestBuffer = unsafe extern "C" fn(*mut *mut u8, *mut usize, *mut usize);
pub type CompleteBuffer = unsafe extern "C" fn(CUcontext, u32, *mut u8, usize, usize);

/// A record, and when its work really runs, whatever its timestamps say.
#[derive(Clone, Copy)]
pub struct Entry {
    pub line: Line,
    pub caller: Caller,
    pub done_at: u64,
    pub has_unknown_kind: bool,
}

pub struct Buffer {
    bytes: &'static mut [u8],
    used: usize,
    records_left: usize,
    layout: &'static Layout,
    complete_at: u64,
    /// The records that a forced flush may have to change, and where they lie.
    kept: Vec<(Range<usize>, Entry)>,
}

impl Buffer {
    pub fn request(request: RequestBuffer, layout: &'static Layout, zeroed: bool) -> Option<Self> {
        let (mut start, mut size, mut max_records) = (ptr::null_mut(), 0, 0);
        // SAFETY: the client registered this callback, and gets three valid pointers.
        as_buffer_callback(|| unsafe { request(&mut start, &mut size, &mut max_records) });
        if start.is_null() {
            return None;
        }
        if !start.cast::<u64>().is_aligned() {
            forbid("a buffer that is not aligned to 8 bytes");
        }
        // SAFETY: the client lends these bytes until `complete` gives them back.
        let bytes = unsafe {
            if !zeroed {
                start.write_bytes(0, size);
            }
            slice::from_raw_parts_mut(start, size)
        };
        if zeroed && bytes.iter().fold(0, |seen, byte| seen | byte) != 0 {
            forbid("a dirty buffer under CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER");
        }
        let records_left = if max_records == 0 { usize::MAX } else { max_records };
        Some(Self { bytes, used: 0, records_left, layout, complete_at: 0, kept: Vec::new() })
    }

    /// Fails if the record does not fit. `keep_all` is for a ledger, which must be able to name
    /// every record that a forced flush hides.
    #[inline]
    pub fn push(&mut self, entry: &Entry, keep_all: bool) -> bool {
        let size = (self.layout.size)(entry.line.record.activity.kind()).expect("a known kind");
        let place = self.used..self.used + size;
        if place.end > self.bytes.len() || self.records_left == 0 {
            return false;
        }
        (self.layout.write)(&entry.line.record, entry.caller, &mut self.bytes[place.clone()]);
        if entry.has_unknown_kind {
            self.bytes[place.clone()][..4].copy_from_slice(&UNKNOWN_KIND.to_ne_bytes());
        }
        if entry.done_at != 0 {
            self.bytes[place.start + 3] |= PENDING;
        }
        self.used = place.end;
        self.records_left -= 1;
        self.complete_at = self.complete_at.max(entry.done_at);
        if keep_all || entry.done_at != 0 {
            self.kept.push((place, *entry));
        }
        true
    }

    /// Takes the first of `records` that fit, and returns the rest. Fails on an unknown kind.
    pub fn fill_from<'a>(&mut self, mut records: &'a [u8]) -> Option<&'a [u8]> {
        while let Some(kind) = records.first_chunk() {
            let size = (self.layout.size)(u32::from_ne_bytes(*kind))?;
            let Some(place) = self.bytes.get_mut(self.used..self.used + size) else { break };
            place.copy_from_slice(records.split_off(..size)?);
            self.used += size;
        }
        (self.used > 0).then_some(records)
    }

    pub fn mark_finished(&mut self, now: u64) {
        for (place, _) in self.kept.iter().filter(|(_, entry)| entry.done_at <= now) {
            self.bytes[place.start + 3] &= !PENDING;
        }
    }

    pub fn is_complete(&self, now: u64) -> bool {
        self.complete_at <= now
    }

    /// Takes back what was written ahead for work that has not ended by `now`.
    pub fn cut_short(&mut self, now: u64, answer: ForcedFlush, ledger: Option<&Ledger>) {
        self.mark_finished(now);
        let mut walk_stopped = false;
        for (place, mut entry) in self.kept.drain(..) {
            let line = &mut entry.line;
            if entry.done_at > now {
                line.unfinished = true;
                (line.record.start, line.record.end) = (0, 0);
                let bytes = &mut self.bytes[place];
                (self.layout.write)(&line.record, entry.caller, bytes);
                if answer == ForcedFlush::StopWalk {
                    bytes[..4].copy_from_slice(&CUPTI_ACTIVITY_KIND_INVALID.to_ne_bytes());
                    walk_stopped = true;
                }
            }
            line.unreadable = walk_stopped;
            if let Some(ledger) = ledger.filter(|_| line.unfinished || line.unreadable) {
                ledger.write(line);
            }
        }
    }

    pub fn complete(mut self, complete: CompleteBuffer) {
        self.mark_finished(u64::MAX);
        let (start, size) = (self.bytes.as_mut_ptr(), self.bytes.len());
        // SAFETY: the client registered this callback, and the buffer is not touched again.
        as_buffer_callback(|| unsafe { complete(ptr::null_mut(), 0, start, size, self.used) });
    }
}
