//! `kerntape export`.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use inspect::Recording;
use inspect::export::{self, Compression};
use inspect::wording::count;

use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// Run folders, tapes, or Chrome/Kineto traces (plain or gzip)
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// OUT.json or OUT.json.gz; with several processes, each gets OUT-rank0.json and so on
    #[arg(short, long, value_name = "OUT", value_parser = Output::parse)]
    output: Output,
    /// Leave out what ended before this time from the start of the run, such as 90s or 1h30m
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    from: Option<Duration>,
    /// Leave out what began after this time from the start of the run
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    to: Option<Duration>,
    /// Only these ranks, such as 0,4-7
    #[arg(long, value_delimiter = ',', value_parser = agent::parse_rank_range)]
    ranks: Vec<RangeInclusive<u32>>,
}

#[derive(Clone)]
struct Output {
    stem: String,
    extension: &'static str,
    compression: Compression,
}

impl Output {
    fn parse(text: &str) -> Result<Output> {
        let formats = [(".json", Compression::None), (".json.gz", Compression::Gzip)];
        let output = formats.into_iter().find_map(|(extension, compression)| {
            Some(Output { stem: text.strip_suffix(extension)?.to_owned(), extension, compression })
        });
        output.context("the name must end in .json or .json.gz")
    }

    fn path(&self, suffix: &str) -> PathBuf {
        format!("{}{suffix}{}", self.stem, self.extension).into()
    }
}

pub fn run(args: Args) -> Result<()> {
    if let Some((from, to)) = args.from.zip(args.to) {
        ensure!(from <= to, "--from is later than --to");
    }
    let inputs = inspect::open(&args.inputs)?;
    terminal::warn(&inputs.warnings);
    let time = |offset: Duration| {
        inputs.start_ns.saturating_add(offset.as_nanos().try_into().unwrap_or(u64::MAX))
    };
    let times = args.from.map_or(0, time)..=args.to.map_or(u64::MAX, time);

    let chosen = choose(&inputs.processes, &args.ranks)?;
    let paths = paths(&chosen, &args.output);
    if let Some(path) = paths.iter().find(|path| inputs.includes(path)) {
        bail!("{} is one of the inputs: give -o another name", path.display());
    }
    if chosen.len() > 1 {
        let files = chosen.len();
        terminal::say(&format!("a Chrome trace holds one process, so there are {files} files"));
    }
    for (recording, path) in chosen.into_iter().zip(paths) {
        let events = export::chrome(recording, times.clone(), &path, args.output.compression)?;
        report(recording, &path, events, args.from.or(args.to).is_some());
    }
    Ok(())
}

fn choose<'a>(all: &'a [Recording], ranks: &[RangeInclusive<u32>]) -> Result<Vec<&'a Recording>> {
    let is_in = |range: &RangeInclusive<u32>, recording: &Recording| {
        recording.info().rank.is_some_and(|rank| range.contains(&rank))
    };
    if let Some(range) = ranks.iter().find(|range| !all.iter().any(|one| is_in(range, one))) {
        let (first, last) = (range.start(), range.end());
        let asked = if first == last { first.to_string() } else { format!("{first}-{last}") };
        bail!("no process in the input has rank {asked}");
    }
    let wanted = |one: &&Recording| ranks.is_empty() || ranks.iter().any(|range| is_in(range, one));
    Ok(all.iter().filter(wanted).collect())
}

/// A different file for each process.
fn paths(recordings: &[&Recording], output: &Output) -> Vec<PathBuf> {
    if recordings.len() == 1 {
        return vec![output.path("")];
    }
    let mut taken = HashSet::new();
    let path = |recording: &&Recording| {
        let info = recording.info();
        let name = info.rank.map_or(format!("-pid{}", info.pid), |rank| format!("-rank{rank}"));
        let mut suffix = name.clone();
        let mut number = 1;
        while !taken.insert(suffix.clone()) {
            number += 1;
            suffix = format!("{name}-{number}");
        }
        output.path(&suffix)
    };
    recordings.iter().map(path).collect()
}

fn report(recording: &Recording, path: &Path, events: u64, is_part: bool) {
    let (info, path) = (recording.info(), path.display());
    terminal::say(&format!("wrote {path} ({})", count(events, "event", "events")));
    let mut lacks = Vec::from_iter(info.losses.describe());
    if events == 0 && is_part {
        lacks.push("nothing was recorded between --from and --to".to_owned());
    }
    if info.omitted_events > 0 {
        lacks.push(format!("the input lacks the run's first {} events", info.omitted_events));
    }
    if !info.complete {
        lacks.push("the process died or is still running, or its file was cut".to_owned());
    }
    lacks.iter().for_each(|lack| terminal::say(&format!("warning: {path}: {lack}")));
}
