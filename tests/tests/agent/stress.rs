//! Seeded mixes of every fault, in jobs of every manner.

use std::os::unix::process::ExitStatusExt;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Mutex;
use std::thread;

use fastrand::Rng;
use kerntape_tests::{Job, Recorded};
use xtask::cuda::RELEASES;

use crate::endings::DEATHS;
use crate::faults::CUPTI_CALLS;

/// The jobs mostly sleep.
const SIDE_BY_SIDE: usize = 6;

const STEPS: [&str; 9] = [
    "gpu.launch(300)",
    "gpu.launch(20); time.sleep(0.3)",
    "gpu.enqueue(40, 5_000_000)",
    "gpu.enqueue(1, 1_700_000_000); gpu.launch(2)",
    "os.chdir('/')",
    "os.waitpid(os.fork() or gpu.ctypes.CDLL(None).exit(0), 0)",
    "for t in [gpu.threading.Thread(target=gpu.launch, args=[3]) for _ in range(20)]: t.start(); t.join()",
    "gpu.in_background(lambda: (gpu.launch(5), time.sleep(0.005)))",
    "time.sleep(0.6)",
];
const HAND_OVER: &str = "gpu.ctypes.CDLL(None).cuptiSetThreadIdType(0)";
const EXITS: [&str; 2] = [
    "sys.exit(0)",
    "gpu.threading.Thread(target=gpu.ctypes.CDLL(None).exit, args=[0]).start(); time.sleep(100)",
];

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn add_fault(job: Job, random: &mut Rng) -> Job {
    let call = pick(random, &CUPTI_CALLS);
    let (first, small) = (random.u32(1..6), random.u32(2..200).to_string());
    match random.u8(..10) {
        0 => job.env("CUDA_SIM_DROP_EVERY", small),
        1 => job.env("CUDA_SIM_ZERO_TIMESTAMPS_EVERY", small),
        2 => job.env("CUDA_SIM_UNKNOWN_KIND_EVERY", random.u32(50..900).to_string()),
        3 => job.env("CUDA_SIM_FIRST_CORRELATION", random.u32(u32::MAX - 300..).to_string()),
        4 => job.env("CUDA_SIM_FORCED_FLUSH", "stop-walk"),
        5 => job.env("CUDA_SIM_FAIL", format!("{call}=999@{first}-{}", first + random.u32(..9))),
        6 => job.env("CUDA_SIM_STALL", format!("{call}={}@{first}-{first}", random.u32(..4000))),
        7 => {
            let thread =
                pick(random, &["job", "kerntape-start", "kerntape-flush", "kerntape-pipe"]);
            job.with_fault("FAULT_PANIC", &format!("{thread} {}", random.u32(1..60)))
        }
        8 => {
            let fault = pick(random, &[0, libc::ENOSPC, libc::EDQUOT, -700]);
            job.with_fault("FAULT_WRITE", &format!("{fault} {first} {}", first + random.u32(..3)))
        }
        _ => job.env("CUDA_SIM_RUNTIME_API", "1"),
    }
}

/// Returns whether the job left a tape.
fn round(seed: u64, plan: &mut String) -> bool {
    let random = &mut Rng::with_seed(seed);
    let mut code = vec!["gpu.launch(10)"];
    code.extend((0..random.u8(1..6)).map(|_| pick(random, &STEPS)));
    if random.u8(..8) == 0 {
        code.insert(random.usize(1..code.len()), HAND_OVER);
    }
    let (ending, signal) =
        if random.bool() { pick(random, &DEATHS) } else { (pick(random, &EXITS), None) };
    code.extend(["print('done', flush=True)", ending]);
    let job = Job::python(&code.join("\n")).cupti(pick(random, &RELEASES)).with_ledger();
    // The ledger has no host events, which a failing disk would add to the losses.
    let job = job.env("KERNTAPE_HANG_TIMEOUT", "1s").env("KERNTAPE_TRACE", "cuda,memory");
    let job = (0..random.u8(..4)).fold(job, |job, _| add_fault(job, random));
    plan.push_str(&format!("{seed}: {:?}", job.command));
    let outcome = job.run();

    let status = (outcome.status.signal(), outcome.status.code().unwrap_or(0));
    assert_eq!((status, outcome.stdout.as_str()), ((signal, 0), "done\n"), "{}", outcome.stderr);
    assert_eq!(outcome.stderr.lines().count(), outcome.messages().len(), "{}", outcome.stderr);
    let Ok(recorded) = Recorded::try_of(&outcome) else {
        assert!(!EXITS.contains(&ending) || !outcome.messages().is_empty(), "no tape, and no word");
        return false;
    };
    assert!(EXITS.contains(&ending) || !recorded.process.complete);
    recorded.assert_accounts_for(&outcome.ledger());
    true
}

pub fn run(seeds: impl Iterator<Item = u64> + Clone + Send) {
    let (rounds, seeds) = (seeds.clone().count(), Mutex::new(seeds));
    let outcomes = Mutex::new(Vec::new());
    let work = || {
        while let Some(seed) = { seeds.lock().unwrap().next() } {
            let mut plan = String::new();
            let outcome =
                panic::catch_unwind(AssertUnwindSafe(|| round(seed, &mut plan))).map_err(|_| plan);
            outcomes.lock().unwrap().push(outcome);
        }
    };
    thread::scope(|scope| (0..SIDE_BY_SIDE).for_each(|_| _ = scope.spawn(work)));
    let outcomes = outcomes.into_inner().unwrap();
    let failed: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).collect();
    assert!(failed.is_empty(), "these seeds failed: {failed:#?}");
    let tapes = outcomes.iter().filter(|outcome| **outcome == Ok(true)).count();
    println!("{tapes} of {rounds} rounds left a tape, and each was checked against its ledger");
    assert!(tapes > rounds / 2);
}

#[test]
fn mixed_faults_harm_no_job_and_lose_nothing_unmarked() {
    // In 1234 the exit panics, and in 1513 CUPTI refuses to stop while another thread launches.
    run((0..40).chain([1234, 1513]));
}
