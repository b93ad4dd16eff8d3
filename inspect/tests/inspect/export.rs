//! Converting, cutting and merging.

use std::fs;

use kerntape_inspect::export::{self, Choice, Format, Weight};
use kerntape_inspect::summary::{KernelNames, Process, Summary};
use kerntape_inspect::{ALL_TIME, open};
use trace_model::{Dictionary, Events, ProcessInfo, Span, SpanKind};

use crate::common::{chrome_json, kernels, segments};
use crate::training::{GEMM, Training, step_start};

const EVERYTHING: &str = "
    SELECT rank, start_ns, duration_ns, name FROM spans UNION ALL
    SELECT rank, start_ns, duration_ns, name FROM calls UNION ALL
    SELECT rank, start_ns, duration_ns, name FROM work ORDER BY 1, 2, 3, 4";

fn summary(training: &Training, input: &str) -> Vec<Process> {
    Summary::of(&[training.path(input)], &KernelNames::default()).unwrap().processes
}

#[test]
fn every_format_that_is_read_gives_each_rank_back() {
    let training = Training::new(5, &[0, 0, 0]);
    let expected = training.query("run", EVERYTHING);
    assert_eq!(expected.len(), 3 * (1 + 5 * 6));
    for output in ["all.json", "all.json.gz", "all.tape", "all.sqlite"] {
        assert_eq!(training.export("run", &Choice::default(), output), expected.len() as u64);
        assert_eq!(training.query(output, EVERYTHING), expected, "{output}");
        if output != "all.sqlite" {
            assert_eq!(summary(&training, output), summary(&training, "run"), "{output}");
        }
    }
    assert_eq!(fs::read_dir(training.path("")).unwrap().count(), 5, "no temporary file is left");
}

#[test]
fn merged_ranks_are_on_one_clock() {
    let training = Training::new(40, &[0, 3_000_000_000, -7_654_321, 20_000]);
    let starts = "SELECT min(start_ns) FROM kernels GROUP BY rank";
    let shifts = "SELECT clock_shift_ns FROM processes";
    for output in ["merged.json", "merged.tape", "merged.sqlite"] {
        training.export("run", &Choice { aligns: true, ..Choice::default() }, output);
        assert_eq!(training.query(output, starts), ["100000", "100000", "100000", "120000"]);
        assert_eq!(training.query(output, shifts), ["0", "-3000000000", "7654321", "0"]);
    }
    training.export("run", &Choice::default(), "apart.json");
    assert_eq!(training.query("apart.json", starts)[1], "3007754321");

    let offsets = Some(step_start(7) + 80_000..=step_start(7) + 300_000);
    training.export("run", &Choice { aligns: true, offsets, ..Choice::default() }, "part.tape");
    assert_eq!(training.query("part.tape", "SELECT name FROM kernels"), [GEMM; 4]);
}

#[test]
fn a_step_has_the_work_that_it_launched_and_none_of_its_neighbours() {
    let training = Training::new(30_000, &[0]);
    training.export("run", &Choice::default(), "long.tape");
    for input in ["run", "long.tape"] {
        let choice = Choice { steps: vec![3..=3, 29_000..=29_000], ..Choice::default() };
        assert_eq!(training.export(input, &choice, "steps.tape"), 13);
        let spans = "SELECT name FROM spans WHERE duration_ns > 40000 ORDER BY start_ns";
        let expected = ["epoch; 1\n", "ProfilerStep#3", "ProfilerStep#29000"];
        assert_eq!(training.query("steps.tape", spans), expected);
        let work = "SELECT step, correlation FROM kernels WHERE call ORDER BY start_ns";
        assert_eq!(
            training.query("steps.tape", work),
            ["3|7", "3|8", "29000|58001", "29000|58002"]
        );
    }
    let inputs = open(&[training.path("long.tape")]).unwrap();
    let absent = Choice { steps: Vec::from_iter(Some(40_000..=50_000)), ..Choice::default() };
    let refusal = absent.of(&inputs.processes).err().unwrap().to_string();
    assert_eq!(refusal, "no such step: the input has 0 to 29999");
}

#[test]
fn an_exported_tape_comes_in_small_windows_and_so_does_its_export() {
    let training = Training::new(60_000, &[0]);
    training.export("run", &Choice::default(), "first.tape");
    training.export("first.tape", &Choice::default(), "second.tape");
    let expected = summary(&training, "run");
    for tape in ["first.tape", "second.tape"] {
        let (mut sizes, inputs) = (Vec::new(), open(&[training.path(tape)]).unwrap());
        let played = inputs.processes[0].windows(ALL_TIME, |_, window| {
            sizes.push(window.events().len());
            Ok(())
        });
        assert!(played.is_ok() && sizes.iter().all(|&size| size < 150_000), "{tape}: {sizes:?}");
        assert_eq!(summary(&training, tape), expected, "{tape}");
    }
}

#[test]
fn names_that_never_repeat_go_into_further_segments() {
    let (training, mut dictionary) = (Training::new(0, &[]), Dictionary::default());
    let span = |start: u64| Span {
        start,
        end: if start == 0 { 1 << 40 } else { start + 1 },
        thread: 1,
        name: dictionary.name(&format!("{start:0300}")),
        fields: None,
        kind: SpanKind::UserDefined,
    };
    let events = Events { spans: (0..100_000).map(span).collect(), ..Events::default() };
    let trace = chrome_json(&ProcessInfo::default(), &dictionary, &events);
    fs::write(training.path("run/0.json"), trace).unwrap();
    training.export("run", &Choice::default(), "first.tape");
    training.export("first.tape", &Choice::default(), "second.tape");
    let tape = fs::read(training.path("second.tape")).unwrap();
    assert!(trace_model::tape::segment_starts(&tape, || ()).len() > 1);
    let query = "SELECT count(*), sum(CAST(name AS INT) = start_ns), sum(parent = 1) FROM spans";
    assert_eq!(training.query("second.tape", query), ["100000|100000|99999"]);
}

#[test]
fn an_export_has_the_events_that_touch_its_times() {
    let training = Training::new(4, &[0]);
    training.export("run", &Choice::default(), "all.tape");
    let offsets = Some(step_start(1) + 200_000..=step_start(2));
    for input in ["run", "all.tape"] {
        training.export(input, &Choice { offsets: offsets.clone(), ..Choice::default() }, "a.json");
        let kernels = training.query("a.json", "SELECT correlation FROM kernels ORDER BY start_ns");
        assert_eq!(kernels, ["3", "4"], "{input}");
    }
}

#[test]
fn a_tape_exported_into_the_runs_folder_takes_nothing_from_the_run() {
    let training = Training::new(40, &[0, 5_000_000]);
    training.export("run/1.json", &Choice::default(), "run/whole.tape");
    fs::remove_file(training.path("run/1.json")).unwrap();
    let expected = summary(&training, "run");
    let choice = Choice { aligns: true, steps: Vec::from_iter(Some(2..=2)), ..Choice::default() };
    training.export("run", &choice, "run/0.tape");
    training.export("run", &choice, "run/all.sqlite");
    assert_eq!(summary(&training, "run"), expected);
}

#[test]
fn an_export_of_a_tape_without_its_start_claims_no_totals() {
    let (training, mut dictionary) = (Training::new(0, &[]), Dictionary::default());
    let batches = [[100, 200], [300, 400]].map(|starts| kernels(&mut dictionary, starts));
    let last = segments(&ProcessInfo::default(), &dictionary, &batches).remove(1);
    fs::write(training.path("run/a.1.tape"), last).unwrap();
    training.export("run", &Choice::default(), "copy.tape");
    let process = summary(&training, "copy.tape").remove(0);
    let detail = process.detail.unwrap();
    assert_eq!((process.kernels, detail.omitted_events, detail.counts_cover_run), (2, 2, false));
}

#[test]
fn folded_stacks_add_up_over_steps_and_windows() {
    const STEPS: u64 = 30_000;
    let training = Training::new(STEPS, &[0]);
    training.export("run", &Choice::default(), "long.tape");
    let step = "thread 1;epoch: 1;ProfilerStep";
    let launch = format!("{step};aten::mm;cudaLaunchKernel");
    let gpu = [
        format!("{launch};{GEMM} {}", STEPS * 100_000),
        format!("{launch};ncclDevKernel_AllReduce {}", STEPS * 50_000),
    ];
    let host = [
        format!("{step} {}", step_start(STEPS) - STEPS * 40_000),
        format!("{step};aten::mm {}", STEPS * 30_000),
        format!("{launch} {}", STEPS * 10_000),
    ];
    for input in ["run", "long.tape"] {
        let (inputs, output) = (open(&[training.path(input)]).unwrap(), training.path("a.folded"));
        let parts = Choice::default().of(&inputs.processes).unwrap().parts;
        for (weight, expected) in [(None, &gpu[..]), (Some(Weight::Host), &host)] {
            export::write(&parts, Format::Folded(weight), &output).unwrap();
            assert_eq!(Vec::from_iter(fs::read_to_string(&output).unwrap().lines()), expected);
        }
    }
}
