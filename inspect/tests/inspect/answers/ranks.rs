//! Jobs of several ranks, whose hosts' clocks disagree.

use kerntape_inspect::analysis::{Input, Scope, clock_offsets};
use kerntape_inspect::summary::{FindingKind, Summary};
use proptest::prelude::*;
use serde_json::json;
use trace_model::{Detail, Kernel, SpanKind};

use super::ask::{figure, kinds, row, stats};
use super::played::Played;
use super::script::{ALL_REDUCE, CALL_NS, MS, Script, US, jitter};
use crate::common::seeded;

const TRANSFER_NS: u64 = 200 * US;

/// Each step has two rounds of compute, each followed by an all-reduce.
fn job(ranks: u64, steps: u64, compute_ns: impl Fn(u64, u64) -> u64) -> Vec<Script> {
    let mut scripts = Vec::from_iter((0..ranks).map(|_| Script::new()));
    for round in 0..2 * steps {
        for (script, rank) in scripts.iter_mut().zip(0..) {
            (script.info.rank, script.info.world_size) = (Some(rank as u32), Some(ranks as u32));
            script.kernel("gemm", compute_ns(rank, round));
            script.call("cudaLaunchKernel", CALL_NS);
        }
        let end = scripts.iter().map(Script::stream_free).max().unwrap() + TRANSFER_NS;
        for script in &mut scripts {
            let args = r#"{"Collective name":"allreduce","In msg nelems":500000,"dtype":"Float"}"#;
            script.work(
                ALL_REDUCE,
                Detail::Kernel(Kernel::default()),
                Some(args),
                end - script.stream_free(),
            );
            if round % 2 == 1 {
                script.sync();
                let start =
                    script.events.spans.last().map_or(script.info.start_ns, |step| step.end);
                script.span(SpanKind::ProfileStep, &format!("ProfilerStep#{}", round / 2), |_| ());
                script.events.spans.last_mut().unwrap().start = start;
            }
        }
    }
    scripts
}

fn ahead_ns(seed: u64, rank: u64) -> i64 {
    (jitter(seed ^ rank << 40, 200_000 * MS) as i64) - 100_000 * MS as i64
}

fn on_own_clocks(mut scripts: Vec<Script>, seed: u64, most_drift_ppm: u64) -> Vec<Played> {
    let shifted = scripts.iter_mut().zip(0..).map(|(script, rank)| {
        script.shift_clock(ahead_ns(seed, rank), jitter(seed + rank, most_drift_ppm + 1));
        script.in_windows(5)
    });
    shifted.collect()
}

fn stragglers(played: &[Played]) -> Vec<u32> {
    let summary = Summary::within(Input::open(played), &Scope::default()).unwrap();
    let named = summary.findings.iter().filter(|it| it.kind == FindingKind::Straggler);
    named.map(|finding| finding.rank.unwrap()).collect()
}

/// About 5 ms, give or take 5%.
fn noisy(seed: u64, rank: u64, round: u64) -> u64 {
    4750 * US + jitter(seed ^ (rank << 20 | round) << 20, 500 * US)
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn a_planted_straggler_is_found_and_no_other(
        seed in 0..1_u64 << 20,
        ranks in 2..12_u64,
        steps in 12..40_u64,
        has_marks: bool,
        is_planted: bool,
    ) {
        let slow = is_planted.then_some(seed % ranks);
        let late = (seed / 7) % ranks;
        let mut scripts = job(ranks, steps, |rank, round| {
            noisy(seed, rank, round) + u64::from(slow == Some(rank)) * 750 * US + u64::from((rank, round) == (late, 0)) * 3000 * MS
        });
        for (script, rank) in scripts.iter_mut().zip(0..) {
            script.events.spans.retain(|_| has_marks);
            // Recording began later on some ranks.
            let from = script.events.device[4 * jitter(seed + rank, 3) as usize].start - 2 * CALL_NS;
            script.events.retain(|start, _| start >= from);
        }
        let found = stragglers(&on_own_clocks(scripts, seed, 50));
        prop_assert_eq!(found, Vec::from_iter(slow.map(|rank| rank as u32)));
    }
}

#[test]
fn ranks_that_take_turns_at_being_slow_are_no_stragglers() {
    let scripts =
        job(4, 40, |rank, round| noisy(1, rank, round) + u64::from(round / 2 % 4 == rank) * 3 * MS);
    assert_eq!(stragglers(&on_own_clocks(scripts, 1, 50)), [0; 0]);
}

#[test]
fn one_step_shows_who_was_waited_for_but_not_who_is_slow() {
    let played = on_own_clocks(job(4, 1, |rank, _| if rank == 2 { 9 * MS } else { 5 * MS }), 3, 0);
    let summary = Summary::within(Input::open(&played), &Scope::default()).unwrap();
    assert_eq!(
        (kinds(&summary), summary.findings[0].rank),
        (vec![FindingKind::WaitedFor], Some(2))
    );
    assert!(summary.findings[0].message.contains("one step cannot show a slow rank"));
}

#[test]
fn waiting_transfer_bandwidth_and_clocks_are_exact() {
    let played = on_own_clocks(
        job(4, 10, |rank, round| noisy(5, 0, round) + u64::from(rank == 1) * MS),
        5,
        0,
    );
    let ask = |question| stats(Input::open(&played), question, &Scope::default());
    let comms = ask("comms rank name");
    let all_reduce = json!({"name": "all_reduce", "transfer_ns": 20 * TRANSFER_NS, "bytes": 40_000_000,
                            "gb_per_s": 10.0, "bus_gb_per_s": 15.0, "rank": 3, "waiting_ns": 20 * MS});
    row(&comms, all_reduce);
    row(&comms, json!({"rank": 1, "waiting_ns": 0}));
    row(
        &ask("ranks"),
        json!({"rank": 1, "came_last": 20, "waited_for_ns": 20 * MS, "straggles_ns": 2 * MS}),
    );
    let expected = Vec::from_iter((0..4).map(|rank| Some(ahead_ns(5, rank) - ahead_ns(5, 0))));
    assert_eq!(clock_offsets(Input::open(&played)).unwrap(), expected);
}

#[test]
fn nccls_ranges_give_the_operation_group_and_size() {
    let rank = |rank: u32| {
        let mut script = Script::of_turns(6, |script, sequence| {
            script.range("ncclGroupEnd", |it| it.kernel("ncclDevKernel_Generic", MS));
            script.fields(json!({"collective": "AllGather", "bytes": 1000, "communicator": "0x1f", "sequence": sequence}));
        });
        script.info.rank = Some(rank);
        script
            .info
            .communicators
            .insert("0x1f".into(), trace_model::Communicator { rank, size: 2, more_ranks: 0 });
        script.in_windows(4)
    };
    let rows = stats(Input::open(&[rank(0), rank(1)]), "comms", &Scope::default());
    let found = row(&rows, json!({"name": "all_gather", "group": "0x1f", "matched": 12}));
    assert_eq!(figure(&found["bytes"]), 12.0 * 2000.0);
}
