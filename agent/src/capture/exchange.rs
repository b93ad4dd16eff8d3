//! CUPTI's two buffer callbacks, and the lock-free channel from them to the pipeline.

use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::thread::Thread;

use crossbeam_channel::{Receiver, Sender};
use cupti_sys::bindings::CUcontext;
use cupti_sys::{Cupti, Records};
use parking_lot::Mutex;

use super::buffer::{self, Buffer, Pool};
use super::loans::Loans;
use crate::{clock, guest, identity};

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
    /// Never held over a call of CUPTI's.
    loans: Mutex<Loans>,
    /// When the forced flush that is under way began, or 0.
    forced_at: AtomicU64,
    callbacks: AtomicU64,
    flushes: AtomicU64,
    queued_bytes: AtomicUsize,
    dropped_records: AtomicU64,
    unreadable_bytes: AtomicU64,
    is_abandoned: AtomicBool,
}

struct Filled {
    buffer: Buffer,
    valid_bytes: usize,
    forced_at: Option<u64>,
}

/// Stands for the buffers that had been lent at some moment.
#[derive(Clone, Copy)]
pub struct Mark(u64);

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
            loans: Mutex::default(),
            forced_at: AtomicU64::new(0),
            callbacks: AtomicU64::new(0),
            flushes: AtomicU64::new(0),
            queued_bytes: AtomicUsize::new(0),
            dropped_records: AtomicU64::new(0),
            unreadable_bytes: AtomicU64::new(0),
            is_abandoned: AtomicBool::new(false),
        }))
    }

    pub(super) fn register(&'static self) -> Result<(), cupti_sys::Error> {
        self.note_flush(clock::now_ns());
        CURRENT.store(ptr::from_ref(self).cast_mut(), Release);
        // SAFETY: the callbacks lend a `Buffer`, and only take it back when it is completed.
        unsafe { self.cupti.register_callbacks(Some(on_request), Some(on_complete)) }
    }

    /// Another profiler is using CUPTI, so its settings are no longer ours to change.
    pub fn abandon(&self) {
        self.is_abandoned.store(true, Release);
    }

    pub(super) fn claim(&self) {
        self.is_abandoned.store(false, Release);
    }

    pub fn is_abandoned(&self) -> bool {
        self.is_abandoned.load(Acquire)
    }

    /// Has `reader` unparked for each buffer. Unlike a blocked receiver, that costs senders no lock.
    pub fn wake_for_buffers(&self, reader: Thread) {
        *self.reader.lock() = Some(reader);
    }

    /// How many completed buffers wait to be read.
    pub fn backlog(&self) -> usize {
        self.filled.1.len()
    }

    pub fn mark(&self) -> Mark {
        Mark(self.loans.lock().made())
    }

    /// Whether all those buffers are in the channel, or have been read.
    pub fn has_back(&self, mark: Mark) -> bool {
        self.loans.lock().numbers().next().is_none_or(|oldest| oldest >= mark.0)
    }

    /// Gives up on the buffers that CUPTI holds. Returns their bytes, which count as unreadable.
    pub fn write_off_loans(&self) -> usize {
        let bytes = self.loans.lock().close_all();
        self.unreadable_bytes.fetch_add(bytes as u64, Relaxed);
        bytes
    }

    /// The numbers of the buffers that CUPTI holds, oldest first.
    pub fn lent(&self) -> Vec<u64> {
        self.loans.lock().numbers().collect()
    }

    /// Gives `read` a copy of what CUPTI has written so far into a buffer that it holds.
    pub fn peek<T>(&self, number: u64, read: impl FnOnce(Records) -> T) -> Option<T> {
        let loans = self.loans.lock();
        let loan = loans.get(number)?;
        // SAFETY: the lock keeps the loan from being settled, and so the buffer from being freed.
        let copy = unsafe { Buffer::copy_of_lent(loan.address?, loan.size) };
        drop(loans);
        // SAFETY: CUPTI wrote these bytes over zeros, and its walk stops at the first
        // record that is not finished.
        Some(read(unsafe { self.cupti.records(copy.bytes()) }))
    }

    /// Every record that was made before this time is in the channel, has been read, or is counted
    /// by [`Self::take_dropped`].
    pub fn whole_until_ns(&self) -> u64 {
        self.loans.lock().whole_until_ns()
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
        (self.dropped_records.swap(0, Relaxed), self.unreadable_bytes.swap(0, Relaxed))
    }

    /// Of the threads that have asked for their first buffer, which may have ended since.
    pub fn take_thread_names(&self) -> impl Iterator<Item = (u64, String)> {
        self.thread_names.1.try_iter()
    }

    /// How often CUPTI has asked for a buffer or given one back.
    pub fn callbacks(&self) -> u64 {
        self.callbacks.load(Acquire)
    }

    pub(super) fn flush(&self, forced: bool) -> Result<(), cupti_sys::Error> {
        self.flushes.fetch_add(1, Relaxed);
        self.forced_at.store(if forced { clock::now_ns() } else { 0 }, Release);
        let flushed = self.cupti.flush(forced);
        self.forced_at.store(0, Release);
        flushed
    }

    /// A flush that began at `time` has ended, and what CUPTI had dropped by then is counted.
    pub fn note_flush(&self, time: u64) {
        self.loans.lock().flushed_ns = time;
    }

    fn request(&self) -> (*mut u8, usize) {
        self.callbacks.fetch_add(1, Release);
        if buffer::is_first_on_this_thread()
            && let Some(name) = identity::this_threads_name()
            && !name.starts_with("kerntape-")
        {
            drop(self.thread_names.0.try_send((identity::this_thread(), name)));
        }
        let size = buffer::size_for_this_thread(self.flushes.load(Relaxed));
        let has_room = self.loans.lock().bytes() < MAX_LENT_BYTES;
        let buffer = if has_room {
            self.pool.take(size).unwrap_or_else(|| Buffer::new(size))
        } else {
            Buffer::smallest()
        };
        let (start, size) = buffer.lend();
        self.loans.lock().lend(start.expose_provenance(), size);
        (start, size)
    }

    /// # Safety
    /// CUPTI must be done with the buffer.
    unsafe fn complete(&self, start: *mut u8, valid_bytes: usize) {
        self.callbacks.fetch_add(1, Release);
        let Some(loan) = self.loans.lock().settle(start.addr()) else {
            // Another client lent it, and only that one knows how to free it.
            self.unreadable_bytes.fetch_add(valid_bytes as u64, Relaxed);
            return;
        };
        // SAFETY: these are the loan's parts, which are only settled once.
        let buffer = unsafe { Buffer::reclaim(start, loan.size) };
        let forced_at = Some(self.forced_at.load(Acquire)).filter(|&time| time != 0);
        let filled = Filled { buffer, valid_bytes: valid_bytes.min(loan.size), forced_at };
        let refused = if self.queued_bytes.fetch_add(loan.size, Relaxed) < MAX_QUEUED_BYTES {
            self.filled.0.try_send(filled).err().map(|full| full.into_inner())
        } else {
            Some(filled)
        };
        if let Some(filled) = refused {
            let mut records = self.records(&filled);
            self.dropped_records.fetch_add(records.by_ref().count() as u64, Relaxed);
            self.unreadable_bytes.fetch_add(records.unreadable_bytes() as u64, Relaxed);
            self.release(filled);
        }
        self.loans.lock().close(loan.number);
        if let Some(Some(reader)) = self.reader.try_lock().as_deref() {
            reader.unpark();
        }
    }

    fn records<'a>(&self, filled: &'a Filled) -> Records<'a> {
        // SAFETY: only `complete` makes a `Filled`, from what this CUPTI gave it.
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
    let lent = guest::contain(|| current().map(Exchange::request)).flatten();
    // SAFETY: CUPTI passes three places to write to.
    unsafe {
        (*start, *size) = lent.unwrap_or_else(|| Buffer::smallest().lend());
        *max_records = 0;
    }
}

unsafe extern "C" fn on_complete(_: CUcontext, _: u32, start: *mut u8, _: usize, valid: usize) {
    // SAFETY: that is what this callback says.
    guest::contain(|| current().map(|exchange| unsafe { exchange.complete(start, valid) }));
}
