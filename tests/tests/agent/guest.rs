//! Whatever goes wrong for the agent, the job goes on, after one line that has the fix.

use std::fs;

use kerntape_tests::{Job, Outcome};

#[track_caller]
pub fn assert_not_recording(outcome: &Outcome, part: &str) {
    let [message] = outcome.messages()[..] else { panic!("not one line: {}", outcome.stderr) };
    assert!(message.starts_with("not recording: ") && message.contains(part), "{message}");
    assert!(!outcome.folder().exists());
}

#[test]
fn a_cupti_that_refuses_switches_the_agent_off() {
    for (failure, part) in [
        ("cuptiSubscribe=39", "another profiler"),
        ("cuptiSubscribe=15", "nvidia-smi"),
        ("cuptiSubscribe=14", "driver is new enough"),
        ("cuptiGetCallbackName=999", "does not name"),
        ("cuptiActivityRegisterCallbacks=999", "cuptiActivityRegisterCallbacks"),
        ("cuptiActivityEnable=999@3", "cuptiActivityEnable"),
    ] {
        let outcome = Job::program("known-work", "").env("CUDA_SIM_FAIL", failure).succeed();
        assert_not_recording(&outcome, part);
    }
}

#[test]
fn another_tools_injection_is_left_alone() {
    let job = Job::new("bash").args(["-c", "printenv CUDA_INJECTION64_PATH; true"]);
    let outcome = job.env("CUDA_INJECTION64_PATH", "/opt/other.so").succeed();
    assert_eq!(outcome.stdout, "/opt/other.so\n");
    assert_not_recording(&outcome, "/opt/other.so");
}

#[test]
fn a_bad_option_costs_one_line_and_the_default_is_used() {
    let outcome = Job::program("known-work", "").env("KERNTAPE_KEEP", "lots\n\x1b[2J").succeed();
    assert!(outcome.messages()[0].starts_with("KERNTAPE_KEEP is"), "{}", outcome.stderr);
    assert_eq!((outcome.stderr.lines().count(), outcome.stderr.contains('\x1b')), (2, false));
    assert_eq!(outcome.trace().count("kernel"), 10);
}

#[test]
fn descriptors_that_the_job_closes_and_reuses_are_never_written_to() {
    let outcome = Job::python(
        "gpu.launch(5); gpu.await_tape(); os.closerange(0, 1024)\n\
         for _ in range(64): os.open('own', os.O_WRONLY | os.O_CREAT | os.O_APPEND)\n\
         gpu.launch(5)",
    )
    .succeed();
    assert_eq!(fs::read(outcome.root().join("own")).unwrap(), b"");
    assert_eq!(outcome.trace().count("kernel"), 10);
}

#[test]
fn a_job_that_starts_with_no_stderr_keeps_the_file_that_gets_its_number() {
    let job = Job::new("sh").args(["-c", "exec python3 -B -c \"$0\" 2>&-"]);
    let code = "import gpu, os; own = os.open('own', os.O_WRONLY | os.O_CREAT)\n\
        os.dup2(own, 2); gpu.launch(5)";
    let jobs = xtask::paths::workspace().join("tests/jobs");
    let outcome = job.args([code]).env("PYTHONPATH", jobs).succeed();
    assert_eq!(fs::read(outcome.root().join("own")).unwrap(), b"");
    assert_eq!(outcome.trace().count("kernel"), 5);
}

#[test]
fn a_stderr_that_nobody_reads_raises_no_signal() {
    let code = "signal.signal(signal.SIGPIPE, signal.SIG_DFL); gpu.launch()";
    let mut job = Job::python(code);
    job.command.stderr(std::io::pipe().unwrap().1);
    assert_eq!(job.succeed().trace().count("kernel"), 1);
}

#[test]
fn the_agent_catches_no_signal_and_its_threads_block_them() {
    let outcome = Job::python(
        "status = lambda task: dict(l.split(':\\t') for l in open(f'/proc/self/task/{task}/status'))\n\
         caught = lambda: int(status(os.getpid())['SigCgt'], 16) & 0x7fffffff\n\
         before = caught(); gpu.launch(); gpu.await_tape(); assert caught() == before\n\
         for s in map(status, os.listdir('/proc/self/task')):\n \
         if s['Name'].startswith('kerntape'): print(s['SigBlk'][-9:-1])",
    )
    .succeed();
    // All of the first 32 but SIGKILL, SIGSTOP and the C library's own.
    assert_eq!(outcome.stdout, "7ffbfeff\n".repeat(3));
}
