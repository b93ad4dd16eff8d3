//! The rules for steps, their kinds and their phases.

use kerntape_inspect::analysis::{self, Scope};
use kerntape_inspect::summary::StepTimes;
use regex_lite::Regex;
use serde_json::{Value, json};
use trace_model::chrome::Writer;

use super::ask::{column, kinds, row};
use super::script::{ALL_REDUCE, CALL_NS, MS, Script, US, jitter};

fn times(script: &Script) -> Vec<StepTimes> {
    script.summary().processes.remove(0).steps
}

#[track_caller]
fn assert_steps(script: &Script, found_by: &str, count: u64, kernels: u64) {
    let [steps] = &times(script)[..] else { panic!("{:?}", times(script)) };
    assert_eq!((&*steps.found_by, steps.count), (found_by, count));
    assert_eq!(column(&script.stats("steps"), "kernels"), json!(vec![kernels; count as usize]));
}

fn forward_and_backward(script: &mut Script, kernels: u64) {
    script.operator("aten::linear", |it| it.kernels("gemm", kernels, 100 * US));
    script.on_thread(2, |it| {
        it.operator("autograd::engine::evaluate_function: MmBackward0", |it| {
            it.kernels("gemm_grad", 2 * kernels, 100 * US)
        });
    });
}

fn update(script: &mut Script, optimizer: &str) {
    script.range(&format!("Optimizer.step#{optimizer}.step"), |it| it.kernel("update", 50 * US));
}

#[test]
fn marks_outrank_optimizers_and_own_the_autograd_threads_kernels() {
    let script = Script::of_steps(6, |script, _| {
        forward_and_backward(script, 10);
        update(script, "SGD");
    });
    assert_steps(&script, "the profiler's marks", 6, 31);
    // The GPU is several steps behind, and a step still costs what its own kernels do.
    assert_eq!(column(&script.stats("steps"), "time_ns"), json!(vec![3050 * US; 6]));
}

#[test]
fn work_from_before_the_recording_is_not_the_first_steps() {
    let mut script = Script::new();
    script.kernels("gemm", 20, MS);
    script.events.calls.clear();
    script.events.device.iter_mut().for_each(|kernel| kernel.correlation = Some(u32::MAX));
    for number in 0..3 {
        script.step(number, |it| {
            it.on_stream(9, |it| it.kernel("prefetch", US));
            it.kernels("gemm", 10, MS);
        });
    }
    assert_eq!(column(&script.stats("steps"), "time_ns"), json!(vec![10 * MS; 3]));
}

#[test]
fn a_step_holds_all_its_accumulated_batches_and_optimizers() {
    let accumulating = Script::of_turns(32, |script, turn| {
        script.range("micro batch", |it| forward_and_backward(it, 10));
        if turn % 4 == 3 {
            update(script, "AdamW");
        }
    });
    assert_steps(&accumulating, "cut at each optimizer step", 8, 121);
    let two = Script::of_turns(8, |script, _| {
        forward_and_backward(script, 10);
        update(script, "Muon");
        update(script, "AdamW");
    });
    assert_steps(&two, "cut at one optimizer step in 2", 8, 32);
    let adversarial = Script::of_turns(8, |script, _| {
        for kernels in [20, 8] {
            forward_and_backward(script, kernels);
            script.range("Optimizer.step#Wrapper.step", |it| update(it, "Adam"));
        }
    });
    assert_steps(&adversarial, "cut at one optimizer step in 2", 8, 86);
}

#[test]
fn steps_count_the_loops_turns_from_its_first_whole_one() {
    let mut script = Script::new();
    script.kernels("init", 50, 10 * US);
    let loop_start = script.now;
    for turn in 0..6 {
        script.range("enumerate(DataLoader)#Iter.__next__", |it| it.host(MS));
        forward_and_backward(&mut script, 10);
        script.kernels("make_state", if turn == 0 { 9 } else { 0 }, US);
        update(&mut script, "Adam");
        script.range("Optimizer.zero_grad#Adam.zero_grad", |it| it.host(US));
    }
    assert_eq!(column(&script.stats("steps"), "kernels"), json!([40, 31, 31, 31, 31, 31]));
    assert_eq!(analysis::steps(&script.whole(), None).unwrap()[0].start_ns, loop_start);

    let mut joined_late = Script::new();
    joined_late.kernels("gemm_grad", 5, US);
    for _ in 0..6 {
        update(&mut joined_late, "Adam");
        forward_and_backward(&mut joined_late, 10);
    }
    assert_steps(&joined_late, "cut at each optimizer step", 5, 31);
}

fn numbered_ranges() -> Script {
    let mut script = Script::new();
    script.range("epoch 0", |script| {
        for number in 100..106 {
            script.range(&format!("iteration {number}"), |script| {
                (0..4).for_each(|layer| {
                    script.range(&format!("layer {layer}"), |it| it.kernel("gemm", MS))
                });
            });
            script.sync();
        }
    });
    script
}

#[test]
fn the_outermost_range_that_repeats_is_a_step_unless_another_is_named() {
    let script = numbered_ranges();
    assert_steps(&script, "the repeating range `iteration #`", 6, 4);
    assert_eq!(column(&script.stats("steps"), "step"), json!([100, 101, 102, 103, 104, 105]));
    let scope = Scope { step: Regex::new("^layer").ok(), ..Scope::default() };
    assert_eq!(column(&script.stats_within("steps", &scope), "kernels"), json!(vec![1; 24]));
}

#[test]
fn ranges_that_take_turns_are_parts_of_one_step() {
    let script = Script::of_turns(6, |script, _| {
        script.range("advect", |it| it.kernels("advect", 2, MS));
        script.range("solve", |it| it.kernels("jacobi", 3, MS));
    });
    assert_steps(&script, "cut at each start of `advect`", 5, 5);
}

#[test]
fn with_no_spans_graph_launches_or_waits_make_the_cycle() {
    let graphs = Script::of_turns(12, |script, _| script.graph("gemm", 5, MS));
    assert_steps(&graphs, "cut at each graph launch", 11, 5);
    let solver = Script::of_turns(12, |script, _| {
        for kernel in ["flux", "advect", "reduce"] {
            script.kernel(kernel, MS);
            script.sync();
        }
    });
    assert_steps(&solver, "cut at one wait for the GPU in 3", 12, 3);
}

#[test]
fn a_long_start_up_does_not_pick_the_rule() {
    let mut script = Script::of_turns(1500, |script, _| {
        script.kernels("candidate", 100, US);
        script.sync();
    });
    for _ in 0..60 {
        forward_and_backward(&mut script, 100);
        update(&mut script, "SGD");
        script.sync();
    }
    let steps = analysis::steps(&script.in_windows(40), None).unwrap();
    assert_eq!(Vec::from_iter(steps.iter().map(|step| step.kernels))[..59], [301; 59]);
}

#[test]
fn a_short_last_step_counts_unless_it_is_empty() {
    let count = |last_step: fn(&mut Script)| {
        let mut script = Script::of_steps(2, |it, _| it.range("jit_f", |it| it.host(30 * MS)));
        script.step(2, last_step);
        times(&script)[0].count
    };
    assert_eq!(count(|it| it.host(MS)), 2);
    assert_eq!(
        count(|it| {
            it.host(US);
            it.range("jit_f", |it| it.host(MS))
        }),
        3
    );
}

#[test]
fn loading_weights_is_no_loop() {
    let mut script = Script::of_turns(20, |script, _| _ = script.call("cudaMemcpy", MS));
    script.kernels("conv", 40, MS);
    script.sync();
    assert_eq!(times(&script), []);
}

/// A prefill takes 40 ms and a decode 2 ms.
fn server(
    is_prefill: impl Fn(u64) -> bool,
    turn: impl Fn(&mut Script, u64, bool),
) -> Vec<(String, u64)> {
    let script = Script::of_turns(60, |script, number| turn(script, number, is_prefill(number)));
    let summary = script.summary();
    assert_eq!(kinds(&summary), [], "{:?}", summary.findings);
    let kind =
        |steps: &StepTimes| (steps.kind.as_deref().unwrap().to_owned(), steps.median_ns / MS);
    summary.processes[0].steps.iter().map(kind).collect()
}

#[test]
fn prefill_is_compared_with_prefill_however_a_server_shows_it() {
    let eager = |script: &mut Script, attention: &str, prefill: bool| {
        script.kernels("gemm", 2, 500 * US);
        script.kernels(attention, if prefill { 39 } else { 1 }, MS);
        script.sync();
    };
    let patterns: [fn(u64) -> bool; 2] =
        [|number| number % 9 == 0, |number| jitter(number, 3) == 0];
    let named =
        |prefill: &str, decode: &str| vec![(prefill.to_owned(), 40), (decode.to_owned(), 2)];
    let attention =
        |prefill| if prefill { "void flash_fwd<64>(Params)" } else { "paged_attention" };
    for is_prefill in patterns {
        let found = server(is_prefill, |script, number, prefill| {
            let name = format!("{} {number}", if prefill { "prefill" } else { "decode" });
            script.range(&name, |it| eager(it, "attention", prefill));
        });
        assert_eq!(found, named("prefill #", "decode #"));

        let found = server(is_prefill, |script, number, prefill| {
            script.step(number, |it| eager(it, attention(prefill), prefill))
        });
        assert_eq!(found, named("flash_fwd", "paged_attention"));

        let found = server(is_prefill, |script, _, prefill| {
            let name = format!("execute_context_{}(0)_generation_8(8)", u8::from(prefill));
            script.range(&name, |it| eager(it, "attention", prefill));
        });
        assert_eq!(found[0], ("execute_context_#(#)_generation_#(#) (prefill)".to_owned(), 40));

        let found = server(is_prefill, |script, _, prefill| {
            if prefill {
                eager(script, "attention", true)
            } else {
                script.graph("gemm", 4, 500 * US)
            }
            script.sync();
        });
        assert_eq!(found, named("eager launches", "graph replays"));
    }
    let found =
        server(patterns[1], |script, _, prefill| eager(script, attention(prefill), prefill));
    assert_eq!(found, named("flash_fwd", "paged_attention"));
}

#[test]
fn one_step_with_an_extra_kernel_is_a_slow_step_and_no_kind() {
    let script = Script::of_steps(20, |script, number| {
        script.kernels("gemm", 3, MS);
        script.kernels("evaluate", u64::from(number == 11), 30 * MS);
        script.sync();
    });
    let [steps] = &times(&script)[..] else { panic!() };
    assert_eq!((steps.count, steps.slowest_step), (20, Some(11)));
}

#[test]
fn phases_are_found_where_no_range_marks_them() {
    let script = Script::of_steps(4, |script, _| {
        script.range("enumerate(DataLoader)#Iter.__next__", |it| {
            it.host(MS / 2);
            it.operator("aten::stack", |it| it.host(MS / 2))
        });
        script.operator("aten::conv2d", |it| it.kernels("conv", 4, 200 * US));
        script.range("Optimizer.zero_grad#SGD.zero_grad", |it| it.kernel("fill", 10 * US));
        forward_and_backward(script, 10);
        script.range("nccl:all_reduce", |it| it.kernel(ALL_REDUCE, 300 * US));
        update(script, "SGD");
        script.sync();
    });
    let rows = script.stats("phases step name");
    for (name, host_ns, gpu_us) in [
        ("data_loading", MS, 0),
        ("forward", 14 * CALL_NS, 1800),
        ("backward", 20 * CALL_NS, 2000),
        ("communication", CALL_NS, 300),
        ("optimizer", 2 * CALL_NS, 60),
    ] {
        row(&rows, json!({"step": 2, "name": name, "total_ns": host_ns, "gpu_ns": gpu_us * US}));
    }
    row(&script.stats("phases"), json!({"name": "forward", "count": 4}));
}

/// The name and the length of each step in a script's Chrome trace, and how many spans are read back.
fn written(script: &Script) -> (Vec<(String, f64)>, usize) {
    let played = script.in_windows(9);
    let mut writer = Writer::new(Vec::new(), &played.info).unwrap();
    played.windows.iter().for_each(|window| writer.window(&played.dictionary, window).unwrap());
    let json = writer.finish().unwrap();
    let trace: Value = serde_json::from_slice(&json).unwrap();
    let steps = trace["traceEvents"].as_array().unwrap().iter().filter_map(|event| {
        let name = event["name"].as_str().filter(|name| name.starts_with("ProfilerStep#"))?;
        (event["cat"] == "user_annotation")
            .then(|| (name.to_owned(), event["dur"].as_f64().unwrap()))
    });
    (steps.collect(), crate::common::read(json).events.spans.len())
}

#[test]
fn a_chrome_trace_has_each_step_once_and_reads_back_unchanged() {
    let turn = |script: &mut Script, _| {
        forward_and_backward(script, 3);
        update(script, "SGD");
    };
    // The longest goes on after the rule has been picked.
    for script in [
        Script::of_turns(5, turn),
        Script::of_turns(90, turn),
        Script::of_steps(5, turn),
        numbered_ranges(),
    ] {
        let steps = analysis::steps(&script.whole(), None).unwrap();
        let finished = steps.iter().filter(|step| step.is_finished());
        let expected = Vec::from_iter(
            finished.map(|it| (format!("ProfilerStep#{}", it.number), it.span_ns() as f64 / 1e3)),
        );
        assert!(expected.len() >= 4);
        assert_eq!(written(&script), (expected, script.events.spans.len()));
    }
}
