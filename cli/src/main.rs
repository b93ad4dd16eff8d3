//! The `kerntape` command. It holds arguments and presentation, and leaves the work to the libraries.

mod export;
#[allow(dead_code)]
mod input;
mod layout;
#[allow(dead_code)]
mod output;
mod run;
mod summary;
#[allow(dead_code)]
mod terminal;

use std::process::ExitCode;

use clap::Parser;

/// Bad usage, as clap has it, or input that cannot be read.
const FAILED: u8 = 2;

/// A flight recorder for CUDA jobs.
#[derive(Parser)]
#[command(name = "kerntape", version)]
enum Command {
    /// Run a job, and record each of its processes that uses a GPU
    Run(run::Args),
    /// Show where the GPU time went, and what to look at first
    Summary(summary::Args),
    /// Write a run, or a part of it, as Chrome traces for Perfetto and HTA
    Export(export::Args),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Run(args) => run::run(args),
        Command::Summary(args) => summary::run(args).map(|()| ExitCode::SUCCESS),
        Command::Export(args) => export::run(args).map(|()| ExitCode::SUCCESS),
    };
    outcome.unwrap_or_else(|error| {
        terminal::say(&format!("error: {error:#}"));
        ExitCode::from(FAILED)
    })
}
