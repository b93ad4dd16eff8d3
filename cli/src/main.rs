//! The `kerntape` command. It holds arguments and presentation, and leaves the work to the libraries.

mod allocator;
mod choice;
mod ctl;
mod diff;
mod doctor;
mod examples;
mod export;
mod input;
mod layout;
mod output;
mod postmortem;
mod report;
mod run;
mod running;
mod scope;
mod sql;
mod stats;
mod summary;
mod terminal;
mod top;
mod tree;
mod view;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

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
    /// Show one table in full: kernels, operators, steps, idle time, ranks and more
    Stats(stats::Args),
    /// Show the event tree, with host and GPU time
    Tree(tree::Args),
    /// Show what got slower between two runs
    Diff(diff::Args),
    /// Write one self-contained page with the findings, charts, tables and timelines
    Report(report::Args),
    /// Open a run, or a part of it, in Perfetto's UI
    View(view::Args),
    /// Show what each rank was doing when its job hung or died, and whose fault that was
    Postmortem(postmortem::Args),
    /// Ask anything else, in SQL
    Sql(sql::Args),
    /// Convert, cut, merge or repair: to a Chrome or Perfetto trace, a tape, SQLite, Parquet or folded stacks
    Export(export::Args),
    /// Watch a running job: each rank's steps, busy share and kernels
    Top(top::Args),
    /// Start or stop the recording of a running job, or dump it
    Ctl(ctl::Args),
    /// Check that jobs can be recorded on this machine
    Doctor(doctor::Args),
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
}

fn command() -> clap::Command {
    examples::add_to(Command::command())
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    // The library panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command(), "kerntape", &mut script);
    terminal::write(|out| out.write_all(&script))
}

fn main() -> ExitCode {
    allocator::keep_freed_memory();
    let parsed = Command::from_arg_matches(&command().get_matches());
    let outcome = match parsed.unwrap_or_else(|error| error.exit()) {
        Command::Run(args) => run::run(args),
        Command::Summary(args) => summary::run(args).map(|()| ExitCode::SUCCESS),
        Command::Stats(args) => stats::run(args).map(|()| ExitCode::SUCCESS),
        Command::Tree(args) => tree::run(args).map(|()| ExitCode::SUCCESS),
        Command::Diff(args) => diff::run(args),
        Command::Report(args) => report::run(args).map(|()| ExitCode::SUCCESS),
        Command::View(args) => view::run(args).map(|()| ExitCode::SUCCESS),
        Command::Postmortem(args) => postmortem::run(args).map(|()| ExitCode::SUCCESS),
        Command::Top(args) => top::run(args).map(|()| ExitCode::SUCCESS),
        Command::Ctl(args) => ctl::run(args).map(|()| ExitCode::SUCCESS),
        Command::Sql(args) => sql::run(args).map(|()| ExitCode::SUCCESS),
        Command::Export(args) => export::run(args).map(|()| ExitCode::SUCCESS),
        Command::Doctor(args) => doctor::run(args),
        Command::Completions { shell } => completions(shell).map(|()| ExitCode::SUCCESS),
    };
    outcome.unwrap_or_else(|error| {
        terminal::say(&format!("error: {error:#}"));
        ExitCode::from(FAILED)
    })
}
