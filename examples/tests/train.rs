use std::env;
use std::process::Command;

use xtask::cuda::Release;
use xtask::{process, sim};

#[test]
fn the_loss_falls_when_the_kernels_run_on_the_cpu() {
    let simulator = sim::build(Release::DEFAULT).unwrap();
    let folder = tempfile::tempdir().unwrap();
    process::run(
        Command::new("cc")
            .args(["-O2", "-Wall", "-Werror", "-shared", "-fPIC", "tests/cpu_driver.c", "-o"])
            .arg(folder.path().join("libcuda.so"))
            .arg("-Wl,--no-as-needed")
            .arg(simulator.join("libcuda.so.1")),
    )
    .unwrap();

    let output = Command::new(env!("CARGO_BIN_EXE_train"))
        .env("LD_LIBRARY_PATH", env::join_paths([folder.path(), &simulator]).unwrap())
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let losses: Vec<f32> = (String::from_utf8(output.stdout).unwrap().lines())
        .filter_map(|line| Some(line.split_once("loss ")?.1.parse().unwrap()))
        .collect();
    // No linear function does better than the targets' variance, which is 1/9.
    assert!(losses[0] > 0.1 && losses[5] < 0.003, "{losses:?}");
}
