//! The arguments that say what to read, which the inspecting commands share.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};

#[derive(clap::Args)]
pub struct Paths {
    /// Run folders, or traces in any format that kerntape reads
    #[arg(required = true, value_name = "INPUT")]
    pub inputs: Vec<PathBuf>,
}

/// A part of a run.
#[derive(clap::Args)]
#[command(next_help_heading = "Part of the run")]
pub struct Part {
    /// From this time after the start of the run, such as 90s or 1h30m
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    pub from: Option<Duration>,
    /// Up to this time after the start of the run
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    pub to: Option<Duration>,
    /// Only these steps, such as 5,10-20
    #[arg(long, value_delimiter = ',', value_parser = number_range)]
    pub steps: Vec<RangeInclusive<u64>>,
    /// Only these ranks, such as 0,4-7
    #[arg(long, alias = "rank", value_delimiter = ',', value_parser = agent::parse_rank_range)]
    pub ranks: Vec<RangeInclusive<u32>>,
}

impl Part {
    /// In nanoseconds from the start of the run, unless neither end was given.
    pub fn offsets(&self) -> Result<Option<RangeInclusive<u64>>> {
        let nanoseconds = |offset: Duration| offset.as_nanos().try_into().unwrap_or(u64::MAX);
        let offsets = self.from.map_or(0, nanoseconds)..=self.to.map_or(u64::MAX, nanoseconds);
        ensure!(!offsets.is_empty(), "--from is later than --to");
        Ok(self.from.or(self.to).map(|_| offsets))
    }
}

pub fn number_range(text: &str) -> Result<RangeInclusive<u64>> {
    agent::parse_number_range(text).map_err(anyhow::Error::msg)
}
