//! The library's side of [`crate::replay`].
#![allow(non_snake_case)]

use std::slice;

use super::gpu::Gpu;
use super::init;
use crate::constants::*;
use crate::process;
use crate::record::Record;
use crate::replay::Device;

#[cfg_attr(feature = "exports", unsafe(no_mangle))]
unsafe extern "C" fn cudaSimStart(devices: *const Device, count: usize) -> CUresult {
    let process = process::get();
    if process.driver.started.get().is_some() {
        return CUDA_ERROR_ILLEGAL_STATE;
    }
    // SAFETY: the caller passes the parts of a slice.
    let devices = unsafe { slice::from_raw_parts(devices, count) };
    *process.driver.gpu.lock().unwrap() = Gpu::new(devices.to_vec());
    init::start(process).err().unwrap_or(CUDA_SUCCESS)
}

#[cfg_attr(feature = "exports", unsafe(no_mangle))]
extern "C" fn cudaSimEmit(record: &Record) -> bool {
    let process = process::get();
    // The thread does not exist, so make up a value that is as useless as a truncated pthread_t.
    let pthread = record.thread.rotate_left(12) ^ 0x7000_06c0;
    process.cupti.emit(&process.config, *record, pthread, 0)
}
