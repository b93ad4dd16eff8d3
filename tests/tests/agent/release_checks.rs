//! The slow checks, for `cargo xtask test --release-checks`.

use std::fs;
use std::process::Command;
use std::thread;
use std::time::Duration;

use kerntape_tests::{Job, Recorded, library};
use xtask::{downloads, paths, process, python, release, torch_layout};

use crate::long_runs::replay;
use crate::{host_sources, nvtx, pytorch, stress};

#[test]
#[ignore = "release: takes minutes"]
fn a_thousand_rounds_of_stress() {
    stress::run(1000..2000);
}

/// Resident KiB, threads, and descriptors in all of the threads' tables.
fn footprint(pid: u32) -> Option<[usize; 3]> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    let threads: Vec<_> = fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten().collect();
    let tables = threads.iter().flat_map(|thread| fs::read_dir(thread.path().join("fd")));
    Some([
        resident.trim_end_matches("kB").trim().parse().ok()?,
        threads.len(),
        tables.flatten().count(),
    ])
}

#[test]
#[ignore = "release: takes minutes"]
fn a_billion_records_leave_memory_threads_and_descriptors_flat() {
    const RECORDS: u64 = 1_000_000_000;
    let job =
        replay(500, RECORDS, "inf").env("KERNTAPE_KEEP", "64MiB").env("KERNTAPE_NO_JSON", "1");
    let mut job = job.env("KERNTAPE_TRACE", "cuda").time_limit(3600);
    let mut child = job.command.spawn().unwrap();
    let mut samples = Vec::new();
    while child.try_wait().unwrap().is_none() {
        thread::sleep(Duration::from_secs(1));
        samples.extend(footprint(child.id()));
    }
    assert!(child.wait().unwrap().success());

    // The backlog comes and goes with the machine's load, and a leak would raise the floor.
    let floor = |samples: &[[usize; 3]]| {
        [0, 1, 2].map(|figure| samples.iter().map(|sample| sample[figure]).min().unwrap())
    };
    let running = &samples[2..samples.len() - 2];
    let (early, late) = running.split_at(running.len() / 2);
    let (early, late) = (floor(early), floor(late));
    println!("KiB, threads and descriptors: {early:?} in the first half, {late:?} in the second");
    assert!(late[0] < early[0] + (8 << 10) && late[1..] == early[1..]);

    let tape = inspect::open(&[job.root().join("out")]).unwrap().processes.remove(0);
    let losses = tape.info().losses;
    println!("{losses:?}");
    // The agent's own call for the device's name can be in a buffer that is dropped.
    let counted = tape.totals().unwrap().events + losses.pipeline_behind;
    assert!((RECORDS..=RECORDS + 1).contains(&counted), "{counted}");
}

#[test]
#[ignore = "release: needs valgrind"]
fn valgrind_finds_no_fault_at_the_unsafe_edge() {
    let valgrind = || Job::new("valgrind").args(["--quiet", "--error-exitcode=99"]);
    let options = "--all --threads 3 --launches 300 --graph-replays 3 --ending hang --hang-ms 5000";
    let job = valgrind().args([release::artifact("known-work").unwrap()]).args(options.split(' '));
    let recorded = Recorded::of(&job.env("KERNTAPE_HANG_TIMEOUT", "1s").succeed());
    assert!(recorded.kernels() > 900 && recorded.process.resumed.events > 0);

    let job = valgrind().args([release::artifact("profile-cases").unwrap()]);
    job.without("KERNTAPE_OUTPUT").succeed();

    let python = Job::python("print(sys.executable)").succeed().stdout;
    let code = "import ctypes, gpu, sys; sys.path.append(sys.argv[2]); import kerntape\n\
        with kerntape.span('step'): gpu.launch(7)\n\
        client = ctypes.CDLL(sys.argv[1])\n\
        client.look_up(ctypes.c_void_p(ctypes.CDLL('libcupti.so.13')._handle))\n\
        assert client.start(1) == 0; gpu.launch(5); assert client.stop() == 5";
    // Python itself reads values that it has not set.
    let job = valgrind().args(["--undef-value-errors=no", python.trim(), "-B", "-c", code]);
    let job = job.args([library("client"), paths::workspace().join("python")]);
    let job =
        job.env("PYTHONPATH", paths::workspace().join("tests/jobs")).env("PYTHONMALLOC", "malloc");
    assert_eq!(Recorded::of(&job.succeed()).kernels(), 7);
}

#[test]
#[ignore = "release: takes minutes"]
fn no_launch_of_ten_million_falls_outside_its_range() {
    nvtx::assert_every_launch_is_in_its_range(10_000_000);
}

#[test]
#[ignore = "release: downloads every PyTorch's headers"]
fn each_pytorch_layout_is_what_its_headers_say() {
    for release in kerntape::sources::torch::releases::CHECKED {
        assert_eq!(torch_layout::line(release.0).unwrap(), format!("{release:?}"));
    }
}

#[test]
#[ignore = "release: downloads two more PyTorches"]
fn the_oldest_and_newest_pytorch_and_their_nccls_are_recorded() {
    for environment in python::OTHER_TORCHES {
        let python = environment.python().unwrap();
        let collectives = nvtx::collectives_at(&python, "all_reduce(10)");
        assert_eq!(
            (&collectives[0]["collective"], &collectives[0]["bytes"]),
            (&"AllReduce".into(), &40.into())
        );
        for model in ["transformer", "resnet"] {
            pytorch::assert_like_torch_profiler(&python, model);
        }
    }
}

#[test]
#[ignore = "release: downloads five Pythons"]
fn each_python_layout_is_what_its_headers_say_and_gives_lines() {
    for release @ (minor, _) in kerntape::sources::python::layouts::CHECKED {
        let (root, folder) =
            (downloads::python_folder(*minor).unwrap(), tempfile::tempdir().unwrap());
        let (mut cc, program) = (Command::new("cc"), folder.path().join("layout"));
        cc.arg("-I").arg(root.join(format!("include/python3.{minor}"))).arg("-o").arg(&program);
        process::run(cc.arg(paths::workspace().join("tests/jobs/python_layout.c"))).unwrap();
        let printed = String::from_utf8(Command::new(program).output().unwrap().stdout).unwrap();
        assert_eq!(printed.trim().replace('&', ""), format!("{release:?}"));
        host_sources::assert_lines_and_collections(root.join("bin/python3"));
    }
}

#[test]
#[ignore = "release: takes minutes"]
fn under_torchrun_faults_are_named_for_many_seeds() {
    (7..35).for_each(crate::ranks::assert_torchrun_names_the_fault);
}
