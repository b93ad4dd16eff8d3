//! Contexts. They last as long as the process.

use super::Outcome;
use super::gpu::{CURRENT_CONTEXT, Context, Gpu, Handle, Stream};
use crate::constants::*;
use crate::ffi::Out;

driver_calls! {
    fn cuDevicePrimaryCtxRetain(call, context: Out<Handle>, device: u32) {
        let mut gpu = call.gpu()?;
        let mut contexts = gpu.contexts.objects.iter();
        if let Some((&handle, _)) = contexts.find(|(_, it)| it.primary && it.device == device) {
            return context.set(handle);
        }
        context.set(create(&mut gpu, device, true)?)?;
        drop(gpu);
        call.process.cupti.announce_context();
        Ok(())
    }

    fn cuDevicePrimaryCtxRelease_v2(call, device: u32) {
        call.gpu()?.device(device).map(drop)
    }

    fn cuCtxCreate_v2(call, context: Out<Handle>, _flags: u32, device: u32) {
        CURRENT_CONTEXT.set(create(&mut *call.gpu()?, device, false)?);
        call.process.cupti.announce_context();
        context.set(CURRENT_CONTEXT.get())
    }

    fn cuCtxDestroy_v2(call, context: Handle) {
        call.gpu()?.contexts.get(context).map(drop)
    }

    fn cuCtxSetCurrent(call, context: Handle) {
        if !call.gpu()?.contexts.objects.contains_key(&context) && context != 0 {
            return Err(CUDA_ERROR_INVALID_CONTEXT);
        }
        CURRENT_CONTEXT.set(context);
        Ok(())
    }

    fn cuCtxGetCurrent(_, context: Out<Handle>) {
        context.set(CURRENT_CONTEXT.get())
    }

    fn cuCtxGetDevice(call, device: Out<u32>) {
        device.set(call.gpu()?.current_context()?.device)
    }

    fn cuProfilerStart(call) as "cudaProfilerStart" {
        call.gpu()?.current_context().map(drop)
    }

    fn cuProfilerStop(call) as "cudaProfilerStop" {
        call.gpu()?.current_context().map(drop)
    }

    fn cuCtxEnablePeerAccess(call, peer: Handle, _flags: u32) {
        call.gpu()?.context(peer).map(drop)
    }
}

fn create(gpu: &mut Gpu, device: u32, primary: bool) -> Outcome<Handle> {
    gpu.device(device)?;
    let default_stream = gpu.streams.add(Stream::default());
    let context = gpu.contexts.add(Context {
        device,
        primary,
        default_stream,
        idle_at: 0,
        blocking_idle_at: 0,
        faults_at: None,
    });
    gpu.streams.get(default_stream)?.context = context;
    Ok(context)
}
