//! Misuse gives a clear error or the obvious result.

use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;
use std::{panic, thread};

use kerntape::{Error, Profiler, Schedule, SpanGuard, span};

use crate::harness::{Gpu, alone, kernels, names, start};

#[test]
fn a_second_profiler_is_refused_and_the_first_goes_on() {
    alone(|| {
        let first = start();
        assert!(matches!(Profiler::builder().start(), Err(Error::AlreadyRunning)));
        drop(span!("first's"));
        assert_eq!(names(&first.stop().unwrap()), ["first's"]);
        drop(start());
        assert!(Profiler::builder().start().is_ok(), "a drop stops it too");
    });
}

#[test]
fn a_stopped_profiler_says_so_and_leaves_the_next_alone() {
    alone(|| {
        let first = start();
        first.stop().unwrap();
        let second = start();
        assert!(matches!(first.stop(), Err(Error::Stopped)));
        assert!(matches!(first.snapshot(Duration::MAX), Err(Error::Stopped)));
        first.step();
        drop(first);
        drop(span!("second's"));
        assert_eq!(names(&second.stop().unwrap()), ["second's"]);
    });
}

#[test]
fn a_guard_dropped_late_is_an_open_span_and_no_part_of_the_next_trace() {
    alone(|| {
        let early = span!("before any profiler");
        let profiler = start();
        let late = [span!("late"), span!("later")];
        let trace = profiler.stop().unwrap();
        assert_eq!(trace.spans().map(|span| span.duration()).collect::<Vec<_>>(), [None, None]);

        let profiler = start();
        let own = span!("own");
        drop((early, late));
        let trace = profiler.stop().unwrap();
        assert_eq!((names(&trace), trace.span("own").unwrap().duration()), (vec!["own"], None));
        drop(own);
    });
}

#[test]
fn a_guard_dropped_on_another_thread_ends_the_span_where_it_began() {
    alone(|| {
        let profiler = start();
        let (here, pause) = (span!("here"), Duration::from_millis(20));
        let begin = || (span!("there"), span!("sibling"));
        let (there, sibling) = thread::spawn(begin).join().unwrap();
        thread::spawn(move || (thread::sleep(pause), drop(here))).join().unwrap();
        drop((sibling, there, span!("after")));
        let trace = profiler.stop().unwrap();
        let span = |name| trace.span(name).unwrap();
        assert!(span("here").duration() >= Some(pause) && span("there").duration() >= Some(pause));
        assert_eq!(span("here").thread(), span("after").thread());
        assert_eq!(span("sibling").parent().unwrap().name(), "there");
        assert!(span("after").parent().is_none());
    });
}

#[test]
fn a_panic_ends_the_spans_that_it_passes() {
    alone(|| {
        let (gpu, profiler) = (Gpu::open(), start());
        let fail = panic::AssertUnwindSafe(|| {
            let _span = span!("fails");
            gpu.launch(1);
            span!("never", field = "no number".parse::<u8>().unwrap())
        });
        panic::catch_unwind(fail).unwrap_err();
        drop((span!("after", n = 1), gpu.launch(2)));
        let trace = profiler.stop().unwrap();
        let roots: Vec<_> = trace.roots().map(|span| (span.name(), kernels(&span.gpu()))).collect();
        assert_eq!(roots, [("fails", vec![1]), ("after", vec![2])]);
    });
}

#[test]
fn a_guard_that_outlives_its_threads_log_and_leaked_guards_do_no_harm() {
    alone(|| {
        thread_local!(static HELD: std::cell::Cell<Option<SpanGuard>> = const { std::cell::Cell::new(None) });
        let profiler = start();
        let hold = || (HELD.set(None), HELD.set(Some(span!("held"))));
        thread::spawn(hold).join().unwrap();
        thread::spawn(|| (0..20_000).for_each(|_| std::mem::forget(span!("leaked"))))
            .join()
            .unwrap();
        let trace = profiler.stop().unwrap();
        let is_open = u64::from(trace.span("held").unwrap().duration().is_none());
        let leaked = trace.spans_named("leaked").count() as u64;
        assert_eq!(leaked + trace.process().losses.records(), 20_000 + is_open);
    });
}

#[test]
fn a_callback_may_panic_or_call_the_profiler() {
    alone(|| {
        let (shared, (sender, answers)) = (Arc::new(OnceLock::<Profiler>::new()), mpsc::channel());
        let seen = shared.clone();
        let on_trace = move |_| {
            let profiler = seen.wait();
            sender.send((profiler.snapshot(Duration::MAX).is_ok(), profiler.stop())).unwrap();
            panic!("the program's own fault");
        };
        let builder = Profiler::builder().schedule(Schedule { repeat: 2, ..Schedule::default() });
        let profiler = shared.get_or_init(|| builder.on_trace(on_trace).start().unwrap());
        for _ in 0..2 {
            profiler.step();
            assert!(matches!(answers.recv().unwrap(), (true, Err(Error::InCallback))));
        }
        assert_eq!(names(&profiler.stop().unwrap()), ["ProfileStep#1"]);
    });
}

#[test]
fn a_forked_child_is_told_so_and_can_start_its_own() {
    alone(|| {
        let profiler = start();
        let inherited = span!("parent's");
        // SAFETY: the child leaves by _exit, and glibc keeps malloc usable after a fork.
        let child = unsafe { libc::fork() };
        if child == 0 {
            let checks = panic::AssertUnwindSafe(|| {
                (0..100_000).for_each(|_| drop(span!("unrecorded")));
                assert!(!kerntape::is_recording() && matches!(profiler.stop(), Err(Error::Forked)));
                let own = start();
                drop((inherited, profiler, span!("child's")));
                assert_eq!(names(&own.stop().unwrap()), ["child's"]);
            });
            // SAFETY: the call has no preconditions.
            unsafe { libc::_exit(panic::catch_unwind(checks).is_err().into()) };
        }
        let mut status = -1;
        // SAFETY: `status` is a place to write to.
        unsafe { libc::waitpid(child, &mut status, 0) };
        assert_eq!((status, names(&profiler.stop().unwrap())), (0, vec!["parent's"]));
    });
}

#[test]
fn bad_settings_and_paths_are_named() {
    alone(|| {
        for (builder, part) in [
            (Profiler::builder().schedule(Schedule::steps(3..3)), "at least 1 step"),
            (Profiler::builder().set("kep", "1GiB"), "no setting \"kep\", only output, keep"),
            (Profiler::builder().cupti("/nowhere"), "cupti is \"/nowhere\""),
        ] {
            let error = builder.start().unwrap_err().to_string();
            assert!(error.contains(part), "{error}");
        }
        let error = start().stop().unwrap().write_chrome("/nowhere/trace.json").unwrap_err();
        assert!(error.to_string().starts_with("/nowhere/trace.json: "));
    });
}
