//! Names for the devices and streams of [cudarc], which viewers show on their tracks.
//!
//! A name can be given before or after a profiler has started, and holds for all later traces.
//!
//! ```no_run
//! let gpu = cudarc::driver::CudaContext::new(0)?;
//! let uploads = gpu.new_stream()?;
//! kerntape::cudarc::name_device(&gpu, "policy");
//! kerntape::cudarc::name_stream(&uploads, "uploads");
//! # Ok::<(), cudarc::driver::DriverError>(())
//! ```

use std::sync::Arc;

use ::cudarc::driver::{CudaContext, CudaStream};

use crate::labels;

/// Names the device of `context`.
pub fn name_device(context: &CudaContext, name: &str) {
    labels::name_device(context.ordinal() as u32, name.into());
}

/// Names `stream`. This does not keep it alive.
pub fn name_stream(stream: &Arc<CudaStream>, name: &str) {
    let (device, stream) = (stream.context().ordinal() as u32, Arc::downgrade(stream));
    let find = move |cupti: &cupti_sys::Cupti| {
        let stream = stream.upgrade()?;
        // SAFETY: cudarc keeps a stream and its context valid for as long as the stream is held.
        unsafe { cupti.stream_id(stream.context().cu_ctx().cast(), stream.cu_stream().cast()) }.ok()
    };
    labels::edit(|labels| labels.unplaced.push((device, name.into(), Box::new(find))));
}
