//! The tables and the tree, against figures that follow from a script.

use kerntape_inspect::analysis::{Filter, Input, Scope};
use kerntape_inspect::stats::TABLES;
use kerntape_inspect::tree::{self, Pruning};
use proptest::prelude::*;
use regex_lite::Regex;
use serde_json::{Value, json};
use trace_model::MemoryKind::{Device, Pageable, Pinned};
use trace_model::{MemoryEvent, MemoryEventKind};

use super::ask::{column, figure, row, stats};
use super::script::{ALL_REDUCE, CALL_NS, MS, Script, US};
use crate::common::seeded;

fn allocate(script: &mut Script, increase_bytes: i64, current_allocated: u64) {
    script.host(US);
    script.events.memory.push(MemoryEvent {
        time: script.now,
        thread: script.thread,
        kind: if increase_bytes > 0 { MemoryEventKind::Allocate } else { MemoryEventKind::Free },
        address: 0,
        increase_bytes,
        place: script.dictionary.name("GPU:0"),
        current_allocated,
        current_reserved: 0,
        peak_allocated: 0,
        peak_reserved: 0,
    });
    script.host(US);
}

/// In step n of 4, `gemm` takes n + 1 ms.
fn training() -> Script {
    Script::of_steps(4, |script, number| {
        script.range("prepare", |it| it.host(2 * MS));
        script.copy(Pinned, Device, 4_000_000, 200 * US);
        script.operator("aten::linear", |script| {
            allocate(script, 512, 512 * (number + 1));
            script.operator("aten::mm", |it| it.kernel("gemm", (number + 1) * MS));
            script.kernel("bias", 100 * US);
        });
        script.on_thread(2, |it| it.kernel(ALL_REDUCE, 300 * US));
        script.sync();
    })
}

#[test]
fn kernels_calls_and_copies() {
    let script = training();
    let kernels = script.stats("kernels");
    assert_eq!(column(&kernels, "name"), json!(["gemm", ALL_REDUCE, "bias"]));
    row(
        &kernels,
        json!({"count": 4, "total_ns": 10 * MS, "mean_ns": 2500 * US, "min_ns": MS, "median_ns": 2500 * US, "p99_ns": 4 * MS, "max_ns": 4 * MS}),
    );
    row(&script.stats("kernels parent"), json!({"parent": "aten::linear", "total_ns": 400 * US}));
    row(
        &script.stats("api"),
        json!({"name": "cudaLaunchKernel", "count": 12, "total_ns": 12 * CALL_NS}),
    );
    row(
        &script.stats("copies kind"),
        json!({"kind": "HtoD", "bytes": 16_000_000, "gb_per_s": 20.0}),
    );
}

#[test]
fn operators_ranges_and_memory() {
    let script = training();
    let linear = json!({"name": "aten::linear", "total_ns": 48 * US, "self_ns": 28 * US, "gpu_ns": 10_400 * US, "self_gpu_ns": 400 * US});
    row(&script.stats("ops"), linear);
    row(
        &script.stats("ranges"),
        json!({"name": "ProfilerStep", "count": 4, "gpu_ns": 11_200 * US}),
    );
    row(
        &script.stats("memory"),
        json!({"name": "aten::linear", "allocations": 4, "increase_bytes": 2048, "peak_bytes": 2048}),
    );
}

#[test]
fn launches_have_their_delay_and_the_depth_of_the_queue() {
    let mut script = Script::new();
    script.kernels("gemm", 4, MS);
    let expected = json!({"count": 4, "gpu_ns": 4 * MS, "delay_max_ns": 3 * (MS - CALL_NS), "long_delays": 3, "queue_max": 3});
    row(&script.stats("launches"), expected);
}

#[test]
fn each_gap_has_its_cause_and_span() {
    let mut script = Script::new();
    script.kernel("first", US);
    script.range("tokenize", |it| it.host(3 * MS));
    script.kernel("second", US);
    script.operator("aten::add", |it| it.host(50 * US));
    script.kernel("third", US);
    let rows = script.stats("idle gap cause name");
    assert_eq!(column(&rows, "total_ns"), json!([3004 * US, 54 * US]));
    row(&rows, json!({"start_ns": 6 * US, "cause": "host", "name": "tokenize"}));
    row(&rows, json!({"cause": "launch", "name": "aten::add"}));
}

#[test]
fn the_critical_path_leaves_out_what_ran_beside_it() {
    let script = Script::of_steps(3, |script, _| {
        script.host(MS);
        script.kernel("gemm", 4 * MS);
        script.on_stream(9, |it| it.kernel(ALL_REDUCE, 2 * MS));
        script.kernel(ALL_REDUCE, 3 * MS);
        script.sync();
    });
    let path = json!({"step": 1, "host_ns": MS + CALL_NS, "launch_ns": CALL_NS, "compute_ns": 4 * MS, "comm_ns": 3 * MS, "time_ns": 8010 * US});
    row(&script.stats("steps"), path);
}

#[test]
fn filters_pick_by_name_time_step_device_and_thread() {
    let mut script = training();
    script.device = 1;
    script.kernel("elsewhere", 7 * MS);
    let total_us = |filter| {
        let rows = script.stats_within("kernels", &Scope { filter, ..Scope::default() });
        rows.iter().map(|row| figure(&row["total_ns"])).sum::<f64>() / 1e3
    };
    let all = Filter::default;
    assert_eq!(total_us(Filter { name: Regex::new("^(gemm|bias)").ok(), ..all() }), 10_400.0);
    assert_eq!(total_us(Filter { offsets: Some(0..=4 * MS), ..all() }), 1400.0);
    assert_eq!(total_us(Filter { steps: vec![1..=1, 3..=9], ..all() }), 6800.0);
    assert_eq!(total_us(Filter { devices: vec![1..=1, 4..=5], ..all() }), 7000.0);
    assert_eq!(total_us(Filter { threads: vec![2..=2, 4..=5], ..all() }), 1200.0);
}

fn tree_of(input: Input, name: Option<&str>, pruning: Pruning) -> Vec<Value> {
    let filter = Filter { name: name.map(|name| Regex::new(name).unwrap()), ..Filter::default() };
    let table = tree::of(input, &Scope { filter, ..Scope::default() }, pruning).unwrap().table;
    serde_json::from_value(serde_json::to_value(table).unwrap()).unwrap()
}

#[test]
fn the_tree_merges_steps_and_can_be_pruned() {
    let played = training().in_windows(9);
    let ask = |name, pruning| tree_of(Input::open([&played]), name, pruning);
    let around = ask(Some("aten::mm"), Pruning::default());
    assert_eq!(
        column(&around, "name"),
        json!([
            "pid 100, thread 1",
            "ProfilerStep",
            "aten::linear",
            "aten::mm",
            "cudaLaunchKernel",
            "gemm"
        ])
    );
    row(&around, json!({"depth": 2, "count": 4, "cpu_ns": 48 * US, "gpu_ns": 10_400 * US}));
    let each =
        ask(Some("ProfilerStep"), Pruning { each_event: true, depth: Some(1), min_share: 0.0 });
    assert_eq!(column(&each[1..], "gpu_ns"), json!([1300 * US, 2300 * US, 3300 * US, 4300 * US]));
}

fn act(script: &mut Script, (action, size): (u8, u64)) {
    match action {
        0 => script.host(size * 20 * US),
        1 => script.operator("aten::mm", |it| it.kernels("gemm", 3, size * US)),
        2 => script.on_stream(9, |it| it.kernel(ALL_REDUCE, size * 5 * US)),
        3 => script.operator("aten::item", Script::sync),
        4 => script.copy(Pageable, Device, size, size * US),
        5 => script.range("get_batch", |it| it.host(size * 10 * US)),
        6 => {
            script.on_thread(2, |it| it.operator("MmBackward0", |it| it.kernel("grad", size * US)))
        }
        7 => script.range("block", |it| it.graph("node", 3, size * US)),
        _ => script.operator("aten::empty", |it| {
            allocate(it, 64, 64);
            it.call("cudaMalloc", size * US);
        }),
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn every_answer_is_the_same_however_it_is_windowed_and_adds_up(
        actions in proptest::collection::vec((0..9_u8, 1..200_u64), 1..25),
    ) {
        let script = Script::of_steps(4, |script, _| {
            script.kernel("first", US);
            actions.iter().for_each(|&action| act(script, action));
        });
        for table in TABLES {
            script.stats(table.name);
        }
        let [whole, windowed] = [script.whole(), script.in_windows(17)];
        let tree = |played| tree_of(Input::open([played]), None, Pruning::default());
        prop_assert_eq!(tree(&whole), tree(&windowed));

        let ask = |table| stats(Input::open([&whole]), table, &Scope::default());
        let device = script.summary().processes[0].devices[0].times;
        let gaps: f64 = ask("idle").iter().map(|row| figure(&row["total_ns"])).sum();
        prop_assert_eq!([gaps as u64, device.idle_ns], [device.span_ns - device.busy_ns; 2]);
        let steps = kerntape_inspect::analysis::steps(&whole, None).unwrap();
        let paths = Value::from_iter(steps.iter().map(|step| step.done_ns() - step.start_ns));
        prop_assert_eq!(column(&ask("steps"), "path_ns"), paths);
    }
}
