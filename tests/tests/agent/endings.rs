//! However the job ends, it ends as it would have, and leaves what was recorded.

use std::os::unix::process::ExitStatusExt;

use kerntape_tests::{Job, Recorded};
use serde_json::json;
use trace_model::GapCause;

fn ending(arguments: &str) -> Job {
    Job::program("known-work", &format!("--launches 100 --ending {arguments}"))
}

#[test]
fn a_normal_end_leaves_a_whole_tape_a_trace_and_one_line() {
    for way in ["normal", "exit"] {
        let outcome = ending(way).succeed();
        assert_eq!(outcome.trace().count("kernel"), 100);
        assert_eq!(outcome.summary()[0]["complete"], true);
        assert_eq!(outcome.files("").len(), 2);
        let json = outcome.files(".json")[0].canonicalize().unwrap();
        assert_eq!(outcome.stderr, format!("kerntape: wrote {}\n", json.display()));
        assert_eq!(outcome.stdout.lines().count(), 1, "only the job's own report");
    }
}

/// Python that ends a process with no exit handler run, and the signal that it dies of.
pub const DEATHS: [(&str, Option<i32>); 5] = [
    ("os._exit(0)", None),
    ("os.kill(os.getpid(), signal.SIGKILL)", Some(libc::SIGKILL)),
    ("os.kill(os.getpid(), signal.SIGTERM); time.sleep(60)", Some(libc::SIGTERM)),
    ("os.abort()", Some(libc::SIGABRT)),
    ("gpu.ctypes.string_at(0)", Some(libc::SIGSEGV)),
];

#[test]
fn a_job_that_dies_leaves_a_tape_that_says_so_and_marks_what_it_lacks() {
    for (death, signal) in DEATHS {
        let code = format!("gpu.launch(100); gpu.await_tape(); gpu.enqueue(9, 10**10); {death}");
        let outcome = Job::python(&code).with_ledger().run();
        assert_eq!(outcome.status.signal(), signal, "{}", outcome.stderr);
        let process = &outcome.summary()[0];
        assert_eq!((&process["kernels"], &process["complete"]), (&json!(100), &json!(false)));
        assert!(outcome.files(".json").is_empty());
        let recorded = Recorded::of(&outcome);
        assert!(recorded.has_gap(GapCause::NotClosed));
        recorded.assert_accounts_for(&outcome.ledger());
    }
}

#[test]
fn a_gpu_that_is_never_idle_still_reaches_the_tape() {
    let code = "while not gpu.has_tape(): gpu.enqueue(10, 1_000_000)\n\
        gpu.enqueue(1500, 1_000_000); os.kill(os.getpid(), 9)";
    let outcome = Job::python(code).with_ledger().run();
    let recorded = Recorded::of(&outcome);
    assert!(recorded.kernels() > 0);
    recorded.assert_accounts_for(&outcome.ledger());
}

#[test]
fn forked_children_leave_the_parents_recording_alone() {
    let outcome = ending("fork").succeed();
    assert_eq!(outcome.trace().count("kernel"), 101);
    assert_eq!(outcome.files(".tape").len(), 1);
    assert_eq!(outcome.messages().len(), 1);
}

#[test]
fn a_kernel_that_never_ended_is_unfinished_and_has_no_length() {
    for (way, name, code) in [("exit-spinning --hang-ms 50000", "spin", 0), ("fault", "illegal", 1)]
    {
        let outcome = ending(way).run();
        assert_eq!(outcome.status.code(), Some(code), "{}", outcome.stderr);
        let trace = outcome.trace();
        let unfinished: Vec<_> = trace.slices().filter(|event| event.ph == "B").collect();
        assert!(unfinished.iter().any(|event| event.name.contains(name)), "{unfinished:?}");
        assert_eq!(outcome.summary()[0]["kernels"], 100);
    }
}

#[test]
fn a_cupti_that_hangs_does_not_hold_the_exit() {
    let outcome = ending("normal").env("CUDA_SIM_STALL", "cuptiActivityFlushAll=3600000").succeed();
    assert!(outcome.messages()[0].contains("at least"), "{}", outcome.stderr);
    assert!(outcome.summary()[0]["losses"]["unreadable_bytes"].as_u64() > Some(0));
}
