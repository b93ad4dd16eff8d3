//! The commands that read traces, beside the tools that people use for that today.

pub mod kineto;
pub mod nsys;
pub mod pictures;
pub mod ranks;
pub mod tapes;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xtask::{paths, release};

use crate::table::stdout_of;

/// Its events have the usual size, and it has steps, operators and collectives.
const TRACE: &str = "traces/a100-nccl-args.json.gz";

/// What a whole command printed and cost.
struct Run {
    stdout: String,
    ms: f64,
    mib: f64,
}

fn program(name: &str) -> PathBuf {
    paths::workspace().join("bench/programs").join(name)
}

fn measure(command: &Command) -> Result<Run> {
    let mut measuring = Command::new("python3");
    measuring.arg(program("measure.py")).arg(command.get_program()).args(command.get_args());
    let printed = stdout_of(&mut measuring)?;
    let [seconds, mib] = last_figures(&printed)?;
    let (stdout, _) = printed.trim_end().rsplit_once('\n').unwrap_or_default();
    Ok(Run { stdout: stdout.to_owned(), ms: seconds * 1e3, mib })
}

/// The numbers on the last line.
fn last_figures<const N: usize>(text: &str) -> Result<[f64; N]> {
    let words = text.trim_end().lines().last().unwrap_or_default().split(' ');
    let figures: Vec<f64> = words.map(str::parse).collect::<Result<_, _>>()?;
    figures.try_into().ok().with_context(|| format!("no {N} figures end {text:?}"))
}

fn kerntape(arguments: &str, path: &Path) -> Result<Command> {
    let mut command = Command::new(release::artifact("kerntape")?);
    command.args(arguments.split(' ')).arg(path);
    Ok(command)
}

fn export(input: &Path, output: &Path) -> Result<()> {
    stdout_of(kerntape("export -o", output)?.arg(input)).map(drop)
}

/// The run of `stats kernels`, and how many kernels and nanoseconds it found.
fn kernels(trace: &Path) -> Result<(Run, [f64; 2])> {
    let run = measure(&kerntape("stats kernels --json", trace)?)?;
    let answer: Value = serde_json::from_str(&run.stdout)?;
    let rows = answer["rows"].as_array().context("no rows")?;
    let sum = |key| rows.iter().filter_map(|row| row[key].as_f64()).sum();
    Ok((run, [sum("count"), sum("total_ns")]))
}

/// The run of `summary`, and its first process.
fn summary(trace: &Path) -> Result<(Run, Value)> {
    let run = measure(&kerntape("summary --json", trace)?)?;
    let process = serde_json::from_str::<Value>(&run.stdout)?["processes"][0].take();
    Ok((run, process))
}

/// Peers add in floating point.
fn agree(peer: &str, theirs: &[f64], ours: &[f64]) -> Result<()> {
    let is_close = |(theirs, ours): (&f64, &f64)| *ours > 0.0 && (theirs / ours - 1.0).abs() < 1e-4;
    ensure!(theirs.iter().zip(ours).all(is_close), "{peer} found {theirs:?}, and we {ours:?}");
    Ok(())
}
