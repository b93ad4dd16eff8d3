//! A job of one empty kernel, run under the agent in a process of its own.

use std::env;
use std::path::Path;
use std::process::Command;

use agent::{Options, SETTINGS};
use anyhow::{Context, Result, ensure};
use cudarc::driver::{CudaContext, LaunchConfig, sys};
use trace_model::DeviceProperties;

use super::child;
use crate::terminal;

const KERNEL: &str = "kerntape_doctor";
const PTX: &str = ".version 7.8\n.target sm_50\n.address_size 64\n\
                   .visible .entry kerntape_doctor() { ret; }\n";

#[derive(Default)]
pub struct Trial {
    pub devices: Vec<DeviceProperties>,
    /// Why the job itself failed.
    pub failure: Option<String>,
    /// Why the agent did not record it, with the fix.
    pub complaint: Option<String>,
    /// How long the kernel took, by its tape.
    pub kernel_ns: Option<u64>,
}

/// The job. It prints the devices as JSON.
pub fn launch() -> Result<()> {
    // SAFETY: this loads NVIDIA's driver, which the next call would do anyway, or panic.
    ensure!(unsafe { sys::is_culib_present() }, "there is no driver");
    CudaContext::device_count().context("the driver does not start")?;
    terminal::print(&serde_json::to_string(&agent::checkup::devices()?)?)?;
    let gpu = CudaContext::new(0).context("GPU 0 does not open")?;
    let kernel = gpu.load_module(PTX.into())?.load_function(KERNEL)?;
    let shape = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes: 0 };
    // SAFETY: the kernel takes no arguments, and does nothing.
    unsafe { gpu.default_stream().launch_builder(&kernel).launch(shape) }?;
    Ok(gpu.synchronize()?)
}

/// Runs the job, and records it if it is given the agent and a libcupti.
pub fn run(libraries: Option<[&Path; 2]>) -> Result<Trial> {
    let folder = tempfile::tempdir().context("making a temporary folder")?;
    let mut job = Command::new(env::current_exe()?);
    job.args(["doctor", "--trial"]);
    // A window or a choice of ranks would hide the kernel.
    for setting in SETTINGS {
        job.env_remove(setting.variable());
    }
    if let Some([agent, cupti]) = libraries {
        let (output, cupti) = (folder.path().to_owned(), Some(cupti.to_owned()));
        crate::run::preload(
            job.envs(Options { output, cupti, ..Options::default() }.paths()),
            agent,
        )?;
    }
    let ended = child::run(&mut job)?;
    let complaint = |line: &str| Some(line.strip_prefix("kerntape: not recording: ")?.to_owned());
    Ok(Trial {
        devices: serde_json::from_str(&ended.stdout).unwrap_or_default(),
        failure: ended.failure,
        complaint: ended.stderr.lines().find_map(complaint),
        kernel_ns: kernel_ns(folder.path()),
    })
}

fn kernel_ns(folder: &Path) -> Option<u64> {
    let mut length = None;
    let recording = inspect::open(&[folder]).ok()?.processes.pop()?;
    let read = recording.windows(inspect::ALL_TIME, |dictionary, window| {
        let mut work = window.events().device.iter();
        let kernel = work.find(|event| &dictionary[dictionary[event.work].name] == KERNEL);
        length = length.or(kernel.and_then(|kernel| kernel.duration()));
        Ok(())
    });
    read.ok().and(length)
}
