//! Public traces from real GPUs, against answers that were worked out apart from this code.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::path::PathBuf;

use kerntape_inspect::export::{self, Choice, Format};
use kerntape_inspect::summary::{Device, KernelNames, Process, Summary};
use kerntape_inspect::{ALL_TIME, cells, chrome};
use serde_json::Value;
use trace_model::{Detail, Occupancy};

/// Each trace, with the figures that are known for it.
fn answers() -> Vec<(String, PathBuf, Vec<u64>)> {
    let corpus = xtask::paths::corpus().unwrap();
    let table = fs::read_to_string(corpus.join("oracles/exact.tsv")).unwrap();
    let answer = |line: &str| {
        let (name, figures) = line.split_once('\t').unwrap();
        let figures = figures.split_whitespace().map(|figure| figure.parse().unwrap()).collect();
        (name.to_owned(), corpus.join("traces").join(name), figures)
    };
    table.lines().skip(1).map(answer).collect()
}

fn is_of_another_format(name: &str) -> bool {
    name.starts_with("nsys-") || name.starts_with("xprof-")
}

fn figures(summary: &Summary) -> Vec<u64> {
    let of_processes = |figure: fn(&Process) -> u64| summary.processes.iter().map(figure).sum();
    let devices = || summary.processes.iter().flat_map(|process| &process.devices);
    let of_devices = |figure: fn(&Device) -> u64| devices().map(figure).sum();
    vec![
        of_processes(|process| process.kernels),
        of_processes(|process| process.memcpys),
        of_processes(|process| process.memsets),
        of_processes(|process| process.kernel_ns),
        of_devices(|device| device.span_ns),
        of_devices(|device| device.busy_ns),
        of_devices(|device| device.compute_ns),
        of_devices(|device| device.comm_ns),
        of_devices(|device| device.exposed_comm_ns),
    ]
}

#[test]
#[ignore = "full: reads the public traces"]
fn corpus_traces_give_the_exact_figures_and_keep_them_when_exported() {
    let (names, folder) = (KernelNames::default(), tempfile::tempdir().unwrap());
    let mut checked = 0;
    for (name, path, expected) in answers() {
        let summary = Summary::of(&[&path], &names);
        let summary = summary.unwrap();
        assert_eq!(figures(&summary)[..expected.len()], expected, "{name}");
        let several = name.contains("multiprocess") || name.contains("2gpu");
        assert_eq!(summary.processes.len() > 1, several, "{name}");

        for (extension, format) in [("json", Format::Chrome), ("tape", Format::Tape)] {
            let copy = folder.path().join(&name).with_extension(extension);
            let inputs = kerntape_inspect::open_keeping(&[&path], format.keep(), Ok).unwrap();
            let parts = Choice::default().of(&inputs.processes).unwrap().parts;
            export::write(&parts, format, &copy).unwrap();
            let exported = Summary::of(&[&copy], &names).unwrap();
            assert_eq!(exported.processes, summary.processes, "{name} as {extension}");
        }
        let query = "SELECT count(*), coalesce(sum(duration_ns), 0) FROM kernels";
        let answer = kerntape_inspect::sql::query(query, &[&path], &Choice::default()).unwrap();
        assert_eq!(answer.table.rows, [cells![expected[0], expected[3]]], "{name}");
        checked += 1;
    }
    assert!(checked >= 33, "only {checked} traces");
}

#[test]
#[ignore = "full: reads the public traces"]
fn corpus_occupancy_agrees_with_kineto_up_to_48_kib_of_shared_memory() {
    let (mut agreed, mut corrected) = (0, 0);
    for (name, path, _) in answers() {
        if is_of_another_format(&name) || !name.ends_with(".gz") {
            continue;
        }
        let mut text = String::new();
        flate2::read::GzDecoder::new(File::open(&path).unwrap()).read_to_string(&mut text).unwrap();
        let trace: Value = serde_json::from_str(&text).unwrap();
        let stated = (trace["traceEvents"].as_array().unwrap().iter())
            .filter(|event| event["cat"] == "kernel" || event["cat"] == "Kernel")
            .map(|event| event["args"]["est. achieved occupancy %"].as_f64());

        let process = chrome::read_file(&path).unwrap().remove(0);
        let kernels = process.events.device.iter().filter_map(|event| {
            let work = process.dictionary[event.work];
            let Detail::Kernel(kernel) = work.detail else { return None };
            Some((kernel, process.info.device(work.device)))
        });
        for ((kernel, device), stated) in kernels.zip(stated) {
            let Some(stated) = stated else { continue };
            let ours = 100.0 * Occupancy::of(&kernel, device.unwrap()).unwrap().achieved.unwrap();
            if kernel.shared_memory() > 48 << 10 {
                assert!(ours > 0.0, "{name}: {kernel:?} ran, so it fitted");
                corrected += 1;
            } else {
                assert!((ours - stated).abs() <= 0.501, "{name}: {ours}, not {stated}: {kernel:?}");
                agreed += 1;
            }
        }
    }
    assert!(agreed > 30_000 && corrected > 100, "{agreed} and {corrected} kernels");
}

#[test]
#[ignore = "full: reads the public traces"]
fn corpus_paddle_json_gives_the_trees_of_its_dump() {
    let outline = |path: PathBuf| {
        let (mut lines, inputs) = (Vec::new(), kerntape_inspect::open(&[path]).unwrap());
        let outcome = inputs.processes[0].windows(ALL_TIME, |dictionary, window| {
            for node in window.forest().roots().flat_map(|root| root.depth_first()) {
                let span = node.span().map(|span| (span.kind, span.thread));
                let length = node.span().map_or(0, |span| span.end - span.start);
                let memory: Vec<_> =
                    node.memory_events().map(|e| (e.kind, e.increase_bytes)).collect();
                let (name, children) = (node.name(dictionary).to_owned(), node.children().len());
                lines.push(((name, span, children, BTreeSet::from_iter(memory)), length));
            }
            Ok(())
        });
        outcome.map(|()| lines).unwrap()
    };
    for name in ["cpu_static", "cpu_train"] {
        let stem = xtask::paths::corpus().unwrap().join("paddle").join(name);
        let [json, dump] =
            ["paddle_trace.json", "paddle_trace.pb"].map(|end| outline(stem.with_extension(end)));
        assert!(dump.len() > 100 && json.len() == dump.len(), "{name}");
        for ((json, rounded), (dump, length)) in json.iter().zip(&dump) {
            assert_eq!(json, dump, "{name}");
            // Paddle's JSON has its lengths from an f32.
            assert!(rounded.abs_diff(*length) <= length >> 22, "{json:?}: {rounded}, {length}");
        }
    }
}
