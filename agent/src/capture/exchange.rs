//! CUPTI's two buffer callbacks, and the lock-free channel from them to the pipeline.

use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};
use std::thread::Thread;

use crossbeam_channel::{Receiver, Sender};
use cupti_sys::bindings::CUcontext;
use cupti_sys::{Cupti, Records};
use parking_lot::Mutex;

use super::buffer::{self, Buffer, Pool};
use super::lending::Lending;
use crate::{guest, identity};

/// How far the pipeline may fall behind before records are dropped.
const MAX_QUEUED_BYTES: usize = 32 << 20;
const MAX_QUEUED_BUFFERS: usize = 4096;
/// Past this many bytes with CUPTI, it gets the smallest buffers.
const MAX_LENT_BYTES: usize = 16 << 20;
const MAX_QUEUED_NAMES: usize = 256;

/// CUPTI's callbacks carry no state of their own.
static CURRENT: AtomicPtr<Exchange> = AtomicPtr::new(ptr::null_mut());

type Channel<T> = (Sender<T>, Receiver<T>);

pub struct Exchange {
    cupti: Cupti,
    pid: u32,
    pool: Pool,
    filled: Channel<Filled>,
    thread_names: Channel<(u64, String)>,
    reader: Mutex<Option<Thread>>,
    lending: Lending,
    /// When the forced flush that is under way began, or 0.
    forced_at: AtomicU64,
    requests: AtomicU64,
    flushes: AtomicU64,
    lent_bytes: AtomicUsize,
    queued_bytes: AtomicUsize,
    dropped_records: AtomicU64,
    dropped_unreadable_bytes: AtomicU64,
}

struct Filled {
    buffer: Buffer,
    valid_bytes: usize,
    forced_at: Option<u64>,
}

impl Exchange {
    /// It is leaked, as CUPTI can call back until the process has gone, and so it is used again.
    pub(super) fn of(cupti: Cupti) -> &'static Exchange {
        current().filter(|earlier| earlier.cupti == cupti).unwrap_or_else(|| Exchange::leak(cupti))
    }

    fn leak(cupti: Cupti) -> &'static Exchange {
        Box::leak(Box::new(Exchange {
            cupti,
            pid: std::process::id(),
            pool: Pool::default(),
            filled: crossbeam_channel::bounded(MAX_QUEUED_BUFFERS),
            thread_names: crossbeam_channel::bounded(MAX_QUEUED_NAMES),
            reader: Mutex::default(),
            lending: Lending::default(),
            forced_at: AtomicU64::new(0),
            requests: AtomicU64::new(0),
            flushes: AtomicU64::new(0),
            lent_bytes: AtomicUsize::new(0),
            queued_bytes: AtomicUsize::new(0),
            dropped_records: AtomicU64::new(0),
            dropped_unreadable_bytes: AtomicU64::new(0),
        }))
    }

    pub(super) fn register(&'static self) -> Result<(), cupti_sys::Error> {
        CURRENT.store(ptr::from_ref(self).cast_mut(), Release);
        // SAFETY: the callbacks lend a `Buffer`, and only take it back when it is completed.
        unsafe { self.cupti.register_callbacks(Some(on_request), Some(on_complete)) }
    }

    /// Has `reader` unparked for each buffer. Unlike a blocked receiver, that costs senders no lock.
    pub fn wake_for_buffers(&self, reader: Thread) {
        *self.reader.lock() = Some(reader);
    }

    /// How many completed buffers wait to be read.
    pub fn backlog(&self) -> usize {
        self.filled.1.len()
    }

    pub fn mark_lent_buffers(&self) {
        self.lending.mark();
    }

    /// Whether all that CUPTI held at the last mark are in the channel, or have been read.
    pub fn has_marked_buffers_back(&self) -> bool {
        self.lending.has_marked_back()
    }

    /// Gives `read` the next completed buffer, if there is one, and the time if it was forced out.
    pub fn read_next(&self, read: impl FnOnce(Records, Option<u64>)) -> bool {
        let Ok(filled) = self.filled.1.try_recv() else { return false };
        read(self.records(&filled), filled.forced_at);
        self.release(filled);
        true
    }

    /// The records, and the bytes that were no records, dropped since this was last asked.
    pub fn take_dropped(&self) -> (u64, u64) {
        (self.dropped_records.swap(0, Relaxed), self.dropped_unreadable_bytes.swap(0, Relaxed))
    }

    /// Of the threads that have asked for their first buffer, which may have ended since.
    pub fn take_thread_names(&self) -> impl Iterator<Item = (u64, String)> {
        self.thread_names.1.try_iter()
    }

    /// How many bytes of buffer CUPTI holds.
    pub fn lent_bytes(&self) -> usize {
        self.lent_bytes.load(Acquire)
    }

    pub(super) fn was_used(&self) -> bool {
        self.requests.load(Relaxed) > 0
    }

    pub(super) fn flush(&self, forced: bool) -> Result<(), cupti_sys::Error> {
        self.flushes.fetch_add(1, Relaxed);
        self.forced_at.store(if forced { identity::now_ns() } else { 0 }, Release);
        let flushed = self.cupti.flush(forced);
        self.forced_at.store(0, Release);
        flushed
    }

    fn request(&self) -> Buffer {
        if buffer::is_first_on_this_thread()
            && let Some(name) = identity::this_threads_name()
        {
            drop(self.thread_names.0.try_send((identity::this_thread(), name)));
        }
        let size = buffer::size_for_this_thread(self.flushes.load(Relaxed));
        let mut buffer = if self.lent_bytes() < MAX_LENT_BYTES {
            self.pool.take(size).unwrap_or_else(|| Buffer::new(size))
        } else {
            Buffer::smallest()
        };
        self.lent_bytes.fetch_add(buffer.size(), AcqRel);
        *buffer.stamp() = self.lending.lend();
        self.requests.fetch_add(1, Relaxed);
        buffer
    }

    fn complete(&self, mut buffer: Buffer, valid_bytes: usize) {
        let (size, stamp) = (buffer.size(), *buffer.stamp());
        let forced_at = Some(self.forced_at.load(Acquire)).filter(|&time| time != 0);
        let filled = Filled { buffer, valid_bytes, forced_at };
        let refused = if self.queued_bytes.fetch_add(size, Relaxed) < MAX_QUEUED_BYTES {
            self.filled.0.try_send(filled).err().map(|full| full.into_inner())
        } else {
            Some(filled)
        };
        if let Some(filled) = refused {
            let mut records = self.records(&filled);
            self.dropped_records.fetch_add(records.by_ref().count() as u64, Relaxed);
            self.dropped_unreadable_bytes.fetch_add(records.unreadable_bytes() as u64, Relaxed);
            self.release(filled);
        }
        self.lent_bytes.fetch_sub(size, AcqRel);
        self.lending.give_back(stamp);
        if let Some(Some(reader)) = self.reader.try_lock().as_deref() {
            reader.unpark();
        }
    }

    fn records<'a>(&self, filled: &'a Filled) -> Records<'a> {
        // SAFETY: only `on_complete` makes a `Filled`, from what this CUPTI gave it.
        unsafe { self.cupti.records(&filled.buffer.bytes()[..filled.valid_bytes]) }
    }

    fn release(&self, filled: Filled) {
        self.queued_bytes.fetch_sub(filled.buffer.size(), Relaxed);
        self.pool.give(filled.buffer);
    }
}

/// `None` in a forked child, where another thread may have been halfway through a channel.
fn current() -> Option<&'static Exchange> {
    // SAFETY: the pointer is null or a leaked box.
    unsafe { CURRENT.load(Acquire).as_ref() }.filter(|exchange| exchange.pid == std::process::id())
}

/// Always gives a buffer, as a null one can crash CUPTI before 12.9.
unsafe extern "C" fn on_request(start: *mut *mut u8, size: *mut usize, max_records: *mut usize) {
    let buffer = guest::contain(|| current().map(Exchange::request)).flatten();
    // SAFETY: CUPTI passes three places to write to.
    unsafe {
        (*start, *size) = buffer.unwrap_or_else(Buffer::smallest).lend();
        *max_records = 0;
    }
}

unsafe extern "C" fn on_complete(_: CUcontext, _: u32, start: *mut u8, size: usize, valid: usize) {
    if let Some(exchange) = current().filter(|_| !start.is_null()) {
        // SAFETY: CUPTI gives back what `on_request` lent it.
        let buffer = unsafe { Buffer::reclaim(start, size) };
        guest::contain(|| exchange.complete(buffer, valid.min(size)));
    }
}
