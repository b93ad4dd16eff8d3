//! Good manners inside someone else's process: no panic, signal or unbounded wait reaches the job.

mod actor;
mod errand;
mod per_process;
mod stderr;
mod worker;

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

pub use actor::{Actor, Inbox};
pub use errand::run_errand;
pub use per_process::PerProcess;
pub use stderr::{remember_stderr, say};
use worker::{Stop, Worker};
pub use worker::{leave_descriptor_table, wait_my_turn};

/// Runs `work`. The first panic costs one line on stderr.
#[inline]
pub fn contain<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch(work).map_err(|fault| report(&fault)).ok()
}

#[cold]
fn report(fault: &str) {
    static HAS_REPORTED: AtomicBool = AtomicBool::new(false);
    if !HAS_REPORTED.swap(true, Relaxed) {
        drop(catch(|| say(fault)));
    }
}

/// Runs `work`, and turns a panic into a message.
pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("a panic");
        format!("internal error, please report it: {text}")
    })
}
