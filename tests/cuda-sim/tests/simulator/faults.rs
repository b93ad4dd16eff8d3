use std::ffi::c_void;
use std::ptr;
use std::time::{Duration, Instant};

use cuda_sim::constants::*;

use crate::client::{self, Client, KERNELS, ledger};
use crate::run::on;

/// Of all kernels so far, shortest first.
fn lengths(client: &Client) -> Vec<Option<u64>> {
    let records = client.records(&client.flush(0));
    let mut lengths: Vec<_> = records.iter().map(|record| record.kernel_length()).collect();
    lengths.sort();
    lengths
}

#[test]
fn dropped_records_are_counted_until_the_count_is_read() {
    on("13.0").with("DROP_EVERY", 2).passes(|client| {
        client.job(&[KERNELS]).run(0, 1..=4);
        assert_eq!(lengths(client), [Some(1), Some(3)]);
        assert_eq!((client.dropped(), client.dropped()), (2, 0));
        assert_eq!(ledger("dropped"), [false, true, false, true]);
    });
}

#[test]
fn records_without_timestamps_are_not_counted_as_dropped() {
    on("13.0").with("ZERO_TIMESTAMPS_EVERY", 2).passes(|client| {
        client.job(&[KERNELS]).run(0, 1..=4);
        assert_eq!((lengths(client), client.dropped()), (vec![None, None, Some(1), Some(3)], 0));
    });
}

#[test]
fn graph_kernels_leak_memory_and_then_all_timestamps_unless_graphs_are_traced_whole() {
    for whole in [false, true] {
        on("13.0").with("GRAPH_LEAK_AFTER", 2).passes(|client| {
            let job =
                client.job(&[KERNELS, CUPTI_ACTIVITY_KIND_GRAPH_TRACE][..1 + usize::from(whole)]);
            let (stream, mut graph, mut executable) = (job.stream(), 0usize, 0usize);
            ok!(client, cuStreamBeginCapture_v2(stream, 0));
            job.launch(stream, 5);
            ok!(client, cuStreamEndCapture(stream, &raw mut graph));
            ok!(client, cuGraphInstantiateWithFlags(&raw mut executable, graph, 0));
            let free_memory = || {
                let (mut free, mut total) = (0usize, 0usize);
                ok!(client, cuMemGetInfo_v2(&raw mut free, &raw mut total));
                free
            };
            let before = free_memory();
            (0..3).for_each(|_| ok!(client, cuGraphLaunch(executable, stream)));
            job.run(stream, [7]);

            let timed: Vec<bool> = ledger("end").iter().map(|end| *end != 0).collect();
            let replay = if whole { "graph" } else { "kernel" };
            assert_eq!(ledger("kind"), [replay, replay, replay, "kernel"]);
            assert_eq!((timed, free_memory() == before), (vec![true, true, whole, whole], whole));
        });
    }
}

#[test]
fn correlation_ids_wrap() {
    on("13.0").with("FIRST_CORRELATION", u32::MAX - 10).passes(|client| {
        client.job(&[KERNELS]).run(0, 1..=12);
        let records = client.records(&client.flush(0));
        for id in [u32::MAX, 0, 1] {
            assert!(records.iter().any(|record| record.kernel_correlation() == id));
        }
    });
}

#[test]
fn any_call_fails_or_stalls_on_request() {
    let run = on("13.0").with("FAIL", "cuInit=999@2,cuptiActivityEnable=35");
    run.with("STALL", "cuInit=30").passes(|client| {
        let start = Instant::now();
        assert_eq!([(); 3].map(|()| call!(client, cuInit(0))), [0, 999, 999]);
        assert!(start.elapsed() >= Duration::from_millis(90));
        assert_eq!(call!(client, cuptiActivityEnable(KERNELS)), 35);
    });
}

#[test]
fn calls_that_crash_or_hang_the_real_cupti_end_the_process() {
    on("12.4").ends_as_forbidden("cuptiFinalize", |client| ok!(client, cuptiFinalize()));
    on("13.0").passes(|client| ok!(client, cuptiFinalize()));
    on("13.5").with("DEVICES", 0).ends_as_forbidden("no device", |client| _ = client.dropped());
    on("13.0").ends_as_forbidden("before CUPTI asked for any buffer", |client| {
        client.job(&[KERNELS]);
        client.flush(0);
    });
    on("13.0")
        .ends_as_forbidden("serialises", |client| client.enable(&[CUPTI_ACTIVITY_KIND_KERNEL]));
    on("13.0").with("DROP_EVERY", "often").ends_as_forbidden("DROP_EVERY", |c| ok!(c, cuInit(0)));
}

#[test]
fn a_misbehaving_buffer_callback_ends_the_process() {
    extern "C" fn no_buffer(buffer: &mut *mut u8, _: &mut usize, _: &mut usize) {
        *buffer = ptr::null_mut();
    }
    extern "C" fn flushes_again(_: *mut c_void, _: u32, _: *const u8, _: usize, _: usize) {
        Client::load("13.0".parse().unwrap()).flush(0);
    }
    let (request, complete) = (client::request as *const (), client::complete as *const ());
    let launch_with = |client: &Client, request: *const (), complete: *const ()| {
        let job = client.job(&[KERNELS]);
        ok!(client, cuptiActivityRegisterCallbacks(request, complete));
        job.run(0, [1]);
        client.flush(0);
    };
    on("12.8")
        .ends_as_forbidden("a null buffer", |client| launch_with(client, no_buffer as _, complete));
    on("13.0").passes(|client| {
        launch_with(client, no_buffer as _, complete);
        assert_eq!(client.dropped(), 1);
    });
    on("13.0").ends_as_forbidden("inside a buffer callback", |client| {
        launch_with(client, request, flushes_again as _);
    });
    on("13.0").ends_as_forbidden("a dirty buffer", |client| {
        let (attribute, size, on) = (CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER, 1usize, 1u8);
        ok!(client, cuptiActivitySetAttribute(attribute, &raw const size, &raw const on));
        launch_with(client, request, complete);
    });
}
