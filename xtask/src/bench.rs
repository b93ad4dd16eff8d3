//! `cargo xtask bench`. The benchmarks are a program of their own, as they link the product.

use anyhow::Result;

use crate::process;

#[derive(clap::Args)]
pub struct Args {
    /// Run only the benchmarks with this in their name.
    name: Option<String>,
}

pub fn run(args: &Args) -> Result<()> {
    process::run(
        process::cargo()
            .args(["run", "--quiet", "--release", "--package=kerntape-bench", "--"])
            .args(&args.name),
    )
}
