use anyhow::Result;
use clap::Parser;

/// kerntape's development commands.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Regenerate all bindings from NVIDIA's headers (needs libclang).
    Bindings,
    /// Build the simulator, and print the folder to put on LD_LIBRARY_PATH.
    Sim(xtask::sim::Args),
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Bindings => xtask::bindings::run(),
        Task::Sim(args) => xtask::sim::run(&args),
    }
}
