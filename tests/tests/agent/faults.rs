//! CUPTI fails or stalls, or the agent's own code panics.

use std::thread;

use kerntape_tests::{Job, Outcome, Recorded};
use trace_model::GapCause;

pub const CUPTI_CALLS: [&str; 14] = [
    "cuptiGetVersion",
    "cuptiGetResultString",
    "cuptiGetCallbackName",
    "cuptiSubscribe",
    "cuptiUnsubscribe",
    "cuptiSetThreadIdType",
    "cuptiActivityRegisterCallbacks",
    "cuptiActivityEnable",
    "cuptiActivityDisable",
    "cuptiActivityEnableDriverApi",
    "cuptiActivityEnableRuntimeApi",
    "cuptiActivityFlushAll",
    "cuptiActivityGetNextRecord",
    "cuptiActivityGetNumDroppedRecords",
];

const KERNELS: usize = 600;

fn job() -> Job {
    let code = "for _ in range(3): gpu.launch(200); time.sleep(0.3)\nprint('done'); sys.exit(3)";
    Job::python(code).env("KERNTAPE_TRACE", "cuda").with_ledger()
}

/// The job has run its course, and whatever the tape lacks, the user is told.
#[track_caller]
fn assert_survived(outcome: &Outcome, fault: &str) {
    let ending = (outcome.status.code(), outcome.stdout.as_str());
    assert_eq!(ending, (Some(3), "done\n"), "{fault}: {}", outcome.stderr);
    assert_eq!(outcome.stderr.lines().count(), outcome.messages().len(), "{}", outcome.stderr);
    match Recorded::try_of(outcome) {
        Ok(recorded) => {
            recorded.assert_accounts_for(&outcome.ledger());
            assert!(recorded.kernels() == KERNELS || !recorded.process.gaps.is_empty(), "{fault}");
        }
        Err(_) => assert!(!outcome.messages().is_empty(), "{fault}: no tape, and no word"),
    }
}

/// Side by side, as they mostly sleep.
fn each<T: Sync>(cases: &[T], check: impl Fn(&T) + Sync) {
    thread::scope(|scope| cases.iter().for_each(|case| _ = scope.spawn(|| check(case))));
}

#[test]
fn each_cupti_call_fails_in_turn() {
    for calls in ["1", "2", "1-1"] {
        each(&CUPTI_CALLS, |function| {
            let fault = format!("{function}=999@{calls}");
            let job = job().env("CUDA_SIM_FAIL", &fault).env("CUDA_SIM_DROP_EVERY", "97");
            assert_survived(&job.run(), &fault);
        });
    }
}

#[test]
fn each_cupti_call_stalls_in_turn_for_an_hour() {
    each(&CUPTI_CALLS, |function| {
        let fault = format!("{function}=3600000");
        assert_survived(&job().env("CUDA_SIM_STALL", &fault).run(), &fault);
    });
}

#[test]
fn after_a_slow_start_recording_begins_late_and_says_so() {
    let code = "gpu.launch(5)\nwhile not gpu.has_tape(): gpu.launch(); time.sleep(0.05)";
    let outcome = Job::python(code).env("CUDA_SIM_STALL", "cuptiSubscribe=5000").succeed();
    let recorded = Recorded::of(&outcome);
    assert!(recorded.kernels() > 0 && recorded.has_gap(GapCause::LateStart));
}

#[test]
fn a_panic_on_any_thread_or_in_a_callback_costs_one_line() {
    // On the job's thread the early ones are in the start, and the later in requests for buffers.
    let threads = [
        ("job", &[1, 18, 19, 20, 21, 22][..]),
        ("kerntape-start", &[1]),
        ("kerntape-flush", &[1, 5, 12]),
        ("kerntape-pipe", &[1, 20, 60, 90]),
    ];
    each(&threads, |(thread, readings)| {
        for reading in *readings {
            let fault = format!("{thread} {reading}");
            let outcome = job().with_fault("FAULT_PANIC", &fault).run();
            // How often a thread reads the clock varies, so the later readings may never come.
            let panics = usize::from(*reading == 1 || outcome.root().join("panicked").exists());
            assert_eq!(outcome.stderr.matches("internal error").count(), panics, "{fault}");
            assert_survived(&outcome, &fault);
        }
    });
    let outcome = job().with_fault("FAULT_WRITE", "0 2 2").run();
    assert_eq!(outcome.stderr.matches("internal error").count(), 1, "{}", outcome.stderr);
    assert_survived(&outcome, "the disk's thread");
}
