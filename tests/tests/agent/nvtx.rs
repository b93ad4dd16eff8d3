//! The NVTX back end, driven by NVIDIA's headers, by PyPI's `nvtx` and by NCCL.

use kerntape_tests::{Job, Outcome, library_with};
use serde_json::{Value, json};
use xtask::{downloads, python};

/// In `code`, `nvtx` is `tests/jobs/nvtx.c`, and `launch` is a C function that launches a kernel.
fn job(code: &str) -> Job {
    job_at("python3".as_ref(), code)
}

fn job_at(interpreter: &std::path::Path, code: &str) -> Job {
    let start = "from ctypes import *; nvtx = CDLL(sys.argv[1]); nvtx.start.restype = c_uint64\n\
        stream = None; launch = CFUNCTYPE(None)(lambda: gpu.enqueue(1, 1000, 1, stream))";
    let library = library_with("nvtx", &[downloads::nvtx_headers().unwrap()]);
    Job::python_at(interpreter, &format!("{start}\n{code}\ngpu.wait()"))
        .args([library])
        .env("KERNTAPE_TRACE", "cuda,nvtx")
        .beside_pytorch()
}

/// The names and fields of its ranges and marks, in the order of their starts.
fn ranges(outcome: &Outcome) -> Value {
    let mut events = outcome.trace().trace_events;
    events.retain(|event| ["user_annotation", "cpu_op", "mark"].contains(&event.cat.as_str()));
    events.sort_by_key(|event| event.ts);
    events.iter().map(|event| json!([event.name, event.args["fields"]])).collect()
}

#[test]
#[ignore = "full: needs NVIDIA's headers"]
fn every_kind_of_event_and_name_arrives() {
    let outcome =
        job("gpu.start(); stream = gpu.new_stream(); nvtx.everything(launch, stream)").succeed();
    let domain = "my \"lib\"";
    let expected = json!([
        ["registered", {"domain": domain, "category": "io", "payload": -5}],
        ["wide é😀", null],
        ["bad \u{fffd} bytes", null],
        ["mark", {"category": 3, "payload": 0.5}],
        ["struct", {"domain": domain, "flag": 1, "tokens": 4096, "loss": 0.25}],
        ["short struct", {"domain": domain, "flag": 1, "tokens": 4096}],
    ]);
    assert_eq!(ranges(&outcome), expected);

    let trace = outcome.trace();
    assert!(trace.trace_events.iter().all(|event| event.ph != "B"), "a range was left open");
    let (first, second) =
        (trace.named("user_annotation", "registered"), trace.named("user_annotation", "wide é😀"));
    assert!(first.ts + first.dur < second.ts + second.dur);
    let kernel = trace.named("kernel", "spin");
    let process = &trace.kerntape;
    assert_eq!(process["thread_names"][first.tid.to_string()], "trainer");
    assert_eq!(process["device_names"], json!({"0": "policy"}));
    assert_eq!(process["stream_names"], json!({"0": {kernel.tid.to_string(): "uploads"}}));
}

#[test]
#[ignore = "full: needs NVIDIA's headers"]
fn ranges_from_before_cuda_hold_their_kernels_and_are_drawn_over_them() {
    let code = "nvtx.push(b'over'); nvtx.pop(); id = nvtx.start(b'program'); nvtx.push(b'main')\n\
        launch(); nvtx.push(b'inner'); launch(); nvtx.pop(); nvtx.pop(); nvtx.end(c_uint64(id)); launch()";
    let trace = job(code).succeed().trace();
    assert_eq!(trace.paths_of_kernels(), ["program/main", "program/main/inner", ""]);
    let kernels = trace.in_order("kernel");
    let extent = |first: usize| (kernels[first].ts, kernels[1].ts + kernels[1].dur);
    for (name, first) in [("program", 0), ("main", 0), ("inner", 1)] {
        let drawn = trace.named("gpu_user_annotation", name);
        assert_eq!((drawn.pid, (drawn.ts, drawn.ts + drawn.dur)), (0, extent(first)), "{name}");
    }
}

#[test]
#[ignore = "full: needs NVIDIA's headers"]
fn unbalanced_calls_do_no_harm() {
    let code = "gpu.start(); id = c_uint64(nvtx.start(b'once'))\n\
        for stray in [id, id, c_uint64(0), c_uint64(7), c_uint64(2**64 - 1)]: nvtx.end(stray)\n\
        print(nvtx.pop(), nvtx.push(None), nvtx.push(b'inner'), nvtx.pop(), nvtx.pop(), nvtx.pop())\n\
        for _ in range(20_000): nvtx.push(b'leaked')\n\
        launch()";
    let outcome = job(code).succeed();
    assert_eq!(outcome.stdout, "-1 0 1 1 0 -1\n");
    let trace = outcome.trace();
    let lost = trace.kerntape["losses"]["pipeline_behind"].as_u64().unwrap() as usize;
    assert_eq!((trace.count("user_annotation") + lost, trace.count("kernel")), (20_003, 1));
}

#[test]
#[ignore = "full: needs NVIDIA's headers"]
fn a_process_that_uses_no_gpu_leaves_no_file_and_another_back_end_is_left_alone() {
    let code = "gpu.init(); nvtx.distinct_names(0, 300_000); time.sleep(0.5); sys.exit()";
    assert!(!job(code).succeed().folder().exists());
    let code = "print(os.environ['NVTX_INJECTION64_PATH']); nvtx.push(b'theirs'); launch()";
    let outcome = job(code).env("NVTX_INJECTION64_PATH", "/theirs.so").succeed();
    assert_eq!((outcome.stdout.as_str(), ranges(&outcome)), ("/theirs.so\n", json!([])));
    let outcome = job("nvtx.push(b'unasked'); launch()").env("KERNTAPE_TRACE", "cuda").succeed();
    assert_eq!(ranges(&outcome), json!([]));
}

#[test]
#[ignore = "full: needs NVIDIA's headers"]
fn ranges_are_kept_while_cupti_still_has_the_first_records() {
    let code = "gpu.enqueue(1, 2 * 10**9); nvtx.distinct_names(0, 200_000)";
    assert_eq!(job(code).succeed().trace().count("user_annotation"), 200_000);
}

#[test]
#[ignore = "full: needs NVIDIA's headers"]
fn millions_of_distinct_names_leave_memory_flat() {
    // Not `ru_maxrss`, which starts from the peak of the process that runs the tests.
    let code = "launch()\n\
        for million in range(3):\n \
            nvtx.distinct_names(million * 10**6, 10**6)\n \
            print(int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) >> 10)";
    let outcome = job(code).env("KERNTAPE_NO_JSON", "1").succeed();
    let peaks: Vec<u64> = outcome.stdout.lines().flat_map(str::parse).collect();
    assert!(peaks[2] <= peaks[0] + 24 && peaks[2] < 110, "{peaks:?} MiB");
    let tape = inspect::open(&[outcome.folder()]).unwrap().processes.remove(0);
    assert!(tape.totals().unwrap().events + tape.info().losses.records() >= 3_000_000);
}

pub fn assert_every_launch_is_in_its_range(launches: u64) {
    let code = format!(
        "gpu.start(); nvtx.tightly_wrapped_launches(gpu.driver.cuLaunchKernel, gpu.kernel, {launches})"
    );
    let outcome = job(&code).env("KERNTAPE_NO_JSON", "1").succeed();
    let tape = inspect::open(&[outcome.folder()]).unwrap().processes.remove(0);
    let mut inside = 0;
    let count = |_: &_, window: &trace_model::tree::Window| {
        let calls = 0..window.events().calls.len();
        let mut parents: Vec<_> = calls.filter_map(|call| window.call_parent(call)).collect();
        parents.dedup();
        inside += parents.len() as u64;
        Ok(())
    };
    tape.windows(inspect::ALL_TIME, count).unwrap();
    assert_eq!((inside, tape.info().losses.records()), (launches, 0));
}

#[test]
#[ignore = "full: needs NVIDIA's headers"]
fn no_launch_falls_outside_its_range() {
    assert_every_launch_is_in_its_range(200_000);
}

#[test]
#[ignore = "full: needs PyPI's nvtx"]
fn pythons_nvtx_package_and_xlas_names_are_understood() {
    let code = "import nvtx as marks; gpu.start()\n\
        with marks.annotate('load', domain='data', category='disk', payload=7): launch()\n\
        with marks.annotate('XlaModule:#hlo_module=jit_f,program_id=1#', domain='TSL'):\n \
            with marks.annotate('Thunk:#hlo_op=fusion.2#'): launch()";
    let outcome = job(&format!("sys.path.append(sys.argv[2])\n{code}"))
        .args([downloads::nvtx().unwrap()])
        .succeed();
    let expected = json!([
        ["load", {"domain": "data", "category": "disk", "payload": 7}],
        ["jit_f", {"domain": "TSL", "hlo_module": "jit_f", "program_id": "1"}],
        ["fusion.2", {"hlo_op": "fusion.2"}],
    ]);
    assert_eq!(ranges(&outcome), expected);
    assert_eq!(outcome.trace().paths_of_kernels(), ["load", "jit_f/fusion.2"]);
}

/// With no GPU there is no communicator. NCCL marks each call all the same, and then refuses it.
const NCCL: &str = "import glob; gpu.start()\n\
    nccl = CDLL(glob.glob(sys.prefix + '/lib/*/site-packages/nvidia/nccl/lib/libnccl.so.2')[0])\n\
    FLOAT = 7; all_reduce = lambda count: nccl.ncclAllReduce(None, None, c_size_t(count), FLOAT, 0, None, None)\n\
    send = lambda peer: nccl.ncclSend(None, c_size_t(1), FLOAT, peer, None, None)";

pub fn collectives_at(interpreter: &std::path::Path, code: &str) -> Vec<Value> {
    let outcome = job_at(interpreter, &format!("{NCCL}\n{code}")).succeed();
    let ranges = ranges(&outcome);
    let fields = ranges.as_array().unwrap().iter().map(|range| range[1].clone());
    fields.filter(|fields| fields["collective"].is_string()).collect()
}

#[test]
#[ignore = "full: needs NCCL"]
fn nccls_calls_have_their_sizes_and_numbers() {
    let code = "all_reduce(10); send(3); send(4); send(3); nccl.ncclGroupStart(); nccl.ncclGroupStart()\n\
        all_reduce(100); nccl.ncclGroupEnd(); send(4); all_reduce(1); nccl.ncclGroupEnd(); all_reduce(2)";
    let described = |it: &Value| {
        assert_eq!(it["communicator"], "0x0");
        format!(
            "{} {} #{} {}",
            it["collective"].as_str().unwrap(),
            it["bytes"],
            it["sequence"],
            it["peer"]
        )
    };
    let found: Vec<_> =
        collectives_at(&python::TORCH.python().unwrap(), code).iter().map(described).collect();
    let expected = [
        "AllReduce 40 #0 null",
        "Send 4 #0 3",
        "Send 4 #0 4",
        "Send 4 #1 3",
        "AllReduce 400 #1 null",
        "Send 4 #1 4",
        "AllReduce 4 #2 null",
        "AllReduce+Send 408 #1 null",
        "AllReduce 8 #3 null",
    ];
    assert_eq!(found, expected);
}

#[test]
#[ignore = "full: needs NCCL"]
fn a_groups_kernel_gets_its_collective_and_the_process_its_communicators() {
    let code = "nvtx.join_communicator(c_uint64(2**63 + 1), 8, 5); nccl.ncclGroupStart(); all_reduce(10)\n\
        nvtx.end_group_with_a_kernel(launch)";
    let trace =
        job_at(&python::TORCH.python().unwrap(), &format!("{NCCL}\n{code}")).succeed().trace();
    let expected = json!({"domain": "NCCL", "collective": "AllReduce", "bytes": 40, "communicator": "0x0", "sequence": 0});
    assert_eq!(trace.named("kernel", "spin").args["collective"], expected);
    assert_eq!(
        trace.kerntape["communicators"],
        json!({"0x8000000000000001": {"rank": 5, "size": 8}})
    );
}
