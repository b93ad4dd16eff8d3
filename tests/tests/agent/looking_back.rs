//! What a long run keeps: its totals, its last minutes and its slow steps.

use std::collections::BTreeMap;
use std::fs;

use kerntape_tests::{Job, Outcome, Recorded};
use serde_json::{Value, json};

use crate::windows::{rows, with_ranges};

/// Shapes that never repeat fill a tape quickly.
const BULKY: &str = "import random; random.seed(1); gpu.start()\n\
    def step():\n \
        for name in ('a_spin', 'b_spin'):\n  \
            gpu.use_kernel(name)\n  \
            for _ in range(100): gpu.enqueue(1, random.randrange(1, 999), random.randrange(1, 2**30))\n \
        gpu.wait()";

fn tape_bytes(outcome: &Outcome) -> u64 {
    outcome.files(".tape").iter().map(|file| file.metadata().unwrap().len()).sum()
}

fn saved(outcome: &Outcome) -> Vec<String> {
    let folders = fs::read_dir(outcome.folder()).unwrap().flatten().filter(|it| it.path().is_dir());
    folders.map(|it| it.file_name().into_string().unwrap()).collect()
}

#[test]
fn ten_times_keep_stays_within_it_and_the_totals_are_the_ledgers() {
    const STEPS: u64 = 3000;
    let job = Job::python(&format!("{BULKY}\nfor _ in range({STEPS}): step()")).with_ledger();
    let outcome = job.env("KERNTAPE_KEEP", "1MiB").env("KERNTAPE_NO_JSON", "1").succeed();
    let (process, kept) = (&outcome.summary()[0], Recorded::of(&outcome).kernels() as u64);
    assert!(tape_bytes(&outcome) <= 1 << 20 && 10 * kept < 200 * STEPS, "{kept}");

    let mut expected = BTreeMap::<_, [u64; 3]>::new();
    for line in outcome.ledger().into_iter().filter(|line| line["kind"] == "kernel") {
        let length = line["end"].as_u64().unwrap() - line["start"].as_u64().unwrap();
        let [count, total, max] = expected.entry(line["name"].to_string()).or_default();
        (*count, *total, *max) = (*count + 1, *total + length, length.max(*max));
    }
    let figures = |row: &Value| {
        (
            row["name"].to_string(),
            ["count", "total_ns", "max_ns"].map(|key| row[key].as_u64().unwrap()),
        )
    };
    assert_eq!(BTreeMap::from_iter(rows(&outcome, "kernels out").iter().map(figures)), expected);
    assert_eq!(process["top_kernels"][0]["count"], 100 * STEPS);
    assert_eq!(process["whole_run"]["kinds"][0]["count"], STEPS);
    assert_eq!(rows(&outcome, "steps out").last().unwrap()["step"], STEPS - 1);
}

#[test]
fn keep_as_a_time_drops_what_is_older_and_a_killed_job_keeps_the_rest_and_its_totals() {
    let code = "for n in range(1, 51): gpu.launch(1, n); time.sleep(0.1)\n\
        time.sleep(3); os.kill(os.getpid(), 9)";
    let outcome = Job::python(code).env("KERNTAPE_KEEP", "2s").run();
    let starts = Vec::from_iter(
        Recorded::of(&outcome).events.iter().filter(|it| it.kind == "kernel").map(|it| it.start),
    );
    assert!(
        starts.len() < 50 && starts[starts.len() - 1] - starts[0] > 1_000_000_000,
        "{starts:?}"
    );
    assert_eq!(
        (&outcome.summary()[0]["kernels"], &rows(&outcome, "kernels out")[0]["count"]),
        (&json!(50), &json!(50))
    );
}

/// Requests come after idle times that are longer than any step. A prefill is 15 times a decode.
fn serve(stalled: &str, range: &str, end_of_range: &str) -> String {
    format!(
        "import itertools; gpu.start(); numbers = itertools.count()\n\
        def run(kind, seconds):\n \
            number = next(numbers); {range}; gpu.use_kernel(kind + '_spin'); gpu.enqueue(20, int(seconds * 1e9 / 20))\n \
            if number == {stalled}: time.sleep(2)\n \
            gpu.wait(); {end_of_range}\n\
        for tokens in (5, 9, 3, 7, 12, 4, 8, 6):\n \
            time.sleep(0.7); run('context', 0.6)\n \
            for _ in range(tokens): run('decode', 0.04)"
    )
}

fn assert_only_the_stall_is_saved(job: Job) {
    let outcome = job.env("KERNTAPE_ON_SLOW_STEP", "10x").succeed();
    let [folder] = &saved(&outcome)[..] else { panic!("{:?}", saved(&outcome)) };
    let steps = rows(&outcome, &format!("steps out/{folder}"));
    let slow = steps.iter().position(|row| row["time_ns"].as_u64() > Some(2_000_000_000)).unwrap();
    assert_eq!(format!("slow-step-{}", steps[slow]["step"]), *folder);
    assert!(slow >= 3 && steps.len() > slow + 2 && steps.len() < 62, "{steps:?}");
    assert!(outcome.stderr.contains(folder) && outcome.kerntape("summary out").contains(folder));
}

#[test]
fn a_decode_stall_is_caught_amid_prefills_and_idle_time() {
    assert_only_the_stall_is_saved(Job::python(&serve("35", "pass", "pass")));
}

#[test]
#[ignore = "full: needs NVIDIA's headers"]
fn so_it_is_in_a_server_with_ranges() {
    assert_only_the_stall_is_saved(with_ranges(&serve(
        "35",
        "nvtx.push(kind.encode())",
        "nvtx.pop()",
    )));
}

#[test]
#[ignore = "full: needs NVIDIA's headers"]
fn a_saved_step_outlives_keep_and_sigkill() {
    let code = "for n in range(130): step(n, 1.5 if n == 12 else 0.04, 'Optimizer.step#')\nos.kill(os.getpid(), 9)";
    let outcome =
        with_ranges(code).env("KERNTAPE_KEEP", "1s").env("KERNTAPE_ON_SLOW_STEP", "15").run();
    let numbers = |input| {
        Vec::from_iter(
            rows(&outcome, &format!("steps {input}"))
                .iter()
                .map(|row| row["step"].as_u64().unwrap()),
        )
    };
    assert!(
        numbers("out")[0] > 20 && (9..=14).all(|step| numbers("out/slow-step-12").contains(&step))
    );
}
