use std::fs;
use std::path::Path;
use std::process::Command;

use xtask::cuda::Release;
use xtask::sim;

/// Runs the demo, checks its summary and its trace, and returns what it printed.
fn demo(variable: &str, value: &Path) -> String {
    let mut xtask = Command::new(env!("CARGO_BIN_EXE_xtask"));
    let output = xtask.arg("demo").env(variable, value).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let printed = String::from_utf8(output.stdout).unwrap();
    // 500 steps of 10 kernels.
    assert!(printed.contains("5000 kernels") && printed.contains("squared_error"), "{printed}");

    let trace = Path::new(printed.lines().last().unwrap());
    assert!(fs::read_to_string(trace).unwrap().contains("squared_error"));
    fs::remove_dir_all(trace.parent().unwrap()).unwrap();
    printed
}

#[test]
fn without_a_gpu_the_demo_says_that_it_uses_the_simulator() {
    let printed = demo("CUDA_VISIBLE_DEVICES", Path::new(""));
    assert!(printed.starts_with("There is no GPU"), "{printed}");
    assert!(printed.contains("Training on Simulated GPU"), "{printed}");
}

#[test]
fn the_demo_does_not_take_a_simulator_for_a_gpu() {
    let printed = demo("LD_LIBRARY_PATH", &sim::build(Release::DEFAULT).unwrap());
    assert!(printed.starts_with("There is no GPU"), "{printed}");
}
