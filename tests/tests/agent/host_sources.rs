//! Python's lines and collections, device memory, and stalls of the host.

use std::ffi::OsStr;

use kerntape_tests::Job;
use serde_json::json;
use xtask::cuda::RELEASES;

pub fn assert_lines_and_collections(python: impl AsRef<OsStr>) {
    let code = "import gc, functools; gpu.start(); gc.disable(); kernel = gpu.kernel\n\
        length = gpu.c_uint64(1000); parameters = (gpu.c_void_p * 1)(gpu.ctypes.addressof(length))\n\
        launch = functools.partial(gpu.driver.cuLaunchKernel, kernel, 1, 1, 1, 1, 1, 1, 0, None, parameters, None)\n\
        def größe(_):\n \
            launch()\n \
            launch()\n\
        list(map(größe, [0]))\n\
        gc.collect(1); launch(); gpu.wait()";
    let trace = Job::python_at(python, code).env("KERNTAPE_TRACE", "all").succeed().trace();
    let lines = ["<string>(6): größe", "<string>(7): größe", "<string>(9): <module>"];
    assert_eq!(trace.paths_of_kernels(), lines);
    let launches = trace.in_order("python_function");
    let mut collections = trace.in_order("user_annotation");
    collections.retain(|it| launches[1].ts < it.ts && it.ts + it.dur < launches[2].ts);
    let collections =
        Vec::from_iter(collections.iter().map(|it| json!([it.name, it.args["fields"]])));
    assert_eq!(collections, [json!(["Python GC", {"generation": 1}])]);
}

#[test]
fn launches_have_their_python_lines_and_collections_are_spans() {
    assert_lines_and_collections("python3");
    assert_eq!(Job::python("gpu.launch()").succeed().trace().count("python_function"), 0);
}

#[test]
fn device_allocations_are_events_on_their_thread_with_a_counter() {
    let code = "gpu.start(); blocks = [gpu.c_uint64() for _ in range(3)]\n\
        for block, size in zip(blocks, [1000, 500]): gpu.call('cuMemAlloc_v2', gpu.byref(block), size)\n\
        gpu.call('cuMemAllocHost_v2', gpu.byref(blocks[2]), 7); gpu.call('cuMemFree_v2', blocks[0])";
    for release in [RELEASES[0], RELEASES[5]] {
        let trace = Job::python(code).cupti(release).succeed().trace();
        let figures = ["place", "Bytes", "Total Allocated", "Peak Allocated"];
        let events = trace.in_order("cpu_instant_event");
        let found =
            Vec::from_iter(events.iter().map(|event| json!(figures.map(|key| &event.args[key]))));
        let expected = json!([
            ["GPU:0", 1000, 1000, 1000],
            ["GPU:0", 500, 1500, 1500],
            ["GPU:0", -1000, 500, 1500]
        ]);
        assert_eq!(json!(found), expected);
        assert!(events.iter().all(|event| event.tid == trace.kerntape["pid"]));
        let counter = trace.in_order("memory_counter");
        assert_eq!(
            Vec::from_iter(counter.iter().map(|it| &it.args["allocated"])),
            [1000, 1500, 500]
        );
    }
    let trace = Job::python(code).env("KERNTAPE_TRACE", "cuda").succeed().trace();
    assert_eq!(trace.count("cpu_instant_event"), 0);
}

#[test]
fn a_thread_that_shares_its_core_has_a_run_queue_delay() {
    let code = "gpu.launch(); os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); end = time.time() + 4\n\
        is_rival = not (os.fork() and os.fork())\n\
        while time.time() < end: sum(range(10_000)); is_rival or gpu.enqueue(1, 1000)\n\
        if is_rival: os._exit(0)";
    let trace = Job::python(code).succeed().trace();
    let name = format!("run-queue delay % (thread {})", trace.kerntape["pid"]);
    let mut samples = trace.in_order("counter");
    samples.retain(|sample| sample.name == name);
    let percents = Vec::from_iter(samples.iter().map(|it| it.args["value"].as_f64().unwrap()));
    assert!(
        !percents.is_empty() && percents.iter().all(|it| (40.0..=100.0).contains(it)),
        "{percents:?}"
    );
}
