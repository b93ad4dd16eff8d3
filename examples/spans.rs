//! A program that links the profiler, and asks what each of its parts did on the GPU.

use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use kerntape::{Profiler, span};

const PTX: &str = "
    .version 7.0
    .target sm_70
    .address_size 64
    .visible .entry square(.param .u64 values) {
        .reg .u64 %address; .reg .u32 %thread; .reg .f32 %value;
        ld.param.u64 %address, [values];
        mov.u32 %thread, %tid.x;
        mad.wide.u32 %address, %thread, 4, %address;
        ld.f32 %value, [%address];
        mul.f32 %value, %value, %value;
        st.f32 [%address], %value;
        ret;
    }";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let gpu = CudaContext::new(0)?;
    let square = gpu.load_module(PTX.into())?.load_function("square")?;
    let stream = gpu.new_stream()?;
    kerntape::cudarc::name_stream(&stream, "compute");

    let profiler = Profiler::builder().start()?;
    for batch in profiler.load([[1.5f32; 256]; 3]) {
        let mut values = {
            let _span = span!("upload", values = batch.len());
            stream.clone_htod(&batch)?
        };
        let _span = span!(kind: Forward, "forward");
        for _ in 0..3 {
            let shape =
                LaunchConfig { grid_dim: (1, 1, 1), block_dim: (256, 1, 1), shared_mem_bytes: 0 };
            // SAFETY: the kernel takes one pointer, to a value for each of its threads.
            unsafe { stream.launch_builder(&square).arg(&mut values).launch(shape) }?;
        }
        profiler.step_with_samples(256);
    }
    let trace = profiler.stop()?;
    trace.write_chrome("trace.json")?;
    println!("{trace}{}", profiler.timing());

    if let Some(reason) = trace.why_no_gpu() {
        return Err(reason.into());
    }
    let forward = trace.span("forward").ok_or("there is no such span")?.gpu();
    assert_eq!((forward.kernels().count(), forward.bytes_to_host()), (3, 0));
    Ok(())
}
