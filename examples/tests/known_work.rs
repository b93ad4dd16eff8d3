//! The report is compared with real traces by the hardware suite, in xtask/tests.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};

use serde_json::{Value, json};
use xtask::cuda::Release;
use xtask::sim;

fn run(arguments: &str) -> (ExitStatus, Value) {
    let output = Command::new(env!("CARGO_BIN_EXE_known-work"))
        .args(arguments.split(' '))
        .env("LD_LIBRARY_PATH", sim::build(Release::DEFAULT).unwrap())
        .env("CUDA_SIM_DEVICES", "2")
        .output()
        .unwrap();
    let report = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    (output.status, report)
}

#[test]
fn the_report_counts_every_kind_of_work() {
    let (status, report) = run("--all --threads 3 --streams 2 --devices 2 --graph-replays 4");
    assert!(status.success());
    let count = |key: &str, value: Value| -> u64 {
        let runs = report["work"].as_array().unwrap().iter().filter(|run| run[key] == value);
        runs.map(|run| run["count"].as_u64().unwrap()).sum()
    };
    assert_eq!(count("thread", json!("worker-2")), 2 * 10);
    assert_eq!(count("in_graph", json!(true)), 4 * 3);
    assert_eq!(count("cat", json!("kernel")), 3 * 2 * 10 + 4 * 3 + 4);
    assert_eq!(count("cat", json!("gpu_memcpy")), 12);
    assert_eq!(count("name", json!("Memcpy PtoP (Device -> Device)")), 1);
    assert_eq!(count("cat", json!("gpu_memset")), 2);
    assert_eq!(report["waits"].as_object().unwrap().len(), 4);
}

#[test]
fn each_ending_has_its_status_and_pending_kernels() {
    let endings = [
        ("normal", Some(0), json!([])),
        ("exit", Some(0), json!([])),
        ("_exit", Some(0), json!([])),
        ("fork", Some(0), json!([])),
        ("kill", None, json!([])),
        ("fault", Some(1), json!(["illegal_address"])),
        ("hang", Some(0), json!(["spin", "empty"])),
        ("exit-spinning", Some(0), json!(["spin", "empty"])),
    ];
    for (ending, code, pending) in endings {
        let (status, report) = run(&format!("--hang-ms 10 --ending {ending}"));
        assert_eq!((status.code(), &report["pending"]), (code, &pending), "{ending}");
        assert_eq!(status.signal(), code.is_none().then_some(libc::SIGKILL));
    }
}
