use std::process::Command;

use kerntape_trace_model::{DeviceProperties, Kernel, Occupancy};
use xtask::cuda::Release;

/// Major and minor, threads per SM, and KiB of shared memory per SM and per block.
const ARCHITECTURES: [[u32; 5]; 17] = [
    [3, 5, 2048, 48, 48],
    [5, 0, 2048, 64, 48],
    [5, 2, 2048, 96, 48],
    [6, 0, 2048, 64, 48],
    [6, 1, 2048, 96, 48],
    [7, 0, 2048, 96, 96],
    [7, 5, 1024, 64, 64],
    [8, 0, 2048, 164, 163],
    [8, 6, 1536, 100, 99],
    [8, 7, 1536, 164, 163],
    [8, 9, 1536, 100, 99],
    [9, 0, 2048, 228, 227],
    [10, 0, 2048, 228, 227],
    [10, 3, 2048, 228, 227],
    [10, 7, 1024, 328, 327],
    [11, 0, 1536, 228, 227],
    [12, 0, 1536, 100, 99],
];

#[test]
#[ignore = "full: needs NVIDIA's headers"]
fn occupancy_agrees_with_nvidias_calculator() {
    let folder = tempfile::tempdir().unwrap();
    let calculator = folder.path().join("calculator");
    let includes = xtask::downloads::toolkit(Release::NEWEST).unwrap().include_folders;
    let mut cc = Command::new("cc");
    cc.arg("tests/model/occupancy.c").arg("-o").arg(&calculator);
    xtask::process::run(cc.args(includes.iter().map(|path| format!("-I{}", path.display()))))
        .unwrap();

    let mut above_48_kib = 0;
    for [major, minor, threads_per_sm, per_sm, per_block] in ARCHITECTURES {
        let device = DeviceProperties {
            compute_major: major,
            compute_minor: minor,
            max_threads_per_multiprocessor: threads_per_sm,
            shared_mem_per_multiprocessor: per_sm << 10,
            regs_per_multiprocessor: 65536,
            warp_size: 32,
            num_sms: 1,
            ..DeviceProperties::default()
        };
        let arguments = [major, minor, threads_per_sm, per_sm << 10, per_block << 10];
        let output =
            Command::new(&calculator).args(arguments.map(|n| n.to_string())).output().unwrap();
        assert!(output.status.success(), "{major}.{minor}");
        for line in String::from_utf8(output.stdout).unwrap().lines() {
            let numbers: Vec<u32> = line.split(' ').map(|word| word.parse().unwrap()).collect();
            let [threads, registers, fixed, dynamic, blocks] = numbers[..].try_into().unwrap();
            // Such a launch fails, so no trace has it.
            if blocks == 0 {
                continue;
            }
            let kernel = Kernel {
                grid: [1000, 1, 1],
                block: [threads, 1, 1],
                registers_per_thread: registers,
                static_shared_memory: fixed,
                dynamic_shared_memory: dynamic,
                ..Kernel::default()
            };
            let expected = f64::from(blocks * threads) / f64::from(threads_per_sm);
            let achieved = Occupancy::of(&kernel, &device).unwrap().achieved;
            assert_eq!(achieved, Some(expected), "{major}.{minor}: {line}");
            above_48_kib += usize::from(kernel.shared_memory() > 48 << 10);
        }
    }
    assert!(above_48_kib > 10_000);
}
