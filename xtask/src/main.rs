use anyhow::Result;
use clap::Parser;

/// kerntape's development commands.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Time kerntape beside its peers.
    Bench(xtask::bench::Args),
    /// Regenerate all bindings from NVIDIA's headers (needs libclang).
    Bindings,
    /// Record a small training job and print its summary, on the simulator if there is no GPU.
    Demo,
    /// Build the source distribution, and wheels from it.
    Dist(xtask::dist::Args),
    /// Build the hardware suite, and print its folder.
    GpuBundle,
    /// Regenerate kerntape.h.
    Header,
    /// Run rustfmt, clippy, ruff and mypy.
    Lint,
    /// Compile the kernels of the examples with NVIDIA's nvcc.
    Ptx,
    /// Build the simulator, and print the folder to put on LD_LIBRARY_PATH.
    Sim(xtask::sim::Args),
    /// Run the tests.
    Test(xtask::test::Args),
    /// Check a PyTorch release's headers, and print its line of the agent's table.
    TorchLayout(xtask::torch_layout::Args),
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Bench(args) => xtask::bench::run(&args),
        Task::Bindings => xtask::bindings::run(),
        Task::Demo => xtask::demo::run(),
        Task::Dist(args) => xtask::dist::run(&args),
        Task::GpuBundle => xtask::gpu_bundle::run(),
        Task::Header => xtask::header::run(false),
        Task::Lint => xtask::lint::run(),
        Task::Ptx => xtask::ptx::run(),
        Task::Sim(args) => xtask::sim::run(&args),
        Task::Test(args) => xtask::test::run(&args),
        Task::TorchLayout(args) => xtask::torch_layout::run(&args),
    }
}
