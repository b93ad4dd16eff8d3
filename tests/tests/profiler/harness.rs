//! A process has one profiler and one driver, so each test runs again in a process of its own.

use std::sync::Arc;
use std::time::Duration;
use std::{env, thread};

use cudarc::driver::CudaStream;
use kerntape::{Profiler, Trace};
use kerntape_examples::{Spin, open_gpu};
use kerntape_tests::{Job, Outcome};

const IS_CHILD: &str = "IS_TEST_CHILD";

/// Runs `test` in a child on the simulator, and returns that child's outcome to the parent.
#[track_caller]
pub fn alone_with(set_up: impl FnOnce(Job) -> Job, test: impl FnOnce()) -> Option<Outcome> {
    if env::var_os(IS_CHILD).is_some() {
        test();
        return None;
    }
    let name = thread::current().name().unwrap().to_owned();
    let job =
        Job::new(env::current_exe().unwrap()).without("LD_PRELOAD").without("KERNTAPE_OUTPUT");
    let job = job.args([&name, "--exact", "--include-ignored", "--nocapture"]).env(IS_CHILD, "1");
    let outcome = set_up(job).succeed();
    assert!(outcome.stdout.contains("1 passed"), "{}", outcome.stdout);
    Some(outcome)
}

#[track_caller]
pub fn alone(test: impl FnOnce()) {
    if let Some(outcome) = alone_with(|job| job, test) {
        assert_eq!(outcome.messages(), [""; 0], "the crate prints nothing");
    }
}

pub fn start() -> Profiler {
    Profiler::builder().start().unwrap()
}

pub fn names(trace: &Trace) -> Vec<&str> {
    trace.spans().map(|span| span.name()).collect()
}

/// The lengths of the kernels in microseconds, which tests use as labels.
pub fn kernels(work: &kerntape::GpuWork) -> Vec<u128> {
    work.kernels().map(|kernel| kernel.duration().unwrap().as_micros()).collect()
}

pub struct Gpu {
    pub stream: Arc<CudaStream>,
    spin: Spin,
}

impl Gpu {
    /// With a stream of its own.
    pub fn open() -> Gpu {
        let context = open_gpu(0).unwrap();
        Gpu { stream: context.new_stream().unwrap(), spin: Spin::load(&context).unwrap() }
    }

    pub fn launch(&self, microseconds: u64) {
        self.spin.launch(&self.stream, Duration::from_micros(microseconds)).unwrap();
    }
}
