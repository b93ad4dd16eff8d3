//! Recording only parts of a run.

use kerntape_tests::{Job, Outcome, Recorded, library_with};
use serde_json::Value;
use xtask::downloads;

/// `step(n)` is a range around three kernels of `n + 1` blocks.
pub fn with_ranges(code: &str) -> Job {
    let start = "import ctypes; nvtx = ctypes.CDLL(sys.argv[1]); gpu.start()\n\
        def step(n, seconds=0.01, name='batch'):\n \
            nvtx.push(name.encode()); gpu.launch(3, n + 1); time.sleep(seconds); nvtx.pop()";
    let library = library_with("nvtx", &[downloads::nvtx_headers().unwrap()]);
    Job::python(&format!("{start}\n{code}")).args([library]).with_ledger()
}

/// The number of blocks of each kernel on the tape, in order.
pub fn blocks(outcome: &Outcome) -> Vec<u64> {
    let mut kernels = outcome.trace().trace_events;
    kernels.retain(|event| event.cat == "kernel");
    kernels.sort_by_key(|event| event.ts);
    kernels.iter().map(|event| event.args["grid"][0].as_u64().unwrap()).collect()
}

fn emitted_kernels(outcome: &Outcome) -> usize {
    outcome.ledger().iter().filter(|line| line["kind"] == "kernel").count()
}

pub fn rows(outcome: &Outcome, arguments: &str) -> Vec<Value> {
    let mut answer: Value =
        serde_json::from_str(&outcome.kerntape(&format!("stats {arguments} --json"))).unwrap();
    serde_json::from_value(answer["rows"].take()).unwrap()
}

#[test]
fn a_delay_and_a_duration_make_one_window_and_cupti_is_off_outside_it() {
    let code = "def state(): return '-' if not gpu.has_tape() else gpu.status(sys.argv[1])['state']\n\
        gpu.launch(2, 1); gpu.await_that(lambda: state() == 'recording'); gpu.launch(3, 2)\n\
        gpu.await_that(lambda: state() == 'paused'); gpu.launch(4, 3)";
    let job = Job::python(code).args([xtask::release::artifact("kerntape").unwrap()]).with_ledger();
    let outcome = job.env("KERNTAPE_DELAY", "3").env("KERNTAPE_DURATION", "3s").succeed();
    assert_eq!((blocks(&outcome), emitted_kernels(&outcome)), (vec![2; 3], 3));
    let gaps = Recorded::of(&outcome).process.gaps;
    assert!(gaps.len() == 2 && gaps.iter().all(|gap| gap.is_pause()), "{gaps:?}");
}

#[test]
fn sampling_records_a_share_of_the_run_and_the_rest_is_not_idle_time() {
    let job = Job::python("for _ in range(300): gpu.enqueue(1, 10**7); gpu.wait()").with_ledger();
    let outcome = job.env("KERNTAPE_EVERY", "500ms").env("KERNTAPE_DURATION", "100ms").succeed();
    let (recorded, device) = (Recorded::of(&outcome), &outcome.summary()[0]["devices"][0]);
    assert!((10..200).contains(&recorded.kernels()) && recorded.process.gaps.len() >= 3);
    assert_eq!(recorded.kernels(), emitted_kernels(&outcome));
    assert!(device["not_recorded_ns"].as_u64() > device["idle_ns"].as_u64(), "{device}");
}

#[test]
fn cuda_profiler_start_and_stop_bound_each_window_exactly() {
    let code = "for n in (1, 3):\n \
            gpu.launch(5, n); gpu.call('cuProfilerStart'); gpu.enqueue(2, 10**8, n + 1); gpu.call('cuProfilerStop')\n \
            time.sleep(0.5); gpu.launch(5, 9)";
    let outcome =
        Job::python(code).env("KERNTAPE_CAPTURE_RANGE", "cudaProfilerApi").with_ledger().succeed();
    assert_eq!((blocks(&outcome), emitted_kernels(&outcome)), (vec![2, 2, 4, 4], 4));
}

#[test]
#[ignore = "full: needs NVIDIA's headers"]
fn a_named_range_is_recorded_whenever_it_is_open_with_the_ranges_around_it() {
    let code = "nvtx.push(b'epoch'); step(0); step(1, 0.5, 'eval'); time.sleep(0.5); step(2); step(3, name='eval'); nvtx.pop()";
    let outcome = with_ranges(code)
        .env("KERNTAPE_CAPTURE_RANGE", "nvtx")
        .env("KERNTAPE_NVTX_CAPTURE", "eval")
        .succeed();
    assert_eq!(blocks(&outcome), [2, 2, 2, 4, 4, 4]);
    let trace = outcome.trace();
    assert_eq!(
        (trace.paths_of_kernels(), trace.count("user_annotation")),
        (vec!["epoch/eval".to_owned(); 6], 3)
    );
}

#[test]
#[ignore = "full: needs NVIDIA's headers"]
fn chosen_steps_are_recorded_exactly_under_their_own_numbers() {
    let code = "for n in range(400): step(n, name=f'Optimizer.step#SGD.step')";
    let outcome = with_ranges(code).env("KERNTAPE_STEPS", "300:303").succeed();
    assert_eq!(blocks(&outcome), [301, 301, 301, 302, 302, 302, 303, 303, 303]);
    assert!(emitted_kernels(&outcome) < 3 * 350, "CUPTI is off for some of the run");
    assert!(
        rows(&outcome, "steps out").iter().map(|row| row["step"].as_u64().unwrap()).eq(300..303)
    );
    outcome.kerntape("export out -o copy.tape");
    assert_eq!(rows(&outcome, "steps copy.tape"), rows(&outcome, "steps out"));
    assert_eq!(outcome.trace().named("user_annotation", "ProfilerStep#301").ph, "X");
    assert_eq!(outcome.summary()[0]["whole_run"]["kinds"][0]["count"], 400);
}

#[test]
fn steps_that_only_the_gpus_calls_show_are_chosen_too() {
    let outcome = Job::python("for n in range(40): gpu.launch(2, n + 1)")
        .env("KERNTAPE_STEPS", "20-21")
        .succeed();
    assert_eq!(blocks(&outcome), [21, 21, 22, 22]);
}

#[test]
fn options_that_conflict_stop_run_and_cost_a_preloaded_job_one_line() {
    let refused = Job::program("kerntape", "run --every 1s -- true").without("LD_PRELOAD").run();
    assert!(
        refused.status.code() == Some(2) && refused.stderr.contains("--duration"),
        "{}",
        refused.stderr
    );
    let outcome = Job::python("gpu.launch(2)")
        .env("KERNTAPE_DELAY", "1h")
        .env("KERNTAPE_STEPS", "1:2")
        .succeed();
    assert_eq!((blocks(&outcome).len(), outcome.messages().len()), (2, 2));
}

#[test]
fn a_window_that_never_opens_is_told_of() {
    let outcome =
        Job::python("for _ in range(9): gpu.launch()").env("KERNTAPE_STEPS", "50:60").succeed();
    assert!(
        outcome.stderr.contains("no window opened (the job had steps up to 9)"),
        "{}",
        outcome.stderr
    );
    assert!(blocks(&outcome).is_empty());
}

#[test]
fn a_cupti_that_is_slow_to_stop_does_not_hold_the_job() {
    let code = "gpu.start(); gpu.call('cuProfilerStart'); gpu.launch(); before = time.monotonic()\n\
        gpu.call('cuProfilerStop'); print(time.monotonic() - before < 2.5); time.sleep(3)";
    let job = Job::python(code).env("CUDA_SIM_STALL", "cuptiActivityDisable=2900@1-1");
    assert_eq!(job.env("KERNTAPE_CAPTURE_RANGE", "cudaProfilerApi").succeed().stdout, "True\n");
}
