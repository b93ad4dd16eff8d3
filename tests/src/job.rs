use std::ffi::OsStr;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::LazyLock;

use serde_json::Value;
use tempfile::TempDir;
use xtask::cuda::Release;
use xtask::{paths, release, sim};

use crate::trace::Trace;

/// A job that hangs dies of SIGALRM after this long.
const TIME_LIMIT_SECONDS: u32 = 300;

/// Where that function lies in the agent. Rust aborts on a panic inside it, which only a clock that
/// fails can cause.
static PARK_TIMEOUT: LazyLock<String> = LazyLock::new(|| {
    let mut nm = Command::new("nm");
    let symbols = nm.arg("-S").arg(release::artifact("libkerntape.so").unwrap()).output().unwrap();
    let is_it = |line: &&str| line.contains("3std6thread") && line.ends_with("12park_timeout");
    str::from_utf8(&symbols.stdout).unwrap().lines().find(is_it).unwrap().to_owned()
});

/// A program to run on the simulator with the agent preloaded, in a folder of its own.
pub struct Job {
    pub command: Command,
    root: TempDir,
}

pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    root: TempDir,
}

impl Job {
    /// Its environment is empty but for `PATH` and `HOME`, so that no rank or option leaks in.
    pub fn new(program: impl AsRef<OsStr>) -> Job {
        let root = tempfile::tempdir().unwrap();
        let mut command = Command::new(program);
        let kept = std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "HOME");
        command.current_dir(root.path()).env_clear().envs(kept);
        Job { command, root }
            .time_limit(TIME_LIMIT_SECONDS)
            .env("LD_PRELOAD", release::artifact("libkerntape.so").unwrap())
            .env("KERNTAPE_OUTPUT", "out")
            .cupti(Release::DEFAULT)
    }

    /// One of the workspace's programs, such as `known-work`, with arguments split at spaces.
    pub fn program(name: &str, arguments: &str) -> Job {
        Job::new(release::artifact(name).unwrap()).args(arguments.split_whitespace())
    }

    /// Runs `code`, in which `gpu` is the module `tests/jobs/gpu.py`.
    pub fn python(code: &str) -> Job {
        Job::python_at("python3", code)
    }

    pub fn python_at(interpreter: impl AsRef<OsStr>, code: &str) -> Job {
        Job::new(interpreter)
            .args(["-B", "-c", &format!("import gpu, os, signal, sys, time\n{code}")])
            .env("PYTHONPATH", paths::workspace().join("tests/jobs"))
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Job {
        self.command.args(arguments);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Job {
        self.command.env(name, value);
        self
    }

    pub fn without(mut self, name: &str) -> Job {
        self.command.env_remove(name);
        self
    }

    pub fn cupti(self, release: Release) -> Job {
        self.env("LD_LIBRARY_PATH", sim::build(release).unwrap())
    }

    /// Has the agent use a simulated libcupti whose name no PyTorch's has, so that both can load.
    pub fn beside_pytorch(self) -> Job {
        let libcupti = sim::build(Release::OLDEST).unwrap().join(Release::OLDEST.cupti_soname);
        self.cupti(Release::OLDEST).env("KERNTAPE_CUPTI", libcupti)
    }

    pub fn time_limit(mut self, seconds: u32) -> Job {
        let set_alarm = move || {
            // SAFETY: the call has no preconditions.
            unsafe { libc::alarm(seconds) };
            Ok(())
        };
        // SAFETY: the call is safe between fork and exec.
        unsafe { self.command.pre_exec(set_alarm) };
        self
    }

    pub fn with_ledger(self) -> Job {
        let folder = self.root().join("ledger");
        self.env("CUDA_SIM_LEDGER", folder)
    }

    /// Also preloads `tests/jobs/faults.c`, with one of its variables.
    pub fn with_fault(self, variable: &str, value: &str) -> Job {
        let libraries = [library("faults"), release::artifact("libkerntape.so").unwrap()];
        let job = self.env("LD_PRELOAD", std::env::join_paths(libraries).unwrap());
        job.env(variable, value).env("FAULT_SPARE", &*PARK_TIMEOUT)
    }

    /// The job's working directory.
    pub fn root(&self) -> &Path {
        self.root.path()
    }

    pub fn run(mut self) -> Outcome {
        let output = self.command.output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let (stdout, stderr) = (text(&output.stdout), text(&output.stderr));
        Outcome { status: output.status, stdout, stderr, root: self.root }
    }

    #[track_caller]
    pub fn succeed(self) -> Outcome {
        let outcome = self.run();
        assert!(outcome.status.success(), "{}\n{}", outcome.status, outcome.stderr);
        outcome
    }
}

/// Compiles `tests/jobs/NAME.c` into a shared library.
pub fn library(name: &str) -> PathBuf {
    library_with(name, &[])
}

pub fn library_with(name: &str, include_folders: &[PathBuf]) -> PathBuf {
    let source = paths::workspace().join(format!("tests/jobs/{name}.c"));
    let mut content = DefaultHasher::new();
    fs::read(&source).unwrap().hash(&mut content);
    let folder = paths::target().join(format!("jobs/{name}-{:016x}", content.finish()));
    let compile = |folder: &Path| {
        let mut cc = Command::new("cc");
        cc.args(["-Wall", "-Werror", "-shared", "-fPIC", "-o"]).arg(folder.join("job.so"));
        cc.args(
            include_folders.iter().flat_map(|folder| ["-isystem".as_ref(), folder.as_os_str()]),
        );
        anyhow::ensure!(cc.arg(&source).status()?.success(), "{name}.c does not compile");
        Ok(())
    };
    paths::fill_once(folder, compile).unwrap().join("job.so")
}

impl Outcome {
    pub fn root(&self) -> &Path {
        self.root.path()
    }

    /// The run's folder.
    pub fn folder(&self) -> PathBuf {
        self.root().join("out")
    }

    /// The files of the run's folder whose names end with `end`, sorted.
    pub fn files(&self, end: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.folder()).into_iter().flatten();
        let mut files: Vec<PathBuf> = entries.map(|entry| entry.unwrap().path()).collect();
        files.retain(|file| file.to_string_lossy().ends_with(end));
        files.sort();
        files
    }

    /// The Chrome trace of a job with one process.
    #[track_caller]
    pub fn trace(&self) -> Trace {
        let files = self.files(".json");
        assert_eq!(files.len(), 1, "{files:?}\n{}", self.stderr);
        Trace::read(&files[0])
    }

    /// What `kerntape` prints when run beside the run's folder, `out`.
    #[track_caller]
    pub fn kerntape(&self, arguments: &str) -> String {
        let mut job = Job::program("kerntape", arguments).without("LD_PRELOAD");
        job.command.current_dir(self.root());
        job.succeed().stdout
    }

    /// The `processes` of the tapes' summary.
    #[track_caller]
    pub fn summary(&self) -> Value {
        let mut summary: Value =
            serde_json::from_str(&self.kerntape("summary --json out")).unwrap();
        summary["processes"].take()
    }

    /// What the simulator emitted, in a job with one process and [`Job::with_ledger`].
    pub fn ledger(&self) -> Vec<Value> {
        let mut processes = cuda_sim::ledger::read(&self.root().join("ledger")).unwrap();
        assert!(processes.len() <= 1);
        processes.pop_first().unwrap_or_default().1
    }

    /// The agent's lines on stderr, without their prefix.
    pub fn messages(&self) -> Vec<&str> {
        self.stderr.lines().filter_map(|line| line.strip_prefix("kerntape: ")).collect()
    }
}
