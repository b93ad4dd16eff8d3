//! `cargo xtask header`. The generator is a binary of its own, so that other commands build faster.

use anyhow::Result;

use crate::process;

/// With `check` it only fails if the header is out of date.
pub fn run(check: bool) -> Result<()> {
    let generator = ["--package=xtask", "--features=cbindgen", "--bin=generate-header"];
    process::run(
        process::cargo()
            .args(["run", "--quiet"])
            .args(generator)
            .arg("--")
            .args(check.then_some("--check")),
    )
}
