//! A profiler that the job starts itself gets CUPTI.

use kerntape_tests::{Job, Recorded, library};
use trace_model::GapCause;
use xtask::cuda::{RELEASES, Release};
use xtask::{python, release, sim};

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

/// `client.c` is a profiler that finds its functions through `handle`, and counts its kernels.
fn with_client(code: &str) -> Job {
    let start = "import ctypes; client = ctypes.CDLL(sys.argv[1])\n\
        cupti = ctypes.c_void_p(ctypes.CDLL('libcupti.so.13', ctypes.RTLD_GLOBAL)._handle)\n\
        linked = None";
    Job::python(&format!("{start}\n{code}")).args([library("client")]).with_ledger()
}

#[test]
fn each_kind_of_profiler_gets_its_kernels_and_we_keep_ours() {
    for handle in ["linked", "cupti"] {
        for subscribes in [0, 1] {
            let outcome = with_client(&format!(
                "gpu.launch(6); gpu.enqueue(1, 400_000_000); client.look_up({handle})\n\
                 assert client.start({subscribes}) == 0; began = time.time_ns()\n\
                 gpu.launch(5); print(client.stop(), began); gpu.launch(3)"
            ))
            .succeed();
            let (theirs, began) = outcome.stdout.trim().split_once(' ').unwrap();
            let recorded = Recorded::of(&outcome);
            assert_eq!((theirs, recorded.kernels()), ("5", 7), "{handle} {subscribes}");
            let [gap] = recorded.process.gaps[..] else { panic!("{:?}", recorded.process.gaps) };
            assert_eq!((gap.cause, gap.to_ns), (GapCause::HandedOver, None));
            assert!(gap.from_ns < began.parse().unwrap());
        }
    }
}

#[test]
fn a_profiler_with_a_libcupti_of_its_own_is_given_the_one_that_the_driver_serves() {
    let own = sim::build(RELEASES[3]).unwrap().join(RELEASES[3].cupti_soname);
    let job = with_client(
        "gpu.launch(7); client.look_up(ctypes.c_void_p(ctypes.CDLL(sys.argv[2])._handle))\n\
         assert client.start(1) == 0; gpu.launch(5); print(client.stop())",
    );
    let outcome = job.args([own]).succeed();
    assert_eq!((outcome.stdout.as_str(), outcome.trace().count("kernel")), ("5\n", 7));
}

#[test]
fn other_lookups_find_what_they_would_without_the_agent() {
    let code = "print(client.finds_itself(), hasattr(ctypes.CDLL('libm.so.6'), 'cuptiSubscribe'))";
    assert_eq!(with_client(code).succeed().stdout, "1 False\n");
}

#[test]
fn a_profiler_that_slips_past_the_hooks_is_noticed_and_left_alone() {
    // The second takes one of our buffers with it, and both run on to the end.
    for (before, until) in [("gpu.await_tape()", 0), ("gpu.enqueue(1, 300_000_000)", 3)] {
        let job = with_client(&format!(
            "client.look_up_unseen(cupti); gpu.launch(7); gpu.await_tape(); {before}\n\
             assert client.start(0) == 0; gpu.launch(2); time.sleep({until})\n\
             gpu.launch(3); print(client.stop())"
        ));
        let outcome = job.env("KERNTAPE_HANG_TIMEOUT", "1s").succeed();
        assert!(outcome.stdout.trim().parse::<u32>().unwrap() >= 5, "{}", outcome.stdout);
        let recorded = Recorded::of(&outcome);
        assert!(recorded.has_gap(GapCause::HandedOver), "{:?}", recorded.process.gaps);
        assert_eq!(recorded.kernels(), 7);
        recorded.assert_accounts_for(&outcome.ledger());
    }
}

#[test]
fn with_no_handover_the_jobs_profiler_is_refused_and_recording_goes_on() {
    for (first, subscribes) in [("pass", 1), ("gpu.launch(0)", 1), ("gpu.launch(0)", 0)] {
        let code = format!(
            "{first}; client.look_up(linked); print(client.start({subscribes})); gpu.launch(5)"
        );
        let outcome = with_client(&code).env("KERNTAPE_NO_HANDOVER", "1").succeed();
        assert_eq!((outcome.stdout.as_str(), outcome.trace().count("kernel")), ("39\n", 5));
    }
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
    let one_device = library("one_device");
    let preloaded =
        std::env::join_paths([release::artifact("libkerntape.so").unwrap(), libcupti, one_device]);
    let outcome = job.env("LD_PRELOAD", preloaded.unwrap()).succeed();
    assert_eq!(outcome.trace().count("kernel"), 7);
    assert!(outcome.messages()[0].contains("a profiler of its own"), "{}", outcome.stderr);
    assert!(!outcome.stderr.contains("CUPTI_ERROR"), "{}", outcome.stderr);
}
