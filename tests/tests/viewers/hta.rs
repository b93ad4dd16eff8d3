//! Holistic Trace Analysis (HTA) reads our Chrome traces.

use std::collections::BTreeMap;

use kerntape_tests::{Job, corpus};
use serde_json::{Value, json};

use crate::run;

/// Runs the jobs as ranks 0 and 1 of one run, and compares these of HTA's figures with ours.
fn assert_hta_agrees(jobs: [Job; 2], figures: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    for (job, rank) in jobs.into_iter().zip(["0", "1"]) {
        job.env("RANK", rank)
            .env("WORLD_SIZE", "2")
            .env("KERNTAPE_OUTPUT", folder.path())
            .succeed();
    }
    let summary = Job::program("kerntape", "summary --json").args([folder.path()]).succeed();
    let summary: Value = serde_json::from_str(&summary.stdout).unwrap();
    let breakdown = run("hta_breakdown.py", [folder.path()]).remove(0);
    for rank in 0..2 {
        let (theirs, process) = (&breakdown[rank], &summary["processes"][rank]);
        assert_eq!((&theirs["rank"], &process["rank"]), (&json!(rank), &json!(rank)));
        let ours = |key: &str| process["devices"][0][key].as_f64().unwrap() / 1000.0;
        let ours = BTreeMap::from([
            ("kernel_time(us)", ours("span_ns")),
            ("idle_time(us)", ours("span_ns") - ours("busy_ns")),
            ("compute_time(us)", ours("compute_ns")),
        ]);
        for figure in figures {
            let (theirs, ours) = (theirs[figure].as_f64().unwrap(), ours[figure]);
            // HTA's times are floats, each good to about a nanosecond.
            assert!((theirs - ours).abs() < 0.5, "rank {rank}, {figure}: {theirs}, not {ours}");
        }
    }
}

#[test]
#[ignore = "full: needs HTA"]
fn hta_tells_the_ranks_apart_and_finds_their_compute_time() {
    let job = |launches| {
        Job::program("known-work", "--with copies,memsets --streams 2 --launches").args([launches])
    };
    // HTA counts a wait as GPU work, so its other figures differ.
    assert_hta_agrees([job("10"), job("30")], &["compute_time(us)"]);
}

#[test]
#[ignore = "full: needs HTA and the public traces"]
fn hta_breaks_the_replayed_corpus_down_as_we_do() {
    let ranks = [0, 1].map(|rank| corpus::replay(&format!("v100-dlrm8-rank{rank}.json.gz"), ""));
    assert_hta_agrees(ranks, &["kernel_time(us)", "idle_time(us)", "compute_time(us)"]);
}
