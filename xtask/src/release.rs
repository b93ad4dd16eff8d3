//! Optimised builds, for the tests and benchmarks that run what users run.

use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::{Result, anyhow};

use crate::{paths, process};

/// The packages whose programs and libraries are run.
const PACKAGES: [&str; 5] =
    ["kerntape-cli", "kerntape-preload", "kerntape-examples", "kerntape-probe", "kerntape-tests"];

/// The path of a program or library, such as `kerntape`. The first call builds them all.
pub fn artifact(name: &str) -> Result<PathBuf> {
    static BUILT: OnceLock<Result<(), String>> = OnceLock::new();
    let built = BUILT.get_or_init(|| {
        let packages = PACKAGES.map(|package| format!("--package={package}"));
        process::run(process::cargo().args(["build", "--quiet", "--release"]).args(packages))
            .map_err(|error| error.to_string())
    });
    built.as_ref().map_err(|error| anyhow!("{error}"))?;
    Ok(paths::target().join("release").join(name))
}
