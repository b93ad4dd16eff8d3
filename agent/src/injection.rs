//! The agent's life in a process that it was preloaded into. `libkerntape.so` calls these.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::{env, mem};

use parking_lot::Mutex;
use trace_model::{Gap, GapCause, ProcessInfo};

use crate::capture::Capture;
pub use crate::capture::attached_cupti;
pub use crate::capture::search::last_loaded as loaded_cupti;
pub use crate::guest::contain;
use crate::guest::{self, PerProcess, say};
use crate::recorder::{CUPTI_LIMIT, Files, Plan, Recorder};
use crate::sources::Sources;
use crate::{Options, clock, identity, profiler, shutter};

pub const LIBRARY_NAME: &str = "libkerntape.so";
const INJECTION_VARIABLE: &str = "CUDA_INJECTION64_PATH";
pub const NVTX_VARIABLE: &str = "NVTX_INJECTION64_PATH";
/// Set once a process has said that another tool has the injection, so that its children do not.
const YIELDED_VARIABLE: &str = "KERNTAPE_YIELDED";
const SPAN_BACKLOG_BYTES: usize = 16 << 20;

/// Whether this copy of the code is the agent, and not just a library that the program links.
static IS_AGENT: AtomicBool = AtomicBool::new(false);
static AGENT: PerProcess<Agent> = PerProcess::new();

#[derive(Default)]
struct Agent {
    /// `None` if it has not started, and once it has finished.
    recorder: Mutex<Option<Arc<Recorder>>>,
    was_tried: AtomicBool,
    /// Whether the job has stopped waiting for the start.
    job_went_on: AtomicBool,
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
    clock::since_loading();
    let options = Options::from_env().0;
    let mut variables = options.paths();
    if let Ok(library) = std::path::absolute(library) {
        if is_named_in("LD_PRELOAD")
            && sources(&options).contains(Sources::NVTX)
            && env::var_os(NVTX_VARIABLE).is_none()
        {
            variables.push((NVTX_VARIABLE.into(), library.clone()));
        }
        variables.push((INJECTION_VARIABLE.into(), library));
    }
    // The driver may be loading us with other threads running, so only what must change is set.
    variables.retain(|(name, path)| env::var_os(name).as_deref() != Some(path.as_os_str()));
    variables
}

fn sources(options: &Options) -> Sources {
    let for_window = options.windows.nvtx_range().map_or(Sources::empty(), |_| Sources::NVTX);
    options.sources.unwrap_or(Sources::DEFAULT) | for_window
}

/// Whether to serve NVTX in this process.
pub fn takes_nvtx() -> bool {
    records(&Options::from_env().0, Sources::NVTX)
}

fn records(options: &Options, source: Sources) -> bool {
    sources(options).contains(source) && options.records_rank(identity::rank())
}

/// What to tell the user if the driver is set to start another tool.
pub fn foreign_injection() -> Option<String> {
    let path = PathBuf::from(env::var_os(INJECTION_VARIABLE)?);
    (!path.file_name()?.as_encoded_bytes().starts_with(b"libkerntape"))
        .then(|| format!("{INJECTION_VARIABLE} names another tool, {}. Unset it", path.display()))
}

/// Starts recording until the process exits, unless that has been tried before.
pub fn start() {
    // Starting CUPTI can start the driver, which calls this again, so nothing is held meanwhile.
    if AGENT.get().was_tried.swap(true, AcqRel) {
        return;
    }
    let (mut options, complaints) = Options::from_env();
    options.make_output_absolute();
    let process = identity::this_process();
    if !options.records_rank(process.rank) {
        return;
    }
    for (_, complaint) in complaints {
        say(&format!("{complaint}. Using the default"));
    }
    if let Some(conflict) = options.windows.conflict() {
        say(&format!("{conflict}. Recording all the time"));
        options.windows = Default::default();
    }
    let sources = sources(&options);
    let work = move || match try_to_start(&options, process) {
        Ok(recorder) => {
            recorder.hub.switch(true);
            *AGENT.get().recorder.lock() = Some(recorder.into());
            if AGENT.get().job_went_on.load(Acquire) {
                sources.activate();
            }
            // SAFETY: the library is never unloaded. Registered after CUPTI's own, this runs before it.
            unsafe { libc::atexit(finish) };
        }
        Err(reason) => say(&format!("not recording: {reason}")),
    };
    let has_ended = contain(|| guest::run_errand("kerntape-start", CUPTI_LIMIT, work));
    AGENT.get().job_went_on.store(true, Release);
    if recorder().is_some() {
        sources.activate();
    } else if has_ended == Some(false) {
        say("CUPTI is slow to start. The job goes on, and is recorded once CUPTI is ready");
    }
}

fn try_to_start(options: &Options, process: ProcessInfo) -> Result<Recorder, String> {
    let sources = sources(options);
    let is_armed = shutter::begins_armed(&options.windows);
    let start_capture = || match AGENT.get().handed_over.load(Acquire) {
        true => Err("the job has started a profiler of its own".to_owned()),
        false => Capture::start(options, sources, is_armed).map_err(|error| error.to_string()),
    };
    let capture = sources.contains(Sources::CUDA).then(start_capture).transpose()?;
    let (from_ns, span_backlog) = (process.start_ns, SPAN_BACKLOG_BYTES);
    let plan = Plan {
        options,
        process,
        capture,
        sources,
        files: Files::OnceGpuIsUsed,
        span_backlog,
        is_armed,
        is_agent: true,
    };
    let recorder = Recorder::start(plan).map_err(|e| profiler::Error::NoThread(e).to_string())?;
    if AGENT.get().job_went_on.load(Acquire) {
        let gap = Gap { from_ns, to_ns: Some(clock::now_ns()), cause: GapCause::LateStart };
        recorder.shared.lose_during(gap, 0);
    }
    Ok(recorder)
}

extern "C" fn finish() {
    contain(|| {
        // The job's other threads may still be writing spans, and dropping it after a panic would
        // close the tape ahead of its last records.
        mem::ManuallyDrop::new(AGENT.get().recorder.lock().take()?).finish();
        Some(())
    });
}

fn recorder() -> Option<Arc<Recorder>> {
    AGENT.get().recorder.lock().clone()
}

/// For a profiler in this copy of the code: the agent's recorder, started now if CUDA has not done so.
pub(crate) fn join() -> Option<Arc<Recorder>> {
    IS_AGENT.load(Acquire).then(start)?;
    recorder()
}

/// Call before a call of the job's that changes CUPTI's state. Returns whether to pass it on.
pub fn hand_over() -> bool {
    if keeps_cupti() {
        return false;
    }
    let is_first = !AGENT.get().handed_over.swap(true, AcqRel);
    let had_cupti = match recorder() {
        Some(recorder) => is_first && recorder.hand_over(),
        None => profiler::hand_over(),
    };
    if had_cupti {
        say("the job has started a profiler of its own, so recording of the GPU ends here. \
             To keep it going instead, set KERNTAPE_NO_HANDOVER=1");
    }
    true
}

/// Whether the user has asked for that, and the agent is recording or is still going to.
fn keeps_cupti() -> bool {
    let agent = AGENT.get();
    let is_in_play = !agent.job_went_on.load(Acquire) || recorder().is_some();
    IS_AGENT.load(Acquire) && !agent.handed_over.load(Acquire) && is_in_play && {
        let options = Options::from_env().0;
        !options.handover && records(&options, Sources::CUDA)
    }
}
