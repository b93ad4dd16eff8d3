//! An output folder that lets the agent down.

use kerntape_tests::{Job, Recorded};
use trace_model::GapCause;

/// The tape gets each round in a write of its own.
const ROUNDS: &str = "gpu.launch(100); gpu.await_tape()\n\
    for _ in range(4): gpu.launch(100); time.sleep(0.6)";

#[test]
fn a_folder_that_cannot_be_made_costs_the_job_nothing_but_a_message() {
    for folder in ["/dev/null/out", "/proc/kerntape-out"] {
        let outcome = Job::program("known-work", "").env("KERNTAPE_OUTPUT", folder).succeed();
        for part in [&format!("cannot write the tape: {folder}"), "KERNTAPE_OUTPUT", "records lost"]
        {
            assert!(outcome.stderr.contains(part), "{}", outcome.stderr);
        }
    }
}

#[test]
fn what_a_full_or_read_only_disk_refuses_is_counted_and_marked() {
    for errno in [libc::ENOSPC, libc::EDQUOT, libc::EROFS] {
        let job = Job::python(ROUNDS).with_fault("FAULT_WRITE", &format!("{errno} 2 5"));
        // The ledger has no host events, and those are lost too.
        let outcome = job.env("KERNTAPE_TRACE", "cuda").with_ledger().succeed();
        assert_eq!(outcome.stderr.matches("cannot write the tape").count(), 1);
        let recorded = Recorded::of(&outcome);
        assert!(recorded.process.losses.disk > 0 && recorded.has_gap(GapCause::Disk));
        recorded.assert_accounts_for(&outcome.ledger());
    }
}

#[test]
fn a_folder_that_is_deleted_is_made_again() {
    let code = format!(
        "import shutil; gpu.launch(); gpu.await_tape(); shutil.rmtree('out')\n{}",
        "for _ in range(4): gpu.launch(100); time.sleep(0.6)"
    );
    let recorded = Recorded::of(&Job::python(&code).succeed());
    assert!(recorded.kernels() >= 100 && recorded.process.omitted_events > 0);
}

#[test]
fn under_a_file_size_limit_segments_are_smaller_and_no_signal_is_raised() {
    let code = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, [100_000] * 2)\n\
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)\n\
        for _ in range(60): gpu.launch(500); time.sleep(0.06)";
    let outcome = Job::python(code).succeed();
    assert!(outcome.files(".tape").len() > 1);
    assert_eq!(Recorded::of(&outcome).kernels(), 30_000);
    assert!(outcome.stderr.contains("no Chrome trace"), "{}", outcome.stderr);
    assert_eq!(outcome.files(""), outcome.files(".tape"));
}

#[test]
fn a_write_that_blocks_for_a_minute_holds_up_nothing_and_loses_nothing() {
    let code = "for _ in range(620): gpu.launch(10); time.sleep(0.1)";
    let outcome = Job::python(code).with_fault("FAULT_WRITE", "-60000 2 2").succeed();
    let recorded = Recorded::of(&outcome);
    assert_eq!((recorded.kernels(), recorded.process.complete), (6200, true));
}

#[test]
fn a_write_that_never_returns_does_not_hold_the_exit() {
    let outcome =
        Job::python(ROUNDS).with_fault("FAULT_WRITE", "-3600000 2 2").with_ledger().succeed();
    assert!(outcome.stderr.contains("gave up waiting for the disk"), "{}", outcome.stderr);
    let recorded = Recorded::of(&outcome);
    assert!(!recorded.process.complete);
    recorded.assert_accounts_for(&outcome.ledger());
}
