//! `cargo xtask lint`: rustfmt, clippy, ruff and mypy, and a check that the C header is current.

use std::process::Command;

use anyhow::Result;

use crate::{header, paths, process, python};

pub fn run() -> Result<()> {
    process::run(process::cargo().args(["fmt", "--all", "--check"]))?;
    process::run(
        process::cargo()
            .args(["clippy", "--workspace", "--all-targets", "--all-features"])
            .args(["--", "-D", "warnings"]),
    )?;
    header::run(true)?;
    let python = python::LINTERS.python()?;
    for tool in [&["ruff", "check"][..], &["ruff", "format", "--check"], &["mypy"]] {
        process::run(Command::new(&python).current_dir(paths::workspace()).arg("-m").args(tool))?;
    }
    Ok(())
}
