//! From CUPTI's buffers to the tape, and from the tape to trees, with real traces replayed.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use kerntape_tests::{Job, Outcome, corpus};
use serde_json::Value;
use xtask::cuda::Release;
use xtask::sim;

use crate::table::{in_turns, in_turns_times, need_corpus, print_row};

/// An eager transformer, a training loop with many copies, and one with CUDA graphs and NCCL.
pub const TRACES: [&str; 3] =
    ["h100-qwen-memory.json.gz", "v100-ns-resolution.json.gz", "a100-cudagraph-nccl.json.gz"];
const MIB: f64 = (1 << 20) as f64;

/// What the `replay` program says that its client cost.
pub struct Cost(Value);

impl Cost {
    fn of(outcome: &Outcome) -> Result<Cost> {
        Ok(Cost(serde_json::from_str(&outcome.stdout)?))
    }

    pub fn get(&self, key: &str) -> Result<f64> {
        self.0[key].as_f64().with_context(|| format!("no {key} in {}", self.0))
    }
}

/// Replays `records` at 2 million a second, and checks that the tape has them all.
pub fn record(trace: &str, records: u64) -> Result<Cost> {
    let (cost, lost) =
        record_lossy(corpus::replay(trace, &format!("--records {records}")), records)?;
    ensure!(lost == 0, "{trace}: {lost} records were lost");
    Ok(cost)
}

fn record_lossy(job: Job, records: u64) -> Result<(Cost, u64)> {
    let outcome = job.succeed();
    let tape = inspect::open(&outcome.files(".tape"))?.processes.remove(0);
    let (info, kept) = (tape.info(), tape.totals().context("no totals")?.events);
    let lost = info.losses.records();
    // The filtered records include the agent's own few calls.
    let accounted = kept + lost..=kept + lost + info.filtered_records;
    ensure!(accounted.contains(&records), "the tape has {kept} of {records}");
    Ok((Cost::of(&outcome)?, lost))
}

/// The rate is the records over the processor time of the agent's threads, which share one core with
/// a replay that goes as fast as it can. The trees are only built at exit, and timed on their own.
pub fn rate() -> Result<()> {
    need_corpus()?;
    let libcupti = sim::build(Release::DEFAULT)?.join(Release::DEFAULT.cupti_soname);
    for (trace, millions) in TRACES.into_iter().flat_map(|trace| [(trace, 3), (trace, 30)]) {
        let records = millions * 1_000_000;
        let replay =
            || corpus::replay(trace, &format!("--records {records} --rate inf --one-core"));
        let [ours, limit] = in_turns(|| {
            let (cost, lost) = record_lossy(replay(), records)?;
            let bare = replay().args(["--bare"]).args([&libcupti]).without("LD_PRELOAD").succeed();
            let ours = (records - lost) as f64 * 1e3 / cost.get("agent_cpu_ns")?;
            Ok([ours, records as f64 * 1e3 / Cost::of(&bare)?.get("walk_ns")?])
        })?;
        print_row(
            &format!("Buffers to tape: {millions}M records of {}", label(trace)),
            &format!("{ours} M/s"),
            &format!("bare walk: {limit:.0} M/s"),
            "20 M/s on one core",
            ours.median() >= 20.0,
        );
    }
    Ok(())
}

/// What the exit and every reader do: decode a tape, and build its trees a window at a time.
pub fn trees() -> Result<()> {
    need_corpus()?;
    for trace in TRACES {
        let outcome =
            corpus::replay(trace, "--records 3000000").env("KERNTAPE_NO_JSON", "1").succeed();
        let tape = inspect::open(&outcome.files(".tape"))?.processes.remove(0);
        let [ours] = in_turns(|| {
            let (started, mut events) = (Instant::now(), 0);
            tape.windows(inspect::ALL_TIME, |_, window| {
                events += window.events().len() as u64;
                Ok(())
            })?;
            ensure!(Some(events) == tape.totals().map(|totals| totals.events), "events were lost");
            Ok([events as f64 / started.elapsed().as_micros() as f64])
        })?;
        println!("| Tape to trees: 3M records of {} | {ours} M/s | | | |", label(trace));
    }
    Ok(())
}

pub fn sustained() -> Result<()> {
    need_corpus()?;
    let (cost, lost) = record_lossy(corpus::replay(TRACES[0], "--records 120000000"), 120_000_000)?;
    let seconds = cost.get("seconds")?;
    let share = cost.get("agent_cpu_ns")? / seconds / 1e7;
    let ours = format!("{lost} lost in {seconds:.1} s, on {share:.0}% of a core");
    print_row("120M records at 2 M/s", &ours, "", "none lost", lost == 0 && seconds < 61.0);
    Ok(())
}

pub fn memory() -> Result<()> {
    need_corpus()?;
    for millions in [1, 10] {
        let mut traces = TRACES.into_iter().cycle();
        let [ours] = in_turns_times(TRACES.len(), || {
            let trace = traces.next().context("no trace")?;
            Ok([record(trace, millions * 1_000_000)?.get("added_bytes")? / MIB])
        })?;
        let work = format!("Peak memory added, exit included: {millions}M events");
        print_row(&work, &format!("{ours:.0} MiB"), "", "100 MiB", ours.max() <= 100.0);
    }
    Ok(())
}

pub fn label(trace: &str) -> &str {
    trace.split('.').next().unwrap_or(trace)
}
