//! What preloading costs a process that never uses CUDA.

use std::time::Instant;

use anyhow::{Result, ensure};
use kerntape_tests::Job;

use crate::table::{in_turns, print_row};

const STARTS: u32 = 200;

pub fn run() -> Result<()> {
    let job = || Job::new("/bin/true").without("KERNTAPE_OUTPUT").without("LD_LIBRARY_PATH");
    let [ours, bare] = in_turns(|| Ok([time(job())?, time(job().without("LD_PRELOAD"))?]))?;
    let added = ours.median() - bare.median();
    print_row(
        "Preloading into /bin/true",
        &format!("{ours:.2} ms, {added:.2} ms more"),
        &format!("without it: {bare:.2} ms"),
        "under 1 ms more",
        added < 1.0,
    );
    Ok(())
}

fn time(mut job: Job) -> Result<f64> {
    let started = Instant::now();
    for _ in 0..STARTS {
        ensure!(job.command.status()?.success(), "it failed");
    }
    Ok((started.elapsed() / STARTS).as_secs_f64() * 1e3)
}
