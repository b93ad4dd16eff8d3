//! A bare CUPTI client, loaded through `CUDA_INJECTION64_PATH` and driven by suite/probe.py.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `PROBE_CUPTI` | The libcupti to load |
//! | `PROBE_SETUP` | Commands to obey before the job has a context, a line each |
//! | `PROBE_SOCKET` | A descriptor to read later commands from. Each gets a line of JSON back |
//! | `PROBE_LOG` | The file that describes each buffer. Without it, buffers are discarded unread |
//! | `PROBE_DETAIL` | If set, the log has every record and the raw bytes, not only counts |

mod buffers;

use std::env;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::FromRawFd;
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, OnceLock};
use std::{process, thread};

use anyhow::{Context, Result, bail};
use cupti_sys::bindings::*;
use cupti_sys::{Cupti, Subscriber};
use serde_json::{Value, json};

/// Above every callback id so far.
const CALLBACK_IDS: u32 = 2048;

static CUPTI: OnceLock<Cupti> = OnceLock::new();
static SUBSCRIBER: Mutex<Option<Subscriber>> = Mutex::new(None);

fn cupti() -> &'static Cupti {
    CUPTI.get().expect("it is loaded first")
}

/// A probe that cannot start ends the job, which would otherwise pass for a traced one.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> i32 {
    if let Err(error) = start() {
        eprintln!("probe: {error:#}");
        process::abort();
    }
    1
}

fn start() -> Result<()> {
    let loaded = Cupti::load(&env::var_os("PROBE_CUPTI").context("PROBE_CUPTI is not set")?)?;
    CUPTI.get_or_init(|| loaded);
    for command in env::var("PROBE_SETUP")?.lines() {
        obey(command).with_context(|| command.to_owned())?;
    }
    // SAFETY: the suite passes this descriptor for the probe alone.
    let socket = unsafe { UnixStream::from_raw_fd(env::var("PROBE_SOCKET")?.parse()?) };
    thread::spawn(move || -> Result<()> {
        for command in BufReader::new(&socket).lines() {
            let answer =
                obey(&command?).unwrap_or_else(|error| json!({"error": error.to_string()}));
            writeln!(&socket, "{answer}")?;
        }
        Ok(())
    });
    Ok(())
}

fn obey(command: &str) -> Result<Value> {
    let cupti = cupti();
    match command.split(' ').collect::<Vec<_>>().as_slice() {
        ["subscribe"] => *SUBSCRIBER.lock().unwrap() = Some(cupti.subscribe(never_enabled)?),
        ["unsubscribe"] => {
            let subscriber = SUBSCRIBER.lock().unwrap().take();
            cupti.unsubscribe(&subscriber.context("not subscribed")?)?;
        }
        ["system-thread-ids"] => cupti.set_thread_id_type(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM)?,
        ["register"] => buffers::register()?,
        [switch @ ("enable" | "disable"), kinds @ ..] => {
            for name in kinds {
                cupti.set_kind(kind(name)?, *switch == "enable")?;
            }
        }
        ["calls", words @ ..] => enable_calls(words)?,
        ["flush"] => buffers::flush(false)?,
        ["force"] => buffers::flush(true)?,
        ["force-at-exit"] => {
            // SAFETY: the driver never unloads a library that has answered 1.
            unsafe { libc::atexit(force_at_exit) };
        }
        ["peek"] => return Ok(json!({"buffers": buffers::peek()})),
        ["status"] => {
            let dropped = cupti.take_dropped_records()?;
            return Ok(json!({"cupti_version": cupti.version(), "dropped": dropped}));
        }
        ["finalize"] => return Ok(json!({"result": finalize()?})),
        _ => bail!("unknown command"),
    }
    Ok(json!({}))
}

fn kind(name: &str) -> Result<CUpti_ActivityKind> {
    Ok(match name {
        "kernel" => CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
        "copy" => CUPTI_ACTIVITY_KIND_MEMCPY,
        "peer-copy" => CUPTI_ACTIVITY_KIND_MEMCPY2,
        "memset" => CUPTI_ACTIVITY_KIND_MEMSET,
        "wait" => CUPTI_ACTIVITY_KIND_SYNCHRONIZATION,
        "graph" => CUPTI_ACTIVITY_KIND_GRAPH_TRACE,
        "runtime" => CUPTI_ACTIVITY_KIND_RUNTIME,
        "driver" => CUPTI_ACTIVITY_KIND_DRIVER,
        _ => bail!("unknown kind {name}"),
    })
}

/// Enables the calls with one of `words` in their name or, where CUPTI cannot choose, all calls.
fn enable_calls(words: &[&str]) -> Result<()> {
    let cupti = cupti();
    for (domain, kind) in [
        (CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_ACTIVITY_KIND_RUNTIME),
        (CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_ACTIVITY_KIND_DRIVER),
    ] {
        let wanted = |&id: &u32| {
            let name = cupti.callback_name(domain, id).unwrap_or_default();
            words.iter().any(|word| name.contains(word))
        };
        match (1..CALLBACK_IDS).filter(wanted).try_for_each(|id| cupti.set_call(domain, id, true)) {
            Err(cupti_sys::Error::Call { code: CUPTI_ERROR_NOT_SUPPORTED, .. }) => {
                cupti.set_kind(kind, true)?;
            }
            other => other?,
        }
    }
    Ok(())
}

extern "C" fn force_at_exit() {
    if let Err(error) = buffers::flush(true) {
        eprintln!("probe: at exit, {error}");
    }
}

/// The agent never calls `cuptiFinalize`, so its loader lacks it.
fn finalize() -> Result<CUptiResult> {
    // SAFETY: the library is loaded already, and this is the function's signature.
    unsafe {
        let library = libloading::Library::new(env::var("PROBE_CUPTI")?)?;
        Ok(library.get::<unsafe extern "C" fn() -> CUptiResult>("cuptiFinalize")?())
    }
}

extern "C" fn never_enabled(_: *mut std::ffi::c_void, _: u32, _: u32, _: *const std::ffi::c_void) {}
