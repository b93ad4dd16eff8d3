//! The thread that does all file access, so that a slow or full disk holds nothing else up.

mod folder;

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::Duration;
use std::{fs, io};

use parking_lot::Mutex;
use trace_model::ProcessInfo;

use self::folder::Folder;
use crate::guest::{self, Actor};
use crate::recorder::Shared;
use crate::{Options, Request};

const CATCH_UP: Duration = Duration::from_secs(2);
/// A minute of tape for the busiest of real jobs.
const MAX_QUEUED_BYTES: usize = 32 << 20;

/// Some whole chunks of the tape.
pub struct Piece {
    pub bytes: Vec<u8>,
    pub begins_segment: bool,
    pub events: u64,
}

/// What a process has to show when it exits.
pub struct Trace {
    pub process: ProcessInfo,
    /// The segments of the tape's tail. `None` if no Chrome trace is wanted.
    pub tail: Option<Vec<Vec<u8>>>,
}

/// The files that a process has left.
pub struct Written {
    pub tape: Option<PathBuf>,
    pub chrome: Option<io::Result<PathBuf>>,
}

pub struct Disk {
    thread: Actor<Folder>,
    queued_bytes: Arc<AtomicUsize>,
    failures: Arc<Failures>,
    request: Arc<Mutex<Option<Request>>>,
}

#[derive(Default)]
struct Failures {
    is_new: AtomicBool,
    lost_events: AtomicU64,
    complained: AtomicBool,
    complaint: Mutex<Option<String>>,
}

impl Failures {
    fn add(&self, events: u64, cause: &dyn Display) {
        self.is_new.store(true, Relaxed);
        self.lost_events.fetch_add(events, Relaxed);
        if !self.complained.swap(true, Relaxed) {
            *self.complaint.lock() = Some(format!(
                "cannot write the tape: {cause}. Set KERNTAPE_OUTPUT to a folder on a fast disk \
                 with room"
            ));
        }
    }
}

impl Disk {
    pub fn start(options: &Options, stem: String) -> io::Result<Disk> {
        let mut folder = Folder::new(options.output.clone(), stem, options.tape_bytes());
        folder.keep_time = options.keep_time;
        let thread = Actor::spawn("kerntape-disk", move |inbox| {
            guest::leave_descriptor_table();
            while inbox.serve(&mut folder) {
                std::thread::park();
            }
        })?;
        Ok(Disk {
            thread,
            queued_bytes: Arc::default(),
            failures: Arc::default(),
            request: Arc::default(),
        })
    }

    /// Never waits: if the disk is too far behind, the piece is lost.
    pub fn append(&self, piece: Piece) {
        let (failures, events) = (self.failures.clone(), piece.events);
        let (queued, bytes) = (self.queued_bytes.clone(), piece.bytes.len());
        let job = move |folder: &mut Folder| {
            if let Err(error) = contained(|| folder.append(&piece)) {
                failures.add(events, &error);
            }
            queued.fetch_sub(bytes, Relaxed);
        };
        if self.queued_bytes.fetch_add(bytes, Relaxed) > MAX_QUEUED_BYTES || !self.thread.post(job)
        {
            self.queued_bytes.fetch_sub(bytes, Relaxed);
            self.fail(events, &"the disk does not keep up");
        }
    }

    /// Counts events that will not be on the tape.
    pub fn fail(&self, events: u64, cause: &dyn Display) {
        self.failures.add(events, cause);
    }

    /// Whether a piece was lost since this was last asked.
    pub fn take_failure(&self) -> bool {
        self.failures.is_new.swap(false, Relaxed)
    }

    /// What to tell the user about the first failure. The disk's own thread has no stderr.
    pub fn take_complaint(&self) -> Option<String> {
        self.failures.complaint.lock().take()
    }

    pub fn lost_events(&self) -> u64 {
        self.failures.lost_events.load(Relaxed)
    }

    /// Looks up the names of those threads that are still alive.
    pub fn name_threads(&self, threads: Vec<u64>, shared: Arc<Shared>) {
        let job = move || {
            for thread in threads {
                if let Ok(name) = fs::read(format!("/proc/self/task/{thread}/comm")) {
                    let name = String::from_utf8_lossy(name.trim_ascii_end()).into_owned();
                    shared.process.lock().thread_names.entry(thread).or_insert(name);
                }
            }
        };
        self.read_files(job);
    }

    /// Does `job` where the descriptors that it opens are not the process's.
    pub fn read_files(&self, job: impl FnOnce() + Send + 'static) {
        self.thread.post(|_| job());
    }

    /// Looks for a request, and shows that the process is alive, unless the last look is still to come.
    pub fn poll(&self) {
        if Arc::strong_count(&self.request) == 1 {
            let request = self.request.clone();
            self.thread.post(move |folder| {
                let found = folder.poll();
                *request.lock() = found;
            });
        }
    }

    pub fn take_request(&self) -> Option<Request> {
        self.request.lock().take()
    }

    /// Writes the tape that `excerpt` makes, and deletes that of the step that it `replaces`.
    pub fn save_step(
        &self,
        step: u64,
        replaces: Option<u64>,
        excerpt: impl FnOnce() -> io::Result<Vec<u8>> + Send + 'static,
    ) {
        let failures = self.failures.clone();
        self.thread.post(move |folder| {
            if let Err(error) = contained(|| folder.save_step(step, replaces, &excerpt()?)) {
                failures
                    .complaint
                    .lock()
                    .get_or_insert(format!("cannot save slow step {step}: {error}"));
            }
        });
    }

    /// Gives the jobs so far a moment to finish.
    pub fn catch_up(&self) {
        self.thread.ask(CATCH_UP, |_| ());
    }

    /// Writes the Chrome trace after all that is queued. `None` if that takes longer than `limit`.
    pub fn finish(&self, Trace { process, tail }: Trace, limit: Duration) -> Option<Written> {
        self.thread.ask(limit, move |folder| {
            let chrome = tail.map(|tail| contained(|| folder.write_chrome(&process, &tail)));
            Written { tape: folder.oldest_segment(), chrome }
        })
    }

    pub fn stop(&self, limit: Duration) {
        self.thread.finish(limit);
    }
}

fn contained<T>(work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    guest::catch(work).unwrap_or_else(|fault| Err(io::Error::other(fault)))
}
