//! Every record is in the trace, or is counted as lost or left out.

use kerntape_tests::{Job, Outcome, Recorded};
use serde_json::Value;

fn job(variable: &str, value: &str) -> Job {
    Job::program("known-work", "--threads 2 --launches 500").with_ledger().env(variable, value)
}

#[track_caller]
fn assert_counted(outcome: &Outcome, cause: &str, is_lost: impl Fn(&Value) -> bool) {
    let (trace, ledger) = (outcome.trace(), outcome.ledger());
    let lost = ledger.iter().filter(|line| is_lost(line)).count();
    assert!(lost > 10);
    assert_eq!(trace.kerntape["losses"][cause], lost);
    assert_eq!(
        trace.kerntape["filtered_records"],
        ledger.len() - lost - trace.slices().count() - trace.in_order("cpu_instant_event").len()
    );
    assert_eq!(outcome.summary()[0]["lost_records"], lost);
    Recorded::of(outcome).assert_accounts_for(&ledger);
    assert!(outcome.stderr.contains(&format!("; {lost} records lost")), "{}", outcome.stderr);
}

#[test]
fn records_that_cupti_drops_are_counted() {
    let outcome = job("CUDA_SIM_DROP_EVERY", "7").succeed();
    assert_counted(&outcome, "cupti_dropped", |line| line["dropped"] == true);
}

#[test]
fn work_without_timestamps_is_counted() {
    let outcome = job("CUDA_SIM_ZERO_TIMESTAMPS_EVERY", "9").succeed();
    assert_counted(&outcome, "no_timestamp", |line| line["start"] == 0);
}

#[test]
fn a_buffer_that_cannot_be_read_to_its_end_makes_the_count_a_lower_bound() {
    let job = job("CUDA_SIM_FORCED_FLUSH", "stop-walk");
    let outcome = job.args(["--ending", "exit-spinning", "--hang-ms", "50000"]).succeed();
    assert!(outcome.ledger().iter().any(|line| line["unreadable"] == true));
    assert!(outcome.trace().kerntape["losses"]["unreadable_bytes"].as_u64() > Some(0));
    assert!(outcome.stderr.contains("at least"), "{}", outcome.stderr);
    Recorded::of(&outcome).assert_accounts_for(&outcome.ledger());
}

#[test]
fn a_record_of_an_unknown_kind_costs_the_rest_of_its_buffer_and_no_more() {
    let outcome = job("CUDA_SIM_UNKNOWN_KIND_EVERY", "1500").succeed();
    let recorded = Recorded::of(&outcome);
    assert!(recorded.process.losses.unreadable_bytes > 0);
    assert!(recorded.kernels() > 500, "{}", recorded.kernels());
    recorded.assert_accounts_for(&outcome.ledger());
}
