//! The hardware suite, rehearsed on the simulator so that no GPU minute is lost to a typo.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use xtask::cuda::Release;
use xtask::python::TORCH;
use xtask::{gpu_bundle, process, sim};

/// A copy of the bundle, and a command that is to run it.
struct Suite {
    folder: TempDir,
    command: Command,
}

struct Results {
    status: Option<i32>,
    cases: BTreeMap<String, Value>,
}

impl Suite {
    fn new(python: impl AsRef<Path>, cupti: Release) -> Suite {
        let folder = tempfile::tempdir().unwrap();
        gpu_bundle::build(folder.path()).unwrap();
        let mut command = Command::new(python.as_ref());
        command.current_dir(&folder).env("LD_LIBRARY_PATH", sim::build(cupti).unwrap());
        command.env_remove("KERNTAPE_CUPTI");
        // Without cached bytecode, importing PyTorch takes several times as long.
        command.env_remove("PYTHONDONTWRITEBYTECODE");
        Suite { folder, command }
    }

    /// On a Python that sees no installed packages.
    fn without_frameworks(cupti: Release) -> Suite {
        let mut suite = Suite::new("python3", cupti);
        suite.command.args(["-E", "-S"]);
        suite
    }

    fn env(mut self, variable: &str, value: &str) -> Suite {
        self.command.env(variable, value);
        self
    }

    /// The time limits are wide, for a busy machine, unless `arguments` has others.
    fn run(mut self, arguments: &str) -> Results {
        self.command.args(["run", "--out=out", "--minutes=40"]).args(arguments.split_whitespace());
        let output = self.command.output().unwrap();
        let out = self.folder.path().join("out");
        let read = |name| fs::read_to_string(out.join(name));
        let report = read("report.txt").unwrap_or_else(|_| panic!("{output:?}"));
        println!("{report}\n{}", read("logs.txt").unwrap_or_default());
        assert!(report.starts_with("SIMULATOR"));

        let files: Vec<_> = fs::read_dir(&out).unwrap().flatten().collect();
        let fits = |file: fs::Metadata| file.is_file() && file.len() <= 16 << 20;
        assert!(files.len() <= 8 && files.iter().all(|file| fits(file.metadata().unwrap())));
        let mut results: Value = serde_json::from_str(&read("results.json").unwrap()).unwrap();
        let cases = serde_json::from_value(results["cases"].take()).unwrap();
        Results { status: output.status.code(), cases }
    }
}

impl Results {
    fn with_verdict(&self, verdict: &str) -> Vec<&str> {
        let cases = self.cases.iter().filter(|(_, case)| case["verdict"] == verdict);
        cases.map(|(name, _)| name.as_str()).collect()
    }

    fn reason(&self, case: &str) -> &str {
        self.cases[case]["reason"].as_str().unwrap_or_default()
    }
}

#[test]
fn every_case_passes_or_names_the_framework_that_it_lacks() {
    let results = Suite::without_frameworks(Release::DEFAULT).env("CUDA_SIM_DEVICES", "2").run("");
    assert_eq!(results.status, Some(0), "{:?}", results.with_verdict("failed"));
    for case in ["capture/buffers", "right/known-work", "right/two-gpus", "safe/ending-kill"] {
        assert_eq!(results.cases[case]["verdict"], "passed", "{case}");
    }
    for case in results.with_verdict("skipped") {
        assert!(results.reason(case).starts_with("not installed: "), "{case}");
    }
    // A time from the simulator must never pass for a target that was met.
    assert_eq!(results.cases["cheap/launch"]["verdict"], "recorded");
}

#[test]
fn the_suite_runs_on_the_oldest_cupti_and_one_gpu() {
    let results = Suite::without_frameworks(Release::OLDEST).run("capture right cheap/launch");
    assert_eq!(results.status, Some(0), "{:?}", results.with_verdict("failed"));
    assert_eq!(results.reason("right/two-gpus"), "there is one GPU");
}

#[test]
fn lost_records_fail_every_part() {
    let cases = ["capture/buffers", "cheap/launch", "right/train", "safe/ending-normal"];
    let suite = Suite::without_frameworks(Release::DEFAULT).env("CUDA_SIM_DROP_EVERY", "7");
    let results = suite.run(&cases.join(" "));
    assert_eq!((results.status, results.with_verdict("failed")), (Some(1), cases.to_vec()));
    assert!(results.reason("right/train").starts_with("records were lost"));
}

#[test]
fn an_agent_that_records_nothing_fails_every_part() {
    let cases = ["cheap/launch", "right/known-work", "safe/ending-normal"];
    let suite = Suite::without_frameworks(Release::DEFAULT).env("KERNTAPE_RANKS", "1");
    assert_eq!(suite.run(&cases.join(" ")).with_verdict("failed"), cases);
}

#[test]
fn a_case_that_hangs_is_killed_and_the_next_one_runs() {
    let suite =
        Suite::without_frameworks(Release::DEFAULT).env("CUDA_SIM_STALL", "cuLaunchKernel=60000");
    let results = suite.run("--minutes=0.8 right/train capture");
    assert_eq!(results.status, Some(1));
    for case in ["right/train", "capture/buffers"] {
        assert_eq!(results.reason(case), "killed after 3 s");
    }
}

fn run_python_tests(file: &str) {
    let mut suite = Suite::new("python3", Release::DEFAULT);
    let tests = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(file);
    process::run(suite.command.env("PYTHONPATH", suite.folder.path()).arg(tests)).unwrap();
}

#[test]
fn the_comparisons_notice_wrong_traces() {
    run_python_tests("wrong_traces.py");
}

#[test]
fn buffers_captured_on_hardware_give_their_jobs_work() {
    run_python_tests("captured.py");
}

/// torch.compile is off, as compiling for the CPU alone would take two minutes.
fn rehearse_with_pytorch(parts: &str) -> Results {
    let suite = Suite::new(TORCH.python().unwrap(), Release::DEFAULT);
    let results = suite.env("TORCH_COMPILE_DISABLE", "1").run(parts);
    assert_eq!(results.status, Some(0), "{:?}", results.with_verdict("failed"));
    results
}

#[test]
#[ignore = "full: needs PyTorch"]
fn the_pytorch_cases_of_right_safe_and_long_run_on_cpu_tensors() {
    let results = rehearse_with_pytorch("right safe long");
    let skipped = ["right/cupy", "right/jax", "right/two-gpus", "safe/own-jax-profiler"];
    assert_eq!(results.with_verdict("skipped"), skipped);
    assert_eq!(results.cases["safe/own-profiler"]["verdict"], "rehearsed");
}

#[test]
#[ignore = "full: needs PyTorch"]
fn the_pytorch_cases_of_questions_and_cheap_run_on_cpu_tensors() {
    let results = rehearse_with_pytorch("questions cheap");
    assert_eq!(results.with_verdict("skipped"), [""; 0]);
    assert_eq!(results.cases["cheap/torch-launch-bound"]["verdict"], "rehearsed");
}
