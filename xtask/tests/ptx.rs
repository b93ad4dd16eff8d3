use std::fs;
use std::process::Command;

use xtask::{downloads, process, ptx};

#[test]
#[ignore = "full: needs NVIDIA's nvcc"]
fn the_committed_ptx_is_current() {
    for source in ptx::sources() {
        let committed = fs::read_to_string(source.with_extension("ptx")).unwrap();
        assert!(committed == ptx::compile(&source).unwrap(), "run `cargo xtask ptx`");
    }
}

#[test]
#[ignore = "full: needs CUDA 11.8's ptxas"]
fn the_oldest_assembler_takes_the_committed_ptx() {
    let folder = tempfile::tempdir().unwrap();
    for source in ptx::sources() {
        for architecture in [ptx::ARCHITECTURE, "sm_90"] {
            process::run(
                Command::new(downloads::oldest_ptxas().unwrap())
                    .current_dir(&folder)
                    .args(["--warning-as-error", "--gpu-name", architecture])
                    .arg(source.with_extension("ptx")),
            )
            .unwrap();
        }
    }
}
