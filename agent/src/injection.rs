//! The agent's life in a process that it was preloaded into. `libkerntape.so` calls these.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::{Arc, OnceLock};
use std::{env, mem};

use libloading::os::unix::Library;
use parking_lot::Mutex;

use crate::capture::Capture;
pub use crate::capture::search::last_loaded as loaded_cupti;
pub use crate::guest::contain;
use crate::guest::{self, PerProcess, say};
use crate::recorder::{Plan, Recorder};
use crate::{Options, identity, profiler};

pub const LIBRARY_NAME: &str = "libkerntape.so";
const INJECTION_VARIABLE: &str = "CUDA_INJECTION64_PATH";
/// Set once a process has said that another tool has the injection, so that its children do not.
const YIELDED_VARIABLE: &str = "KERNTAPE_YIELDED";
const SPAN_BACKLOG_BYTES: usize = 16 << 20;

/// Whether this copy of the code is the agent, and not just a library that the program links.
static IS_AGENT: AtomicBool = AtomicBool::new(false);
static AGENT: PerProcess<Agent> = PerProcess::new();

#[derive(Default)]
struct Agent {
    /// `None` inside if it could not start, and once it has finished.
    recorder: OnceLock<Mutex<Option<Arc<Recorder>>>>,
    handed_over: AtomicBool,
}

/// The variables to set when `library` is loaded. If it was preloaded, the driver is to call it, and
/// the process's children are to share its folder, wherever they change directory to.
pub fn environment(library: &Path) -> Vec<(String, PathBuf)> {
    guest::remember_stderr();
    let is_named_in = |variable| {
        let list = env::var_os(variable).unwrap_or_default();
        let mut names = list.as_encoded_bytes().split(|byte| b": /".contains(byte));
        library.file_name().is_some_and(|own| names.any(|name| name == own.as_encoded_bytes()))
    };
    if !is_named_in("LD_PRELOAD") && !is_named_in(INJECTION_VARIABLE) {
        return Vec::new();
    }
    if let Some(complaint) = foreign_injection() {
        if env::var_os(YIELDED_VARIABLE).is_none() {
            say(&format!("not recording: {complaint}"));
        }
        return vec![(YIELDED_VARIABLE.into(), "1".into())];
    }
    IS_AGENT.store(true, Release);
    let mut variables = Options::from_env().0.paths();
    variables.extend(std::path::absolute(library).map(|path| (INJECTION_VARIABLE.into(), path)));
    // The driver may be loading us with other threads running, so only what must change is set.
    variables.retain(|(name, path)| env::var_os(name).as_deref() != Some(path.as_os_str()));
    variables
}

/// What to tell the user if the driver is set to start another tool.
pub fn foreign_injection() -> Option<String> {
    let path = PathBuf::from(env::var_os(INJECTION_VARIABLE)?);
    (!path.file_name()?.as_encoded_bytes().starts_with(b"libkerntape"))
        .then(|| format!("{INJECTION_VARIABLE} names another tool, {}. Unset it", path.display()))
}

/// Starts recording until the process exits, unless that has been tried before.
pub fn start() {
    let mut is_first = false;
    // Starting CUPTI can start the driver, which calls this again, so nothing is held meanwhile.
    let slot = AGENT.get().recorder.get_or_init(|| {
        is_first = true;
        Mutex::default()
    });
    if !is_first {
        return;
    }
    match try_to_start() {
        Ok(None) => {}
        Ok(Some(recorder)) => {
            recorder.hub.switch(true);
            *slot.lock() = Some(recorder.into());
            // SAFETY: the library is never unloaded. Registered after CUPTI's own, this runs before it.
            unsafe { libc::atexit(finish) };
        }
        Err(reason) => say(&format!("not recording: {reason}")),
    }
}

fn try_to_start() -> Result<Option<Recorder>, String> {
    let (mut options, complaints) = Options::from_env();
    options.make_output_absolute();
    let process = identity::this_process();
    if !options.records_rank(process.rank) {
        return Ok(None);
    }
    if AGENT.get().handed_over.load(Acquire) {
        return Err("the job has started a profiler of its own".into());
    }
    for (_, complaint) in complaints {
        say(&format!("{complaint}. Using the default"));
    }
    let capture = Some(Capture::start(options.cupti.as_deref()).map_err(|e| e.to_string())?);
    let (options, span_backlog) = (&options, SPAN_BACKLOG_BYTES);
    let started =
        Recorder::start(Plan { options, process, capture, writes_files: true, span_backlog });
    started.map(Some).map_err(|error| profiler::Error::NoThread(error).to_string())
}

extern "C" fn finish() {
    contain(|| {
        let recorder = AGENT.get().recorder.get()?.lock().take()?;
        recorder.finish();
        // The job's other threads may still be writing spans.
        mem::forget(recorder);
        Some(())
    });
}

fn recorder() -> Option<Arc<Recorder>> {
    AGENT.get().recorder.get()?.lock().clone()
}

/// For a profiler in this copy of the code: the agent's recorder, started now if CUDA has not done so.
pub(crate) fn join() -> Option<Arc<Recorder>> {
    IS_AGENT.load(Acquire).then(start)?;
    recorder()
}

/// Call before passing on a call of the job's that changes CUPTI's state.
pub fn hand_over() {
    let is_first = !AGENT.get().handed_over.swap(true, AcqRel);
    let had_cupti = match recorder() {
        Some(recorder) => is_first && recorder.hand_over(),
        None => profiler::hand_over(),
    };
    if had_cupti {
        say("the job has started a profiler of its own, so recording of the GPU ends here");
    }
}

/// For a profiler that is linked into a program, with another copy of this code preloaded.
pub(crate) fn ask_preloaded_agent_to_hand_over() {
    if !IS_AGENT.load(Acquire) {
        // SAFETY: only libkerntape.so has this name, with this signature, and it is never unloaded.
        let found =
            unsafe { Library::this().get::<extern "C" fn()>("kerntape_hand_over").map(|f| *f) };
        found.into_iter().for_each(|hand_over| hand_over());
    }
}

/// The other side of `ask_preloaded_agent_to_hand_over`.
pub fn hand_over_if_preloaded() {
    IS_AGENT.load(Acquire).then(hand_over);
}
