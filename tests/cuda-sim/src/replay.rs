//! Feeds the simulator arbitrary records, which pass through the same filters, faults, buffers and
//! ledger as those of real driver calls.
//!
//! ```no_run
//! use cuda_sim::record::{Activity, Record};
//! use cuda_sim::replay::{Device, Replay};
//!
//! let replay = Replay::start(&[Device::default()])?;
//! let activity = Activity::call("cudaLaunchKernel").unwrap();
//! replay.emit(&Record { start: 100, end: 200, correlation: 1, thread: 42, activity });
//! # Ok::<(), Box<dyn std::error::Error + Send + Sync>>(())
//! ```

use std::error::Error;

use libloading::Library;

use crate::constants::{CUDA_SUCCESS, CUresult};
use crate::record::{Name, Record};

/// What the driver says of one device. The default is like an H100.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Device {
    pub name: Name,
    pub total_memory: u64,
    pub compute_major: u32,
    pub compute_minor: u32,
    pub multiprocessors: u32,
    pub warp_size: u32,
    pub max_threads_per_block: u32,
    pub max_threads_per_multiprocessor: u32,
    pub max_blocks_per_multiprocessor: u32,
    pub registers_per_block: u32,
    pub registers_per_multiprocessor: u32,
    pub shared_per_block: u32,
    pub shared_per_block_opt_in: u32,
    pub shared_per_multiprocessor: u32,
    pub reserved_shared_per_block: u32,
}

impl Default for Device {
    fn default() -> Self {
        Self {
            name: Name::new("Simulated GPU"),
            total_memory: 80 << 30,
            compute_major: 9,
            compute_minor: 0,
            multiprocessors: 132,
            warp_size: 32,
            max_threads_per_block: 1024,
            max_threads_per_multiprocessor: 2048,
            max_blocks_per_multiprocessor: 32,
            registers_per_block: 65536,
            registers_per_multiprocessor: 65536,
            shared_per_block: 48 << 10,
            shared_per_block_opt_in: 227 << 10,
            shared_per_multiprocessor: 228 << 10,
            reserved_shared_per_block: 1 << 10,
        }
    }
}

/// The simulator's `libcuda.so.1`, started. It can be shared between threads.
pub struct Replay {
    emit: extern "C" fn(&Record) -> bool,
    _library: Library,
}

impl Replay {
    /// Loads the simulator from the library path, gives it `devices` and initialises it, which
    /// starts the injection library.
    pub fn start(devices: &[Device]) -> Result<Self, Box<dyn Error + Send + Sync>> {
        type Start = unsafe extern "C" fn(*const Device, usize) -> CUresult;
        // SAFETY: these are the signatures in `driver::replay`, and `devices` outlives the call.
        unsafe {
            let library = Library::new("libcuda.so.1")?;
            let start = *library.get::<Start>("cudaSimStart")?;
            let emit = *library.get("cudaSimEmit")?;
            match start(devices.as_ptr(), devices.len()) {
                CUDA_SUCCESS => Ok(Self { emit, _library: library }),
                error => Err(format!("the simulator did not start: CUDA error {error}").into()),
            }
        }
    }

    /// Emits `record` as work that has ended, whatever its timestamps. Returns false if the client
    /// has not asked for such records.
    #[inline]
    pub fn emit(&self, record: &Record) -> bool {
        (self.emit)(record)
    }
}
