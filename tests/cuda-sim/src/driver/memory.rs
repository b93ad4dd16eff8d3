//! Allocations, copies and memsets. Device memory is host memory, so data makes the round trip.

use std::collections::BTreeMap;
use std::ptr;

use super::gpu::{CURRENT_CONTEXT, Handle, Work, id};
use super::{Call, Outcome};
use crate::constants::*;
use crate::ffi::Out;
use crate::process::{now, wait_until};
use crate::record::{Activity, Memcpy, Memory, Memset, PeerCopy, Place};

type Address = usize;

const DEVICE: CUpti_ActivityMemoryKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
const PINNED: CUpti_ActivityMemoryKind = CUPTI_ACTIVITY_MEMORY_KIND_PINNED;
const PAGEABLE: CUpti_ActivityMemoryKind = CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;

const TRANSFER_SETUP_NS: u64 = 1000;
const PAGEABLE_BYTES_PER_NS: u64 = 10;
const PINNED_BYTES_PER_NS: u64 = 50;
const PEER_BYTES_PER_NS: u64 = 400;
const DEVICE_BYTES_PER_NS: u64 = 1500;

driver_calls! {
    fn cuMemAlloc_v2(call, address: Out<Address>, bytes: usize) as "cudaMalloc" {
        address.set(call.allocate(bytes, DEVICE)?)
    }

    fn cuMemAllocAsync(call, address: Out<Address>, bytes: usize, _stream: Handle)
    as "cudaMallocAsync" {
        address.set(if bytes == 0 { 0 } else { call.allocate(bytes, DEVICE)? })
    }

    fn cuMemAllocHost_v2(call, address: Out<Address>, bytes: usize) as "cudaMallocHost" {
        address.set(call.allocate(bytes, PINNED)?)
    }

    fn cuMemHostAlloc(call, address: Out<Address>, bytes: usize, _flags: u32) as "cudaHostAlloc" {
        address.set(call.allocate(bytes, PINNED)?)
    }

    fn cuMemFree_v2(call, address: Address) as "cudaFree" {
        call.free(address)
    }

    fn cuMemFreeAsync(call, address: Address, _stream: Handle) as "cudaFreeAsync" {
        call.free(address)
    }

    fn cuMemFreeHost(call, address: Address) as "cudaFreeHost" {
        call.free(address)
    }

    fn cuMemGetInfo_v2(call, free: Out<u64>, total: Out<u64>) as "cudaMemGetInfo" {
        let (free_bytes, total_bytes) = call.device_memory()?;
        free.set(free_bytes).and(total.set(total_bytes))
    }

    fn cuMemcpy(call, to: Address, from: Address, bytes: usize) as "cudaMemcpy" {
        call.copy(to, from, bytes, None, None)
    }

    fn cuMemcpyAsync(call, to: Address, from: Address, bytes: usize, stream: Handle)
    as "cudaMemcpyAsync" {
        call.copy(to, from, bytes, None, Some(stream))
    }

    fn cuMemcpyHtoD_v2(call, to: Address, from: Address, bytes: usize) as "cudaMemcpy" {
        call.copy(to, from, bytes, Some(CUPTI_ACTIVITY_MEMCPY_KIND_HTOD), None)
    }

    fn cuMemcpyHtoDAsync_v2(call, to: Address, from: Address, bytes: usize, stream: Handle)
    as "cudaMemcpyAsync" {
        call.copy(to, from, bytes, Some(CUPTI_ACTIVITY_MEMCPY_KIND_HTOD), Some(stream))
    }

    fn cuMemcpyDtoH_v2(call, to: Address, from: Address, bytes: usize) as "cudaMemcpy" {
        call.copy(to, from, bytes, Some(CUPTI_ACTIVITY_MEMCPY_KIND_DTOH), None)
    }

    fn cuMemcpyDtoHAsync_v2(call, to: Address, from: Address, bytes: usize, stream: Handle)
    as "cudaMemcpyAsync" {
        call.copy(to, from, bytes, Some(CUPTI_ACTIVITY_MEMCPY_KIND_DTOH), Some(stream))
    }

    fn cuMemcpyDtoD_v2(call, to: Address, from: Address, bytes: usize) as "cudaMemcpy" {
        call.copy(to, from, bytes, Some(CUPTI_ACTIVITY_MEMCPY_KIND_DTOD), None)
    }

    fn cuMemcpyDtoDAsync_v2(call, to: Address, from: Address, bytes: usize, stream: Handle)
    as "cudaMemcpyAsync" {
        call.copy(to, from, bytes, Some(CUPTI_ACTIVITY_MEMCPY_KIND_DTOD), Some(stream))
    }

    fn cuMemcpyPeer(
        call, to: Address, _to_context: Handle, from: Address, _from_context: Handle, bytes: usize,
    ) as "cudaMemcpyPeer" {
        call.copy(to, from, bytes, Some(CUPTI_ACTIVITY_MEMCPY_KIND_DTOD), None)
    }

    fn cuMemcpyPeerAsync(
        call, to: Address, _to_context: Handle, from: Address, _from_context: Handle, bytes: usize,
        stream: Handle,
    ) as "cudaMemcpyPeerAsync" {
        call.copy(to, from, bytes, Some(CUPTI_ACTIVITY_MEMCPY_KIND_DTOD), Some(stream))
    }

    fn cuMemsetD8_v2(call, at: Address, value: u8, count: usize) as "cudaMemset" {
        call.fill(at, value.into(), 1, count, None)
    }

    fn cuMemsetD8Async(call, at: Address, value: u8, count: usize, stream: Handle)
    as "cudaMemsetAsync" {
        call.fill(at, value.into(), 1, count, Some(stream))
    }

    fn cuMemsetD32_v2(call, at: Address, value: u32, count: usize) {
        call.fill(at, value, 4, count, None)
    }

    fn cuMemsetD32Async(call, at: Address, value: u32, count: usize, stream: Handle) {
        call.fill(at, value, 4, count, Some(stream))
    }
}

/// What running a piece of work does.
#[derive(Clone, Copy)]
pub enum Effect {
    None,
    Fault,
    Copy { to: Address, from: Address, bytes: usize },
    Fill { at: Address, value: u32, width: usize, bytes: usize },
}

#[derive(Clone, Copy)]
struct Allocation {
    bytes: usize,
    kind: CUpti_ActivityMemoryKind,
    device: u32,
    context: u32,
}

#[derive(Default)]
pub struct Allocations(BTreeMap<Address, Allocation>);

impl Allocations {
    /// What holds `bytes` from `address`. Memory that the driver did not allocate is pageable.
    fn find(&self, address: Address, bytes: usize) -> Outcome<Allocation> {
        match self.0.range(..=address).next_back() {
            Some((&start, &found)) if address - start < found.bytes => {
                let fits = bytes <= found.bytes - (address - start);
                fits.then_some(found).ok_or(CUDA_ERROR_INVALID_VALUE)
            }
            _ if address == 0 => Err(CUDA_ERROR_INVALID_VALUE),
            _ => Ok(Allocation { bytes, kind: PAGEABLE, device: 0, context: 0 }),
        }
    }

    pub fn apply(&self, effect: Effect) -> Outcome {
        match effect {
            Effect::None | Effect::Fault => {}
            Effect::Copy { to, from, bytes } => {
                // SAFETY: the driver's own ranges were checked, and the caller vouches for the rest.
                unsafe { ptr::copy(from as *const u8, to as *mut u8, bytes) };
            }
            Effect::Fill { at, value, width, bytes } => {
                if self.find(at, bytes)?.kind == PAGEABLE {
                    return Err(CUDA_ERROR_INVALID_VALUE);
                }
                // SAFETY: the range lies in a mapping that `allocate` made.
                let range = unsafe { std::slice::from_raw_parts_mut(at as *mut u8, bytes) };
                match width {
                    1 => range.fill(value as u8),
                    _ => range.as_chunks_mut().0.fill(value.to_ne_bytes()),
                }
            }
        }
        Ok(())
    }
}

impl Call {
    /// The current device's free and total bytes.
    fn device_memory(&self) -> Outcome<(u64, u64)> {
        let leaked = self.process.cupti.leaked_bytes(&self.process.config);
        let mut gpu = self.gpu()?;
        let device = gpu.current_context()?.device;
        let total = gpu.device(device)?.total_memory;
        let on_device =
            gpu.allocations.0.values().filter(|a| a.kind == DEVICE && a.device == device);
        let used: u64 = on_device.map(|allocation| allocation.bytes as u64).sum();
        Ok((total.saturating_sub(used + leaked), total))
    }

    fn free(&self, address: Address) -> Outcome {
        let mut gpu = self.gpu()?;
        if address != 0 {
            let freed = gpu.allocations.0.remove(&address).ok_or(CUDA_ERROR_INVALID_VALUE)?;
            // SAFETY: `allocate` mapped exactly this range, and it is no longer listed.
            unsafe { libc::munmap(address as *mut _, freed.bytes) };
            self.emit_memory(CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE, address, freed);
        }
        Ok(())
    }

    fn emit_memory(&self, operation: u32, address: Address, block: Allocation) {
        let (address, bytes, time) = (address as u64, block.bytes as u64, now());
        let memory =
            Memory { operation, memory_kind: block.kind, address, bytes, device: block.device };
        self.emit(Activity::Memory(memory), time, time, 0);
    }

    fn allocate(&self, bytes: usize, kind: CUpti_ActivityMemoryKind) -> Outcome<Address> {
        if bytes == 0 {
            return Err(CUDA_ERROR_INVALID_VALUE);
        }
        if kind == DEVICE && bytes as u64 > self.device_memory()?.0 {
            return Err(CUDA_ERROR_OUT_OF_MEMORY);
        }
        let mut gpu = self.gpu()?;
        let device = gpu.current_context()?.device;
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: a fresh anonymous mapping touches nothing that exists.
        let start = unsafe { libc::mmap(ptr::null_mut(), bytes, access, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            return Err(CUDA_ERROR_OUT_OF_MEMORY);
        }
        let context = id(CURRENT_CONTEXT.get());
        let block = Allocation { bytes, kind, device, context };
        gpu.allocations.0.insert(start as Address, block);
        self.emit_memory(CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION, start as Address, block);
        Ok(start as Address)
    }

    /// `stated` is the direction in the call's name, and `stream` is given by asynchronous calls.
    fn copy(
        &self,
        to: Address,
        from: Address,
        bytes: usize,
        stated: Option<CUpti_ActivityMemcpyKind>,
        stream: Option<Handle>,
    ) -> Outcome {
        if bytes == 0 {
            return Ok(());
        }
        let gpu = self.gpu()?;
        let (src, dst) = (gpu.allocations.find(from, bytes)?, gpu.allocations.find(to, bytes)?);
        drop(gpu);
        let pageable = src.kind == PAGEABLE || dst.kind == PAGEABLE;
        let host_speed = if pageable { PAGEABLE_BYTES_PER_NS } else { PINNED_BYTES_PER_NS };
        let (copy_kind, mut speed) = match (src.kind, dst.kind) {
            (DEVICE, DEVICE) => (CUPTI_ACTIVITY_MEMCPY_KIND_DTOD, DEVICE_BYTES_PER_NS),
            (DEVICE, _) => (CUPTI_ACTIVITY_MEMCPY_KIND_DTOH, host_speed),
            (_, DEVICE) => (CUPTI_ACTIVITY_MEMCPY_KIND_HTOD, host_speed),
            _ => (CUPTI_ACTIVITY_MEMCPY_KIND_HTOH, host_speed),
        };
        if stated.is_some_and(|stated| stated != copy_kind) {
            return Err(CUDA_ERROR_INVALID_VALUE);
        }
        let copy = Memcpy {
            place: Place::default(),
            bytes: bytes as u64,
            copy_kind,
            src_kind: src.kind,
            dst_kind: dst.kind,
            asynchronous: stream.is_some(),
        };
        let activity = if copy_kind == CUPTI_ACTIVITY_MEMCPY_KIND_DTOD && src.device != dst.device {
            speed = PEER_BYTES_PER_NS;
            Activity::PeerCopy(PeerCopy {
                copy: Memcpy { copy_kind: CUPTI_ACTIVITY_MEMCPY_KIND_PTOP, ..copy },
                src_device: src.device,
                src_context: src.context,
                dst_device: dst.device,
                dst_context: dst.context,
            })
        } else {
            Activity::Memcpy(copy)
        };
        let end = self.transfer(
            activity,
            bytes as u64 / speed,
            Effect::Copy { to, from, bytes },
            stream,
        )?;
        // Even an asynchronous copy into pageable memory returns only when it is done.
        if dst.kind == PAGEABLE
            || (stream.is_none() && copy_kind != CUPTI_ACTIVITY_MEMCPY_KIND_DTOD)
        {
            wait_until(end);
        }
        Ok(())
    }

    fn fill(
        &self,
        at: Address,
        value: u32,
        width: usize,
        count: usize,
        stream: Option<Handle>,
    ) -> Outcome {
        let bytes = count.saturating_mul(width);
        if bytes == 0 {
            return Ok(());
        }
        let set = Memset {
            place: Place::default(),
            bytes: bytes as u64,
            value,
            memory_kind: self.gpu()?.allocations.find(at, bytes)?.kind,
            asynchronous: stream.is_some(),
        };
        let effect = Effect::Fill { at, value, width, bytes };
        self.transfer(Activity::Memset(set), set.bytes / DEVICE_BYTES_PER_NS, effect, stream)
            .map(drop)
    }

    fn transfer(
        &self,
        activity: Activity,
        moving_ns: u64,
        effect: Effect,
        stream: Option<Handle>,
    ) -> Outcome<u64> {
        let work = Work { activity, duration_ns: TRANSFER_SETUP_NS + moving_ns, effect };
        self.submit(stream.unwrap_or(0), &[work], 0)
    }
}
