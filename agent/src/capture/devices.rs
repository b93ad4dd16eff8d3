//! The properties of the process's GPUs.

use cupti_sys::bindings::*;
use cupti_sys::{Driver, Error};
use trace_model::DeviceProperties;

pub fn describe_all(driver: &Driver) -> Result<Vec<DeviceProperties>, Error> {
    (0..driver.device_count()?).map(|id| describe(driver, id)).collect()
}

fn describe(driver: &Driver, id: u32) -> Result<DeviceProperties, Error> {
    let figure = |attribute| driver.attribute(id, attribute).unwrap_or(0);
    Ok(DeviceProperties {
        id,
        name: driver.name(id)?,
        uuid: driver.uuid(id).map(uuid_text).unwrap_or_default(),
        total_global_mem: driver.total_memory(id).unwrap_or(0),
        compute_major: figure(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
        compute_minor: figure(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
        max_threads_per_block: figure(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
        max_threads_per_multiprocessor: figure(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR),
        max_blocks_per_multiprocessor: figure(CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR),
        regs_per_block: figure(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK),
        regs_per_multiprocessor: figure(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR),
        warp_size: figure(CU_DEVICE_ATTRIBUTE_WARP_SIZE),
        shared_mem_per_block: figure(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK),
        shared_mem_per_block_optin: figure(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
        shared_mem_per_multiprocessor: figure(
            CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR,
        ),
        num_sms: figure(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
    })
}

/// As nvidia-smi prints it.
fn uuid_text(bytes: [u8; 16]) -> String {
    let hex = format!("{:032x}", u128::from_be_bytes(bytes));
    ["GPU", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}
