use std::process::Command;

use xtask::python::TORCH;

#[test]
#[ignore = "full: needs PyTorch"]
fn the_pytorch_example_learns() {
    let output = Command::new(TORCH.python().unwrap())
        .args(["train.py", "--steps=50"])
        .env("OMP_NUM_THREADS", "1")
        // Without cached bytecode, importing PyTorch takes several times as long.
        .env_remove("PYTHONDONTWRITEBYTECODE")
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let losses: Vec<f32> = (String::from_utf8(output.stdout).unwrap().lines())
        .filter_map(|line| Some(line.split_once("loss ")?.1.parse().unwrap()))
        .collect();
    // Guessing among 64 tokens scores ln 64, and among the 3 strides ln 3.
    assert!(losses[0] > 4.0 && losses[1] < 3f32.ln(), "{losses:?}");
}
