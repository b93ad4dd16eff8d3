//! `cargo xtask ptx`: compiles the examples' kernels. The PTX is committed, so that building the
//! examples needs no toolkit.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::{downloads, paths, process};

/// The oldest GPU that this nvcc compiles for. A driver translates its PTX for any later one.
pub const ARCHITECTURE: &str = "sm_75";
/// The newest PTX that a CUDA 11.8 driver reads. nvcc states its own, whatever the code needs.
const VERSION: &str = ".version 7.8";

pub fn run() -> Result<()> {
    for source in sources() {
        fs::write(source.with_extension("ptx"), compile(&source)?)?;
    }
    Ok(())
}

pub fn sources() -> [PathBuf; 2] {
    ["train", "known_work"]
        .map(|name| paths::workspace().join(format!("examples/{name}/kernels.cu")))
}

pub fn compile(source: &Path) -> Result<String> {
    let folder = tempfile::tempdir()?;
    let output = folder.path().join("kernels.ptx");
    process::run(
        Command::new(downloads::nvcc()?)
            .args(["--ptx", "--Werror=all-warnings", "--gpu-architecture", ARCHITECTURE])
            .arg(source)
            .arg("--output-file")
            .arg(&output),
    )?;
    let ptx = fs::read_to_string(output)?;
    let lines = ptx.lines().map(|line| if line.starts_with(".version") { VERSION } else { line });
    Ok(lines.flat_map(|line| [line, "\n"]).collect())
}
