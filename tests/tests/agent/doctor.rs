//! `kerntape doctor`.

use std::fs;

use kerntape_tests::Job;
use serde_json::Value;
use xtask::cuda::RELEASES;
use xtask::{downloads, python};

use crate::libraries::{copy_from_simulator, empty_venv};

fn doctor(flags: &str) -> Job {
    Job::program("kerntape", &format!("doctor --json {flags}")).without("LD_PRELOAD")
}

struct Checks(Vec<Value>);

impl Checks {
    /// Also checks what holds for every answer.
    fn of(job: Job) -> Checks {
        let outcome = job.run();
        let mut answer: Value = serde_json::from_str(&outcome.stdout).expect(&outcome.stderr);
        let checks: Vec<Value> = serde_json::from_value(answer["checks"].take()).unwrap();
        for check in &checks {
            let is_bad = check["status"] == "problem" || check["status"] == "warning";
            assert_eq!(check["fix"].is_string(), is_bad, "{check}");
        }
        let has_problem = checks.iter().any(|check| check["status"] == "problem");
        assert_eq!(outcome.status.code(), Some(has_problem.into()));
        assert!(!outcome.folder().exists());
        Checks(checks)
    }

    #[track_caller]
    fn assert(&self, subject: &str, status: &str, part: &str) -> &Checks {
        let check = self.0.iter().find(|check| check["subject"] == subject).unwrap();
        assert!(check["status"] == status && check.to_string().contains(part), "{check}");
        self
    }
}

#[test]
fn on_a_sound_machine_it_traces_a_kernel_whatever_is_set_for_jobs() {
    Checks::of(doctor("").env("KERNTAPE_RANKS", "5"))
        .assert("agent", "ok", "libkerntape.so")
        .assert("driver", "ok", "up to 13.")
        .assert("GPU", "ok", "0: Simulated GPU")
        .assert("libcupti", "ok", "on LD_LIBRARY_PATH")
        .assert("profilers", "ok", "")
        .assert("trace", "ok", "on Simulated GPU");
    let text = Job::program("kerntape", "doctor").without("LD_PRELOAD").succeed().stdout;
    assert!(text.contains("\nok       trace      recorded a kernel of "), "{text}");
}

#[test]
fn it_names_the_libcupti_of_the_jobs_python_and_judges_its_pytorch() {
    let (venv, packages) = empty_venv();
    copy_from_simulator("libcupti.so.13", &packages.join("nvidia/cu13/lib"));
    let checks = || Checks::of(doctor("--python").args([venv.path().join("bin/python")]));
    checks().assert("libcupti", "ok", "site-packages/nvidia/cu13/lib/libcupti.so.13");
    checks().assert("PyTorch", "skipped", "has none").assert("trace", "ok", "");

    let torch = packages.join("torch");
    fs::create_dir(&torch).unwrap();
    fs::write(torch.join("__init__.py"), "raise SystemExit('imported')").unwrap();
    for (version, cuda, status, part) in [
        ("2.11.0+cu130", "'13.0'", "ok", "operators are recorded"),
        ("2.99.0", "'13.0'", "warning", "emit_nvtx"),
        ("2.11.0+cpu", "None", "warning", "without CUDA"),
        ("2.11.0", "'99.0'", "problem", "a driver for CUDA 99"),
    ] {
        let facts = format!("__version__ = '{version}'\ncuda = {cuda}");
        fs::write(torch.join("version.py"), facts).unwrap();
        checks().assert("PyTorch", status, part);
    }
}

#[test]
fn each_problem_is_named_with_its_fix() {
    let driver_alone = tempfile::tempdir().unwrap();
    copy_from_simulator("libcuda.so.1", driver_alone.path());
    Checks::of(doctor("").env("LD_LIBRARY_PATH", driver_alone.path()))
        .assert("libcupti", "problem", "pip install nvidia-cuda-cupti")
        .assert("GPU", "ok", "Simulated GPU")
        .assert("trace", "skipped", "");
    fs::write(driver_alone.path().join("libcuda.so.1"), "").unwrap();
    Checks::of(doctor("").env("LD_LIBRARY_PATH", driver_alone.path()))
        .assert("driver", "problem", "nvidia-smi")
        .assert("GPU", "skipped", "");
    for (job, subject, status, part) in [
        (doctor("").env("CUDA_INJECTION64_PATH", "/opt/a.so"), "profilers", "problem", "/opt/a.so"),
        (doctor("").env("NVTX_INJECTION64_PATH", "/opt/b.so"), "profilers", "warning", "/opt/b.so"),
        (doctor("").env("KERNTAPE_KEEP", "lots"), "settings", "problem", "KERNTAPE_KEEP"),
        (doctor("").env("KERNTAPE_KEEP", "900PiB"), "output", "warning", "smaller --keep"),
        (doctor("-o /dev/null/out"), "output", "problem", "cannot write"),
        (doctor("--python ./missing"), "PyTorch", "warning", "--python"),
        (
            doctor("").env("CUDA_SIM_FAIL", "cuptiSubscribe=39"),
            "trace",
            "problem",
            "another profiler",
        ),
        (
            doctor("").env("CUDA_SIM_FAIL", "cuLaunchKernel=719"),
            "trace",
            "problem",
            "kernel failed",
        ),
    ] {
        Checks::of(job).assert(subject, status, part);
    }
}

#[test]
#[ignore = "full: needs PyTorch and NVIDIA's libraries"]
fn with_nvidias_driver_and_no_device_it_finds_pytorchs_libcupti() {
    let older = downloads::toolkit(RELEASES[2]).unwrap().libcupti;
    let folders = [downloads::driver_folder().unwrap(), older.parent().unwrap().into()];
    let job = doctor("--python").args([python::TORCH.python().unwrap()]);
    let job = job.env("LD_LIBRARY_PATH", std::env::join_paths(folders).unwrap());
    Checks::of(job.env("CUDA_VISIBLE_DEVICES", ""))
        .assert("driver", "ok", "up to 13.")
        .assert("GPU", "problem", "CUDA_ERROR_NO_DEVICE")
        .assert("libcupti", "ok", "site-packages/nvidia/cu13/lib/libcupti.so.13")
        .assert("PyTorch", "ok", "2.11.0");
}
