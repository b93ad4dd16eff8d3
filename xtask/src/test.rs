//! `cargo xtask test`.
//!
//! A test that needs a download is marked `#[ignore = "full: REASON"]`. One that reads the public
//! traces also has `corpus` in its name.

use std::env;

use anyhow::Result;

use crate::cuda::RELEASES;
use crate::{downloads, paths, process, python};

/// How the slowest tests' names begin.
const RELEASE_CHECKS: &str = "release_checks::";

#[derive(clap::Args)]
pub struct Args {
    /// Also test against NVIDIA's libraries, PyTorch, Perfetto, HTA and $KERNTAPE_CORPUS.
    #[arg(long)]
    full: bool,
    /// Run only the slow rest: the long stress test, the soak, valgrind, Spark, packaging, and other releases.
    #[arg(long, conflicts_with = "full")]
    release_checks: bool,
    /// Run only the tests with this in their name.
    filter: Option<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let cargo_test = || {
        let mut command = process::cargo();
        command.args(["test", "--workspace", "--no-fail-fast"]);
        command
    };
    let mut command = cargo_test();
    if args.release_checks {
        let filter = format!("{RELEASE_CHECKS}{}", args.filter.as_deref().unwrap_or_default());
        return process::run(command.args([
            "--tests",
            "--",
            "--ignored",
            "--nocapture",
            "--test-threads=1",
            &filter,
        ]));
    }
    command.arg("--").args(&args.filter);
    let lacks_corpus = args.full && env::var_os(paths::CORPUS_VARIABLE).is_none();
    if args.full {
        download()?;
        command.args(["--include-ignored", "--skip", RELEASE_CHECKS]);
    }
    if lacks_corpus {
        command.args(["--skip", "corpus"]);
    }
    process::run(&mut command)?;

    if lacks_corpus {
        println!("Skipped, as {} does not name the public traces:", paths::CORPUS_VARIABLE);
        process::run(cargo_test().args(["--quiet", "--tests", "--", "--list", "corpus"]))?;
    }
    if !args.full {
        println!("Skipped: the tests shown above as ignored. `--full` runs them.");
    }
    println!("Skipped: the slow tests in {RELEASE_CHECKS}. `--release-checks` runs them.");
    println!("Skipped: the hardware suite on a GPU. `cargo xtask gpu-bundle` builds it.");
    Ok(())
}

/// Done first, so that tests running side by side do not each fetch the same thing.
fn download() -> Result<()> {
    for release in RELEASES {
        downloads::toolkit(release)?;
    }
    downloads::nvcc()?;
    downloads::nvtx()?;
    downloads::driver_folder()?;
    python::TORCH.python()?;
    python::READERS.python()?;
    python::DUCKDB.python()?;
    python::FRAMES.python()?;
    Ok(())
}
