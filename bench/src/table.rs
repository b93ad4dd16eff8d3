//! Measuring in turns, and the Markdown table of results.

use std::fmt;
use std::process::Command;

use anyhow::{Context, Result, ensure};

const ROUNDS: usize = 7;

/// The benchmarks that replay real traces are skipped without them.
#[derive(Debug)]
pub struct NoCorpus;

impl fmt::Display for NoCorpus {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} does not name the public traces", xtask::paths::CORPUS_VARIABLE)
    }
}

pub fn need_corpus() -> Result<()> {
    xtask::paths::corpus().map(drop).context(NoCorpus)
}

/// Measurements of one thing, sorted. It prints as its median and its range.
pub struct Sample(Vec<f64>);

impl Sample {
    pub fn new(mut values: Vec<f64>) -> Sample {
        values.sort_by(f64::total_cmp);
        Sample(values)
    }

    pub fn median(&self) -> f64 {
        self.0[self.0.len() / 2]
    }

    pub fn max(&self) -> f64 {
        self.0[self.0.len() - 1]
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let digits = f.precision().unwrap_or(1);
        write!(f, "{:.digits$} ({:.digits$}–{:.digits$})", self.median(), self.0[0], self.max())
    }
}

/// Has `round` measure each contender once, several times over.
pub fn in_turns<const N: usize>(round: impl FnMut() -> Result<[f64; N]>) -> Result<[Sample; N]> {
    in_turns_times(ROUNDS, round)
}

pub fn in_turns_times<const N: usize>(
    rounds: usize,
    mut round: impl FnMut() -> Result<[f64; N]>,
) -> Result<[Sample; N]> {
    let rounds: Vec<[f64; N]> = (0..rounds).map(|_| round()).collect::<Result<_>>()?;
    Ok(std::array::from_fn(|contender| Sample::new(rounds.iter().map(|r| r[contender]).collect())))
}

/// What a contender's program prints.
pub fn stdout_of(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

pub fn print_head() {
    println!("| Work | kerntape | Peer or limit | Target | |\n|---|---|---|---|---|");
}

pub fn print_row(work: &str, ours: &str, peer: &str, target: &str, is_met: bool) {
    let verdict = if is_met { "met" } else { "**missed**" };
    println!("| {work} | {ours} | {peer} | {target} | {verdict} |");
}
