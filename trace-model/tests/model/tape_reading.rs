use kerntape_trace_model::tape::{Tape, is_tape};
use kerntape_trace_model::tree::Builder;
use kerntape_trace_model::*;
use proptest::collection::vec;
use proptest::prelude::*;

use crate::facts::{assert_same, edges, facts, sorted};
use crate::jobs::{self, EPOCH, job, launch_time, launches, schedule};
use crate::tapes::{HEADER_BYTES, Recorder, all_facts, chunks, facts_in, open, play, rewrite};
use crate::{every_kind, naive};

const BATCHES_PER_SEGMENT: usize = 4;

fn record(batches: &[Events], dictionary: &Dictionary) -> Vec<Vec<u8>> {
    let mut recorder = Recorder::new();
    for (number, batch) in batches.iter().enumerate() {
        if number > 0 && number % BATCHES_PER_SEGMENT == 0 {
            recorder.next_segment();
        }
        recorder.record(batch, dictionary);
    }
    recorder.finish()
}

fn assert_holds_every_kind(tape: &Tape) {
    let mut dictionary = Dictionary::default();
    let events = every_kind::events(&mut dictionary);
    assert_same(&all_facts(tape), &facts(&events, &dictionary));
    assert_eq!(tape.process(), &every_kind::process());
    let totals = tape.totals();
    assert_eq!((totals.events, totals.kernels, totals.kernel_ns), (32, 1, 1001));
    assert_eq!((totals.memcpys, totals.memsets), (2, 1));
    assert_eq!((tape.earliest(), tape.damage()), (Some(EPOCH), &[][..]));
}

#[test]
fn every_kind_of_event_keeps_all_its_fields() {
    let mut dictionary = Dictionary::default();
    let segments = record(&[every_kind::events(&mut dictionary)], &dictionary);
    assert_holds_every_kind(&open(&segments));
}

#[test]
fn tapes_joined_into_one_file_are_refused() {
    let mut dictionary = Dictionary::default();
    let tape = record(&[every_kind::events(&mut dictionary)], &dictionary).remove(0);
    let mut other = Recorder::new();
    other.process.pid += 1;
    for second in [tape.clone(), other.finish().remove(0)] {
        let joined = [&tape[..], &second].concat();
        assert!(matches!(Tape::open([&joined[..]]), Err(tape::Error::Joined)));
    }
}

#[test]
fn the_tail_has_the_last_events_and_the_spans_that_are_still_open() {
    use tape::Opening::*;
    for (min_events, max_bytes, kept) in [(100, usize::MAX, 20), (5, usize::MAX, 6), (100, 0, 2)] {
        let (mut dictionary, process) = (Dictionary::default(), every_kind::process());
        let (mut encoder, mut tail) =
            (tape::Encoder::default(), tape::Tail::new(min_events, max_bytes));
        let mut spans = vec![jobs::span("open", EPOCH, UNFINISHED, &mut dictionary)];
        for number in 0..20 {
            let mut bytes = Vec::new();
            let opening = [Segment, Plain, Restatement, Plain, Restatement, Plain][number % 6];
            match opening {
                Segment => encoder.start_segment(&process, &dictionary, &mut bytes).unwrap(),
                Restatement => encoder.restate_open_spans(&dictionary, &mut bytes).unwrap(),
                Plain => {}
            }
            let start = EPOCH + 1 + number as u64;
            spans.push(jobs::span(&(number % 3).to_string(), start, start, &mut dictionary));
            let batch = jobs::spans(spans[if number == 0 { 0 } else { number + 1 }..].to_vec());
            encoder.events(&batch, &dictionary, &mut bytes).unwrap();
            tail.push(&bytes, opening);
        }
        let (segments, omitted) = tail.segments();
        spans.drain(1..21 - kept);
        assert_same(&all_facts(&open(&segments)), &facts(&jobs::spans(spans), &dictionary));
        assert_eq!(omitted, 20 - kept as u64);
    }
}

#[test]
fn the_sample_of_version_1_opens_whole() {
    let sample = &include_bytes!("../samples/version-1.tape")[..];
    assert!(is_tape(sample));
    assert_holds_every_kind(&Tape::open([sample]).unwrap());
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn segments_in_any_order_of_arrival_give_the_naive_trees(job in job(), schedule in schedule(false)) {
        let mut dictionary = Dictionary::default();
        let events = job.events(&mut dictionary);
        let segments = record(&schedule.batches(&events), &dictionary);
        let tape = open(&segments);
        assert_same(&play(&tape, 0..=u64::MAX).0, &naive::edges(&events, &dictionary));
        prop_assert_eq!(tape.process(), &every_kind::process());
    }

    #[test]
    fn a_segment_opens_alone_with_the_spans_that_were_open(job in job(), schedule in schedule(true)) {
        let mut dictionary = Dictionary::default();
        let batches = schedule.batches(&job.events(&mut dictionary));
        let segments = record(&batches, &dictionary);
        let (mut still_open, mut earlier) = (Vec::new(), 0);
        for (segment, batches) in segments.iter().zip(batches.chunks(BATCHES_PER_SEGMENT)) {
            let mut expected = jobs::spans(still_open);
            batches.iter().for_each(|batch| expected.append(batch.clone()));
            let ended = expected.spans.iter().filter(|span| span.end != UNFINISHED);
            let ended: Vec<Span> = ended.map(|span| span.opened()).collect();
            expected.spans.retain(|span| !ended.contains(span));

            let tape = Tape::open([&segment[..]]).unwrap();
            assert_same(&all_facts(&tape), &facts(&expected, &dictionary));
            let process = tape.process();
            prop_assert_eq!((process.omitted_events, process.losses.disk), (earlier as u64, 0));
            prop_assert_eq!(&process.thread_names, &every_kind::process().thread_names);

            still_open = expected.spans.extract_if(.., |span| span.end == UNFINISHED).collect();
            earlier += expected.len();
        }
        prop_assert_eq!(open(&segments[segments.len() - 1..]).totals(), open(&segments).totals());
    }

    #[test]
    fn a_time_range_gives_just_what_touches_it(
        job in job(),
        schedule in schedule(true),
        (from, length) in (EPOCH..EPOCH + 60, 0..20u64),
    ) {
        let mut dictionary = Dictionary::default();
        let mut events = job.events(&mut dictionary);
        let segments = record(&schedule.batches(&events), &dictionary);
        events.retain(|start, end| start <= from + length && end >= from);
        assert_same(&facts_in(&open(&segments), from..=from + length), &facts(&events, &dictionary));
    }

    #[test]
    fn any_names_and_numbers_come_back_exactly(
        rows in vec(("(?s).*", any::<[u64; 4]>(), any::<[u32; 2]>(), any::<Option<u32>>()), 0..8),
    ) {
        let (mut events, mut dictionary) = (Events::default(), Dictionary::default());
        for (name, [a, b, thread, bytes], [id, cuda_event], correlation) in rows {
            let (start, end) = (a.min(b), a.max(b));
            events.spans.push(Span { thread, ..jobs::span(&name, start, end, &mut dictionary) });
            let api = jobs::api(&name, ApiDomain::Driver, &mut dictionary);
            events.calls.push(Call { start, end, thread, correlation: id, api });
            let detail = Detail::Memcpy(Memcpy { bytes, ..Memcpy::default() });
            let work = Work { detail, ..jobs::kernel(&name, &mut dictionary) };
            let work = dictionary.work(work);
            events.device.push(DeviceEvent { start, end, correlation, work, cuda_event });
        }
        let segments = record(std::slice::from_ref(&events), &dictionary);
        assert_same(&all_facts(&open(&segments)), &facts(&events, &dictionary));
    }
}

#[test]
fn open_spans_that_began_together_are_all_kept() {
    let mut dictionary = Dictionary::default();
    let [epoch, step] = ["epoch", "step"].map(|name| jobs::span(name, 5, 9, &mut dictionary));
    let batches = [jobs::spans([step.opened(), epoch.opened()]), jobs::spans([step])];
    let expected = facts(&jobs::spans([epoch.opened(), step]), &dictionary);
    assert_eq!(all_facts(&open(&record(&batches, &dictionary))), expected);
}

#[test]
fn a_long_tape_plays_as_many_windows_with_the_trees_of_one() {
    let mut dictionary = Dictionary::default();
    let mut batches: Vec<Events> =
        (0..8).map(|n| launches(n * 10_000..(n + 1) * 10_000, "kernel", &mut dictionary)).collect();
    // Both are open for several windows, and the second one's end is written long after it came.
    let whole_run = jobs::span("run", launch_time(0), launch_time(80_000), &mut dictionary);
    let late = jobs::span("late", launch_time(5), launch_time(35_000), &mut dictionary);
    let mut events = jobs::spans([whole_run, late]);
    batches.iter().for_each(|batch| events.append(batch.clone()));
    batches[0].spans = vec![whole_run.opened(), late.opened()];
    batches[5].spans.push(late);
    batches[7].spans.push(whole_run);

    let (played, windows) = play(&open(&record(&batches, &dictionary)), 0..=u64::MAX);
    assert!(windows > 1);
    assert_same(&played, &sorted(edges(&Builder::build(events, &dictionary), &dictionary)));
}

#[test]
fn chunks_outside_a_time_range_are_not_decoded() {
    let mut dictionary = Dictionary::default();
    let batches = [0..5, 5..10].map(|numbers| launches(numbers, "kernel", &mut dictionary));
    let mut segments = record(&batches, &dictionary);
    let (_, first) = chunks(&segments[0]).into_iter().find(|(kind, _)| *kind == 3).unwrap();
    rewrite(&mut segments[0][first], |chunk| chunk[HEADER_BYTES..].fill(0));
    let tape = open(&segments);
    assert_eq!(facts_in(&tape, launch_time(5)..=u64::MAX), facts(&batches[1], &dictionary));
    let whole = tape.windows(0..=u64::MAX, |_, _| Ok::<(), tape::Error>(()));
    assert!(matches!(whole, Err(tape::Error::Malformed(_))));
}

#[test]
fn a_batch_too_large_for_a_chunk_is_split_and_a_full_dictionary_is_left_behind() {
    let mut dictionary = Dictionary::default();
    let mut large = launches(0..40_000, "kernel", &mut dictionary);
    for time in 0..65 {
        let text = format!("{time}{}", " ".repeat(1 << 20));
        large.spans.push(jobs::span(&text, time, time, &mut dictionary));
    }
    let supplement = Supplement { callstack: " ".repeat(1 << 20), ..Supplement::default() };
    let wordy = Events { supplements: vec![supplement; 65], ..Events::default() };
    let run = jobs::span("run", 0, launch_time(40_000), &mut dictionary);
    let mut recorder = Recorder::new();
    for batch in [&jobs::spans([run.opened()]), &large, &wordy] {
        recorder.record(batch, &dictionary);
    }
    recorder.next_segment();
    recorder.record(&jobs::spans([run]), &dictionary);

    let (mut events, mut runs) = (0, Vec::new());
    let played = open(&recorder.finish()).windows(0..=u64::MAX, |dictionary, window| {
        events += window.events().len();
        let spans = window.events().spans.iter();
        runs.extend(spans.filter(|span| &dictionary[span.name] == "run").map(|span| span.end));
        Ok::<(), tape::Error>(())
    });
    played.unwrap();
    assert_eq!((events, runs), (large.len() + wordy.len() + 1, vec![run.end]));
}
