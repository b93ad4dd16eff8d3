//! Notes on its tape when and how a process of the job dies, which the process cannot do itself.
//!
//! A launcher kills all ranks within moments of the first, so `postmortem` has nothing else to go by.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, PipeReader, PipeWriter, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::thread::{self, JoinHandle};
use std::time::SystemTime;

use inspect::live;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use trace_model::Death;
use trace_model::tape::split_segment_name;

/// Until the job has made its folder.
const RETRY: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
/// Of /proc/PID/stat, counted from the one after the name.
const PARENT_FIELD: usize = 1;
const STATUS_FIELD: usize = 49;

pub struct Deaths {
    stop: PipeWriter,
    thread: JoinHandle<Option<PathBuf>>,
}

struct Watcher {
    folder: PathBuf,
    began_ns: u64,
    stems: BTreeSet<String>,
    /// Each with a segment of its tape.
    living: Vec<(OwnedFd, u64, PathBuf)>,
    /// That of the job's own process, whose status only its parent gets.
    childs_tape: Option<PathBuf>,
}

impl Deaths {
    /// `None` where the system does not allow it.
    pub fn watch(folder: &Path) -> Option<Deaths> {
        let (stopped, stop) = io::pipe().ok()?;
        let changes = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        let (stems, living, childs_tape) = Default::default();
        let watcher =
            Watcher { folder: folder.into(), began_ns: now_ns(), stems, living, childs_tape };
        let thread = thread::Builder::new().spawn(move || watcher.run(&stopped, &changes)).ok()?;
        Some(Deaths { stop, thread })
    }

    pub fn finish(self, job: ExitStatus) {
        let death = Death { time_ns: now_ns(), status: Some(job.into_raw()) };
        drop(self.stop);
        self.thread.join().ok().flatten().and_then(|tape| note(&tape, death));
    }
}

impl Watcher {
    fn run(mut self, stopped: &PipeReader, changes: &OwnedFd) -> Option<PathBuf> {
        let mut is_watching = false;
        loop {
            // Only this machine's writes are reported, so a folder of many nodes costs one listing.
            if !is_watching
                && inotify::add_watch(changes, &self.folder, WatchFlags::CLOSE_WRITE).is_ok()
            {
                is_watching = true;
                let files = fs::read_dir(&self.folder).into_iter().flatten().flatten();
                files.for_each(|file| _ = self.follow(&file.file_name()));
            }
            let own = [stopped.as_fd(), changes.as_fd()].into_iter();
            let all = own.chain(self.living.iter().map(|it| it.0.as_fd()));
            let mut polled =
                Vec::from_iter(all.map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN)));
            // It fails if a signal came, and then nothing is ready.
            let _ = poll(&mut polled, (!is_watching).then_some(&RETRY));
            let mut ready =
                Vec::from_iter(polled.iter().map(|it| !it.revents().is_empty())).into_iter();
            let (is_stopped, time_ns) = (ready.next()?, now_ns());

            // All statuses are read first, as each may be gone soon.
            ready.next();
            let dead = self.living.extract_if(.., |_| ready.next() == Some(true));
            let dead = Vec::from_iter(dead.map(|(handle, pid, tape)| (tape, status(&handle, pid))));
            dead.into_iter().for_each(|(tape, status)| _ = note(&tape, Death { time_ns, status }));
            if is_stopped {
                return self.childs_tape;
            }
            let mut buffer = [MaybeUninit::uninit(); 4096];
            let mut events = inotify::Reader::new(changes, &mut buffer);
            while let Ok(event) = events.next() {
                event.file_name().and_then(|name| self.follow(OsStr::from_bytes(name.to_bytes())));
            }
        }
    }

    fn follow(&mut self, file: &OsStr) -> Option<()> {
        let (stem, _) = split_segment_name(file.to_str()?)?;
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        (!self.stems.contains(stem) && stem.contains(&host.replace('/', "_"))).then_some(())?;
        let tape = self.folder.join(file);
        let info = live::processes(&tape).ok()?.pop()?.info;
        self.stems.insert(stem.into());
        (info.host == host && info.start_ns >= self.began_ns).then_some(())?;
        if stat(info.pid, PARENT_FIELD) == Some(std::process::id() as i32) {
            self.childs_tape = Some(tape);
        } else {
            let pid = Pid::from_raw(info.pid.try_into().ok()?)?;
            self.living.push((pidfd_open(pid, PidfdFlags::empty()).ok()?, info.pid, tape));
        }
        Some(())
    }
}

/// /proc has it until the parent has asked for it. From Linux 6.15 the handle has it after that.
fn status(handle: &OwnedFd, pid: u64) -> Option<i32> {
    stat(pid, STATUS_FIELD).or_else(|| {
        // SAFETY: the struct is all numbers, and is the one that this request fills.
        let (result, facts) = unsafe {
            let mut facts: libc::pidfd_info = std::mem::zeroed();
            facts.mask = libc::PIDFD_INFO_EXIT.into();
            (libc::ioctl(handle.as_raw_fd(), libc::PIDFD_GET_INFO, &raw mut facts), facts)
        };
        (result == 0 && facts.mask & u64::from(libc::PIDFD_INFO_EXIT) != 0)
            .then_some(facts.exit_code)
    })
}

fn stat(pid: u64, field: usize) -> Option<i32> {
    let line = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    line.rsplit_once(')')?.1.split_whitespace().nth(field)?.parse().ok()
}

fn note(tape: &Path, death: Death) -> Option<()> {
    let process = live::processes(tape)
        .ok()?
        .pop()
        .filter(|it| !it.info.complete && it.info.death.is_none())?;
    let bytes = process.with_ending(|mut ending| {
        ending.process().death = Some(death);
        ending.restatement()
    })?;
    File::options().append(true).open(process.segments.last()?).ok()?.write_all(&bytes).ok()
}

pub fn now_ns() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64
}
