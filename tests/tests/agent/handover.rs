//! A profiler that the job starts itself gets CUPTI.

use std::process::Command;

use kerntape_tests::Job;
use xtask::cuda::Release;
use xtask::{paths, python, release, sim};

use crate::guest::assert_not_recording;

/// Binds as a library linked against libcupti does, through the process's global scope.
const SUBSCRIBE: &str = "import ctypes; ctypes.CDLL('libcupti.so.13')\n\
    subscriber = ctypes.c_void_p()\n\
    assert ctypes.CDLL(None).cuptiSubscribe(ctypes.byref(subscriber), None, None) == 0";

#[test]
fn the_trace_ends_where_the_jobs_profiler_begins() {
    let outcome = Job::python(&format!("gpu.launch(7)\n{SUBSCRIBE}\ngpu.launch(5)")).succeed();
    let trace = outcome.trace();
    assert_eq!(trace.count("kernel"), 7);
    assert!(trace.extra_info["handed over"].is_string());
    assert!(outcome.messages()[0].contains("a profiler of its own"), "{}", outcome.stderr);
}

#[test]
fn a_profiler_that_comes_first_keeps_cupti() {
    let outcome = Job::python(&format!("{SUBSCRIBE}\ngpu.launch(5)")).succeed();
    assert_not_recording(&outcome, "a profiler of its own");
}

#[test]
#[ignore = "full: needs PyTorch"]
fn torch_profiler_works_under_the_agent() {
    let code = "import torch; gpu.launch(7)\n\
        cpu = [torch.profiler.ProfilerActivity.CPU]\n\
        with torch.profiler.profile(activities=cpu) as profile: torch.ones(3).sum()\n\
        assert 'aten::sum' in [event.name for event in profile.events()]\n\
        gpu.launch(5)";
    // PyTorch's own search path would find NVIDIA's libcupti, which the simulator cannot serve.
    let libcupti = sim::build(Release::DEFAULT).unwrap().join(Release::DEFAULT.cupti_soname);
    let job = Job::python_at(python::TORCH.python().unwrap(), code);
    let one_device = job.root().join("one_device.so");
    let mut compile = Command::new("cc");
    compile.args(["-shared", "-fPIC", "-o"]).arg(&one_device);
    assert!(
        compile.arg(paths::workspace().join("tests/jobs/one_device.c")).status().unwrap().success()
    );
    let preloaded =
        std::env::join_paths([release::artifact("libkerntape.so").unwrap(), libcupti, one_device]);
    let outcome = job.env("LD_PRELOAD", preloaded.unwrap()).succeed();
    assert_eq!(outcome.trace().count("kernel"), 7);
    assert!(outcome.messages()[0].contains("a profiler of its own"), "{}", outcome.stderr);
    assert!(!outcome.stderr.contains("CUPTI_ERROR"), "{}", outcome.stderr);
}
