//! Forks, threads and libraries: the job does what it would have done without the agent.

use std::fs;

use kerntape_tests::trace::Trace;
use kerntape_tests::{Job, Outcome, Recorded, library};
use xtask::release;

/// Runs the job with and without the agent, and returns the first.
#[track_caller]
fn unharmed(job: impl Fn() -> Job) -> Outcome {
    let (with, without) = (job().run(), job().without("LD_PRELOAD").run());
    assert!(!without.stdout.is_empty(), "{}", without.stderr);
    assert_eq!((with.status, &with.stdout), (without.status, &without.stdout), "{}", with.stderr);
    let is_own = |line: &&str| !line.starts_with("kerntape: wrote");
    assert!(with.stderr.lines().filter(is_own).eq(without.stderr.lines()), "{}", with.stderr);
    with
}

fn kernels_by_process(outcome: &Outcome) -> Vec<usize> {
    let traces = outcome.files(".json").into_iter().map(|file| Trace::read(&file));
    let mut counts: Vec<_> = traces.map(|trace| trace.count("kernel")).collect();
    counts.sort();
    counts
}

#[test]
fn forks_in_the_thick_of_recording_neither_hang_nor_leave_files() {
    // Spans and launches keep every thread of the agent busy, and each child makes spans too.
    let code = "import ctypes, subprocess; gpu.launch(); own = ctypes.CDLL(None)\n\
        mark = getattr(own, 'kerntape_step', lambda *_: None)\n\
        for work in (lambda: gpu.launch(50), lambda: mark(None, 0)): gpu.in_background(work)\n\
        def child(n):\n \
            if pid := os.fork(): return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])\n \
            signal.alarm(60); mark(None, 0)\n \
            os.execvp('sh', ['sh', '-c', 'exit 2']) if n % 3 == 2 else own.exit(n % 3)\n\
        print([child(n) for n in range(60)], subprocess.run(['sh', '-c', 'exit 7']).returncode)";
    let outcome = unharmed(|| Job::python(code).env("KERNTAPE_NO_JSON", "1"));
    // On a slow machine the steps' names fill a dictionary, which begins a segment.
    let processes = outcome.summary().as_array().unwrap().len();
    assert_eq!(
        (processes, outcome.files(""), outcome.messages().len()),
        (1, outcome.files(".tape"), 1)
    );
    assert!(Recorded::of(&outcome).process.complete);
}

#[test]
fn multiprocessing_works_with_each_way_of_starting() {
    for method in ["fork", "spawn", "forkserver"] {
        let code = format!(
            "import multiprocessing; context = multiprocessing.get_context('{method}')\n\
             task = 'import gpu; gpu.launch(3); gpu.await_tape() if \"LD_PRELOAD\" in gpu.os.environ else 0'\n\
             worker = context.Process(target=exec, args=[task]); worker.start(); worker.join()\n\
             gpu.launch(5)\n\
             pool = context.Pool(2); print(worker.exitcode, pool.map(abs, [-1, -2])); pool.close()"
        );
        let summary = unharmed(|| Job::python(&code)).summary();
        let mut kernels: Vec<_> =
            summary.as_array().unwrap().iter().map(|it| it["kernels"].as_u64()).collect();
        kernels.sort();
        assert_eq!(kernels, [Some(3), Some(5)], "{method}");
    }
}

#[test]
fn hundreds_of_short_lived_threads_lose_nothing() {
    let code = "gpu.launch(0)\n\
        for _ in range(600): t = gpu.threading.Thread(target=gpu.launch, args=[2]); t.start(); t.join()\n\
        print('done')";
    let outcome = unharmed(|| Job::python(code).with_ledger());
    let recorded = Recorded::of(&outcome);
    assert_eq!((recorded.kernels(), recorded.process.gaps.len()), (1200, 0));
    recorded.assert_accounts_for(&outcome.ledger());
}

#[test]
fn an_exit_from_a_second_thread_while_others_launch_accounts_for_every_record() {
    let code = "gpu.launch(0); print('bye', flush=True)\n\
        for _ in range(3): gpu.in_background(lambda: gpu.launch(20))\n\
        gpu.threading.Timer(0.3, gpu.ctypes.CDLL(None).exit, [3]).start(); time.sleep(100)";
    let outcome = unharmed(|| Job::python(code).with_ledger());
    let recorded = Recorded::of(&outcome);
    assert!(
        recorded.process.complete && recorded.process.gaps.is_empty(),
        "{:?}",
        recorded.process
    );
    recorded.assert_accounts_for(&outcome.ledger());
}

#[test]
fn the_jobs_own_signal_handlers_get_their_signals_on_its_own_thread() {
    let code = "gpu.launch(5); signal.signal(signal.SIGTERM, lambda *_: sys.exit(4))\n\
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])\n\
        print(signal.pthread_sigmask(signal.SIG_BLOCK, []), flush=True)\n\
        os.kill(os.getpid(), signal.SIGTERM); time.sleep(100)";
    let outcome = unharmed(|| Job::python(code));
    assert_eq!((outcome.status.code(), kernels_by_process(&outcome)), (Some(4), vec![5]));
}

#[test]
fn closing_the_agent_cupti_and_the_driver_unloads_none_of_them() {
    let agent = release::artifact("libkerntape.so").unwrap();
    let code = "import _ctypes\n\
        handles = [_ctypes.dlopen(name) for name in (sys.argv[1], 'libcuda.so.1', 'libcupti.so.13')]\n\
        gpu.launch(2); os.chdir('/')\n\
        for handle in handles: _ctypes.dlclose(handle)\n\
        gpu.await_tape(); gpu.launch(3)";
    let job = || Job::python(code).args([&agent]);
    for job in [job(), job().without("LD_PRELOAD").env("CUDA_INJECTION64_PATH", &agent)] {
        assert_eq!(kernels_by_process(&job.succeed()), [5]);
    }
}

#[test]
fn a_second_copy_of_the_agent_stays_out_of_the_way() {
    let agent = release::artifact("libkerntape.so").unwrap();
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join("libkerntape.so");
    fs::copy(&agent, &copy).unwrap();
    let code = "import ctypes; gpu.launch(2); ctypes.CDLL(sys.argv[1]); gpu.launch(3)\n\
        assert ctypes.CDLL('libcupti.so.13').cuptiSubscribe(ctypes.byref(ctypes.c_void_p()), 0, 0) == 0";
    for preloaded in [vec![&agent], vec![&agent, &agent], vec![&agent, &copy], vec![&copy, &agent]]
    {
        let preloaded = std::env::join_paths(preloaded).unwrap();
        let outcome = Job::python(code).args([&copy]).env("LD_PRELOAD", preloaded).succeed();
        assert_eq!(kernels_by_process(&outcome), [5]);
        assert_eq!(outcome.messages().len(), 2, "{}", outcome.stderr);
    }
}

#[test]
fn cuda_started_by_a_librarys_constructor_is_recorded_from_the_first_launch() {
    let job = || Job::python("gpu.ctypes.CDLL(sys.argv[1]); gpu.launch(5); print('done')");
    let recorded = Recorded::of(&unharmed(|| job().args([library("early")])));
    assert_eq!((recorded.kernels(), recorded.process.gaps.len()), (5, 0));
}
