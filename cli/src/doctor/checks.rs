//! What is checked, and what to do about each problem.

use std::env;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;

use agent::checkup::{self, Cupti, Python};
use agent::{Options, injection};
use anyhow::{Context, Result, bail};
use inspect::wording::{bytes, duration};

use super::Status::{self, Problem, Skipped, Warning};
use super::trial::{self, Trial};
use super::{Check, child};
use crate::run;

pub fn all(interpreter: &OsStr, output: Option<PathBuf>) -> Vec<Check> {
    let (mut options, complaints) = Options::from_env();
    options.output = output.unwrap_or(options.output);
    options.make_output_absolute();
    let agent = run::library::path().map_err(|error| format!("{error:#}"));
    let driver = checkup::driver_version();
    let driver_major = driver.as_ref().ok().map(|version| version / 1000);
    let python = ask_python(interpreter);
    let cupti = driver_major
        .map(|major| checkup::cupti(options.cupti.as_deref(), python.as_ref().ok(), major));
    let rivals = rivals();
    let libraries = match (&agent, &cupti) {
        (Ok(agent), Some(Ok(cupti))) if rivals.status != Problem => Some([&**agent, &*cupti.path]),
        _ => None,
    };
    let trial = driver_major.map(|_| {
        let failed = |error| Trial { failure: Some(format!("{error:#}")), ..Trial::default() };
        trial::run(libraries).unwrap_or_else(failed)
    });
    let gpus = trial.as_ref().map_or(0, |trial| trial.devices.len());

    let mut checks = vec![
        either("agent", &agent, |path| path.display().to_string()),
        either("driver", &driver, |it| format!("runs CUDA up to {}.{}", it / 1000, it % 1000 / 10)),
    ];
    let no_driver = |subject| Skipped.of(subject, "there is no driver");
    checks.extend(trial.as_ref().map_or_else(|| vec![no_driver("GPU")], devices));
    checks.extend([
        cupti.as_ref().map_or_else(|| no_driver("libcupti"), |it| either("libcupti", it, choice)),
        pytorch(&python, driver_major),
        rivals,
    ]);
    checks.extend(complaints.iter().map(|(_, complaint)| {
        Problem.with_fix("settings", &format!("{complaint}. Correct it, or unset it"))
    }));
    checks.push(disk(&options, gpus).unwrap_or_else(|error| {
        Problem.with_fix("output", &format!("{error:#}. Give `run` another folder with -o"))
    }));
    checks.push(match trial.filter(|_| libraries.is_some() && gpus > 0) {
        Some(trial) => trace(trial),
        None => Skipped.of("trace", "mend the problems above first"),
    });
    checks
}

fn either<T>(subject: &'static str, found: &Result<T, String>, show: fn(&T) -> String) -> Check {
    match found {
        Ok(found) => Status::Ok.of(subject, show(found)),
        Err(complaint) => Problem.with_fix(subject, complaint),
    }
}

fn choice(Cupti { path, api_version, found }: &Cupti) -> String {
    format!("{} (API version {api_version}), {found}", path.display())
}

fn ask_python(interpreter: &OsStr) -> Result<Python> {
    let ask = || {
        let mut command = Command::new(interpreter);
        let ended = child::run(command.args(["-B", "-c", include_str!("interpreter.py")]))?;
        if let Some(failure) = ended.failure {
            bail!(failure);
        }
        // Site hooks may print before it.
        Ok(serde_json::from_str(ended.stdout.lines().last().unwrap_or_default())?)
    };
    ask().with_context(|| format!("cannot ask {}", interpreter.display()))
}

fn devices(trial: &Trial) -> Vec<Check> {
    if trial.devices.is_empty() {
        let reason = trial.failure.as_deref().unwrap_or("there is none");
        let fix = "Check nvidia-smi and CUDA_VISIBLE_DEVICES, and that this job or container was \
                   given a GPU";
        return vec![Problem.with_fix("GPU", &format!("{reason}. {fix}"))];
    }
    let describe = |gpu: &trace_model::DeviceProperties| {
        let (memory, major, minor) =
            (bytes(gpu.total_global_mem), gpu.compute_major, gpu.compute_minor);
        Status::Ok.of("GPU", format!("{}: {}, {memory}, sm_{major}{minor}", gpu.id, gpu.name))
    };
    trial.devices.iter().map(describe).collect()
}

fn pytorch(python: &Result<Python>, driver_major: Option<u32>) -> Check {
    let warn = |complaint: String| Warning.with_fix("PyTorch", &complaint);
    let python = match python {
        Ok(python) => python,
        Err(error) => {
            return warn(format!("{error:#}. If the job has a Python, give it to --python"));
        }
    };
    let prefix = python.prefix.display();
    let Some(version) = &python.torch_version else {
        return Skipped.of("PyTorch", format!("the Python in {prefix} has none"));
    };
    match (python.cuda_major, driver_major, checkup::torch(version)) {
        (None, ..) => warn(format!("{version} was built without CUDA. Install a build for CUDA")),
        (Some(built), Some(driver), _) if built > driver => Problem.with_fix(
            "PyTorch",
            &format!(
                "{version} needs a driver for CUDA {built}. Install a build for CUDA {driver}, or \
                 have the driver upgraded"
            ),
        ),
        (.., Err(complaint)) => warn(complaint),
        _ => Status::Ok.of("PyTorch", format!("{version} in {prefix}: its operators are recorded")),
    }
}

fn rivals() -> Check {
    if let Some(complaint) = injection::foreign_injection() {
        return Problem.with_fix("profilers", &complaint);
    }
    let nvtx = env::var_os(injection::NVTX_VARIABLE).map(PathBuf::from);
    match nvtx.filter(|path| !path.ends_with(injection::LIBRARY_NAME)) {
        Some(path) => {
            let (variable, path) = (injection::NVTX_VARIABLE, path.display());
            let complaint = format!("{variable} gives NVTX's ranges to {path}. Unset it");
            Warning.with_fix("profilers", &complaint)
        }
        None => Status::Ok.of("profilers", "no other is set to attach to the job"),
    }
}

fn disk(options: &Options, gpus: usize) -> Result<Check> {
    let folder = run::writable_place(&options.output)?;
    let disk = rustix::fs::statvfs(folder)?;
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    let room = format!("{} has {} free", folder.display(), bytes(free));
    // With `--keep all` there is no size to compare with.
    let needed = options.keep.checked_mul(gpus.max(1) as u64).filter(|&all| all < u64::MAX);
    let warn = |what: String| {
        let fix = "Give `run` another folder with -o, or a smaller --keep";
        Warning.with_fix("output", &format!("{room}, {what}. {fix}"))
    };
    // Some network file systems give no size.
    Ok(match needed.filter(|&needed| disk.f_blocks > 0 && needed > free) {
        Some(needed) => warn(format!("and a process on each GPU keeps {} in all", bytes(needed))),
        None if rustix::fs::statfs(folder)?.f_type == libc::TMPFS_MAGIC => {
            warn("but is held in memory, which the job is charged for".into())
        }
        None => Status::Ok.of("output", &room),
    })
}

fn trace(trial: Trial) -> Check {
    let complaint = match trial {
        Trial { failure: Some(failure), .. } => format!(
            "a job of one kernel failed: {failure}. Check with nvidia-smi that GPU 0 is healthy, \
             and free to use"
        ),
        Trial { kernel_ns: Some(length), devices, .. } => {
            let (length, gpu) = (duration(length), &devices[0].name);
            return Status::Ok.of("trace", format!("recorded a kernel of {length} on {gpu}"));
        }
        Trial { complaint: Some(complaint), .. } => complaint,
        _ => "a kernel ran, and its tape lacks it. Check that TMPDIR has room, or name another \
              libcupti in KERNTAPE_CUPTI"
            .to_owned(),
    };
    Problem.with_fix("trace", &complaint)
}
