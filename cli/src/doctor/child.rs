//! Runs a program that may hang, as any can that touches a broken driver or a dead mount.

use std::io::{self, Read, Seek};
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

const LIMIT: Duration = Duration::from_secs(60);

pub struct Ended {
    pub stdout: String,
    pub stderr: String,
    /// What went wrong, unless it succeeded.
    pub failure: Option<String>,
}

pub fn run(command: &mut Command) -> io::Result<Ended> {
    let [stdout, stderr] = [tempfile::tempfile()?, tempfile::tempfile()?];
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let (mut child, started) = (command.spawn()?, Instant::now());
    let status = loop {
        match child.try_wait()? {
            None if started.elapsed() < LIMIT => thread::sleep(Duration::from_millis(10)),
            status => break status,
        }
    };
    // It is not waited for, as a process that is stuck in the kernel outlives this too.
    child.kill()?;
    let [stdout, stderr] = [stdout, stderr].map(|mut file| {
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes))?;
        io::Result::Ok(String::from_utf8_lossy(&bytes).into_owned())
    });
    let (stdout, stderr) = (stdout?, stderr?);
    let said = stderr.lines().find_map(|line| line.strip_prefix("kerntape: error: "));
    let failure = match status {
        None => Some(format!("there was no answer in {} s", LIMIT.as_secs())),
        Some(status) if status.success() => None,
        Some(status) => Some(said.map_or_else(|| format!("it ended with {status}"), str::to_owned)),
    };
    Ok(Ended { stdout, stderr, failure })
}
