//! `cargo xtask torch-layout 2.N`: a release's line of agent/src/sources/torch/releases.rs.

use std::io;
use std::process::Command;

use anyhow::{Context, Result};

use crate::{paths, process};

#[derive(clap::Args)]
pub struct Args {
    /// Such as 2.11.
    release: String,
}

pub fn run(args: &Args) -> Result<()> {
    let minor = args.release.strip_prefix("2.").and_then(|minor| minor.parse().ok());
    println!("{},", line(minor.context("name a release of PyTorch 2, such as 2.11")?)?);
    Ok(())
}

/// Fails if the release's headers break anything that the agent assumes.
pub fn line(minor: u32) -> Result<String> {
    let folder = tempfile::tempdir()?;
    // Every platform's wheel has the same headers, and this one is a tenth of Linux's size.
    process::run(
        Command::new("python3")
            .args(["-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"])
            .args(["--only-binary=:all:", "--platform=macosx_15_0_arm64", "--python-version=3.11"])
            .arg("--target")
            .arg(folder.path())
            .arg(format!("torch==2.{minor}.*"))
            .env("PIP_ROOT_USER_ACTION", "ignore")
            .stdout(io::stderr()),
    )?;
    let offsets = |string_abi| -> Result<String> {
        let program = folder.path().join("layout");
        process::run(
            Command::new("c++")
                .args(["-std=c++20", "-w", "-fno-access-control", "-DNDEBUG"])
                .arg(format!("-D_GLIBCXX_USE_CXX11_ABI={string_abi}"))
                .args(["-ffunction-sections", "-Wl,--gc-sections", "-I"])
                .arg(folder.path().join("torch/include"))
                .arg(paths::workspace().join("tests/jobs/torch_layout.cpp"))
                .arg("-o")
                .arg(&program),
        )?;
        Ok(String::from_utf8(Command::new(program).output()?.stdout)?)
    };
    Ok(format!("({minor}, [{}, {}])", offsets(0)?, offsets(1)?))
}
