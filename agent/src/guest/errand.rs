//! Work that one of the job's threads waits for, but only so long.

use std::sync::Arc;
use std::time::Duration;

use libloading::os::unix::Library;
use parking_lot::Mutex;

use super::Worker;

const TIME_TO_BEGIN: Duration = Duration::from_millis(250);

/// Does `work` on a thread of its own, where it goes on if it takes longer than `limit`.
///
/// A caller inside a library's constructor holds the loader's lock, which no other thread could get.
/// If the thread cannot begin, for that or any other reason, the caller does the work itself.
/// Returns whether the work has ended.
pub fn run_errand(name: &str, limit: Duration, work: impl FnOnce() + Send + 'static) -> bool {
    let work = Arc::new(Mutex::new(Some(work)));
    let (begun, has_begun) = crossbeam_channel::bounded(1);
    let offered = work.clone();
    let worker = Worker::spawn(name, move |_| {
        drop(Library::this());
        let work = offered.lock().take();
        let _ = begun.send(());
        work.map(super::contain)
    });
    let _ = has_begun.recv_timeout(TIME_TO_BEGIN);
    let unclaimed = work.lock().take();
    match (unclaimed, worker) {
        (Some(work), _) => {
            work();
            true
        }
        (None, worker) => worker.is_ok_and(|worker| worker.finish(limit).is_some()),
    }
}
