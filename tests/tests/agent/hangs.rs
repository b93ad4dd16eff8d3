//! A GPU that makes no progress.

use kerntape_tests::{Job, Recorded};
use trace_model::GapCause;
use xtask::cuda::RELEASES;
use xtask::release;

/// `pending()` is how many unfinished kernels another process can see on the tape.
fn job(code: &str) -> Job {
    let start = "import json, subprocess\n\
        def pending():\n \
            summary = subprocess.run([sys.argv[1], 'summary', '--json', 'out'], capture_output=True)\n \
            time.sleep(0.2)\n \
            return summary.stdout and json.loads(summary.stdout)['processes'][0]['unfinished_count']";
    Job::python(&format!("{start}\n{code}")).args([release::artifact("kerntape").unwrap()])
}

fn impatient(code: &str) -> Job {
    job(code).env("KERNTAPE_HANG_TIMEOUT", "1s").with_ledger()
}

#[test]
fn by_default_a_hang_shows_what_finished_what_did_not_and_the_open_spans() {
    let code = "sys.path.append(sys.argv[2]); import kerntape; gpu.launch(0)\n\
        with kerntape.span('all_reduce'):\n \
            gpu.launch(10); gpu.enqueue(2, 10**12); gpu.await_that(pending); os.kill(os.getpid(), 9)";
    let outcome = job(code).args([xtask::paths::workspace().join("python")]).run();
    let recorded = Recorded::of(&outcome);
    assert_eq!((recorded.kernels(), recorded.unfinished()), (10, 2));
    outcome.kerntape("export out -o out/hang.json");
    let open: Vec<_> = outcome.trace().trace_events.into_iter().filter(|e| e.ph == "B").collect();
    assert!(open.iter().any(|event| event.name == "all_reduce"), "{open:?}");
}

#[test]
fn a_hang_is_seen_while_another_thread_polls_or_works() {
    let code = "gpu.launch(10); stream = gpu.new_stream(); gpu.enqueue(1, 10**12)\n\
        gpu.in_background(lambda: (gpu.call('cuCtxSetCurrent', gpu.context), \
            gpu.call('cuStreamSynchronize', stream), time.sleep(0.1)))\n\
        gpu.await_that(pending); time.sleep(1); os.kill(os.getpid(), 9)";
    // The oldest has one buffer for all threads.
    for release in [RELEASES[0], RELEASES[RELEASES.len() - 1]] {
        let recorded = Recorded::of(&impatient(code).cupti(release).run());
        assert_eq!((recorded.kernels(), recorded.unfinished()), (10, 1), "{release}");
    }
}

#[test]
fn a_job_that_was_only_waiting_is_recorded_on_and_the_lost_timings_are_counted() {
    let code = "gpu.launch(10); gpu.enqueue(1, 5 * 10**9); gpu.launch(2); gpu.launch(7)";
    let outcome = impatient(code).succeed();
    let recorded = Recorded::of(&outcome);
    assert_eq!((recorded.kernels(), recorded.unfinished()), (17, 0));
    assert_eq!(recorded.process.losses.no_timestamp, 3);
    recorded.assert_accounts_for(&outcome.ledger());
    assert!(outcome.trace().slices().all(|event| event.ph == "X"));
    assert_eq!(outcome.summary()[0]["unfinished_count"], 0);

    let outcome = impatient(code).env("CUDA_SIM_FORCED_FLUSH", "stop-walk").succeed();
    let recorded = Recorded::of(&outcome);
    assert!(recorded.kernels() == 17 && recorded.has_gap(GapCause::Unreadable));
    recorded.assert_accounts_for(&outcome.ledger());
}

#[test]
fn a_slow_gpu_that_is_never_idle_and_an_idle_job_are_left_alone() {
    let busy = "gpu.enqueue(10, 200_000_000)\n\
        for _ in range(15): gpu.enqueue(1, 200_000_000); time.sleep(0.2)\n\
        gpu.wait()";
    for (code, timeout) in [(busy, "3s"), ("gpu.launch(20); time.sleep(4); gpu.launch(5)", "1s")] {
        let recorded = Recorded::of(&job(code).env("KERNTAPE_HANG_TIMEOUT", timeout).succeed());
        assert_eq!((recorded.kernels(), &recorded.process.gaps[..]), (25, &[][..]));
    }
}
