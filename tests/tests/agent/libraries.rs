//! Which libcupti the agent takes, and NVIDIA's own libraries on a machine with no GPU.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use kerntape_tests::Job;
use xtask::cuda::{RELEASES, Release};
use xtask::{downloads, python, sim};

use crate::guest::assert_not_recording;

const SHOW_CUPTI: &str = "gpu.launch(); print(*gpu.loaded_cuptis())";

pub fn copy_from_simulator(library: &str, folder: &Path) -> PathBuf {
    fs::create_dir_all(folder).unwrap();
    let copy = folder.canonicalize().unwrap().join(library);
    fs::copy(sim::build(Release::DEFAULT).unwrap().join(library), &copy).unwrap();
    copy
}

/// With its folder of packages.
pub fn empty_venv() -> (tempfile::TempDir, PathBuf) {
    let venv = tempfile::tempdir().unwrap();
    let made =
        Command::new("python3").args(["-m", "venv", "--without-pip"]).arg(venv.path()).status();
    assert!(made.unwrap().success());
    let lib = fs::read_dir(venv.path().join("lib")).unwrap().next().unwrap().unwrap().path();
    (venv, lib.join("site-packages"))
}

fn copy_libcupti(folder: &Path) -> PathBuf {
    copy_from_simulator(Release::DEFAULT.cupti_soname, folder)
}

#[test]
fn the_interpreters_own_copy_comes_before_the_library_path() {
    let (venv, packages) = empty_venv();
    let own = copy_libcupti(&packages.join("nvidia/cu13/lib"));
    let outcome = Job::python_at(venv.path().join("bin/python"), SHOW_CUPTI).succeed();
    assert_eq!(outcome.stdout.trim(), own.to_str().unwrap());
    assert_eq!(outcome.trace().count("kernel"), 1);
}

#[test]
fn a_copy_that_the_job_has_loaded_is_the_one_used() {
    let folder = tempfile::tempdir().unwrap();
    let loaded = copy_libcupti(folder.path());
    let code = format!("import ctypes; ctypes.CDLL(sys.argv[1]); {SHOW_CUPTI}");
    let outcome = Job::python(&code).args([&loaded]).succeed();
    assert_eq!(outcome.stdout.trim(), loaded.to_str().unwrap());
    assert_eq!(outcome.trace().count("kernel"), 1);
}

#[test]
fn a_named_copy_is_used_and_a_file_that_is_none_is_refused() {
    let job = Job::python(&format!("os.chdir('/'); {SHOW_CUPTI}"));
    let named = copy_libcupti(&job.root().join("mine"));
    let outcome = job.env("KERNTAPE_CUPTI", "mine/libcupti.so.13").succeed();
    assert_eq!(outcome.stdout.trim(), named.to_str().unwrap());

    let job = Job::program("known-work", "").env("KERNTAPE_CUPTI", "text");
    fs::write(job.root().join("text"), "no library").unwrap();
    assert_not_recording(&job.succeed(), "Name another libcupti");
}

#[test]
fn a_toolkits_copy_is_the_last_resort() {
    let root = tempfile::tempdir().unwrap();
    copy_from_simulator("libcuda.so.1", &root.path().join("driver"));
    let toolkits = copy_libcupti(&root.path().join("toolkit/extras/CUPTI/lib64"));
    let job = Job::python(SHOW_CUPTI).env("LD_LIBRARY_PATH", root.path().join("driver"));
    let outcome = job.env("CUDA_HOME", root.path().join("toolkit")).succeed();
    assert_eq!(outcome.stdout.trim(), toolkits.to_str().unwrap());
}

#[test]
fn with_no_libcupti_or_only_one_too_new_for_the_driver_the_job_goes_on() {
    let root = tempfile::tempdir().unwrap();
    let driver = copy_from_simulator("libcuda.so.1", root.path());
    fs::write(driver.with_file_name("libcupti.so.99"), "").unwrap();
    let job = Job::program("known-work", "").env("LD_LIBRARY_PATH", root.path());
    assert_not_recording(&job.succeed(), "pip install nvidia-cuda-cupti");
}

/// NVIDIA's driver, which is shown no device even on a machine that has one.
fn on_the_real_driver(job: Job) -> Job {
    job.env("LD_LIBRARY_PATH", downloads::driver_folder().unwrap()).env("CUDA_VISIBLE_DEVICES", "")
}

#[test]
#[ignore = "full: needs NVIDIA's libraries"]
fn with_nvidias_libraries_and_no_device_the_job_goes_on_after_one_line() {
    for release in RELEASES {
        let libcupti = downloads::toolkit(release).unwrap().libcupti;
        let job = on_the_real_driver(Job::python("print(gpu.init())"));
        let outcome = job.env("KERNTAPE_CUPTI", libcupti).succeed();
        assert_eq!(outcome.stdout, "100\n", "{release}: CUDA_ERROR_NO_DEVICE");
        assert_not_recording(&outcome, "nvidia-smi");
        assert_eq!(outcome.stderr.lines().count(), 1, "{release}: {}", outcome.stderr);
    }
}

#[test]
#[ignore = "full: needs PyTorch and NVIDIA's driver"]
fn pytorch_still_imports_after_the_agent_has_chosen_a_libcupti() {
    let code = "gpu.init(); chosen = gpu.loaded_cuptis()\n\
        import torch; assert gpu.loaded_cuptis() == chosen; print(*chosen)";
    let job = Job::python_at(python::TORCH.python().unwrap(), code);
    let older = downloads::toolkit(RELEASES[2]).unwrap().libcupti;
    let folders = [downloads::driver_folder().unwrap(), older.parent().unwrap().into()];
    let job =
        on_the_real_driver(job).env("LD_LIBRARY_PATH", std::env::join_paths(folders).unwrap());
    let stdout = job.succeed().stdout;
    assert!(stdout.ends_with("site-packages/nvidia/cu13/lib/libcupti.so.13\n"), "{stdout}");
}
