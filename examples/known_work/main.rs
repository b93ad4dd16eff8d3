//! A job that says what it did, so that a trace of it can be checked.
//!
//! It prints one line of JSON when its work is done and before its ending:
//!
//! | Key | Value |
//! |---|---|
//! | `pid`, `devices`, `free_bytes` | The process, its GPUs' names, and the first one's free memory |
//! | `work` | Runs of equal kernels, copies and memsets, in order within each `stream` |
//! | `waits` | How many there were of each kind |
//! | `pending` | The kernels that the ending launched and that have not finished |
//! | `ns_per_launch`, `ns_per_graph_kernel` | Wall time until all had run, over their number |
//!
//! A run has a Chrome trace's `cat`, `name` and some of its `args`, then `count`, `thread`,
//! `stream` (a label, not CUPTI's id), `in_graph`, and for the kernel `spin` its `spin_ns`.

mod ending;
mod gpu;
mod log;
mod transfers;

use std::time::{Duration, Instant};
use std::{io, process, thread};

use anyhow::Result;
use clap::builder::RangedU64ValueParser;
use clap::{Parser, ValueEnum};
use serde_json::json;

use ending::Ending;
use gpu::{Gpu, Kernel, Stream};

/// Does known work on the GPU, and prints what it did as JSON.
#[derive(Parser)]
struct Args {
    /// Threads that launch kernels, named worker-0 and so on. They take the devices in turn.
    #[arg(long, default_value_t = 1, value_parser = at_least_one())]
    threads: usize,
    /// Streams for each thread.
    #[arg(long, default_value_t = 1, value_parser = at_least_one())]
    streams: usize,
    /// With two or more, the first copies to each peer that it can reach.
    #[arg(long, default_value_t = 1, value_parser = at_least_one())]
    devices: usize,
    /// Kernels on each stream.
    #[arg(long, default_value_t = 10)]
    launches: u64,
    /// How long each of them lasts.
    #[arg(long, default_value_t = 20_000)]
    spin_ns: u64,
    /// Launch empty kernels instead, in graphs too, so that the timings show what a launch costs.
    #[arg(long, conflicts_with = "spin_ns")]
    launch_bound: bool,
    /// More kinds of work, done by the main thread.
    #[arg(long, value_delimiter = ',')]
    with: Vec<Extra>,
    /// Every kind of work that --with offers.
    #[arg(long, conflicts_with = "with")]
    all: bool,
    /// Capture a graph, and replay it this many times.
    #[arg(long, default_value_t = 0)]
    graph_replays: u64,
    /// The graph's kernels.
    #[arg(long, default_value_t = 3, value_parser = at_least_one())]
    graph_kernels: usize,
    /// Do the work again, and print another report, for each line on stdin.
    #[arg(long, conflicts_with = "ending")]
    repeat_on_input: bool,
    /// How long to sit idle between the work and the ending.
    #[arg(long, default_value_t = 0)]
    linger_ms: u64,
    /// How long each worker thread lives on after its work.
    #[arg(long, default_value_t = 0)]
    worker_linger_ms: u64,
    #[command(flatten)]
    ending: Ending,
}

#[derive(Clone, Copy, ValueEnum)]
enum Extra {
    /// To, from and within the device, and within the host; pageable and pinned; blocking or not.
    Copies,
    Memsets,
    /// For an event, a stream and the context, and one stream for another.
    Waits,
    /// A kernel with 64 KiB of dynamic shared memory.
    BigShared,
    /// A C++ template kernel, with three-dimensional blocks and static shared memory.
    Template,
}

fn at_least_one() -> RangedU64ValueParser<usize> {
    (1..).into()
}

fn main() -> Result<()> {
    let args = Args::parse();
    let gpus: Vec<Gpu> = (0..args.devices).map(Gpu::open).collect::<Result<_>>()?;
    let mut results = work(&args, &gpus)?;
    if args.repeat_on_input {
        report(&gpus, results, &[]);
        for line in io::stdin().lines() {
            line?;
            results = work(&args, &gpus)?;
            report(&gpus, results, &[]);
        }
        return Ok(());
    }
    thread::sleep(Duration::from_millis(args.linger_ms));
    args.ending.carry_out(&gpus[0], |pending| report(&gpus, results, pending))
}

#[derive(Clone, Copy)]
struct Results {
    free_bytes: usize,
    ns_per_launch: Option<f64>,
    ns_per_graph_kernel: Option<f64>,
}

/// Prints what was done since the last report.
fn report(gpus: &[Gpu], results: Results, pending: &[&str]) {
    let log::Log { work, waits } = log::take();
    let report = json!({
        "pid": process::id(),
        "devices": gpus.iter().map(|gpu| &gpu.name).collect::<Vec<_>>(),
        "free_bytes": results.free_bytes,
        "work": work,
        "waits": waits,
        "pending": pending,
        "ns_per_launch": results.ns_per_launch,
        "ns_per_graph_kernel": results.ns_per_graph_kernel,
    });
    println!("{report}");
}

fn work(args: &Args, gpus: &[Gpu]) -> Result<Results> {
    let kernel = if args.launch_bound { Kernel::Empty } else { Kernel::Spin(args.spin_ns) };
    let ns_per_launch = launch_from_threads(args, gpus, kernel)?;

    let stream = gpus[0].new_stream()?;
    for extra in if args.all { Extra::value_variants() } else { &args.with } {
        match extra {
            Extra::Copies => transfers::copies(&stream)?,
            Extra::Memsets => transfers::memsets(&stream)?,
            Extra::Waits => waits(&stream, kernel)?,
            Extra::BigShared => stream.launch(Kernel::BigShared, 1)?,
            Extra::Template => stream.launch(Kernel::Template, 1)?,
        }
    }
    for peer in &gpus[1..] {
        transfers::peer_copy(&stream, peer)?;
    }
    stream.synchronize()?;

    let mut ns_per_graph_kernel = None;
    if args.graph_replays > 0 {
        let graph = stream.capture(kernel, args.graph_kernels as u64)?;
        let started = Instant::now();
        stream.replay(&graph, args.graph_replays)?;
        stream.synchronize()?;
        ns_per_graph_kernel = ns_each(started, args.graph_replays * args.graph_kernels as u64);
    }
    Ok(Results { free_bytes: gpus[0].free_bytes()?, ns_per_launch, ns_per_graph_kernel })
}

/// Returns the slowest thread's time for one launch.
fn launch_from_threads(args: &Args, gpus: &[Gpu], kernel: Kernel) -> Result<Option<f64>> {
    let worker = |gpu: &Gpu| {
        let streams: Vec<Stream> =
            (0..args.streams).map(|_| gpu.new_stream()).collect::<Result<_>>()?;
        let started = Instant::now();
        streams.iter().try_for_each(|stream| stream.launch(kernel, args.launches))?;
        streams.iter().try_for_each(Stream::synchronize)?;
        let ns_per_launch = ns_each(started, args.launches * args.streams as u64);
        thread::sleep(Duration::from_millis(args.worker_linger_ms));
        anyhow::Ok(ns_per_launch)
    };
    thread::scope(|scope| {
        let mut workers = Vec::new();
        for (index, gpu) in (0..args.threads).zip(gpus.iter().cycle()) {
            let builder = thread::Builder::new().name(format!("worker-{index}"));
            workers.push(builder.spawn_scoped(scope, move || worker(gpu))?);
        }
        let times = workers.into_iter().map(|worker| worker.join().expect("a worker panicked"));
        Ok(times.collect::<Result<Vec<_>>>()?.into_iter().flatten().reduce(f64::max))
    })
}

fn waits(stream: &Stream, kernel: Kernel) -> Result<()> {
    let other = stream.gpu.new_stream()?;
    other.launch(kernel, 1)?;
    let event = other.record_event()?;
    stream.wait_for(&event)?;
    stream.launch(kernel, 1)?;
    gpu::synchronize_event(&event)?;
    stream.synchronize()?;
    stream.gpu.synchronize()
}

fn ns_each(started: Instant, count: u64) -> Option<f64> {
    (count > 0).then(|| started.elapsed().as_nanos() as f64 / count as f64)
}
