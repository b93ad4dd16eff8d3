//! Copies and memsets. No two have the same size, so a mixed-up record shows.

use anyhow::Result;
use cudarc::driver::{result, sys};
use serde_json::{Value, json};

use crate::gpu::{Gpu, SCRATCH_BYTES, Stream};

/// Each buffer has two halves of this size, for copies within it.
const HALF: usize = SCRATCH_BYTES / 2;

#[derive(Clone, Copy)]
struct Memory {
    kind: &'static str,
    address: sys::CUdeviceptr,
}

pub fn copies(stream: &Stream) -> Result<()> {
    let default_stream = stream.gpu.default_stream();
    stream.synchronize()?;
    let mut vector = vec![1u8; SCRATCH_BYTES];
    // SAFETY: the job never makes use of the values in it.
    let allocation = unsafe { result::malloc_host(SCRATCH_BYTES, 0) }?;
    let pageable = Memory { kind: "Pageable", address: vector.as_mut_ptr() as u64 };
    let pinned = Memory { kind: "Pinned", address: allocation as u64 };
    let device = Memory { kind: "Device", address: stream.gpu.scratch };
    let routes = [
        ("HtoD", pageable, device),
        ("HtoD", pinned, device),
        ("DtoH", device, pageable),
        ("DtoH", device, pinned),
        ("DtoD", device, device),
        ("HtoH", pinned, pinned),
    ];

    let mut bytes = 1 << 20;
    for (on, blocking) in [(&default_stream, true), (stream, false)] {
        for (direction, from, to) in routes {
            // The driver may do a blocking copy within the host itself, and leave no record.
            if blocking && direction == "HtoH" {
                continue;
            }
            bytes += 4096;
            let (source, target, raw) =
                (from.address, to.address + HALF as u64, on.raw.cu_stream());
            // SAFETY: both ranges lie within halves of buffers that outlive the wait below.
            unsafe {
                match (direction, blocking) {
                    ("HtoD", true) => sys::cuMemcpyHtoD_v2(target, source as _, bytes),
                    ("DtoH", true) => sys::cuMemcpyDtoH_v2(target as _, source, bytes),
                    (_, true) => sys::cuMemcpyDtoD_v2(target, source, bytes),
                    (_, false) => sys::cuMemcpyAsync(target, source, bytes, raw),
                }
            }
            .result()?;
            on.log(copy(direction, from.kind, to.kind, bytes), 1);
        }
        on.synchronize()?;
    }
    // SAFETY: all copies have ended.
    Ok(unsafe { result::free_host(allocation) }?)
}

/// Does nothing where the devices cannot reach each other, as the driver would make two copies.
pub fn peer_copy(stream: &Stream, peer: &Gpu) -> Result<()> {
    let (own, other) = (&stream.gpu.context, &peer.context);
    let mut reachable = 0;
    own.bind_to_thread()?;
    // SAFETY: both devices and contexts are open, and each has scratch memory of twice this size.
    unsafe {
        sys::cuDeviceCanAccessPeer(&mut reachable, own.cu_device(), other.cu_device()).result()?;
        if reachable == 0 {
            return Ok(());
        }
        match sys::cuCtxEnablePeerAccess(other.cu_ctx(), 0) {
            sys::CUresult::CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED => {}
            status => status.result()?,
        }
        let (from, raw) = (stream.gpu.scratch, stream.raw.cu_stream());
        result::memcpy_peer_async(other.cu_ctx(), peer.scratch, own.cu_ctx(), from, HALF, raw)?;
    }
    let mut work = copy("PtoP", "Device", "Device", HALF);
    work["args"]["fromDevice"] = own.ordinal().into();
    work["args"]["toDevice"] = other.ordinal().into();
    stream.log(work, 1);
    Ok(())
}

pub fn memsets(stream: &Stream) -> Result<()> {
    let (default_stream, at) = (stream.gpu.default_stream(), stream.gpu.scratch);
    stream.synchronize()?;
    // SAFETY: the range lies within the scratch memory.
    unsafe { sys::cuMemsetD8_v2(at, 0, 8192) }.result()?;
    default_stream.log(memset(8192, 0), 1);
    default_stream.synchronize()?;
    // SAFETY: as above.
    unsafe { sys::cuMemsetD32Async(at, 0x1234_5678, HALF / 4, stream.raw.cu_stream()) }.result()?;
    stream.log(memset(HALF, 0x1234_5678), 1);
    Ok(())
}

fn copy(direction: &str, from: &str, to: &str, bytes: usize) -> Value {
    let name = format!("Memcpy {direction} ({from} -> {to})");
    json!({"cat": "gpu_memcpy", "name": name, "args": {"bytes": bytes}})
}

fn memset(bytes: usize, value: u32) -> Value {
    json!({"cat": "gpu_memset", "name": "Memset (Device)", "args": {"bytes": bytes, "value": value}})
}
