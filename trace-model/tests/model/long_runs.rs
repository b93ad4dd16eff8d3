//! What a tape keeps of a run that it has only parts of, and steps as they are followed live.

use kerntape_trace_model::steps::{Step, Tracker};
use kerntape_trace_model::tape::{Encoder, Ending, Tape};
use kerntape_trace_model::*;

use crate::tapes::open;

const SECOND: u64 = 1_000_000_000;

fn step(number: u64) -> Step {
    Step { number, thread: 1, start_ns: number * SECOND, end_ns: (number + 1) * SECOND }
}

/// Each step has a launch, its kernel of `number + 1` ns, and an optimizer step that ends it.
fn events_of(
    Step { number, start_ns: start, end_ns: end, thread }: Step,
    names: &mut Dictionary,
) -> Events {
    let [name, kernel, launch] =
        ["Optimizer.step#SGD", "k", "cuLaunchKernel"].map(|it| names.name(it));
    let api =
        names.api(Api { name: launch, domain: ApiDomain::Driver, callback_id: 1, args: None });
    let detail = Detail::Kernel(Kernel::default());
    let work = Work {
        name: kernel,
        device: 0,
        context: 0,
        stream: 0,
        graph: 0,
        graph_node: 0,
        detail,
        args: None,
    };
    let (work, correlation) = (names.work(work), number as u32);
    Events {
        spans: vec![Span {
            start: end - 9,
            end,
            thread,
            name,
            fields: None,
            kind: SpanKind::UserDefined,
        }],
        calls: vec![Call { start, end: start + 1, thread, correlation, api }],
        device: vec![DeviceEvent {
            start,
            end: start + number + 1,
            correlation: Some(correlation),
            work,
            cuda_event: 0,
        }],
        ..Events::default()
    }
}

/// Steps 0 to 29, ten to a segment. Each statement has only the latest pause.
fn segments() -> Vec<Vec<u8>> {
    let (mut encoder, mut names, mut segments) =
        (Encoder::default(), Dictionary::default(), Vec::new());
    for first in [0, 10, 20] {
        let pause =
            Gap { from_ns: first * SECOND, to_ns: Some(first * SECOND), cause: GapCause::Paused };
        let (process, mut bytes) =
            (ProcessInfo { gaps: vec![pause], ..ProcessInfo::default() }, Vec::new());
        encoder.start_segment(&process, &names, &mut bytes).unwrap();
        for step in (first..first + 10).map(step) {
            encoder.events(&events_of(step, &mut names), &names, &mut bytes).unwrap();
            encoder.steps(1, &[step], &mut bytes).unwrap();
        }
        segments.push(bytes);
    }
    segments
}

fn assert_is_the_last_segment(tape: &Tape) {
    let [kernel] = tape.earlier_kernels().unwrap() else { panic!() };
    assert_eq!((&*kernel.name, kernel.times.count, kernel.times.total), ("k", 20, 210));
    assert!(tape.steps(true).unwrap().eq((21..30).map(step)));
    assert!(tape.process().gaps[0].is_pause());
}

#[test]
fn a_segment_has_the_totals_of_those_before_it_and_pauses_add_up() {
    let segments = segments();
    assert_is_the_last_segment(&open(&segments[2..]));
    let whole = open(&segments);
    assert!(whole.earlier_kernels().is_none() && whole.steps(false).unwrap().eq((0..30).map(step)));
    assert_eq!(whole.process().gaps.len(), 3);
}

#[test]
fn the_sample_of_a_later_segment_opens_whole() {
    let sample = &include_bytes!("../samples/version-1-later-segment.tape")[..];
    assert_is_the_last_segment(&Tape::open([sample]).unwrap());
}

#[test]
fn an_ending_from_any_time_is_a_sound_tape_with_all_that_came_later() {
    let segments = segments();
    let ending = Ending::of(segments.iter().map(Vec::as_slice)).unwrap();
    for first in 0..30 {
        let excerpt = ending.since(first * SECOND).unwrap();
        let tape = open(&excerpt);
        let (omitted, kept) = (tape.process().omitted_events, tape.event_count());
        assert_eq!((omitted + kept, tape.process().losses.disk), (90, 0));
        assert!((3 * first.saturating_sub(3)..=3 * first).contains(&omitted), "{first}");
        assert_eq!(crate::tapes::all_facts(&tape).len() as u64, kept);
    }
}

#[test]
fn a_tape_is_restated_only_after_a_whole_chunk() {
    let mut tape = segments().remove(0);
    assert!(Ending::of([&tape[..tape.len() - 1]]).unwrap().restatement().is_none());
    let (mut ending, death) =
        (Ending::of([&tape[..]]).unwrap(), Some(Death { time_ns: 5, status: Some(9) }));
    ending.process().death = death;
    tape.extend(ending.restatement().unwrap());
    let tape = Tape::open([&tape[..]]).unwrap();
    assert_eq!((tape.process().death, tape.event_count(), tape.damage()), (death, 30, &[][..]));
}

#[test]
fn steps_are_followed_alike_however_often_the_tracker_looks() {
    for (steps_per_look, tells_kernels_apart) in [(1, false), (1, true), (7, true), (1000, false)] {
        let (mut tracker, mut names, mut news) =
            (Tracker::new(tells_kernels_apart), Dictionary::default(), Vec::new());
        for number in 0..100 {
            let late = |number: u64| number * SECOND + if number > 60 { 3 * SECOND } else { 0 };
            let step = Step { start_ns: late(number), end_ns: late(number + 1), ..step(number) };
            tracker.push(&events_of(step, &mut names), &names);
            if number % steps_per_look == 0 {
                tracker.advance(step.end_ns - 5, step.end_ns - SECOND / 2, &names);
                news.extend(tracker.take_news());
            }
        }
        tracker.advance(u64::MAX, u64::MAX, &names);
        news.extend(tracker.take_news());
        let slow = news.iter().filter_map(|turn| turn.timed).filter(|it| it.factor() > 2.0);
        assert!(slow.map(|it| (it.number, it.time_ns, it.usual_ns)).eq([(60, 4 * SECOND, SECOND)]));
        let [kind] = &tracker.pace().unwrap().kinds[..] else { panic!() };
        assert_eq!((kind.count, kind.total_ns, kind.slowest_step), (100, 103 * SECOND, 60));
    }
}
