//! The arguments that say what an analysis looks at, and how it reads names.

use std::ops::RangeInclusive;

use anyhow::{Context, Result, ensure};
use inspect::analysis::{Filter, KernelNames, Scope};
use regex_lite::Regex;

use crate::input::{Part, number_range};
use crate::terminal::Progress;

#[derive(clap::Args)]
pub struct ScopeArgs {
    #[command(flatten)]
    part: Part,
    /// Only the work of these GPUs, such as 0,2-3
    #[arg(long, alias = "device", value_delimiter = ',', value_parser = number_range)]
    devices: Vec<RangeInclusive<u64>>,
    /// Only these host threads, and the work that they launched
    #[arg(long, alias = "thread", value_delimiter = ',', value_parser = number_range)]
    threads: Vec<RangeInclusive<u64>>,
    /// Take the spans whose names match as the steps
    #[arg(long, value_name = "REGEX", value_parser = step_pattern, help_heading = "Reading names")]
    step: Option<Regex>,
    /// Count kernels whose names match as communication too (may be repeated)
    #[arg(long, value_name = "REGEX", value_parser = pattern, help_heading = "Reading names")]
    comm_kernels: Vec<Regex>,
    /// Keep the numbers in the names of steps and of NVTX operators
    #[arg(long, help_heading = "Reading names")]
    exact_names: bool,
}

impl ScopeArgs {
    pub fn scope(self, name: Option<Regex>, progress: &Progress) -> Result<Scope> {
        let ScopeArgs { part, devices, threads, step, comm_kernels, exact_names } = self;
        let offsets = part.offsets()?;
        Ok(Scope {
            kernels: KernelNames::new(comm_kernels),
            step,
            exact_names,
            filter: Filter {
                offsets,
                steps: part.steps,
                ranks: part.ranks,
                devices,
                threads,
                name,
            },
            progress: progress.events.clone(),
        })
    }
}

pub fn pattern(text: &str) -> Result<Regex> {
    ensure!(!text.is_empty(), "an empty pattern would match every name");
    Ok(Regex::new(text)?)
}

pub fn step_pattern(text: &str) -> Result<Regex> {
    let is_numbers = text.split(',').all(|piece| number_range(piece).is_ok());
    ensure!(!is_numbers, "this takes the name of a span; --steps {text} picks steps by number");
    pattern(text)
}

/// `5%`, as 0.05. A bare number could mean either.
pub fn percentage(text: &str) -> Result<f64> {
    let figure = text.strip_suffix('%').and_then(|figure| figure.trim().parse::<f64>().ok());
    let figure = figure.filter(|figure| figure.is_finite() && *figure >= 0.0);
    Ok(figure.context("give a percentage, such as 5%")? / 100.0)
}
