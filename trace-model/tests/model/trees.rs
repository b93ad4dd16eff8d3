use kerntape_trace_model::tree::{Bounds, Builder, Visitor, Window};
use kerntape_trace_model::*;
use proptest::prelude::*;

use crate::facts::{Edge, assert_same, edges, facts, sorted};
use crate::jobs::{self, job, launch_time, launches, schedule};
use crate::naive;

fn all_edges(windows: &[Window], dictionary: &Dictionary) -> Vec<Edge> {
    sorted(windows.iter().flat_map(|window| edges(window, dictionary)))
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_arrival_and_valid_sealing_gives_the_naive_trees(job in job(), schedule in schedule(true)) {
        let mut dictionary = Dictionary::default();
        let events = job.events(&mut dictionary);
        let windows = schedule.windows(&events, Bounds::default(), &dictionary);
        assert_same(&all_edges(&windows, &dictionary), &naive::edges(&events, &dictionary));

        let mut horizon = 0;
        for window in &windows {
            prop_assert!(window.events().device.iter().all(|event| event.start >= horizon));
            horizon = horizon.max(window.device_horizon());
        }
    }

    #[test]
    fn the_order_within_a_window_does_not_depend_on_arrival(job in job(), schedule in schedule(false)) {
        let mut dictionary = Dictionary::default();
        let events = job.events(&mut dictionary);
        let mut builder = Builder::default();
        schedule.batches(&events).into_iter().rev().for_each(|batch| builder.push(batch));
        let (shuffled, whole) = (builder.finish(&dictionary), Builder::build(events, &dictionary));
        prop_assert_eq!(shuffled.events(), whole.events());
        assert_same(&edges(&shuffled, &dictionary), &edges(&whole, &dictionary));
    }

    #[test]
    fn late_events_and_tiny_bounds_lose_and_double_nothing(
        job in job(),
        schedule in schedule(false),
        (queued_ns, gap_ns, waiting_events) in (0..10u64, 0..10u64, 0..4usize),
    ) {
        let mut dictionary = Dictionary::default();
        let events = job.events(&mut dictionary);
        let bounds = Bounds { queued_ns, gap_ns, waiting_events };
        let windows = schedule.windows(&events, bounds, &dictionary);
        let found = all_edges(&windows, &dictionary).into_iter().map(|(event, _)| event);
        assert_same(&sorted(found), &facts(&events, &dictionary));
    }

    #[test]
    fn renumbering_changes_no_tree(job in job(), time in 0..60u64) {
        let (mut from, mut to) = (Dictionary::default(), Dictionary::default());
        to.name("shifts every id");
        let events = job.events(&mut from);
        let expected = naive::edges(&events, &from);
        let (mut builder, mut by) = (Builder::default(), Renumbering::default());
        builder.push(events);
        let mut first = builder.seal(jobs::EPOCH + time, &from);
        first.renumber(&mut by, &from, &mut to);
        builder.renumber(&mut by, &from, &mut to);
        assert_same(&all_edges(&[first, builder.finish(&to)], &to), &expected);
    }
}

#[test]
fn sealing_frees_all_that_has_ended_even_under_an_open_span() {
    let mut dictionary = Dictionary::default();
    let mut builder = Builder::default();
    builder.push(jobs::spans([jobs::span("epoch", launch_time(0), UNFINISHED, &mut dictionary)]));
    for first in (0..1000).step_by(100) {
        builder.push(launches(first..first + 100, "kernel", &mut dictionary));
        let window = builder.seal(launch_time(first + 100), &dictionary);
        assert_eq!((window.events().len(), builder.pending()), (200, 1));
    }
}

#[test]
fn the_oldest_launches_stop_waiting_first_and_their_work_is_unattributed() {
    let mut dictionary = Dictionary::default();
    let mut calls = launches(0..10, "kernel", &mut dictionary);
    let mut device = std::mem::take(&mut calls.device);
    for event in &mut device {
        (event.start, event.end) = (event.start + 5000, event.end + 5000);
    }
    let by_count = Bounds { waiting_events: 4, ..Bounds::default() };
    for bounds in [by_count, Bounds { queued_ns: 400, ..Bounds::default() }] {
        let mut builder = Builder::with_bounds(bounds);
        builder.push(calls.clone());
        assert_eq!(builder.seal(launch_time(10), &dictionary).events().calls.len(), 6);
        builder.push(Events { device: device.clone(), ..Events::default() });
        let window = builder.finish(&dictionary);
        let joined: Vec<u32> =
            (0..10).filter_map(|row| Some(window.launch(row)?.correlation)).collect();
        assert_eq!((joined, window.forest().unattributed().len()), (vec![6, 7, 8, 9], 6));
    }
}

#[test]
fn a_hundred_thousand_nested_spans_need_no_stack() {
    const DEPTH: usize = 100_000;
    struct Count(usize);
    impl Visitor for Count {
        fn span(&mut self, _: &Span) {
            self.0 += 1;
        }
    }
    let check = || {
        let mut dictionary = Dictionary::default();
        let nest = (0..DEPTH as u64).map(|n| jobs::span("f", n, 1_000_000 - n, &mut dictionary));
        let mut builder = Builder::default();
        builder.push(jobs::spans(nest));
        // Half of the spans are yielded, under the other half as ancestors.
        let window = builder.seal(1_000_001 - DEPTH as u64 / 2, &dictionary);
        let forest = window.forest();
        let root = forest.roots().next().unwrap();
        assert_eq!(root.depth_first().filter(|node| node.children().len() == 1).count(), DEPTH);
        assert_eq!(root.breadth_first().count(), DEPTH + 1);
        let mut count = Count(0);
        forest.visit(&mut count);
        assert_eq!(count.0, DEPTH / 2);
        let process = ProcessInfo::default();
        let text = crate::trace::text(&process, &dictionary, &[builder.finish(&dictionary)]);
        assert_eq!(text.matches(r#""ph":"X""#).count(), DEPTH / 2);
    };
    std::thread::Builder::new().stack_size(128 << 10).spawn(check).unwrap().join().unwrap();
}
