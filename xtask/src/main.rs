use anyhow::Result;
use clap::Parser;

/// kerntape's development commands.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Regenerate all bindings from NVIDIA's headers (needs libclang).
    Bindings,
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Bindings => xtask::bindings::run(),
    }
}
