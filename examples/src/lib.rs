//! What the examples share.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use cudarc::driver::{CudaContext, sys};

/// Opens a GPU. cudarc adds no events or waits of its own, so the caller must order its streams.
pub fn open_gpu(ordinal: usize) -> Result<Arc<CudaContext>> {
    ensure!(
        // SAFETY: this loads NVIDIA's driver, which the next call would do anyway.
        unsafe { sys::is_culib_present() },
        "there is no CUDA driver here: put the folder from `cargo xtask sim` on LD_LIBRARY_PATH"
    );
    let context = CudaContext::new(ordinal).with_context(|| format!("opening GPU {ordinal}"))?;
    // SAFETY: the examples order all work between streams by events of their own.
    unsafe { context.disable_event_tracking() };
    Ok(context)
}
