//! Jobs of many ranks, with faults planted in them.

use std::fs;

use kerntape_tests::{Job, Outcome, library_with};
use serde_json::{Value, json};
use xtask::{downloads, paths, python, release};

const KINDS: [&str; 7] =
    ["none", "slow_rank", "slow_step", "absent", "mismatch", "killed", "stuck"];
const STEPS: u64 = 16;

/// Starts each rank with the variables of a launcher, and ends all once one has failed.
const LAUNCHER: &str = "import subprocess\n\
    start = lambda rank: subprocess.Popen([sys.executable, '-B', *sys.argv[1:]], env=dict(os.environ, RANK=str(rank), WORLD_SIZE='4'))\n\
    ranks = [start(rank) for rank in range(4)]\n\
    gpu.await_that(lambda: any(it.poll() == 1 for it in ranks)); [it.kill() for it in ranks]";

fn arguments(faults: Value, overlapping: bool, has_nccl: bool) -> [String; 2] {
    let nvtx = has_nccl.then(|| library_with("nvtx", &[downloads::nvtx_headers().unwrap()]));
    let plan = json!({"faults": faults, "overlapping": overlapping, "nvtx": nvtx, "steps": STEPS});
    [paths::workspace().join("tests/jobs/ranks.py").display().to_string(), plan.to_string()]
}

fn answer(outcome: &Outcome, command: &str) -> Value {
    serde_json::from_str(&outcome.kerntape(&format!("{command} --json out"))).unwrap()
}

#[track_caller]
fn assert_verdict(postmortem: &Value, kind: &str, suspects: Value) {
    let verdicts = &postmortem["verdicts"];
    let found = (&verdicts[0]["kind"], &verdicts[1], &postmortem["suspect_ranks"]);
    assert_eq!(found, (&json!(kind), &Value::Null, &suspects), "{postmortem:#}");
}

/// The seed picks the fault, its rank and its step, the groups, and whether the job is restarted.
pub fn assert_torchrun_names_the_fault(seed: u64) {
    let pick = |salt: u64, count: u64| {
        (seed + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15 ^ salt) >> 40 & (count - 1)
    };
    let (kind, rank, step) =
        (KINDS[seed as usize % KINDS.len()], pick(1 << 45, 8), 8 + pick(1 << 50, 4));
    let (overlapping, restarts) = (seed % 2 == 1, usize::from(seed.is_multiple_of(3)));
    let earlier = json!({"kind": "killed", "rank": (rank + 3) % 8, "step": 5});
    let faults = &[earlier, json!({"kind": kind, "rank": rank, "step": step})][1 - restarts..];
    let torchrun = format!(
        "-m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 8 --max-restarts {restarts}"
    );
    let outcome = Job::program("kerntape", "run --on-slow-step 10x --no-json --")
        .env("KERNTAPE_HANG_TIMEOUT", if kind == "slow_step" { "20s" } else { "1s" })
        .without("LD_PRELOAD")
        .beside_pytorch()
        .env("PYTHONDONTWRITEBYTECODE", "1")
        .args([python::TORCH.python().unwrap()])
        .args(torchrun.split(' '))
        .args(arguments(json!(faults), overlapping, true))
        .run();
    println!("seed {seed}: {faults:?}\n{}", outcome.stderr);

    let (summary, postmortem) = (answer(&outcome, "summary"), answer(&outcome, "postmortem"));
    let ranks =
        summary["processes"].as_array().unwrap().iter().map(|it| it["rank"].as_u64().unwrap());
    assert!(ranks.eq(0..8) && outcome.files(".tape").len() == 8 * faults.len());
    let findings = summary["findings"].as_array().unwrap().iter();
    let stragglers =
        Vec::from_iter(findings.filter(|it| it["kind"] == "straggler").map(|it| &it["rank"]));
    assert_eq!(
        stragglers,
        Vec::from_iter((kind == "slow_rank").then_some(&json!(rank))),
        "{summary:#}"
    );
    let saved = fs::read_dir(outcome.folder()).unwrap().flatten().filter(|it| it.path().is_dir());
    let saved = Vec::from_iter(saved.map(|it| it.file_name().into_string().unwrap()));
    assert_eq!(saved, Vec::from_iter((kind == "slow_step").then(|| format!("slow-step-{step}"))));
    if kind == "slow_step" {
        let steps = outcome.kerntape(&format!(
            "stats kernels --by rank,step --name gemm --top 1 --json out/{}",
            saved[0]
        ));
        let slowest = &serde_json::from_str::<Value>(&steps).unwrap()["rows"][0];
        assert_eq!((&slowest["rank"], &slowest["step"]), (&json!(rank), &json!(step)));
    }

    let verdicts = [
        ("absent", "never_entered"),
        ("mismatch", "mismatch"),
        ("killed", "died"),
        ("stuck", "stuck_in_kernel"),
    ];
    match verdicts.into_iter().find(|it| it.0 == kind) {
        None => assert_verdict(&postmortem, "ended_normally", json!([])),
        Some((_, verdict)) => {
            assert_verdict(&postmortem, verdict, json!([rank]));
            assert_eq!(postmortem["verdicts"][0]["step"], step);
            let text = outcome.kerntape("postmortem out");
            assert!(text.lines().filter(|line| line.starts_with("- ")).count() < 8, "{text}");
            println!("{text}");
        }
    }
    if restarts > 0 {
        let postmortem = answer(&outcome, "postmortem --attempt 0");
        assert_verdict(&postmortem, "died", json!([(rank + 3) % 8]));
        assert_eq!(postmortem["verdicts"][0]["step"], 5);
    }
}

#[test]
#[ignore = "full: needs PyTorch"]
fn under_torchrun_each_planted_fault_is_named_and_nothing_else() {
    (0..KINDS.len() as u64).for_each(assert_torchrun_names_the_fault);
}

fn without_nccl(kind: &str) -> Job {
    let faults = json!([{"kind": kind, "rank": 2, "step": 4}]);
    Job::python(LAUNCHER).args(arguments(faults, false, false)).env("KERNTAPE_HANG_TIMEOUT", "1s")
}

#[test]
fn kernels_alone_tell_the_causes_of_a_hang_apart() {
    let causes = [
        ("absent", "never_entered"),
        ("killed", "died"),
        ("stuck", "stuck_in_kernel"),
        ("mismatch", "mismatch"),
    ];
    for (kind, verdict) in causes {
        let outcome = without_nccl(kind).succeed();
        let postmortem = answer(&outcome, "postmortem");
        assert_verdict(&postmortem, verdict, json!([2]));
        assert_eq!(
            postmortem["processes"][0]["unfinished"][0]["name"],
            "ncclDevKernel_AllReduce_spin"
        );
        outcome
            .files(".tape")
            .iter()
            .filter(|it| it.to_string_lossy().contains("rank2-"))
            .for_each(|it| fs::remove_file(it).unwrap());
        assert_verdict(&answer(&outcome, "postmortem"), "no_tape", json!([2]));
    }
}

#[test]
fn no_one_is_blamed_without_evidence() {
    for (variable, value) in [("KERNTAPE_RANKS", "0-1,3"), ("KERNTAPE_HANG_TIMEOUT", "off")] {
        let outcome = without_nccl("absent").env(variable, value).succeed();
        assert_verdict(&answer(&outcome, "postmortem"), "no_evidence", json!([]));
    }
}

#[test]
fn run_notes_how_its_own_child_died() {
    let job = Job::python("gpu.launch(); gpu.await_tape(); os.kill(os.getpid(), 9)");
    let mut run = Job::new(release::artifact("kerntape").unwrap())
        .without("LD_PRELOAD")
        .args(["run", "--", "python3"]);
    run = run.args(job.command.get_args()).env("PYTHONPATH", paths::workspace().join("tests/jobs"));
    let process = &answer(&run.run(), "postmortem")["processes"][0];
    assert_eq!(
        (&process["ending"], &process["complete"]),
        (&json!("signal: 9 (SIGKILL)"), &json!(false))
    );
}

/// Runs `code` in a process for each rank, and all end after 4 s. `call` enters a collective that
/// lasts so many seconds, on the GPU that `use` has chosen.
fn scripted(ranks: &[u32], code: &str) -> Value {
    let code = format!(
        "import ctypes, threading; nvtx = ctypes.CDLL(sys.argv[1]); ranks = {ranks:?}\n\
        me = next((n for n in range(1, len(ranks)) if not os.fork()), 0)\n\
        os.environ.update(RANK=str(ranks[me]), WORLD_SIZE=str(len(set(ranks)))); gpu.start(); gpu.launch()\n\
        def use(device): gpu.call('cuDevicePrimaryCtxRetain', ctypes.byref(gpu.context), device); gpu.call('cuCtxSetCurrent', gpu.context)\n\
        def join(id, size, rank): nvtx.join_communicator(ctypes.c_uint64(id), size, rank)\n\
        def call(id, seconds=1000):\n \
            gpu.use_kernel('ncclDevKernel_spin'); launch = lambda: gpu.enqueue(1, int(seconds * 1e9))\n \
            nvtx.collective(b'ncclAllReduce', ctypes.c_uint64(id), ctypes.CFUNCTYPE(None)(launch))\n\
        {code}\n\
        time.sleep(4); os._exit(0)"
    );
    let job =
        Job::python(&code).args([library_with("nvtx", &[downloads::nvtx_headers().unwrap()])]);
    answer(
        &job.env("KERNTAPE_HANG_TIMEOUT", "1s").env("CUDA_SIM_DEVICES", "2").succeed(),
        "postmortem",
    )
}

#[test]
#[ignore = "full: needs NVIDIA's headers"]
fn ranks_that_wait_for_each_other_in_two_communicators_are_a_mismatch() {
    let code =
        "join(1, len(ranks), me); join(2, len(ranks), me); call(1, 0); call(2 if me == 1 else 1)";
    assert_verdict(&scripted(&[0, 1, 2], code), "mismatch", json!([1]));
    assert_verdict(&scripted(&[0, 1], code), "mismatch", json!([]));
}

#[test]
#[ignore = "full: needs NVIDIA's headers"]
fn a_collective_that_all_have_entered_is_no_ranks_fault() {
    assert_verdict(&scripted(&[0, 1], "join(1, 2, me); call(1)"), "stuck_in_collective", json!([]));
}

#[test]
#[ignore = "full: needs NVIDIA's headers"]
fn processes_that_share_a_rank_are_told_apart() {
    let postmortem =
        scripted(&[0, 0, 0, 0], "if me < 3: join(1, 3, me); call(1, 0)\nif me < 2: call(1)");
    assert_verdict(&postmortem, "never_entered", json!([0]));
    let mut processes = postmortem["processes"].as_array().unwrap().clone();
    processes.retain(|it| it["pid"] == postmortem["verdicts"][0]["suspects"][0]["pid"]);
    assert_eq!(
        (&processes[0]["unfinished_count"], &postmortem["verdicts"][0]["suspects"][1]),
        (&json!(0), &Value::Null)
    );
}

#[test]
#[ignore = "full: needs NVIDIA's headers"]
fn a_process_with_two_gpus_is_blamed_if_one_of_them_stays_away() {
    let code = "def work(device):\n \
            with lock: use(device); join(1, 4, 2 * me + device)\n \
            barrier.wait()\n \
            for seconds in [0, 0, 1000][:3 - ((me, device) == ABSENT)]:\n  \
                with lock: use(device); call(1, seconds)\n \
            time.sleep(9)\n\
        lock, barrier = threading.Lock(), threading.Barrier(2)\n\
        for device in (0, 1): threading.Thread(target=work, args=[device]).start()";
    let postmortem = scripted(&[0, 1], &code.replace("ABSENT", "(1, 1)"));
    assert_verdict(&postmortem, "never_entered", json!([1]));
    assert_eq!(postmortem["processes"][0]["unfinished"][1]["collective"]["sequence"], 2);
    assert_verdict(
        &scripted(&[0, 1], &code.replace("ABSENT", "None")),
        "stuck_in_collective",
        json!([]),
    );
}
