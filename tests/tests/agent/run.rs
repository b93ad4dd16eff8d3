//! `kerntape run`.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use kerntape_tests::Job;
use xtask::{paths, release};

fn run(flags: &str) -> Job {
    let job = Job::program("kerntape", &format!("run {flags}"));
    job.without("LD_PRELOAD").without("KERNTAPE_OUTPUT")
}

fn run_python(flags: &str, code: &str) -> Job {
    let code = format!("import gpu, os, signal, sys, time\n{code}");
    let job = run(&format!("-o out {flags} -- python3 -B -c")).args([code]);
    job.env("PYTHONPATH", paths::workspace().join("tests/jobs"))
}

#[test]
fn the_job_is_recorded_and_keeps_its_streams_and_status() {
    let mut job =
        run_python("", "gpu.launch(4); print(input()); sys.stderr.write('e\\n'); exit(7)");
    fs::write(job.root().join("input"), "typed\n").unwrap();
    job.command.stdin(fs::File::open(job.root().join("input")).unwrap());
    let outcome = job.run();
    assert_eq!((outcome.status.code(), outcome.stdout.as_str()), (Some(7), "typed\n"));
    assert!(outcome.stderr.starts_with("e\nkerntape: wrote "), "{}", outcome.stderr);
    assert_eq!((outcome.trace().count("kernel"), outcome.messages().len()), (4, 1));
}

#[test]
fn a_job_that_dies_gets_its_trace_and_its_signal_is_passed_on() {
    let code = "gpu.launch(4); gpu.await_tape(); os.kill(os.getpid(), signal.SIGKILL)";
    let outcome = run_python("", code).run();
    assert_eq!(outcome.status.signal(), Some(libc::SIGKILL));
    let trace = outcome.trace();
    assert_eq!((trace.count("kernel"), trace.kerntape["complete"].as_bool()), (4, Some(false)));

    assert!(run_python("--no-json", code).run().files(".json").is_empty());
}

#[test]
fn a_process_that_outlives_the_job_writes_its_own_trace() {
    let code = "read, write = os.pipe(); runner = os.getppid()\n\
        if os.fork(): os.read(read, 1); exit()\n\
        gpu.launch(4); gpu.await_tape(); os.write(write, b'.')\n\
        while os.path.exists(f'/proc/{runner}/exe'): time.sleep(0.01)\n\
        gpu.launch(4)";
    let outcome = run_python("", code).succeed();
    assert_eq!((outcome.trace().count("kernel"), outcome.messages().len()), (8, 1));
}

#[test]
fn signals_sent_to_the_command_reach_the_job() {
    for (signal, code) in
        [(libc::SIGTERM, Some(15)), (libc::SIGUSR1, Some(10)), (libc::SIGKILL, None)]
    {
        let mut job = run_python(
            "",
            "for s in signal.SIGTERM, signal.SIGUSR1: signal.signal(s, lambda s, _: exit(s))\n\
             print(flush=True); time.sleep(60); print('survived')",
        );
        let mut runner = job.command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let (mut stdout, mut text) = (BufReader::new(runner.stdout.take().unwrap()), String::new());
        stdout.read_line(&mut text).unwrap();
        // SAFETY: the call has no preconditions, and the process is our child.
        unsafe { libc::kill(runner.id() as i32, signal) };
        stdout.read_to_string(&mut text).unwrap();
        assert_eq!((runner.wait().unwrap().code(), text.as_str()), (code, "\n"));
    }
}

#[test]
fn flags_become_variables_and_beat_them() {
    let job =
        run("--keep 5GiB --no-json -o out printenv KERNTAPE_KEEP KERNTAPE_NO_JSON KERNTAPE_RANKS");
    let outcome = job.env("KERNTAPE_KEEP", "all").env("KERNTAPE_RANKS", "2").succeed();
    assert_eq!(outcome.stdout, "5GiB\n1\n2\n");
    assert_eq!(
        outcome.messages(),
        ["nothing was recorded. If the job used a GPU, ask `kerntape doctor` why"]
    );
}

#[test]
fn what_cannot_work_stops_the_command_before_the_job_starts() {
    for (job, part) in [
        (run("--keep lots echo ran"), "--keep"),
        (run("echo ran").env("KERNTAPE_RANKS", "x"), "KERNTAPE_RANKS"),
        (run("-o /dev/null/out echo ran"), "cannot write to /dev/null/out"),
        (run("echo ran").env("CUDA_INJECTION64_PATH", "/opt/other.so"), "another tool"),
    ] {
        let outcome = job.run();
        assert_eq!((outcome.status.code(), outcome.stdout.as_str()), (Some(2), ""));
        assert!(outcome.stderr.contains(part), "{}", outcome.stderr);
    }
    assert_eq!(run("./no-such-job").run().status.code(), Some(127));
}

#[test]
fn it_works_from_a_folder_with_a_space_in_its_name() {
    let tools = tempfile::Builder::new().prefix("my tools").tempdir_in(paths::target()).unwrap();
    for name in ["kerntape", "libkerntape.so"] {
        fs::hard_link(release::artifact(name).unwrap(), tools.path().join(name)).unwrap();
    }
    let run = || Job::new(tools.path().join("kerntape")).without("LD_PRELOAD").args(["run"]);
    let outcome = run().args([release::artifact("known-work").unwrap()]).succeed();
    assert_eq!((outcome.trace().count("kernel"), outcome.stderr.lines().count()), (10, 1));
    let library = tools.path().canonicalize().unwrap().join("libkerntape.so");
    assert_eq!(run().args(["--print-lib"]).succeed().stdout.trim(), library.to_str().unwrap());
}
