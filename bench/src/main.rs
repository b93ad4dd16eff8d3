//! `cargo xtask bench [NAME]`: prints the table of docs/performance.md.
//!
//! Each figure is measured in turns with its peer's, and a run whose answer is wrong is an error.

mod exit;
mod pipeline;
mod preload;
mod table;
mod tape_size;

use anyhow::{Result, ensure};

type Benchmark = fn() -> Result<()>;

const BENCHMARKS: &[(&str, Benchmark)] = &[
    ("pipeline", pipeline::rate),
    ("sustained", pipeline::sustained),
    ("memory", pipeline::memory),
    ("tape-size", tape_size::run),
    ("exit", exit::run),
    ("preload", preload::run),
];

fn main() -> Result<()> {
    let wanted = std::env::args().nth(1).unwrap_or_default();
    let chosen: Vec<_> = BENCHMARKS.iter().filter(|(name, _)| name.contains(&wanted)).collect();
    let names: Vec<_> = BENCHMARKS.iter().map(|(name, _)| *name).collect();
    ensure!(!chosen.is_empty(), "the benchmarks are {}", names.join(", "));

    table::print_head();
    for (name, run) in chosen {
        match run() {
            Err(error) if error.is::<table::NoCorpus>() => eprintln!("Skipped {name}: {error}"),
            outcome => outcome?,
        }
    }
    println!("\nNo figure is from a GPU: records come from the simulator.");
    Ok(())
}
