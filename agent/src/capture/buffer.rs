//! Activity buffers, their pool, and the size that a thread gets.

use std::cell::Cell;
use std::time::{Duration, Instant};
use std::{ptr, slice};

use crossbeam_channel::{Receiver, Sender};

const SMALLEST: usize = 16 << 10;
const LARGEST: usize = 1 << 20;
const SIZES: usize = (LARGEST / SMALLEST).ilog2() as usize + 1;
/// Of each size.
const POOLED: usize = 8;

/// On a busy GPU a buffer only comes back when it is full, so this is how stale a tape can be.
const TIME_TO_FILL: Duration = Duration::from_millis(250);

/// Made of words, as CUPTI needs them aligned.
pub struct Buffer(Box<[u64]>);

impl Buffer {
    pub fn new(bytes: usize) -> Buffer {
        Buffer(vec![0; bytes / size_of::<u64>()].into())
    }

    pub fn smallest() -> Buffer {
        Buffer::new(SMALLEST)
    }

    pub fn size(&self) -> usize {
        size_of_val(&*self.0)
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: these are the words' own bytes.
        unsafe { slice::from_raw_parts(self.0.as_ptr().cast(), self.size()) }
    }

    pub fn lend(self) -> (*mut u8, usize) {
        let size = self.size();
        (Box::into_raw(self.0).cast(), size)
    }

    /// # Safety
    /// The parts must be from [`Buffer::lend`], and the borrower must be done with them.
    pub unsafe fn reclaim(start: *mut u8, size: usize) -> Buffer {
        let words = ptr::slice_from_raw_parts_mut(start.cast(), size / size_of::<u64>());
        // SAFETY: the caller's promise.
        Buffer(unsafe { Box::from_raw(words) })
    }

    /// The borrower may be writing, so a record can be only partly there.
    ///
    /// # Safety
    /// The parts must be from [`Buffer::lend`], and not be reclaimed meanwhile.
    pub unsafe fn copy_of_lent(address: usize, size: usize) -> Buffer {
        let start = ptr::with_exposed_provenance::<u64>(address);
        // SAFETY: the caller's promise.
        let word = |index| unsafe { start.add(index).read_volatile() };
        Buffer((0..size / size_of::<u64>()).map(word).collect())
    }
}

/// Emptied buffers, so that the job's threads do not pay for fresh pages.
pub struct Pool([(Sender<Buffer>, Receiver<Buffer>); SIZES]);

impl Default for Pool {
    fn default() -> Self {
        Pool(std::array::from_fn(|_| crossbeam_channel::bounded(POOLED)))
    }
}

impl Pool {
    pub fn take(&self, size: usize) -> Option<Buffer> {
        self.0[class(size)].1.try_recv().ok()
    }

    pub fn give(&self, buffer: Buffer) {
        drop(self.0[class(buffer.size())].0.try_send(buffer));
    }
}

fn class(size: usize) -> usize {
    (size / SMALLEST).ilog2() as usize
}

#[derive(Clone, Copy)]
struct Request {
    time: Instant,
    size: usize,
    flushes: u64,
}

thread_local! {
    static LAST_REQUEST: Cell<Option<Request>> = const { Cell::new(None) };
}

pub fn is_first_on_this_thread() -> bool {
    LAST_REQUEST.get().is_none()
}

/// The size that suits this thread's recent rate. `flushes` counts those begun so far.
pub fn size_for_this_thread(flushes: u64) -> usize {
    let time = Instant::now();
    let size = LAST_REQUEST.get().map_or(SMALLEST, |last| {
        next_size(last.size, time.duration_since(last.time), last.flushes != flushes)
    });
    LAST_REQUEST.set(Some(Request { time, size, flushes }));
    size
}

/// A flush may have taken the last buffer before it was full, so that is no reason to grow.
fn next_size(last: usize, lasted: Duration, flushed: bool) -> usize {
    let growth = TIME_TO_FILL.div_duration_f64(lasted).min(if flushed { 1.0 } else { 4.0 });
    1 << ((last as f64 * growth) as usize).clamp(SMALLEST, LARGEST).ilog2()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_size_settles_where_a_buffer_fills_in_time() {
        for (bytes_per_second, settled) in [(1e3, SMALLEST), (6e5, 128 << 10), (1e9, LARGEST)] {
            for first in [SMALLEST, LARGEST] {
                let size = (0..5).fold(first, |size, _| {
                    next_size(size, Duration::from_secs_f64(size as f64 / bytes_per_second), false)
                });
                assert_eq!(size, settled, "at {bytes_per_second} B/s, from {first}");
            }
        }
    }

    #[test]
    fn a_flush_does_not_pass_for_a_high_rate() {
        assert_eq!(next_size(SMALLEST, Duration::from_millis(1), true), SMALLEST);
    }
}
