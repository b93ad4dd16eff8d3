//! Steps, schedules and timing.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use kerntape::{Phase, Profiler, Schedule, Trace, span};

use crate::harness::{Gpu, alone, alone_with, kernels, names, start};

const CYCLES: Schedule = Schedule { skip_first: 1, closed: 2, ready: 1, record: 2, repeat: 2 };

/// Step n launches one kernel, of n microseconds.
fn train(profiler: &Profiler, gpu: &Gpu, steps: u64) {
    for step in 0..steps {
        let _span = span!("forward");
        gpu.launch(step);
        profiler.step();
    }
}

fn run(schedule: Schedule, steps: u64) -> (Vec<Trace>, Trace) {
    let (gpu, (sender, traces)) = (Gpu::open(), mpsc::channel());
    let job = thread::current().id();
    let on_trace = move |trace| sender.send((trace, thread::current().id())).unwrap();
    let profiler = Profiler::builder().schedule(schedule).on_trace(on_trace).start().unwrap();
    train(&profiler, &gpu, steps);
    let last = profiler.stop().unwrap();
    (traces.iter().inspect(|(_, on)| assert_ne!(*on, job)).map(|(trace, _)| trace).collect(), last)
}

fn kernels_of_each(traces: &[Trace]) -> Vec<Vec<u128>> {
    traces.iter().map(|trace| kernels(&trace.gpu())).collect()
}

#[test]
fn phases_follow_paddles_rules() {
    let phases = |schedule: Schedule| {
        (0..13).map(|step| (schedule.phase(step) as u8).to_string()).collect::<String>()
    };
    assert_eq!(phases(CYCLES), "0001230012300");
    assert_eq!(phases(Schedule { repeat: 0, skip_first: 0, ..CYCLES }), "0012300123001");
    assert_eq!(phases(Schedule::steps(0..2)), "2300000000000");
    let huge = Schedule { closed: u64::MAX, ready: u64::MAX, ..CYCLES };
    assert_eq!(huge.phase(u64::MAX), Phase::Closed);
}

#[test]
fn a_step_at_the_foot_of_a_loops_body_holds_that_bodys_span() {
    alone(|| {
        let (gpu, profiler) = (Gpu::open(), start());
        train(&profiler, &gpu, 3);
        let trace = profiler.stop().unwrap();
        for (step, forward) in trace.spans_named("forward").enumerate() {
            let parent = forward.parent().unwrap();
            assert_eq!(parent.name(), format!("ProfileStep#{step}"));
            assert_eq!(kernels(&parent.gpu()), [step as u128]);
        }
        assert_eq!(trace.roots().count(), 4);
    });
}

#[test]
fn each_cycle_gives_the_callback_its_steps_and_no_others() {
    alone(|| {
        let (traces, last) = run(CYCLES, 30);
        assert_eq!(kernels_of_each(&traces), [[4, 5], [9, 10]]);
        assert_eq!(names(&traces[1]), ["ProfileStep#9", "forward", "ProfileStep#10", "forward"]);
        assert!(traces[1].spans().all(|span| span.duration().is_some()));
        assert_eq!(last.process(), traces[1].process());
    });
}

#[test]
fn traces_that_touch_share_out_all_the_work() {
    alone(|| {
        let (traces, _) = run(Schedule::default(), 200);
        let expected: Vec<_> = (0..200).map(|step| vec![step]).chain([vec![]]).collect();
        assert_eq!(kernels_of_each(&traces), expected);
    });
}

#[test]
fn a_stop_in_mid_cycle_delivers_what_was_recorded() {
    alone(|| {
        assert_eq!(kernels_of_each(&run(CYCLES, 10).0), [vec![4, 5], vec![9]]);
        let (traces, last) = run(CYCLES, 3);
        assert_eq!((traces.len(), last.window().events().len()), (0, 0));
    });
}

#[test]
fn without_a_callback_stop_returns_all_cycles_as_one() {
    alone(|| {
        let (gpu, profiler) = (Gpu::open(), Profiler::builder().schedule(CYCLES).start().unwrap());
        train(&profiler, &gpu, 30);
        assert_eq!(kernels(&profiler.stop().unwrap().gpu()), [4, 5, 9, 10]);
    });
}

#[test]
fn in_closed_steps_cupti_makes_no_records() {
    let test = || {
        let (gpu, (sender, traces)) = (Gpu::open(), mpsc::channel());
        let builder = Profiler::builder().schedule(Schedule::steps(3..4));
        let profiler = builder.on_trace(move |trace| sender.send(trace).unwrap()).start().unwrap();
        train(&profiler, &gpu, 4);
        traces.recv().unwrap();
        gpu.launch(99);
        assert_eq!((profiler.phase(), kerntape::is_recording()), (Phase::Closed, false));
    };
    if let Some(outcome) = alone_with(|job| job.with_ledger(), test) {
        let ledger = outcome.ledger();
        let kernels = ledger.iter().filter(|line| line["kind"] == "kernel");
        let length = |line: &serde_json::Value| {
            line["end"].as_u64().unwrap() - line["start"].as_u64().unwrap()
        };
        assert_eq!(kernels.map(length).collect::<Vec<_>>(), [2000, 3000]);
    }
}

#[test]
fn steps_wait_for_neither_the_gpu_nor_the_callback() {
    alone(|| {
        let (gpu, (open_gate, gate), (sender, traces)) =
            (Gpu::open(), mpsc::channel(), mpsc::channel());
        let on_trace = move |trace| gate.recv().map_or((), |()| sender.send(trace).unwrap());
        let builder = Profiler::builder().schedule(Schedule { repeat: 3, ..Schedule::default() });
        let profiler = builder.on_trace(on_trace).start().unwrap();
        gpu.launch(3_000_000);
        let done = gpu.stream.record_event(None).unwrap();
        train(&profiler, &gpu, 3);
        assert!(!done.is_complete());
        (0..3).for_each(|_| open_gate.send(()).unwrap());
        profiler.stop().unwrap();
        assert_eq!(
            kernels_of_each(&Vec::from_iter(traces)),
            [vec![3_000_000, 0], vec![1], vec![2]]
        );
    });
}

#[test]
fn timer_only_gives_rates_and_touches_nothing() {
    let test = || {
        let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
        let (before, pause) = (threads(), Duration::from_millis(5));
        let profiler = Profiler::builder().timer_only(true).start().unwrap();
        for _ in profiler.load((0..4).inspect(|_| thread::sleep(pause))) {
            let _span = span!("not recorded");
            thread::sleep(pause * 2);
            profiler.step_with_samples(8);
        }
        assert_eq!(threads(), before);
        assert_eq!([profiler.recent_timing().steps, profiler.recent_timing().steps], [4, 0]);
        assert_eq!(names(&profiler.stop().unwrap()), [""; 0]);

        let timing = profiler.timing();
        assert!(
            timing.loading.min >= pause && timing.step.total >= timing.loading.total + pause * 8
        );
        assert_eq!(timing.samples_per_second(), Some(32.0 / timing.step.total.as_secs_f64()));
        assert!(!std::fs::read_to_string("/proc/self/maps").unwrap().contains("libcu"));
    };
    alone(test);
}
