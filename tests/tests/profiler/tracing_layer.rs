//! A program's `tracing` spans get their GPU time.

use std::future::poll_fn;
use std::task::{Context, Poll, Waker};
use std::thread;

use kerntape::{GpuWork, TracingLayer};
use serde_json::json;
use tracing::{Instrument, field, info, info_span};
use tracing_subscriber::prelude::*;

use crate::harness::{Gpu, alone, kernels, names, start};

fn subscribe() {
    let subscriber = tracing_subscriber::registry().with(TracingLayer::new());
    tracing::subscriber::set_global_default(subscriber).unwrap();
}

#[test]
fn spans_keep_their_nesting_and_fields_and_events_become_marks() {
    alone(|| {
        subscribe();
        let outer = info_span!("outer", id = 7, later = field::Empty, shape = ?[2, 3]);
        let (gpu, profiler) = (Gpu::open(), start());
        outer.record("later", "known");
        outer.in_scope(|| {
            info_span!("inner").in_scope(|| gpu.launch(4));
            info!(loss = 0.5, "step {} done", 3);
        });
        let trace = profiler.stop().unwrap();
        let outer = trace.span("inner").unwrap().parent().unwrap();
        assert_eq!((names(&trace), kernels(&outer.gpu())), (vec!["outer", "inner"], vec![4]));
        assert_eq!(json!(outer.fields()), json!({"id": 7, "later": "known", "shape": "[2, 3]"}));
        let mark = trace.marks().next().unwrap();
        assert_eq!((mark.name(), mark.field("loss")), ("step 3 done", Some(json!(0.5))));
    });
}

#[test]
fn interleaved_tasks_that_change_threads_each_get_their_own_work() {
    alone(|| {
        subscribe();
        let (gpu, profiler) = (&Gpu::open(), start());
        let task = |request: u64| {
            let mut polls = 0;
            let launches = poll_fn(move |_| {
                polls += 1;
                gpu.stream.context().bind_to_thread().unwrap();
                gpu.launch(request * 10 + polls);
                if polls == 3 { Poll::Ready(()) } else { Poll::Pending }
            });
            Box::pin(launches.instrument(info_span!("request", request)))
        };
        let mut tasks = [task(1), task(2)];
        for _ in 0..3 {
            let poll_each = || {
                for task in &mut tasks {
                    _ = task.as_mut().poll(&mut Context::from_waker(Waker::noop()));
                }
            };
            thread::scope(|scope| _ = scope.spawn(poll_each));
        }
        let trace = profiler.stop().unwrap();
        for (request, expected) in [(1, [11, 12, 13]), (2, [21, 22, 23])] {
            let pieces = trace.spans().filter(|piece| piece.field("request").unwrap() == request);
            let mut lengths = kernels(&pieces.map(|piece| piece.gpu()).sum::<GpuWork>());
            lengths.sort();
            assert_eq!(lengths, expected);
        }
    });
}
