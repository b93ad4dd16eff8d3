//! What the CUDA driver says of itself and its devices. None of these calls makes a context.

use std::ffi::CStr;

use crate::bindings::{CUcontext, CUdevice_attribute_enum};
use crate::{Error, function_table};

function_table! {
    fn cuDriverGetVersion(&mut u32);
    fn cuCtxGetCurrent(&mut CUcontext);
    fn cuCtxGetDevice(&mut u32);
    fn cuDeviceGetCount(&mut u32);
    fn cuDeviceGet(&mut i32, u32);
    fn cuDeviceGetName(&mut [u8; NAME_BYTES], u32, i32);
    fn cuDeviceGetUuid_v2(&mut [u8; 16], i32);
    fn cuDeviceTotalMem_v2(&mut usize, i32);
    fn cuDeviceGetAttribute(&mut u32, CUdevice_attribute_enum, i32);
}

const NAME_BYTES: usize = 256;

/// The loaded libcuda. Devices go by their ordinal, and need `cuInit` to have returned.
#[derive(Clone, Copy)]
pub struct Driver(Functions);

/// Gives what a function writes to its first argument.
macro_rules! ask {
    ($driver:expr, $function:ident($initial:expr $(, $argument:expr)*)) => {{
        let mut answer = $initial;
        let function = |answer| {
            // SAFETY: the table has the function's true signature, and no argument can dangle.
            unsafe { ($driver.0.$function)(answer $(, $argument)*) }
        };
        match function(&mut answer) {
            0 => Ok(answer),
            code => Err(Error::Call {
                function: stringify!($function),
                code,
                name: format!("error {code}"),
            }),
        }
    }};
}

impl Driver {
    pub fn load() -> Result<Driver, Error> {
        Functions::load("libcuda.so.1".as_ref()).map(Driver)
    }

    /// The newest CUDA that it runs: 12040 for 12.4.
    pub fn version(&self) -> Result<u32, Error> {
        ask!(self, cuDriverGetVersion(0))
    }

    /// This thread's.
    pub fn current_context_and_device(&self) -> Result<(CUcontext, u32), Error> {
        Ok((ask!(self, cuCtxGetCurrent(std::ptr::null_mut()))?, ask!(self, cuCtxGetDevice(0))?))
    }

    pub fn device_count(&self) -> Result<u32, Error> {
        ask!(self, cuDeviceGetCount(0))
    }

    pub fn name(&self, ordinal: u32) -> Result<String, Error> {
        let device = self.device(ordinal)?;
        let name = ask!(self, cuDeviceGetName([0; NAME_BYTES], NAME_BYTES as u32, device))?;
        Ok(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned())
    }

    pub fn uuid(&self, ordinal: u32) -> Result<[u8; 16], Error> {
        let device = self.device(ordinal)?;
        ask!(self, cuDeviceGetUuid_v2([0; 16], device))
    }

    pub fn total_memory(&self, ordinal: u32) -> Result<u64, Error> {
        let device = self.device(ordinal)?;
        Ok(ask!(self, cuDeviceTotalMem_v2(0, device))? as u64)
    }

    pub fn attribute(&self, ordinal: u32, which: CUdevice_attribute_enum) -> Result<u32, Error> {
        let device = self.device(ordinal)?;
        ask!(self, cuDeviceGetAttribute(0, which, device))
    }

    fn device(&self, ordinal: u32) -> Result<i32, Error> {
        ask!(self, cuDeviceGet(0, ordinal))
    }
}
