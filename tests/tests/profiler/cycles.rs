use std::time::Duration;
use std::{fs, thread};

use kerntape::span;

use crate::harness::{Gpu, alone, kernels, names, start};

/// Threads, descriptors, and bytes on the heap.
fn held() -> (usize, usize, usize) {
    // A thread that has given its answer takes a moment more to go.
    thread::sleep(Duration::from_millis(500));
    let count = |folder| fs::read_dir(folder).unwrap().count();
    // SAFETY: the call has no preconditions.
    let heap = unsafe { libc::mallinfo2() };
    (count("/proc/self/task"), count("/proc/self/fd"), heap.uordblks + heap.hblkhd)
}

#[test]
fn a_thousand_starts_and_stops_leak_nothing_and_lose_nothing() {
    alone(|| {
        let gpu = Gpu::open();
        let cycle = |number: u64| {
            gpu.launch(77);
            let profiler = start();
            drop((span!(number.to_string()), gpu.launch(number % 50)));
            let trace = profiler.stop().unwrap();
            assert_eq!(names(&trace), [number.to_string()]);
            assert_eq!(kernels(&trace.gpu()), [u128::from(number % 50)]);
            assert_eq!(trace.process().losses.describe(), None);
        };
        (0..100).for_each(cycle);
        let (threads, descriptors, bytes) = held();
        (100..1100).for_each(cycle);
        let after = held();
        assert_eq!((after.0, after.1), (threads, descriptors));
        assert!(after.2 < bytes + (64 << 10), "{bytes} bytes became {}", after.2);
    });
}
