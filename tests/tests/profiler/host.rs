//! Spans, fields, marks, counters, memory events and supplements.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use kerntape::{Allocation, MemoryEventKind, Profiler, SpanKind, Supplement, mark, span};
use kerntape_tests::trace::Trace as Chrome;
use serde_json::json;

use crate::harness::{Gpu, alone, alone_with, kernels, names, start};

struct Counting;

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

// SAFETY: it leaves all the work to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn the_tree_can_be_walked_and_asked_for_gpu_time() {
    alone(|| {
        let (gpu, profiler) = (Gpu::open(), start());
        {
            let _outer = span!(kind: Backward, "outer");
            gpu.launch(10);
            for n in 1..3 {
                let _inner = span!(kind: SpanKind::Operator, format!("inner {n}"));
                drop((span!("leaf"), gpu.launch(n)));
            }
            gpu.stream.clone_dtoh(&gpu.stream.alloc_zeros::<u8>(48).unwrap()).unwrap();
        }
        let trace = profiler.stop().unwrap();
        let [outer] = trace.roots().collect::<Vec<_>>()[..] else { panic!("{trace}") };
        let below: Vec<_> = outer.descendants().map(|span| span.name()).collect();
        assert_eq!(below, ["inner 1", "leaf", "inner 2", "leaf"]);
        let children: Vec<_> = outer.children().map(|s| (s.kind(), kernels(&s.gpu()))).collect();
        assert_eq!(children, [(SpanKind::Operator, vec![1]), (SpanKind::Operator, vec![2])]);
        assert_eq!((outer.kind(), kernels(&outer.gpu())), (SpanKind::Backward, vec![10, 1, 2]));
        assert_eq!((outer.gpu().bytes_to_host(), outer.gpu().memsets().count()), (48, 1));

        let printed = trace.to_string();
        let starts: Vec<_> = printed.lines().map(|line| line.split(':').next().unwrap()).collect();
        assert_eq!(starts, ["outer", "  inner 1", "    leaf", "  inner 2", "    leaf"]);
    });
}

#[test]
fn every_host_event_reaches_the_chrome_trace_and_text_stays_text() {
    alone(|| {
        let awkward = "a \"name\"\\\n\0\u{1b}[31m },{ é";
        let profiler = start();
        let work = move || {
            let unwritable = BTreeMap::from([((1, 2), 3)]);
            let _span =
                span!(kind: Forward, awkward, thread = awkward, "a b" = u64::MAX, map = unwritable);
            mark!("mark", n = -1);
            [0.5, f64::NAN].into_iter().for_each(|value| kerntape::counter("loss", value));
            let allocation = Allocation::new(MemoryEventKind::Allocate, "GPU:0", 16, 5 << 30);
            kerntape::record_memory(Allocation { peak_reserved: 7, ..allocation });
            let callstack = "frame\n".repeat(20_000);
            kerntape::record_supplement(&Supplement { callstack, op_id: 9, ..Default::default() });
        };
        thread::Builder::new().name("loader".into()).spawn(work).unwrap().join().unwrap();
        profiler.stop().unwrap().write_chrome("trace.json").unwrap();

        let trace = Chrome::read("trace.json".as_ref());
        let only = |category: &str| {
            let mut events = trace.trace_events.iter().filter(|event| event.cat == category);
            events.next().filter(|_| events.next().is_none()).unwrap()
        };
        let span = only("user_annotation");
        assert_eq!((span.name.as_str(), &span.args["type"]), (awkward, &json!("Forward")));
        let fields = json!({"thread": awkward, "a b": u64::MAX, "map": "key must be a string"});
        assert_eq!(span.args["fields"], fields);
        assert_eq!(trace.kerntape["thread_names"][span.tid.to_string()], "loader");
        assert_eq!((&*only("mark").ph, &only("mark").args), ("i", &json!({"fields": {"n": -1}})));
        assert_eq!((&*only("counter").ph, &only("counter").args), ("C", &json!({"value": 0.5})));
        let memory = &only("cpu_instant_event").args;
        assert_eq!((&memory["Bytes"], &memory["Peak Reserved"]), (&json!(5u64 << 30), &json!(7)));
        assert_eq!(only("op_supplement").args["callstack"].as_str().unwrap().len(), 120_000);
    });
}

#[test]
fn while_nothing_records_names_and_fields_are_not_evaluated() {
    alone(|| {
        let evaluations = Cell::new(0);
        let text = || evaluations.replace(evaluations.get() + 1).to_string();
        let work = || drop(span!(text(), field = text()));
        work();
        let profiler = start();
        work();
        let trace = profiler.stop().unwrap();
        work();
        assert_eq!((evaluations.get(), names(&trace)), (2, vec!["0"]));
    });
}

#[test]
fn a_warm_thread_allocates_nothing() {
    alone(|| {
        let (profiler, name) = (start(), String::from("run-time"));
        let work = |n| drop((span!("literal"), span!(name), span!("fields", n = n, text = "text")));
        (0..2).for_each(|_| work(u32::MAX));
        let before = ALLOCATIONS.get();
        (0..300).for_each(work);
        assert_eq!(ALLOCATIONS.get(), before);
        assert_eq!(profiler.stop().unwrap().spans().count(), 906);
    });
}

#[test]
fn bursts_from_many_threads_all_arrive() {
    alone(|| {
        let profiler = start();
        let burst = |spans| (0..spans).for_each(|_| drop((span!("outer"), span!("inner"))));
        thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| burst(250_000))));
        (0..300).for_each(|_| thread::spawn(move || burst(1)).join().unwrap());
        let trace = profiler.stop().unwrap();
        assert_eq!(["outer", "inner"].map(|name| trace.spans_named(name).count()), [1_000_300; 2]);
        assert!(trace.spans().all(|span| span.duration().is_some()));
    });
}

#[test]
fn names_that_never_repeat_keep_their_text_and_their_parents() {
    alone(|| {
        let profiler = start();
        let outer = span!("outer");
        (0..400_000).for_each(|n| drop(span!(format!("span number {n}"))));
        drop(outer);
        let trace = profiler.stop().unwrap();
        let children = trace.span("outer").unwrap().children().map(|span| span.name());
        assert!(children.eq((0..400_000).map(|n| format!("span number {n}"))));
    });
}

#[test]
fn past_keep_every_span_is_in_the_trace_or_counted() {
    alone(|| {
        let profiler = Profiler::builder().keep(1 << 20).start().unwrap();
        (0..1_000_000).for_each(|_| drop((span!("outer"), span!("inner"))));
        let trace = profiler.stop().unwrap();
        let process = trace.process();
        let kept = trace.spans().count() as u64;
        assert!(kept > 0 && kept < 40_000 && process.omitted_events > 0, "{kept}");
        assert_eq!(kept + process.omitted_events + process.losses.pipeline_behind, 2_000_000);
        assert!(trace.spans().all(|span| span.duration().is_some()));
    });
}

#[test]
fn a_record_past_the_limit_is_counted_and_the_rest_go_on() {
    alone(|| {
        let profiler = start();
        drop((span!("x".repeat(2 << 20)), span!("after")));
        let trace = profiler.stop().unwrap();
        assert_eq!((names(&trace), trace.process().losses.records()), (vec!["after"], 1));
    });
}

#[test]
fn with_an_output_folder_the_tape_outlives_a_crash_with_its_open_spans() {
    let crash = || {
        let profiler = Profiler::builder().output("out").start().unwrap();
        let open = span!("open", n = 1);
        drop(span!("closed"));
        thread::sleep(Duration::from_millis(1500));
        std::mem::forget((profiler, open));
    };
    if let Some(outcome) = alone_with(|job| job, crash) {
        outcome.kerntape("export out -o out.json");
        let trace = Chrome::read(&outcome.root().join("out.json"));
        let mut spans: Vec<_> = trace.slices().map(|event| (&*event.name, &*event.ph)).collect();
        spans.sort();
        assert_eq!(spans, [("ProfileStep#0", "B"), ("closed", "X"), ("open", "B")]);
    }
}

#[test]
fn the_builder_prints_what_variables_and_calls_have_set() {
    let set_up =
        |job: kerntape_tests::Job| job.env("KERNTAPE_KEEP", "lots").env("KERNTAPE_RANKS", "2-3");
    alone_with(set_up, || {
        let error = Profiler::builder().start().unwrap_err().to_string();
        assert!(error.starts_with("KERNTAPE_KEEP is \"lots\""), "{error}");
        let builder = Profiler::builder().keep(3 << 20).schedule(kerntape::Schedule::steps(4..6));
        let text = builder.to_string();
        for line in ["output: none", "keep: 3.0 MiB", "ranks: 2-3", "closed 3, ready 1, record 2"] {
            assert!(text.contains(line), "{text}");
        }
        let trace = builder.start().unwrap().stop().unwrap();
        assert!(trace.why_no_gpu().unwrap().contains("rank"));
    });
}
