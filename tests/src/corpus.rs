//! The public traces that can be replayed, and their right answers.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use xtask::paths;

use crate::Job;

/// How the names of Kineto's traces from NVIDIA's GPUs begin.
const NVIDIA_GPUS: [&str; 4] = ["v100-", "a100-", "h100-", "b200-"];

/// Each such trace's name, with its figures by column.
pub fn nvidia_traces() -> Vec<(String, BTreeMap<String, u64>)> {
    let table = fs::read_to_string(paths::corpus().unwrap().join("oracles/exact.tsv")).unwrap();
    let rows: Vec<Vec<&str>> = table.lines().map(|line| line.split('\t').collect()).collect();
    let figures = |row: &[&str]| {
        let columns = rows[0].iter().zip(row).skip(1);
        columns.map(|(&key, figure)| (key.to_owned(), figure.parse().unwrap())).collect()
    };
    (rows.iter().filter(|row| NVIDIA_GPUS.iter().any(|gpu| row[0].starts_with(gpu))))
        .map(|row| (row[0].to_owned(), figures(row)))
        .collect()
}

pub fn path(name: &str) -> PathBuf {
    paths::corpus().unwrap().join("traces").join(name)
}

/// Replays a trace through the agent. `arguments` are those of the `replay` program.
pub fn replay(name: &str, arguments: &str) -> Job {
    Job::program("replay", arguments).args([path(name)])
}
