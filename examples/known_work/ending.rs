//! The ways in which jobs end.

use std::{io, process};

use anyhow::{Result, ensure};
use clap::ValueEnum;

use crate::gpu::{Gpu, Kernel};

#[derive(clap::Args)]
pub struct Ending {
    #[arg(long, value_enum, default_value_t = Way::Normal)]
    ending: Way,
    /// How long the kernel of `hang` and `exit-spinning` lasts.
    #[arg(long, default_value_t = 2000, value_parser = clap::value_parser!(u64).range(..=60_000))]
    hang_ms: u64,
}

#[derive(Clone, Copy, ValueEnum)]
enum Way {
    /// Release the GPU and return from main.
    Normal,
    /// Call exit() with the context still open.
    Exit,
    /// Call _exit(), which runs no exit handler.
    #[value(name = "_exit")]
    QuickExit,
    /// Die of SIGKILL.
    Kill,
    /// Fork a child that calls exit() and one that calls _exit(), launch a kernel, and return.
    Fork,
    /// Launch a kernel that writes to address 0, wait for it, and fail with status 1.
    Fault,
    /// Launch a long kernel and one behind it, wait for them, and return.
    Hang,
    /// Launch the same two, and call exit() at once.
    ExitSpinning,
}

impl Ending {
    /// Calls `report` with the names of the unfinished kernels, just before the end.
    pub fn carry_out(&self, gpu: &Gpu, report: impl FnOnce(&[&str])) -> Result<()> {
        let stream = gpu.new_stream()?;
        let pending = match self.ending {
            Way::Fork => {
                fork(libc::exit)?;
                fork(libc::_exit)?;
                stream.launch(Kernel::Empty, 1)?;
                stream.synchronize()?;
                vec![]
            }
            Way::Fault => vec![Kernel::IllegalAddress],
            Way::Hang | Way::ExitSpinning => {
                vec![Kernel::Spin(self.hang_ms * 1_000_000), Kernel::Empty]
            }
            _ => vec![],
        };
        pending.iter().try_for_each(|&kernel| stream.launch_unlogged(kernel, 1))?;
        report(&pending.iter().map(|kernel| kernel.name()).collect::<Vec<_>>());

        match self.ending {
            Way::Normal | Way::Fork => Ok(()),
            Way::Fault | Way::Hang => stream.synchronize(),
            Way::Exit | Way::ExitSpinning => process::exit(0),
            // SAFETY: the call has no preconditions.
            Way::QuickExit => unsafe { libc::_exit(0) },
            Way::Kill => {
                // SAFETY: as above.
                unsafe { libc::raise(libc::SIGKILL) };
                unreachable!("SIGKILL cannot be caught")
            }
        }
    }
}

/// Forks a child that calls `leave`, and waits for it.
fn fork(leave: unsafe extern "C" fn(libc::c_int) -> !) -> Result<()> {
    let mut status = 0;
    // SAFETY: the job's other threads have ended, and the child does nothing but leave.
    let waited = unsafe {
        match libc::fork() {
            0 => leave(0),
            -1 => -1,
            child => libc::waitpid(child, &mut status, 0),
        }
    };
    ensure!(waited > 0, "forking: {}", io::Error::last_os_error());
    ensure!(status == 0, "the forked child ended with wait status {status}");
    Ok(())
}
