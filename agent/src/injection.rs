//! The agent's life in a process that it was preloaded into. `libkerntape.so` calls these.

use std::env;
use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32};

pub use crate::capture::search::last_loaded as loaded_cupti;
pub use crate::guest::contain;
use crate::guest::{self, say};
use crate::recorder::Recorder;
use crate::{Options, identity};

pub const LIBRARY_NAME: &str = "libkerntape.so";
const INJECTION_VARIABLE: &str = "CUDA_INJECTION64_PATH";
/// Set once a process has said that another tool has the injection, so that its children do not.
const YIELDED_VARIABLE: &str = "KERNTAPE_YIELDED";

/// Each holds a process id, so a forked child starts afresh, and leaks what it inherited.
static STARTED_IN: AtomicU32 = AtomicU32::new(0);
static HANDED_OVER_IN: AtomicU32 = AtomicU32::new(0);
static RECORDER: AtomicPtr<(u32, Recorder)> = AtomicPtr::new(ptr::null_mut());

/// The variables to set when `library` is loaded: the driver is to call it, and the process's
/// children are to share its folder, wherever they change directory to.
pub fn environment(library: &Path) -> Vec<(String, PathBuf)> {
    guest::remember_stderr();
    if let Some(complaint) = foreign_injection() {
        if env::var_os(YIELDED_VARIABLE).is_none() {
            say(&format!("not recording: {complaint}"));
        }
        return vec![(YIELDED_VARIABLE.into(), "1".into())];
    }
    let mut variables = Options::from_env().0.paths();
    variables.extend(std::path::absolute(library).map(|path| (INJECTION_VARIABLE.into(), path)));
    // The job may be loading us with other threads running, so only what must change is set.
    variables.retain(|(name, path)| env::var_os(name).as_deref() != Some(path.as_os_str()));
    variables
}

/// What to tell the user if the driver is set to start another tool.
pub fn foreign_injection() -> Option<String> {
    let path = PathBuf::from(env::var_os(INJECTION_VARIABLE)?);
    (!path.file_name()?.as_encoded_bytes().starts_with(b"libkerntape"))
        .then(|| format!("{INJECTION_VARIABLE} names another tool, {}. Unset it", path.display()))
}

/// Starts recording, once in a process. Returns whether [`finish`] is due at exit.
pub fn start() -> bool {
    if !is_first(&STARTED_IN) {
        return false;
    }
    let (mut options, complaints) = Options::from_env();
    options.output = std::path::absolute(&options.output).unwrap_or(options.output);
    let process = identity::this_process();
    if !options.records_rank(process.rank) {
        return false;
    }
    if HANDED_OVER_IN.load(Acquire) == std::process::id() {
        say("not recording: the job has started a profiler of its own");
        return false;
    }
    for complaint in complaints {
        say(&format!("{complaint}. Using the default"));
    }
    match Recorder::start(&options, process) {
        Ok(recorder) => {
            RECORDER.store(Box::into_raw(Box::new((std::process::id(), recorder))), Release);
            true
        }
        Err(error) => {
            say(&format!("not recording: {error}"));
            false
        }
    }
}

/// Call before passing on a call of the job's that changes CUPTI's state.
pub fn hand_over() {
    if is_first(&HANDED_OVER_IN)
        && let Some(recorder) = own(RECORDER.load(Acquire))
    {
        recorder.hand_over();
        say("the job has started a profiler of its own, so recording ends here");
    }
}

pub fn finish() {
    if let Some(recorder) = own(RECORDER.swap(ptr::null_mut(), AcqRel)) {
        recorder.finish();
    }
}

fn is_first(done_in: &AtomicU32) -> bool {
    done_in.swap(std::process::id(), AcqRel) != std::process::id()
}

fn own(recorder: *mut (u32, Recorder)) -> Option<&'static Recorder> {
    // SAFETY: the pointer is null or a leaked box.
    let (pid, recorder) = unsafe { recorder.as_ref() }?;
    (*pid == std::process::id()).then_some(recorder)
}
