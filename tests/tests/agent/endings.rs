//! However the job ends, it ends as it would have, and leaves what was recorded.

use std::os::unix::process::ExitStatusExt;

use kerntape_tests::Job;
use serde_json::json;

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

#[test]
fn a_job_that_dies_leaves_a_tape_that_says_so() {
    for (last_words, signal) in [("os._exit(0)", None), ("os.kill(os.getpid(), 9)", Some(9))] {
        let outcome =
            Job::python(&format!("gpu.launch(100); gpu.await_tape(); {last_words}")).run();
        assert_eq!(outcome.status.signal(), signal, "{}", outcome.stderr);
        let process = &outcome.summary()[0];
        assert_eq!((&process["kernels"], &process["complete"]), (&json!(100), &json!(false)));
        assert!(outcome.files(".json").is_empty());
    }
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
