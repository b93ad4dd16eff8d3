//! Starting the driver, and the calls that work before it has started.

use std::cell::Cell;
use std::env;
use std::ffi::{c_char, c_int};

use libloading::Library;

use super::Outcome;
use crate::constants::*;
use crate::ffi::{Out, constant_name};
use crate::process::{Process, forbid};

/// New enough for every simulated CUPTI.
const DRIVER_VERSION: c_int = 13050;

driver_calls! {
    fn cuInit(call, _flags: u32) {
        start(call.process)
    }

    fn cuDriverGetVersion(_, version: Out<c_int>) {
        version.set(DRIVER_VERSION)
    }

    fn cuGetErrorName(_, error: CUresult, name: Out<*const c_char>) {
        name.set(error_name(error)?)
    }

    fn cuGetErrorString(_, error: CUresult, text: Out<*const c_char>) {
        text.set(error_name(error)?)
    }
}

pub fn start(process: &Process) -> Outcome {
    thread_local! {
        static INJECTING: Cell<bool> = const { Cell::new(false) };
    }
    if INJECTING.replace(true) {
        forbid("cuInit inside InitializeInjection, where it can deadlock");
    }
    process.driver.started.get_or_init(|| {
        inject();
    });
    INJECTING.set(false);
    if process.driver.gpu.lock().unwrap().devices.is_empty() {
        return Err(CUDA_ERROR_NO_DEVICE);
    }
    Ok(())
}

/// As the real driver does, this ignores a library that it cannot load, and unloads one that
/// answers zero.
fn inject() -> Option<()> {
    // SAFETY: whoever sets the variable promises a library with this entry point.
    unsafe {
        let library = Library::new(env::var_os("CUDA_INJECTION64_PATH")?).ok()?;
        let initialize = *library.get::<extern "C" fn() -> c_int>("InitializeInjection").ok()?;
        (initialize() != 0).then(|| std::mem::forget(library))
    }
}

fn error_name(error: CUresult) -> Outcome<*const c_char> {
    let name = constant_name!(
        error,
        [
            CUDA_SUCCESS,
            CUDA_ERROR_INVALID_VALUE,
            CUDA_ERROR_OUT_OF_MEMORY,
            CUDA_ERROR_NOT_INITIALIZED,
            CUDA_ERROR_DEINITIALIZED,
            CUDA_ERROR_NO_DEVICE,
            CUDA_ERROR_INVALID_DEVICE,
            CUDA_ERROR_INVALID_CONTEXT,
            CUDA_ERROR_INVALID_HANDLE,
            CUDA_ERROR_ILLEGAL_STATE,
            CUDA_ERROR_FILE_NOT_FOUND,
            CUDA_ERROR_NOT_FOUND,
            CUDA_ERROR_NOT_READY,
            CUDA_ERROR_ILLEGAL_ADDRESS,
            CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
            CUDA_ERROR_UNKNOWN,
        ]
    );
    name.ok_or(CUDA_ERROR_INVALID_VALUE)
}
