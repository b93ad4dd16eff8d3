//! `cargo xtask demo`: records the `train` example, and prints its summary.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::cuda::Release;
use crate::{paths, process, release, sim};

pub fn run() -> Result<()> {
    eprintln!("Building kerntape. The first time, this takes a few minutes.");
    let train = release::artifact("train")?;
    let mut job = Command::new(&train);
    if has_gpu(&train)? {
        println!("Recording examples/train on the GPU.\n");
    } else {
        println!("There is no GPU, so examples/train runs on the simulator.");
        println!(
            "Simulated kernels compute nothing: the loss stays 0, and the times are made up.\n"
        );
        job.env("LD_LIBRARY_PATH", sim::build(Release::DEFAULT)?).env_remove("KERNTAPE_CUPTI");
    }

    let folder = tempfile::Builder::new().prefix("demo-").tempdir_in(paths::target())?.keep();
    job.env("LD_PRELOAD", release::artifact("libkerntape.so")?).env("KERNTAPE_OUTPUT", &folder);
    process::run(&mut job)?;
    let trace = fs::read_dir(&folder)?
        .filter_map(|entry| Some(entry.ok()?.path()))
        .find(|path| path.extension().is_some_and(|extension| extension == "json"))
        .context("the job left no trace: kerntape's message above says why")?;

    println!();
    process::run(Command::new(release::artifact("kerntape")?).arg("summary").arg(&folder))?;
    println!("\nOpen the trace in Perfetto or chrome://tracing:\n{}", trace.display());
    Ok(())
}

/// Whether `train` can open a device, other than a simulator that is on the library path already.
fn has_gpu(train: &Path) -> Result<bool> {
    let trial = Command::new(train).arg("--steps=0").output()?;
    let printed = String::from_utf8_lossy(&trial.stdout);
    Ok(printed.contains("Training on") && !printed.contains("Simulated GPU"))
}
