//! Each fault is planted in a healthy loop, and must be the only finding.

use kerntape_inspect::summary::FindingKind::{self, *};
use serde_json::json;
use trace_model::MemoryKind::{Device, Pageable, Pinned};
use trace_model::{Gap, GapCause, SpanKind};

use super::ask::kinds;
use super::script::{ALL_REDUCE, MS, START_NS, Script, US};

const LOADER: &str = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__";

/// Ten steps, each with 10 ms of kernels and a wait for them, after whatever `fault` does.
fn training(fault: impl Fn(&mut Script, u64)) -> Script {
    Script::of_steps(10, |script, number| {
        fault(script, number);
        script.operator("aten::mm", |it| it.kernels("gemm", 20, 500 * US));
        script.sync();
    })
}

#[track_caller]
fn assert_finds(script: Script, expected: &[FindingKind], evidence: &str) {
    let summary = script.summary();
    assert_eq!(kinds(&summary), expected, "{:#?}", summary.findings);
    let finding = &summary.findings[0];
    assert!(finding.message.contains(evidence), "{}", finding.message);
    assert_eq!(finding.advice.is_some(), finding.at_stake_ns.is_some());
}

#[test]
fn a_healthy_loop_has_no_finding() {
    assert!(training(|_, _| ()).summary().findings.is_empty());
    let prefetching = Script::of_steps(10, |script, _| {
        script.range(LOADER, |it| it.host(8 * MS));
        script.on_stream(9, |it| it.copy(Pinned, Device, 1 << 20, 2 * MS));
        script.kernels("gemm", 20, 500 * US);
    });
    assert!(prefetching.summary().findings.is_empty());
}

#[test]
fn start_up_is_no_fault_of_the_loop() {
    let mut script = Script::new();
    for _ in 0..20 {
        script.call("cudaMalloc", 5 * MS);
        script.copy(Pageable, Device, 1 << 30, 20 * MS);
    }
    for number in 0..10 {
        script.step(number, |it| {
            it.range("compile_inner (dynamo_timed)", |it| {
                it.host(if number == 0 { 900 * MS } else { 0 })
            });
            it.kernels("gemm", 20, 500 * US);
            it.sync();
        });
    }
    let summary = script.summary();
    assert_eq!(kinds(&summary), []);
    let device = &summary.processes[0].devices[0];
    assert_eq!([device.startup_ns, device.startup_busy_ns].map(|time| time / MS), [1405, 410]);
}

#[test]
fn waiting_for_data() {
    let script = training(|it, _| it.range(LOADER, |it| it.host(5 * MS)));
    assert_finds(
        script,
        &[DataLoading],
        "45.0 ms of its 45.1 ms of idle time lie under data loading",
    );
}

#[test]
fn launch_bound() {
    let script = Script::of_steps(10, |script, _| {
        for _ in 0..50 {
            script.host(20 * US);
            script.kernel("add", 2 * US);
        }
    });
    assert_finds(script, &[LaunchBound], "500 kernels that last 2.00 us");
}

#[test]
fn host_code_in_the_loop() {
    let script = Script::of_steps(10, |script, _| {
        script.kernels("gemm", 20, 100 * US);
        script.range("tokenize", |it| it.host(5 * MS));
    });
    assert_finds(script, &[HostBound], "in tokenize");
}

#[test]
fn a_wait_that_keeps_the_host_from_running_ahead() {
    let with_item = |waits: bool| {
        Script::of_steps(10, |script, _| {
            script.kernels("gemm", 20, 500 * US);
            if waits {
                script.operator("aten::item", |it| it.wait("cudaStreamSynchronize", 5 * US));
            }
            script.host(3 * MS);
        })
    };
    assert_finds(with_item(true), &[SyncInLoop], "cudaStreamSynchronize in aten::item");
    assert_eq!(kinds(&with_item(false).summary()), []);
}

#[test]
fn copies_that_nothing_hides() {
    assert_finds(
        training(|it, _| it.copy(Pageable, Device, 1 << 24, 2 * MS)),
        &[PageableCopies],
        "10 copies",
    );
    assert_finds(
        training(|it, _| it.copy(Pinned, Device, 1 << 24, 2 * MS)),
        &[ExposedCopies],
        "(20.0 ms)",
    );
}

#[test]
fn exposed_communication() {
    assert_finds(training(|it, _| it.kernel(ALL_REDUCE, 3 * MS)), &[ExposedComm], "(30.0 ms)");
    let hidden = training(|it, _| it.on_stream(9, |it| it.kernel(ALL_REDUCE, 3 * MS)));
    assert_eq!(kinds(&hidden.summary()), []);
}

#[test]
fn allocation_in_the_loop() {
    let script =
        training(|it, _| it.operator("aten::empty", |it| _ = it.call("cudaMalloc", 2 * MS)));
    assert_finds(script, &[AllocationInLoop], "cudaMalloc in aten::empty");
}

#[test]
fn a_slow_step_that_is_not_the_first() {
    let slow = |step| {
        training(move |it, number| it.kernel("gemm", if number == step { 15 * MS } else { US }))
    };
    assert_finds(slow(6), &[SlowSteps], "the worst is step 6, at 25.0 ms");
    assert_eq!(kinds(&slow(0).summary()), []);
}

#[test]
fn one_long_stall_is_no_habit() {
    let mut script = Script::new();
    script.kernel("fill", 10 * MS);
    script.host(10 * MS);
    script.operator("aten::conv2d", |it| _ = it.call("cudaFree", 500 * MS));
    for _ in 0..5 {
        script.call("cudaMalloc", 10 * US);
        script.kernel("conv", 10 * MS);
    }
    assert_finds(
        script,
        &[LongStall],
        "of 500.0 ms from 10.0 ms into the run, is in cudaFree in aten::conv2d",
    );
}

#[test]
fn a_collection_on_any_thread_is_not_the_loaders_fault() {
    let script = training(|script, _| {
        script
            .range(LOADER, |it| it.on_thread(2, |it| it.range("Python GC", |it| it.host(4 * MS))));
    });
    assert_finds(script, &[GarbageCollection], "(36.0 ms), in 9 gaps of up to 4.00 ms");
}

#[test]
fn compiling_after_the_first_step() {
    for name in ["torch.compile", "_compile.compile_inner (dynamo_timed)"] {
        let compiling = training(|script, number| {
            if number % 3 == 0 {
                script.range(name, |it| it.host(4 * MS));
            }
        });
        assert_finds(compiling, &[Recompilation], &format!("(12.0 ms), in {name}"));
    }
    let loading = training(|it, _| _ = it.call("cuModuleLoadData", 2 * MS));
    assert_finds(loading, &[Recompilation], "in cuModuleLoadData");
}

#[test]
fn the_cause_of_slow_steps_comes_before_them() {
    let script = training(|script, number| {
        if number == 6 {
            script.range("torch.compile", |it| it.host(50 * MS));
            script.host(MS / 2);
        }
    });
    assert_finds(script, &[Recompilation, SlowSteps], "(50.0 ms)");
}

#[test]
fn a_host_short_of_cpu_matters_only_if_the_gpu_waits_for_it() {
    let starved = |counter: &'static str, kernel_ns| {
        Script::of_steps(10, |script, _| {
            script.span(SpanKind::Counter, counter, |_| ());
            script.fields(json!({"value": 40.0}));
            for _ in 0..20 {
                script.host(100 * US);
                script.kernel("add", kernel_ns);
            }
        })
    };
    for (counter, kind) in
        [("run-queue delay % (thread 1)", CpuContention), ("cgroup throttled %", CpuThrottled)]
    {
        let summary = starved(counter, 10 * US).summary();
        assert_eq!(kinds(&summary), [LaunchBound, kind]);
        assert!(summary.findings[1].message.contains("for 40.0% of the time"));
        assert_eq!(kinds(&starved(counter, MS).summary()), []);
    }
}

#[test]
fn queued_work_that_does_not_start() {
    let mut script = Script::of_steps(10, |it, _| it.kernels("gemm", 2, 5 * MS));
    script.events.device.iter_mut().for_each(|kernel| kernel.end -= 2 * MS);
    assert_finds(script, &[IdleGpu], "for 38.0 ms of that work was queued");
}

#[test]
fn findings_come_by_the_time_at_stake() {
    let both = |loading_ns, copy_ns| {
        kinds(
            &training(|it, _| {
                it.range(LOADER, |it| it.host(loading_ns));
                it.copy(Pageable, Device, 1 << 24, copy_ns);
            })
            .summary(),
        )
    };
    assert_eq!(both(4 * MS, 2 * MS), [DataLoading, PageableCopies]);
    assert_eq!(both(2 * MS, 4 * MS), [PageableCopies, DataLoading]);
}

#[test]
fn impossible_times_are_pointed_out() {
    let mut script = training(|_, _| ());
    script.events.device[30].end = script.events.device[30].start - 100 * US;
    assert_finds(script, &[ImpossibleDuration], "ends 100.0 us before it starts");
    let mut script = training(|_, _| ());
    script.events.device[30].end += 3_600_000 * MS;
    assert!(script.summary().findings[0].message.contains("after later work on its stream"));
}

#[test]
fn time_that_was_not_recorded_is_not_idle() {
    let mut script = training(|_, _| ());
    let (from_ns, to_ns) = (START_NS + 20 * MS, START_NS + 80 * MS);
    script.events.calls.retain(|call| !(from_ns..to_ns).contains(&call.start));
    let calls = script.events.calls.clone();
    script
        .events
        .device
        .retain(|work| calls.iter().any(|call| Some(call.correlation) == work.correlation));
    script.info.gaps.push(Gap { from_ns, to_ns: Some(to_ns), cause: GapCause::HandedOver });
    let device = &script.summary().processes[0].devices[0];
    assert_eq!((device.not_recorded_ns / MS, device.idle_ns / MS), (60, 0));
    assert_finds(
        script,
        &[NotRecorded],
        "from 20.0 ms to 80.0 ms of the run, as the job's own profiler had CUPTI",
    );
}
