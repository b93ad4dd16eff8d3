//! The agent's threads.

use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;
use std::{io, ptr};

use crossbeam_channel::Receiver;

/// A thread that blocks all signals, and that nobody waits for without a deadline.
pub struct Worker<T> {
    thread: Thread,
    stop: Stop,
    result: Receiver<Result<T, String>>,
}

/// How a worker learns that it is to finish.
#[derive(Clone, Default)]
pub struct Stop(Arc<AtomicBool>);

impl Stop {
    pub fn is_asked(&self) -> bool {
        self.0.load(Ordering::Acquire)
    }
}

impl<T: Send + 'static> Worker<T> {
    pub fn spawn(name: &str, work: impl FnOnce(&Stop) -> T + Send + 'static) -> io::Result<Self> {
        let (sender, result) = crossbeam_channel::bounded(1);
        let stop = Stop::default();
        let seen_stop = stop.clone();
        let run = move || drop(sender.send(super::catch(|| work(&seen_stop))));
        let handle = with_signals_blocked(|| thread::Builder::new().name(name.into()).spawn(run))?;
        Ok(Worker { thread: handle.thread().clone(), stop, result })
    }
}

impl<T> Worker<T> {
    pub fn thread(&self) -> &Thread {
        &self.thread
    }

    pub fn ask_to_stop(&self) {
        self.stop.0.store(true, Ordering::Release);
        self.thread.unpark();
    }

    /// Asks it to stop, and gives its result, unless it panicked, is late or has given it already.
    pub fn finish(&self, limit: Duration) -> Option<T> {
        self.ask_to_stop();
        self.result.recv_timeout(limit).ok()?.map_err(|fault| super::report(&fault)).ok()
    }
}

/// A new thread inherits the mask, so it is never open to a signal that is meant for the job.
fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is written before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let result = work();
    // SAFETY: the call above filled `before`.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut()) };
    result
}

/// Gives this thread an empty descriptor table of its own, so that the job cannot close or reuse
/// what it opens. Before Linux 5.9 this does nothing.
pub fn leave_descriptor_table() {
    // SAFETY: only this thread's new copy of the table is emptied, and the thread owns nothing in it.
    unsafe { libc::syscall(libc::SYS_close_range, 0, u32::MAX, libc::CLOSE_RANGE_UNSHARE) };
}

/// Keeps this thread from taking the core of one of the job's whenever it is woken. It still gets its
/// fair share of time.
pub fn wait_my_turn() {
    let parameters = MaybeUninit::<libc::sched_param>::zeroed();
    // SAFETY: zeros are valid parameters, and the policy is only this thread's.
    unsafe { libc::sched_setscheduler(0, libc::SCHED_BATCH, parameters.as_ptr()) };
}
