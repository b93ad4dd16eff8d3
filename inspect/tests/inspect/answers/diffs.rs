use kerntape_inspect::analysis::{Input, Scope};
use kerntape_inspect::diff::{Diff, Measure};
use serde_json::{Value, json};

use super::ask::row;
use super::script::{MS, Script, US, jitter};

fn diff(before: &Script, after: &Script) -> Diff {
    Diff::of(
        Input::open([&before.whole()]),
        Input::open([&after.in_windows(11)]),
        &Scope::default(),
    )
    .unwrap()
}

fn rows(diff: &Diff) -> Vec<Value> {
    serde_json::from_value(json!(diff.table)).unwrap()
}

fn run(steps: u64, kernel: &str, length_ns: impl Fn(u64) -> u64) -> Script {
    Script::of_steps(steps, |script, number| {
        script.range("block", |it| {
            it.operator("aten::mm", |it| it.kernel(kernel, length_ns(number)))
        });
        script.kernel("bias", MS);
        script.sync();
    })
}

fn fails(before: &Script, after: &Script) -> bool {
    !diff(before, after).failures(Measure::Step, 0.05).unwrap().is_empty()
}

#[test]
fn changes_are_per_step_whatever_the_length_or_the_demangler() {
    let before = run(5, "_ZN2nn4gemmILi4EEEvPf", |_| 2 * MS);
    let found = rows(&diff(&before, &run(40, "void nn::gemm<(int)4>(float *)", |_| 3 * MS)));
    assert_eq!(
        found[0],
        *row(
            &found,
            json!({"kind": "kernel", "before_ns": 2 * MS, "after_ns": 3 * MS, "after_count": 1.0})
        )
    );
    row(&found, json!({"name": "bias", "change_ns": 0}));
    row(&found, json!({"kind": "operator", "name": "aten::mm", "gpu_change_ns": MS}));
    row(&found, json!({"kind": "range", "name": "block", "gpu_change_ns": MS}));
}

#[test]
fn the_gate_tells_noise_from_change() {
    let noisy = |seed: u64, steps, least_ns, spread_ns| {
        run(steps, "gemm", |step| least_ns + jitter(seed << 10 | step, spread_ns))
    };
    // Medians of so few and such uneven steps often differ by over 5%.
    let alarms = (0..100).filter(|seed| {
        fails(&noisy(2 * seed, 9, 6 * MS, 6 * MS), &noisy(2 * seed + 1, 9, 6 * MS, 6 * MS))
    });
    assert!(alarms.count() <= 4);
    for seed in 0..10 {
        let steady = |seed, least_ns| noisy(seed, 30, least_ns, 400 * US);
        assert!(fails(&steady(seed, 9 * MS), &steady(seed + 50, 9800 * US)));
        assert!(!fails(&steady(seed, 9 * MS), &steady(seed + 50, 9200 * US)));
        assert!(!fails(&steady(seed, 9 * MS), &steady(seed + 50, 5 * MS)));
    }
}

#[test]
fn a_slow_warm_up_passes_and_a_single_slow_step_fails() {
    let usual = run(10, "gemm", |_| MS);
    assert!(!fails(&usual, &run(10, "gemm", |step| if step == 0 { 900 * MS } else { MS })));
    assert!(fails(&usual, &run(1, "gemm", |_| 2 * MS)));
}

#[test]
fn more_prefills_are_no_slowdown_but_slower_ones_are() {
    let server = |one_in: u64, prefill_ns: u64| {
        Script::of_steps(40, |script, number| {
            let (name, length) =
                if number % one_in == 1 { ("decode", MS) } else { ("prefill", prefill_ns) };
            script.range(name, |it| it.kernel("attention", length));
            script.sync();
        })
    };
    assert!(!fails(&server(2, 20 * MS), &server(8, 20 * MS)));
    let found = diff(&server(2, 20 * MS), &server(8, 25 * MS));
    let failures = found.failures(Measure::Step, 0.05).unwrap();
    assert_eq!(Vec::from_iter(failures.iter().map(|it| it.kind.as_deref())), [Some("prefill")]);
    row(&rows(&found), json!({"name": "attention", "before_ns": 20 * MS, "after_ns": 25 * MS}));
}

#[test]
fn a_gate_refuses_runs_without_steps() {
    let mut script = Script::new();
    script.kernel("gemm", MS);
    let found = diff(&script, &script);
    assert!(found.failures(Measure::Step, 0.05).unwrap_err().to_string().contains("--on kernels"));
    assert!(found.failures(Measure::Kernels, 0.05).unwrap().is_empty());
}
