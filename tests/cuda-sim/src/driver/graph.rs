//! Stream capture and graph launches. A graph's nodes run one after another, as they were captured.

use super::gpu::{Handle, id};
use crate::constants::*;
use crate::ffi::Out;

driver_calls! {
    fn cuStreamBeginCapture_v2(call, stream: Handle, _mode: u32) as "cudaStreamBeginCapture" {
        let mut gpu = call.gpu()?;
        let (handle, resolved) = gpu.stream(stream)?;
        if handle != stream {
            return Err(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
        }
        if resolved.capture.is_some() {
            return Err(CUDA_ERROR_ILLEGAL_STATE);
        }
        gpu.streams.get(stream)?.capture = Some(gpu.graphs.add(Vec::new()));
        Ok(())
    }

    fn cuStreamIsCapturing(call, stream: Handle, status: Out<u32>) as "cudaStreamIsCapturing" {
        status.set(call.gpu()?.stream(stream)?.1.capture.is_some().into())
    }

    fn cuStreamEndCapture(call, stream: Handle, graph: Out<Handle>) as "cudaStreamEndCapture" {
        let gpu = &mut *call.gpu()?;
        let captured = gpu.stream(stream)?.1.capture.ok_or(CUDA_ERROR_ILLEGAL_STATE)?;
        let streams = gpu.streams.objects.values_mut().map(|stream| &mut stream.capture);
        let events = gpu.events.objects.values_mut().map(|event| &mut event.capture);
        for capture in streams.chain(events) {
            capture.take_if(|graph| *graph == captured);
        }
        graph.set(captured)
    }

    fn cuGraphInstantiateWithFlags(call, executable: Out<Handle>, graph: Handle, _flags: u64)
    as "cudaGraphInstantiateWithFlags" {
        let mut gpu = call.gpu()?;
        let nodes = gpu.graphs.get(graph)?.clone();
        executable.set(gpu.graphs.add(nodes))
    }

    fn cuGraphLaunch(call, executable: Handle, stream: Handle) as "cudaGraphLaunch" {
        let nodes = call.gpu()?.graphs.get(executable)?.clone();
        call.submit(stream, &nodes, id(executable)).map(drop)
    }

    fn cuGraphExecDestroy(call, executable: Handle) as "cudaGraphExecDestroy" {
        call.gpu()?.graphs.remove(executable)
    }

    fn cuGraphDestroy(call, graph: Handle) as "cudaGraphDestroy" {
        call.gpu()?.graphs.remove(graph)
    }
}
