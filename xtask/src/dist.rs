//! `cargo xtask dist`: the files of a release. Wheels are built from the source distribution, which
//! shows that it is whole.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::{paths, process, python};

#[derive(clap::Args)]
pub struct Args {
    /// The processors to build wheels for. Others than this one need `rustup target add`.
    #[arg(default_value = std::env::consts::ARCH, value_parser = ["x86_64", "aarch64"])]
    processors: Vec<String>,
}

pub fn run(args: &Args) -> Result<()> {
    println!("{}", build(&args.processors)?.display());
    Ok(())
}

/// Returns the folder that has the files.
pub fn build(processors: &[String]) -> Result<PathBuf> {
    let [out, work] = ["dist", "dist-build"].map(|name| paths::target().join(name));
    let source = work.join("source");
    for folder in [&out, &source] {
        if folder.exists() {
            fs::remove_dir_all(folder)?;
        }
        fs::create_dir_all(folder)?;
    }
    process::run(maturin(paths::workspace())?.args(["sdist", "--out"]).arg(&out))?;
    let archive = out.join(concat!("kerntape-", env!("CARGO_PKG_VERSION"), ".tar.gz"));
    let unpack = ["--extract", "--touch", "--strip-components=1", "--file"];
    process::run(Command::new("tar").args(unpack).arg(archive).current_dir(&source))?;
    for processor in processors {
        process::run(
            maturin(&source)?
                .args(["build", "--release", "--zig", "--compatibility=manylinux2014"])
                .arg(format!("--target={processor}-unknown-linux-gnu"))
                .arg("--out")
                .arg(&out)
                .env("CARGO_TARGET_DIR", work.join("target")),
        )?;
    }
    Ok(out)
}

fn maturin(folder: &Path) -> Result<Command> {
    let python = python::PACKAGERS.python()?;
    let mut command = Command::new(python.with_file_name("maturin"));
    command.current_dir(folder).env("CARGO_ZIGBUILD_PYTHON_PATH", python);
    // Cargo set it for this program, and it would outrank pyproject.toml.
    command.env_remove("KERNTAPE_BUILD_AGENT").stdout(std::io::stderr());
    Ok(command)
}
