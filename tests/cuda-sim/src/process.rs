//! The simulator's state in this process, its clock, and how it fails a test.

use std::cell::Cell;
use std::ptr;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};
use std::time::{Duration, SystemTime};

use crate::config::Config;
use crate::cupti::Cupti;
use crate::driver::Driver;

/// The exit status of a process that did what the real libraries forbid or crash on.
pub const FORBIDDEN_STATUS: i32 = 86;

pub struct Process {
    pub config: Config,
    pub driver: Driver,
    pub cupti: Cupti,
}

static PROCESS: AtomicPtr<Process> = AtomicPtr::new(ptr::null_mut());
static FORKED: AtomicBool = AtomicBool::new(false);

thread_local! {
    static THREAD_ID: Cell<u32> = const { Cell::new(0) };
}

#[inline]
pub fn get() -> &'static Process {
    // SAFETY: the pointer is null or a leaked box.
    unsafe { PROCESS.load(Ordering::Acquire).as_ref() }.unwrap_or_else(create)
}

#[cold]
fn create() -> &'static Process {
    static WATCH_FORKS: Once = Once::new();
    WATCH_FORKS.call_once(|| {
        // SAFETY: the library is never unloaded, and the handler only stores to statics.
        unsafe { libc::pthread_atfork(None, None, Some(forget_parent)) };
    });
    let config = Config::from_env();
    let (driver, cupti) = (Driver::new(&config), Cupti::new(&config));
    let fresh = Box::into_raw(Box::new(Process { config, driver, cupti }));
    // The loser of a race leaks its copy.
    let _ = PROCESS.compare_exchange(ptr::null_mut(), fresh, Ordering::AcqRel, Ordering::Acquire);
    get()
}

/// A child has none of its parent's threads and may inherit held locks, so it starts afresh.
extern "C" fn forget_parent() {
    PROCESS.store(ptr::null_mut(), Ordering::Release);
    FORKED.store(true, Ordering::Relaxed);
    THREAD_ID.set(0);
}

pub fn is_forked() -> bool {
    FORKED.load(Ordering::Relaxed)
}

pub fn thread_id() -> u32 {
    if THREAD_ID.get() == 0 {
        // SAFETY: the call has no preconditions.
        THREAD_ID.set(unsafe { libc::gettid() }.cast_unsigned());
    }
    THREAD_ID.get()
}

/// CUPTI's clock: `CLOCK_REALTIME` in nanoseconds.
pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().expect("it is after 1970").as_nanos() as u64
}

pub fn wait_until(time: u64) {
    /// A sleep overshoots by about this much, so the last stretch is spun.
    const SLEEP_SLACK_NS: u64 = 60_000;
    loop {
        match time.saturating_sub(now()) {
            0 => return,
            1..=SLEEP_SLACK_NS => std::hint::spin_loop(),
            left => std::thread::sleep(Duration::from_nanos(left - SLEEP_SLACK_NS)),
        }
    }
}

/// Ends the process, in a way that no client can catch.
pub fn forbid(what: &str) -> ! {
    eprintln!("cuda-sim: forbidden: {what}");
    // SAFETY: the call has no preconditions.
    unsafe { libc::_exit(FORBIDDEN_STATUS) }
}
