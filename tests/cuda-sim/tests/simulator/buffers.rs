use std::thread;

use cuda_sim::constants::*;
use xtask::cuda::RELEASES;

use crate::client::{FOR_AN_HOUR, KERNELS, ledger};
use crate::run::on;

const FORCED: u32 = CUPTI_ACTIVITY_FLAG_FLUSH_FORCED;

#[test]
fn buffers_are_per_thread_from_13_or_on_request() {
    for (release, asks, buffers) in [("12.8", false, 1), ("12.8", true, 2), ("13.0", false, 2)] {
        on(release).passes(|client| {
            if asks {
                let (attribute, size, on) =
                    (CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER, 1usize, 1u8);
                ok!(client, cuptiActivitySetAttribute(attribute, &raw const size, &raw const on));
            }
            let job = client.job(&[KERNELS]);
            job.run(0, [1]);
            job.on_another_thread(|| job.run(0, [2]));
            assert_eq!(client.flush(0).len(), buffers);
        });
    }
}

#[test]
fn buffers_come_back_out_of_order_on_a_worker_thread() {
    on("13.0").passes(|client| {
        let job = client.job(&[KERNELS]);
        (0..12).for_each(|_| job.launch(0, FOR_AN_HOUR));
        let buffers = client.flush(FORCED);
        assert!(buffers.iter().all(|buffer| buffer.returned_by != thread::current().id()));
        let mut ids: Vec<u32> =
            client.records(&buffers).iter().map(|r| r.kernel_correlation()).collect();
        assert!(!ids.is_sorted());
        ids.sort();
        assert_eq!(ledger("correlation"), ids);
    });
}

#[test]
fn a_running_kernel_holds_back_its_buffer_and_no_other() {
    on("13.0").passes(|client| {
        let job = client.job(&[KERNELS]);
        job.launch(job.stream(), FOR_AN_HOUR);
        job.run(job.stream(), 1..=7);
        let records = client.records(&client.flush(0));
        assert_eq!(
            records.iter().filter_map(|r| r.kernel_length()).collect::<Vec<_>>(),
            [4, 5, 6, 7]
        );
        assert_eq!(client.records(&client.flush(FORCED)).len(), 4);
    });
}

#[test]
fn a_forced_flush_gives_running_work_no_times_or_stops_the_walk_there() {
    for (release, answer, walked, result) in [
        ("13.0", "zero-end", 4, CUPTI_ERROR_MAX_LIMIT_REACHED),
        ("13.0", "stop-walk", 1, CUPTI_ERROR_INVALID_KIND),
        ("12.1", "stop-walk", 1, CUPTI_ERROR_UNKNOWN),
    ] {
        on(release).with("FORCED_FLUSH", answer).passes(|client| {
            let job = client.job(&[KERNELS]);
            let (stuck, free) = (job.stream(), job.stream());
            job.run(free, [1]);
            job.launch(stuck, FOR_AN_HOUR);
            job.launch(stuck, 1);
            job.run(free, [1]);
            let buffers = client.flush(FORCED);
            assert_eq!(client.walk(buffers[0].bytes).1, result);
            let records = client.records(&buffers);
            let known: Vec<_> =
                records.iter().map(|r| r.kernel_times().map(|time| time != 0)).collect();
            let (ended, pending) = ([true, true], [false, false]);
            assert_eq!(known, [ended, pending, pending, ended][..walked]);
            assert_eq!(ledger("unfinished"), [false, true, true, false]);
            assert_eq!(ledger("unreadable"), [0, 1, 2, 3].map(|record| record >= walked));
            assert!(client.flush(FORCED).is_empty(), "nothing is delivered twice");
        });
    }
}

#[test]
fn padding_is_junk_until_a_release_puts_a_field_there() {
    const PAD: usize = 52;
    const IS_DEVICE_LAUNCHED: usize = 84;
    for release in RELEASES {
        on(release.name).passes(|client| {
            client.job(&[CUPTI_ACTIVITY_KIND_MEMSET]);
            let mut address = 0usize;
            ok!(client, cuMemAlloc_v2(&raw mut address, 8));
            ok!(client, cuMemsetD8_v2(address, 0, 8));
            ok!(client, cuCtxSynchronize());
            let memset = client.flush(0)[0].bytes;
            assert_ne!(memset[PAD], 0);
            assert_eq!(memset[IS_DEVICE_LAUNCHED] == 0, release.number() >= 13000);
        });
    }
}
