//! Which work a trace has, and which span it belongs to.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use inspect::summary::{KernelNames, Summary};
use kerntape::{Profiler, span};
use kerntape_tests::Job;
use serde_json::{Value, json};
use xtask::cuda::RELEASES;
use xtask::{downloads, release};

use crate::harness::{Gpu, alone, alone_with, kernels, names, start};

const HOUR: u64 = 3_600_000_000;

#[test]
fn the_table_of_cases_passes_on_every_release() {
    for release in RELEASES {
        let job = Job::program("profile-cases", "").cupti(release).without("LD_PRELOAD");
        let outcome = job.without("KERNTAPE_OUTPUT").succeed();
        let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
        assert_eq!(report, json!({"cases": 54, "failures": []}), "{release}");
    }
}

#[test]
fn the_table_of_cases_can_fail() {
    let job = Job::program("profile-cases", "").without("LD_PRELOAD").without("KERNTAPE_OUTPUT");
    let outcome = job.env("CUDA_SIM_DROP_EVERY", "2").succeed();
    let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert!(report["failures"].as_array().unwrap().len() > 40);
}

#[test]
fn it_starts_before_cuda_has_and_after() {
    alone(|| {
        let profiler = start();
        let gpu = Gpu::open();
        gpu.launch(1);
        let first = profiler.stop().unwrap();
        gpu.launch(2);
        let profiler = start();
        gpu.launch(3);
        let second = profiler.stop().unwrap();
        assert_eq!([kernels(&first.gpu()), kernels(&second.gpu())], [[1], [3]]);
        assert_eq!([first, second].map(|trace| trace.process().span_index), [0, 1]);
    });
}

#[test]
fn stop_waits_for_work_and_inspect_takes_the_trace_as_it_is() {
    alone(|| {
        let (gpu, profiler) = (Gpu::open(), start());
        gpu.launch(300_000);
        gpu.launch(5);
        let trace = profiler.stop().unwrap();
        let summary = Summary::of_trace(&trace, &KernelNames::default()).unwrap();
        let process = &summary.processes[0];
        assert_eq!((process.kernels, process.kernel_ns, process.complete), (2, 300_005_000, true));
        assert_eq!(process.devices[0].name.as_deref(), Some("Simulated GPU"));
        assert!(trace.process().extra.contains_key("Process Cpu Utilization"));

        for file in ["a.tape", "a.json", "a.json.gz"] {
            if file == "a.tape" { trace.write_tape(file) } else { trace.write_chrome(file) }
                .unwrap();
            assert_eq!(
                &Summary::of(&[file], &KernelNames::default()).unwrap().processes[0],
                process
            );
        }
    });
}

#[test]
fn work_that_outlasts_the_timeout_is_reported_as_unfinished() {
    alone(|| {
        let gpu = Gpu::open();
        let profiler = Profiler::builder().timeout(Duration::from_millis(200)).start().unwrap();
        let guard = span!("hang");
        [1, HOUR, 1].into_iter().for_each(|length| gpu.launch(length));
        drop(guard);
        let trace = profiler.stop().unwrap();
        let work = trace.span("hang").unwrap().gpu();
        assert_eq!((work.kernels().count(), work.unfinished().count()), (3, 2));
        assert_eq!((work.time().as_micros(), trace.process().losses.records()), (1, 0));
        std::mem::forget(gpu);
    });
}

#[test]
fn no_launch_falls_outside_the_span_that_made_it() {
    alone(|| {
        let profiler = start();
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    let gpu = Gpu::open();
                    for _ in 0..100_000 {
                        let _span = span!("one launch");
                        gpu.launch(0);
                    }
                });
            }
        });
        let trace = profiler.stop().unwrap();
        assert_eq!(trace.process().losses.describe(), None);
        let alone = trace.spans().filter(|span| span.gpu().kernels().count() == 1);
        assert_eq!(alone.count(), 300_000);
    });
}

#[test]
fn while_another_thread_launches_each_kernel_in_the_trace_has_its_launch_there() {
    alone(|| {
        let (gpu, is_over) = (Gpu::open(), AtomicBool::new(false));
        let profiler = start();
        thread::scope(|scope| {
            scope.spawn(|| {
                while !is_over.load(Ordering::Relaxed) {
                    gpu.launch(100);
                    thread::sleep(Duration::from_micros(100));
                }
            });
            let snapshots = (0..10).map(|_| {
                thread::sleep(Duration::from_millis(30));
                profiler.snapshot(Duration::from_millis(20))
            });
            let mut traces: Vec<_> = snapshots.collect();
            traces.push(profiler.stop());
            is_over.store(true, Ordering::Relaxed);
            let traces: Vec<_> = traces.into_iter().map(Result::unwrap).collect();
            for trace in &traces {
                let events = trace.window().events();
                assert_eq!(
                    (events.device.len(), trace.forest().unattributed().len()),
                    (events.calls.len(), 0)
                );
                assert_eq!((trace.gpu().unfinished().count(), trace.process().complete), (0, true));
            }
            assert!(traces[10].gpu().kernels().count() > traces[9].gpu().kernels().count());
        });
    });
}

#[test]
fn a_snapshot_has_recent_events_and_takes_none_from_the_trace() {
    alone(|| {
        let (gpu, profiler) = (Gpu::open(), start());
        let _open = span!("serving");
        drop((span!("old"), gpu.launch(1)));
        thread::sleep(Duration::from_millis(300));
        let since = std::time::Instant::now();
        drop((span!("new"), gpu.launch(2)));
        let snapshot = profiler.snapshot(since.elapsed() + Duration::from_millis(200)).unwrap();
        assert_eq!((names(&snapshot), kernels(&snapshot.gpu())), (vec!["serving", "new"], vec![2]));
        gpu.launch(3);
        assert_eq!(kernels(&profiler.stop().unwrap().gpu()), [1, 2, 3]);
    });
}

#[test]
fn a_snapshot_that_times_out_says_so_and_spoils_no_record() {
    alone(|| {
        let gpu = Gpu::open();
        let profiler = Profiler::builder().timeout(Duration::ZERO).start().unwrap();
        gpu.launch(1_500_000);
        assert!(!profiler.snapshot(Duration::MAX).unwrap().process().complete);
        gpu.stream.synchronize().unwrap();
        assert_eq!(kernels(&profiler.stop().unwrap().gpu()), [1_500_000]);
    });
}

#[test]
fn streams_and_devices_keep_their_names_in_the_chrome_trace() {
    alone(|| {
        let [early, late] = [Gpu::open(), Gpu::open()];
        kerntape::cudarc::name_stream(&early.stream, "named \"early\"");
        kerntape::cudarc::name_device(early.stream.context(), "policy");
        let profiler = start();
        kerntape::cudarc::name_stream(&late.stream, "named late");
        [early, late].into_iter().for_each(|gpu| gpu.launch(1));
        profiler.stop().unwrap().write_chrome("trace.json").unwrap();

        let trace = kerntape_tests::trace::Trace::read("trace.json".as_ref());
        let labels: Vec<_> =
            trace.trace_events.iter().filter_map(|e| e.args["name"].as_str()).collect();
        for end in ["(named \"early\")", "(named late)", "GPU 0 (policy): Simulated GPU"] {
            assert!(labels.iter().any(|label| label.ends_with(end)), "{labels:?}");
        }
    });
}

fn host_spans_are_recorded_and_the_trace_says(reason: &str) {
    for _ in 0..2 {
        let profiler = start();
        drop(span!("host"));
        let trace = profiler.stop().unwrap();
        assert_eq!(names(&trace), ["host"]);
        assert!(trace.why_no_gpu().unwrap().contains(reason), "{:?}", trace.why_no_gpu());
        let summary = Summary::of_trace(&trace, &KernelNames::default()).unwrap();
        assert!(summary.findings[0].message.contains(reason), "{:?}", summary.findings);
    }
}

#[test]
fn with_no_device_the_host_is_recorded() {
    let test = || host_spans_are_recorded_and_the_trace_says("nvidia-smi");
    alone_with(|job| job.env("CUDA_SIM_DEVICES", "0"), test);
}

#[test]
fn with_cupti_taken_the_host_is_recorded() {
    let test = || host_spans_are_recorded_and_the_trace_says("another profiler");
    alone_with(|job| job.env("CUDA_SIM_FAIL", "cuptiSubscribe=39"), test);
}

#[test]
#[ignore = "full: needs NVIDIA's libraries"]
fn with_nvidias_libraries_and_no_device_the_host_is_recorded() {
    for release in RELEASES {
        let set_up = |job: Job| {
            let job = job.env("LD_LIBRARY_PATH", downloads::driver_folder().unwrap());
            let libcupti = downloads::toolkit(release).unwrap().libcupti;
            job.env("CUDA_VISIBLE_DEVICES", "").env("KERNTAPE_CUPTI", libcupti)
        };
        alone_with(set_up, || host_spans_are_recorded_and_the_trace_says("nvidia-smi"));
    }
}

#[test]
fn a_linked_profiler_takes_over_from_the_preloaded_agent_and_writes_to_its_folder() {
    let preload = |job: Job| {
        let job = job.env("LD_PRELOAD", release::artifact("libkerntape.so").unwrap());
        job.env("KERNTAPE_OUTPUT", "out")
    };
    let test = || {
        let gpu = Gpu::open();
        gpu.launch(1);
        let profiler = start();
        drop((span!("mine"), gpu.launch(2)));
        assert_eq!(kernels(&profiler.stop().unwrap().gpu()), [2]);
    };
    if let Some(outcome) = alone_with(preload, test) {
        let summary = outcome.summary();
        let times: Vec<_> = summary.as_array().unwrap().iter().map(|p| &p["kernel_ns"]).collect();
        assert_eq!(times, [1000, 2000]);
    }
}
