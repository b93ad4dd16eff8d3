//! `cargo xtask bench [NAME]`: prints the table of docs/performance.md.
//!
//! Each figure is measured in turns with its peer's, and a run whose answer is wrong is an error.

mod bindings;
mod exit;
mod hooks;
mod inspecting;
mod kill;
mod pipeline;
mod preload;
mod spans;
mod table;
mod tape_size;

use anyhow::{Result, ensure};

type Benchmark = fn() -> Result<()>;

const BENCHMARKS: &[(&str, Benchmark)] = &[
    ("pipeline", pipeline::rate),
    ("trees", pipeline::trees),
    ("sustained", pipeline::sustained),
    ("memory", pipeline::memory),
    ("tape-size", tape_size::run),
    ("exit", exit::run),
    ("kill", kill::run),
    ("preload", preload::run),
    ("spans", spans::run),
    ("operators", hooks::operators),
    ("nvtx", hooks::nvtx),
    ("bindings", bindings::run),
    ("inspect-stats", inspecting::kineto::stats),
    ("inspect-summary", inspecting::kineto::summaries),
    ("inspect-as-tape", inspecting::kineto::as_tape),
    ("inspect-sizes", inspecting::tapes::sizes),
    ("inspect-nsys", inspecting::nsys::run),
    ("inspect-long", inspecting::tapes::long),
    ("inspect-ranks", inspecting::ranks::run),
    ("inspect-pictures", inspecting::pictures::run),
];

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let wanted = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [spans::CONTENDER, name, threads, batches] => {
            return spans::contend(name, threads.parse()?, batches.parse()?);
        }
        [name, ..] => name,
        [] => "",
    };
    let chosen: Vec<_> = BENCHMARKS.iter().filter(|(name, _)| name.contains(wanted)).collect();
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
