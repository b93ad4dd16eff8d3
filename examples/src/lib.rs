//! What the examples share.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use cudarc::driver::{CudaContext, CudaFunction, CudaStream, LaunchConfig, PushKernelArg, sys};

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

/// A kernel that lasts as long as it is told to.
pub struct Spin(CudaFunction);

impl Spin {
    pub fn load(gpu: &Arc<CudaContext>) -> Result<Spin> {
        let module = gpu.load_module(include_str!("../known_work/kernels.ptx").into())?;
        Ok(Spin(module.load_function("spin")?))
    }

    pub fn launch(&self, stream: &CudaStream, time: Duration) -> Result<()> {
        let nanoseconds = time.as_nanos() as u64;
        let shape = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes: 0 };
        // SAFETY: the kernel takes this one number, and touches no memory.
        unsafe { stream.launch_builder(&self.0).arg(&nanoseconds).launch(shape) }?;
        Ok(())
    }
}
