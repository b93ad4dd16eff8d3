//! How much of a GPU a kernel's launch shape can fill.

use crate::{DeviceProperties, Kernel};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Occupancy {
    pub blocks_per_sm: f64,
    pub warps_per_sm: f64,
    /// The share of the SMs' thread slots in use, 0 to 1. `None` if the device's limits are unknown.
    pub achieved: Option<f64>,
}

impl Occupancy {
    /// `None` if the launch shape or the device's size is unknown.
    pub fn of(kernel: &Kernel, device: &DeviceProperties) -> Option<Occupancy> {
        let volume = |sides: [u32; 3]| sides.map(f64::from).iter().product::<f64>();
        let threads = volume(kernel.block);
        if threads == 0.0 || device.num_sms == 0 || device.warp_size == 0 {
            return None;
        }
        let blocks_per_sm = volume(kernel.grid) / f64::from(device.num_sms);
        let achieved = resident_blocks(kernel, threads as u64, device).map(|resident| {
            blocks_per_sm.min(resident as f64) * threads
                / f64::from(device.max_threads_per_multiprocessor)
        });
        let warps_per_sm = blocks_per_sm * threads / f64::from(device.warp_size);
        Some(Occupancy { blocks_per_sm, warps_per_sm, achieved })
    }
}

/// The most blocks that one SM holds at once.
///
/// The kernel ran, so it had opted in to the shared memory that it used: only the SM's size limits it.
fn resident_blocks(kernel: &Kernel, threads: u64, device: &DeviceProperties) -> Option<u64> {
    let known = |figure: u32| (figure > 0).then_some(u64::from(figure));
    let capability = (device.compute_major, device.compute_minor);
    let warp = u64::from(device.warp_size);
    let warps = threads.div_ceil(warp);
    let by_warps = known(device.max_threads_per_multiprocessor)? / warp / warps;

    // Registers go to a warp in units of 256, from one of the SM's equal partitions.
    let partitions = if capability == (6, 0) { 2 } else { 4 };
    let per_warp = (u64::from(kernel.registers_per_thread) * warp).next_multiple_of(256);
    let by_registers = (known(device.regs_per_multiprocessor)? / partitions)
        .checked_div(per_warp)
        .map_or(u64::MAX, |warps_in_partition| warps_in_partition * partitions / warps);

    let (unit, reserved) = if device.compute_major >= 8 { (128, 1024) } else { (256, 0) };
    let by_shared_memory = known(device.shared_mem_per_multiprocessor)?
        .checked_div((kernel.shared_memory() + reserved).next_multiple_of(unit))
        .unwrap_or(u64::MAX);

    // Other tools' traces do not carry this limit.
    let by_count = known(device.max_blocks_per_multiprocessor).unwrap_or(match capability {
        (8, 9) | (10, 1) | (11, 0) | (12, _) => 24,
        (..=3, _) | (7, 5) | (8, 1..) | (10, 7) => 16,
        _ => 32,
    });
    Some(by_warps.min(by_registers).min(by_shared_memory).min(by_count))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn h100() -> DeviceProperties {
        DeviceProperties {
            compute_major: 9,
            max_threads_per_multiprocessor: 2048,
            regs_per_multiprocessor: 65536,
            shared_mem_per_block: 48 << 10,
            shared_mem_per_multiprocessor: 228 << 10,
            warp_size: 32,
            num_sms: 132,
            ..Default::default()
        }
    }

    fn achieved(blocks: u32, threads: u32, registers: u32, shared: u32) -> f64 {
        let kernel = Kernel {
            grid: [blocks, 1, 1],
            block: [threads, 1, 1],
            registers_per_thread: registers,
            dynamic_shared_memory: shared,
            ..Default::default()
        };
        Occupancy::of(&kernel, &h100()).unwrap().achieved.unwrap()
    }

    #[test]
    fn each_limit_binds_in_turn() {
        assert_eq!(achieved(100_000, 256, 32, 0), 1.0);
        assert_eq!(achieved(66, 256, 32, 0), 0.0625, "half a block per SM");
        assert_eq!(achieved(100_000, 32, 32, 0), 0.5, "32 blocks");
        assert_eq!(achieved(100_000, 256, 128, 0), 0.25, "registers");
        assert_eq!(achieved(100_000, 128, 32, 32 << 10), 0.375, "6 blocks of 33 KiB");
    }

    #[test]
    fn shared_memory_above_48_kib_still_runs() {
        assert_eq!(achieved(100_000, 256, 32, 100 << 10), 0.25);
        assert_eq!(achieved(100_000, 256, 32, 227 << 10), 0.125);
    }

    #[test]
    fn unknown_shapes_and_devices_give_nothing() {
        assert_eq!(Occupancy::of(&Kernel::default(), &h100()), None);
        let kernel = Kernel { grid: [1; 3], block: [1; 3], ..Default::default() };
        assert_eq!(Occupancy::of(&kernel, &DeviceProperties::default()), None);
    }
}
