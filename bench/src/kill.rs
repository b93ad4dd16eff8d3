//! How much of a run its tape lacks after SIGKILL.

use std::thread;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use kerntape_tests::Job;

use crate::table::{in_turns, print_row};

pub fn run() -> Result<()> {
    let python = |body: &str| Job::python(&format!("gpu.enqueue(3, 10**7)\nwhile True: {body}"));
    let flat_out = || Job::program("known-work", "--launch-bound --launches 1000000000");
    let jobs: [(&str, &dyn Fn() -> Job); 3] = [
        ("a GPU that is mostly idle", &|| python("gpu.enqueue(1, 1000); time.sleep(0.0099)")),
        ("a GPU that is never idle", &|| python("gpu.enqueue(1, 10**7); time.sleep(0.0098)")),
        ("launching flat out", &|| flat_out().env("CUDA_SIM_KERNEL_NS", "100")),
    ];
    for (name, job) in jobs {
        // Kills come at different moments of the agent's timers.
        let mut lives = (3000..).step_by(137).map(Duration::from_millis);
        let [lacked, rate] = in_turns(|| kill(job(), lives.next().unwrap_or_default()))?;
        let work = format!("Lacking after SIGKILL: {name}, {:.0} launches a second", rate.median());
        print_row(&work, &format!("{lacked:.2} s"), "", "1 s", lacked.max() <= 1.0);
    }
    Ok(())
}

/// The seconds from the tape's last finished kernel to the kill, and its kernels a second.
fn kill(mut job: Job, life: Duration) -> Result<[f64; 2]> {
    let mut child = job.command.spawn()?;
    thread::sleep(life);
    let killed = SystemTime::UNIX_EPOCH.elapsed()?.as_nanos() as u64;
    child.kill()?;
    child.wait()?;

    let tape = inspect::open(&[job.root().join("out")])?.processes.pop().context("no tape")?;
    let (mut first, mut last, mut kernels) = (u64::MAX, 0, 0);
    tape.windows(inspect::ALL_TIME, |_, window| {
        for event in window.events().device.iter().filter(|event| event.duration().is_some()) {
            (first, last, kernels) = (first.min(event.start), last.max(event.end), kernels + 1);
        }
        Ok(())
    })?;
    Ok([killed.saturating_sub(last) as f64 / 1e9, f64::from(kernels) * 1e9 / (last - first) as f64])
}
