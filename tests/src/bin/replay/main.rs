//! Plays a Kineto trace to the simulator as CUPTI records, for whoever is injected to record.
//!
//! It prints one line of JSON at exit, with what that cost.

mod bare;
mod cost;
mod script;

use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, anyhow};
use clap::Parser;
use cuda_sim::replay::Replay;

use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};
use script::Script;

#[derive(Parser)]
struct Args {
    trace: PathBuf,
    /// Repeat the trace until this many records have been taken [default: play it once].
    #[arg(long)]
    records: Option<u64>,
    /// Records a second, at most.
    #[arg(long, default_value_t = 2e6)]
    rate: f64,
    /// Keep all threads, the client's too, on the core that this starts on.
    #[arg(long)]
    one_core: bool,
    /// Be the client too, and do no more than walk the buffers with this libcupti.
    #[arg(long, value_name = "LIBCUPTI")]
    bare: Option<PathBuf>,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let process = inspect::chrome::read_file(&args.trace)?.swap_remove(0);
    let script = Script::new(process);

    if args.one_core {
        let mut cores = CpuSet::new();
        cores.set(sched_getcpu());
        sched_setaffinity(None, &cores)?;
    }
    cost::start();
    let replay = Replay::start(&script.devices).map_err(|error| anyhow!(error))?;
    args.bare.as_deref().map(bare::start).transpose()?;

    let started = Instant::now();
    let mut clock = SystemTime::UNIX_EPOCH.elapsed()?.as_nanos() as u64;
    let (mut taken, mut round) = (0, 0);
    loop {
        let before = taken;
        for (index, record) in script.round(round, &mut clock).enumerate() {
            if Some(taken) == args.records {
                break;
            }
            taken += u64::from(replay.emit(&record));
            if index % 1024 == 0 {
                let due = Duration::from_secs_f64(taken as f64 / args.rate);
                thread::sleep(due.saturating_sub(started.elapsed()));
            }
        }
        round += 1;
        if taken == before || taken >= args.records.unwrap_or(0) {
            break;
        }
    }
    cost::stop(taken, started.elapsed());
    Ok(())
}
