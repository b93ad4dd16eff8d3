//! Devices and their properties. A device's handle is its ordinal.

use crate::constants::*;
use crate::ffi::Out;
use crate::replay::Device;

driver_calls! {
    fn cuDeviceGetCount(call, count: Out<u32>) {
        count.set(call.gpu()?.devices.len() as u32)
    }

    fn cuDeviceGet(call, device: Out<u32>, ordinal: u32) {
        call.gpu()?.device(ordinal)?;
        device.set(ordinal)
    }

    fn cuDeviceGetName(call, name: *mut u8, size: i32, device: u32) {
        let text = call.gpu()?.device(device)?.name.as_c_str().to_bytes();
        if name.is_null() || size < 1 {
            return Err(CUDA_ERROR_INVALID_VALUE);
        }
        let length = text.len().min(size as usize - 1);
        // SAFETY: the caller gives `size` bytes, and `length` is less.
        unsafe {
            name.copy_from_nonoverlapping(text.as_ptr(), length);
            name.add(length).write(0);
        }
        Ok(())
    }

    fn cuDeviceGetUuid(call, uuid: Out<[u8; 16]>, device: u32) {
        call.gpu()?.device(device)?;
        uuid.set(uuid_of(device))
    }

    fn cuDeviceGetUuid_v2(call, uuid: Out<[u8; 16]>, device: u32) {
        call.gpu()?.device(device)?;
        uuid.set(uuid_of(device))
    }

    fn cuDeviceTotalMem_v2(call, bytes: Out<u64>, device: u32) {
        bytes.set(call.gpu()?.device(device)?.total_memory)
    }

    fn cuDeviceGetAttribute(call, value: Out<u32>, which: CUdevice_attribute, device: u32) {
        if !(1..CU_DEVICE_ATTRIBUTE_MAX).contains(&which) {
            return Err(CUDA_ERROR_INVALID_VALUE);
        }
        value.set(attribute(call.gpu()?.device(device)?, device, which))
    }

    fn cuDeviceCanAccessPeer(call, can: Out<u32>, device: u32, peer: u32) {
        let gpu = call.gpu()?;
        gpu.device(device).and(gpu.device(peer))?;
        can.set((device != peer).into())
    }
}

fn uuid_of(ordinal: u32) -> [u8; 16] {
    (u128::from_be_bytes(*b"SimulatedGPU\0\0\0\0") | u128::from(ordinal)).to_be_bytes()
}

fn attribute(device: &Device, ordinal: u32, which: CUdevice_attribute) -> u32 {
    match which {
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR => device.compute_major,
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR => device.compute_minor,
        CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT => device.multiprocessors,
        CU_DEVICE_ATTRIBUTE_WARP_SIZE => device.warp_size,
        CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK
        | CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X
        | CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y => device.max_threads_per_block,
        CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR => device.max_threads_per_multiprocessor,
        CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR => device.max_blocks_per_multiprocessor,
        CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK => device.registers_per_block,
        CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR => device.registers_per_multiprocessor,
        CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK => device.shared_per_block,
        CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN => device.shared_per_block_opt_in,
        CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR => {
            device.shared_per_multiprocessor
        }
        CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK => device.reserved_shared_per_block,
        CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z => 64,
        CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X => i32::MAX.cast_unsigned(),
        CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y | CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z => 65535,
        CU_DEVICE_ATTRIBUTE_CLOCK_RATE => 1_980_000,
        CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE => 2_619_000,
        CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH => 5120,
        CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE => 50 << 20,
        CU_DEVICE_ATTRIBUTE_PCI_BUS_ID => ordinal + 1,
        CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS
        | CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING
        | CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED => 1,
        _ => 0,
    }
}
