//! Which processes leave files, where, and under what names.

use std::fs;
use std::path::PathBuf;

use kerntape_tests::trace::Trace;
use kerntape_tests::{Job, Outcome};
use serde_json::json;
use xtask::release;

fn entries(outcome: &Outcome) -> Vec<PathBuf> {
    fs::read_dir(outcome.root()).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn name(path: &std::path::Path) -> &str {
    path.file_name().unwrap().to_str().unwrap()
}

/// Runs `script`, in which `$0` is a job with ten kernels.
fn bash(script: &str) -> Job {
    Job::new("bash").args(["-c", script]).args([release::artifact("known-work").unwrap()])
}

#[test]
fn a_process_that_does_no_gpu_work_leaves_nothing() {
    let threads = "assert len(os.listdir('/proc/self/task')) == 1";
    for job in [bash("ls; true"), Job::python(threads), Job::python("assert gpu.init() == 0")] {
        let outcome = job.succeed();
        assert_eq!((entries(&outcome), outcome.stderr.as_str()), (vec![], ""));
    }
}

#[test]
fn a_runs_processes_share_one_folder_wherever_and_whenever_they_start() {
    let script = "RANK=0 $0 & sleep 1.1; cd /; RANK=1 $0; wait";
    let outcome = bash(script).without("KERNTAPE_OUTPUT").env("WORLD_SIZE", "2").succeed();
    let [folder] = &entries(&outcome)[..] else { panic!("not one folder") };
    assert_eq!(name(folder).replace(char::is_numeric, "0"), "kerntape-00000000-000000");

    fs::rename(folder, outcome.folder()).unwrap();
    let traces = outcome.files(".json");
    assert_eq!(traces.len(), 2);
    for (rank, path) in traces.iter().enumerate() {
        let trace = Trace::read(path);
        let (host, pid) = (trace.kerntape["host"].as_str().unwrap(), &trace.kerntape["pid"]);
        assert_eq!(name(path), format!("rank{rank}-{host}-{pid}.json"));
        assert_eq!(trace.distributed_info, json!({"rank": rank, "world_size": 2}));
        assert!(path.with_extension("tape").is_file());
    }
}

#[test]
fn under_slurm_the_folder_is_named_after_the_job() {
    let job = bash("$0").without("KERNTAPE_OUTPUT").env("SLURM_JOB_ID", "77");
    let outcome = job.env("SLURM_PROCID", "3").succeed();
    let [folder] = &entries(&outcome)[..] else { panic!("not one folder") };
    assert_eq!(name(folder), "kerntape-77");
    assert!(outcome.stderr.contains("kerntape-77/rank3-"), "{}", outcome.stderr);
}

#[test]
fn a_child_forked_after_the_driver_was_loaded_gets_a_tape_of_its_own() {
    let outcome = Job::python(
        "import ctypes; ctypes.CDLL('libcuda.so.1')\n\
         child = os.fork()\n\
         gpu.launch(3 if child else 5)\n\
         child and os.wait()",
    )
    .succeed();
    let kernels = |path: PathBuf| Trace::read(&path).count("kernel");
    let mut counts: Vec<_> = outcome.files(".json").into_iter().map(kernels).collect();
    counts.sort();
    assert_eq!(counts, [3, 5]);
}

#[test]
fn only_the_ranks_asked_for_are_recorded() {
    let outcome = bash("for r in 0 1 2; do RANK=$r $0; done").env("KERNTAPE_RANKS", "1").succeed();
    assert_eq!(outcome.trace().distributed_info["rank"], 1);
}

#[test]
fn no_json_leaves_only_the_tape() {
    let outcome = bash("$0").env("KERNTAPE_NO_JSON", "1").succeed();
    assert_eq!(outcome.files(""), outcome.files(".tape"));
    assert_eq!(outcome.summary()[0]["kernels"], 10);
}

#[test]
fn secrets_stay_out_of_the_files() {
    let job = Job::python("gpu.launch()").args(["--api-key", "hunter2", "--lr", "0.125"]);
    let outcome = job.env("HF_TOKEN", "hunter3").succeed();
    let text = fs::read_to_string(&outcome.files(".json")[0]).unwrap();
    assert!(text.contains("0.125") && !text.contains("hunter"));
}
