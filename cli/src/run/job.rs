//! Runs the job as if nothing stood between it and whoever started us.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};

use rustix::process::{self, Pid, Resource, Rlimit, Signal};
use signal_hook::consts::*;
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;
use signal_hook::low_level::emulate_default_handler;
use signal_hook::low_level::siginfo::{Cause, Origin};

const PASSED_ON: [i32; 8] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGABRT];

pub fn run(command: &mut Command) -> io::Result<ExitStatus> {
    // SAFETY: one system call, which is safe after fork. It is the only way to pass on SIGKILL.
    unsafe {
        command.pre_exec(|| Ok(process::set_parent_process_death_signal(Some(Signal::KILL))?))
    };
    let mut child = command.spawn()?;
    let job = Pid::from_child(&child);
    // Only now, so that the job ignores the signals that we were told to ignore, as under nohup.
    let mut signals = SignalsInfo::<WithOrigin>::new(PASSED_ON.iter().chain(&[SIGCHLD]))?;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        for origin in signals.wait().filter(|origin| is_for_the_job(origin, job)) {
            if let Some(signal) = Signal::from_named_raw(origin.signal) {
                // It fails if the job has just ended, which the next turn sees.
                let _ = process::kill_process(job, signal);
            }
        }
    }
}

/// Ctrl-C reaches the job from the terminal, and a second one would cut its clean-up short.
fn is_for_the_job(origin: &Origin, job: Pid) -> bool {
    match (origin.signal, origin.cause) {
        (SIGCHLD, _) => false,
        (SIGHUP, Cause::Kernel) => process::getsid(None) == Ok(process::getpid()),
        (_, Cause::Kernel) => false,
        _ => origin.process.is_none_or(|sender| sender.pid != job.as_raw_pid()),
    }
}

/// Dies of the job's signal, if it had one.
pub fn exit_like(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else { return (status.code().unwrap_or(1) as u8).into() };
    // Our core file would replace the job's.
    let _ = process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    let _ = emulate_default_handler(signal);
    (128 + signal as u8).into()
}
