//! Finding processes in files and folders.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use kerntape_inspect::open;
use kerntape_inspect::summary::{DetailedPart, KernelNames, Summary};
use tempfile::TempDir;
use trace_model::{Detail, Dictionary, Kernel, ProcessInfo};

use crate::common::{chrome_json, gzip, kernels, segments, work};

struct Run(TempDir);

impl Run {
    fn new() -> Run {
        Run(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Segment `n` gets kernels at `1000 * (n + 1)` and 100 ns later.
    fn tape(&self, info: &ProcessInfo, names: &[&str]) {
        let mut dictionary = Dictionary::default();
        let batch = |n| kernels(&mut dictionary, [1000 * n, 1000 * n + 100]);
        let batches: Vec<_> = (1..=names.len() as u64).map(batch).collect();
        for (name, bytes) in names.iter().zip(segments(info, &dictionary, &batches)) {
            fs::write(self.path(name), bytes).unwrap();
        }
    }

    /// It has one kernel.
    fn json(&self, info: &ProcessInfo, name: &str) {
        let mut dictionary = Dictionary::default();
        let events = kernels(&mut dictionary, [1000]);
        fs::write(self.path(name), chrome_json(info, &dictionary, &events)).unwrap();
    }

    fn summary(&self) -> Summary {
        summarise(&[self.0.path()])
    }
}

fn summarise(paths: &[impl AsRef<Path>]) -> Summary {
    Summary::of(paths, &KernelNames::default()).unwrap()
}

fn rank(rank: u32) -> ProcessInfo {
    ProcessInfo { rank: Some(rank), pid: 100 + u64::from(rank), ..ProcessInfo::default() }
}

/// Each process's rank and kernel count.
fn counts(summary: &Summary) -> Vec<(u32, u64)> {
    summary.processes.iter().map(|process| (process.rank.unwrap(), process.kernels)).collect()
}

#[test]
fn segments_and_their_json_are_one_process() {
    let run = Run::new();
    run.tape(&rank(10), &["a.tape", "a.1.tape", "a.2.tape"]);
    run.json(&rank(10), "a.json");
    run.json(&rank(2), "b.json");
    fs::write(run.path("train.log"), "[rank0]: loss 2").unwrap();
    fs::write(run.path("config.json"), "{\"lr\": 1}").unwrap();
    let named: Vec<_> =
        ["a.json", "a.2.tape", "b.json", "a.tape", "a.1.tape"].map(|n| run.path(n)).into();
    let repeated = [run.path(""), run.path("b.json"), run.path("")];
    for summary in [run.summary(), summarise(&named), summarise(&repeated)] {
        assert_eq!(counts(&summary), [(2, 1), (10, 6)]);
        assert!(summary.processes[1].complete && summary.warnings.is_empty());
    }
}

#[test]
fn tapes_are_grouped_by_content_and_not_by_name() {
    let run = Run::new();
    run.tape(&rank(0), &["rank.1.tape"]);
    run.tape(&rank(1), &["rank.2.tape"]);
    run.tape(&rank(2), &["z", "y.json"]);
    fs::copy(run.path("z"), run.path("z copy")).unwrap();
    assert_eq!(counts(&run.summary()), [(0, 2), (1, 2), (2, 4)]);
}

#[test]
fn without_its_oldest_segments_a_tape_keeps_exact_counts() {
    let run = Run::new();
    run.tape(&rank(0), &["a.tape", "a.1.tape", "a.2.tape"]);
    let alone = summarise(&[run.path("a.2.tape")]);
    fs::remove_file(run.path("a.tape")).unwrap();
    for (summary, from_ns, omitted_events) in [(run.summary(), 2000, 2), (alone, 3000, 4)] {
        let process = &summary.processes[0];
        assert_eq!((process.kernels, process.kernel_ns), (6, 60));
        assert_eq!(process.devices[0].busy_ns, 60 - 10 * omitted_events);
        let part = DetailedPart {
            from_ns,
            to_ns: 3110,
            omitted_events,
            counts_cover_run: true,
            kernels_cover_run: true,
        };
        assert_eq!(process.detail, Some(part));
    }
}

#[test]
fn a_missing_middle_segment_is_a_loss() {
    let run = Run::new();
    run.tape(&rank(0), &["a.tape", "a.1.tape", "a.2.tape"]);
    fs::remove_file(run.path("a.1.tape")).unwrap();
    let process = &run.summary().processes[0];
    assert_eq!((process.kernels, process.lost_records, process.complete), (4, 2, false));
}

#[test]
fn a_segment_that_was_only_just_begun_costs_a_warning() {
    for kept in [0, 20] {
        let run = Run::new();
        run.tape(&rank(0), &["a.tape", "a.1.tape"]);
        fs::File::options().write(true).open(run.path("a.1.tape")).unwrap().set_len(kept).unwrap();
        for summary in [run.summary(), summarise(&[run.path("a.tape"), run.path("a.1.tape")])] {
            assert_eq!((counts(&summary), summary.processes[0].complete), (vec![(0, 2)], false));
            assert!(summary.warnings[0].contains("a.1.tape"));
        }
        assert!(open(&[run.path("a.1.tape")]).is_err());
    }
}

#[test]
fn of_a_restarted_job_the_last_attempt_is_read() {
    let run = Run::new();
    let attempt =
        |n, info: ProcessInfo| ProcessInfo { restart_count: Some(n), pid: n.into(), ..info };
    run.tape(&attempt(0, rank(0)), &["a.tape"]);
    run.tape(&attempt(0, rank(1)), &["b.tape"]);
    run.json(&attempt(1, rank(0)), "c.json");
    assert_eq!(counts(&run.summary()), [(0, 1)]);
    assert!(run.summary().warnings[0].contains("restart"));
    assert_eq!(counts(&summarise(&[run.path("a.tape"), run.path("b.tape")])), [(0, 2), (1, 2)]);
}

#[test]
fn an_export_in_the_runs_folder_is_not_counted_again() {
    let run = Run::new();
    run.tape(&rank(0), &["run.tape"]);
    run.json(&rank(0), "part.json");
    assert_eq!(counts(&run.summary()), [(0, 2)]);
    assert!(run.summary().warnings[0].contains("part.json"));
}

#[test]
fn a_folder_with_nothing_readable_says_why() {
    let run = Run::new();
    let refusal = || open(&[run.path("")]).err().unwrap().to_string();
    assert!(refusal().contains("holds no tape"));
    fs::write(run.path("report"), b"NVIDIA Tegra Profiler Report").unwrap();
    assert!(refusal().contains("report: this is a Nsight Systems report"));
    fs::write(run.path("b.json"), "{\"traceEvents\": [@]}").unwrap();
    run.tape(&rank(0), &["a.tape"]);
    let summary = run.summary();
    assert_eq!((counts(&summary), summary.warnings.len()), (vec![(0, 2)], 2));
    assert!(summary.warnings[1].contains("b.json: the trace is malformed at byte 17"));
}

#[test]
fn a_tar_archive_of_tapes_is_not_taken_for_one() {
    let run = Run::new();
    run.tape(&rank(0), &["a.tape"]);
    run.tape(&rank(1), &["b.tape"]);
    for option in ["--format=gnu", "--format=posix", "--gzip"] {
        let mut tar = Command::new("tar");
        tar.current_dir(&run.0).args([option, "-cf", "run.tar", "a.tape", "b.tape"]);
        assert!(tar.status().unwrap().success());
        let refusal = open(&[run.path("run.tar")]).err().unwrap().to_string();
        assert!(refusal.contains("a tar archive"), "{refusal}");
        assert_eq!(counts(&run.summary()), [(0, 2), (1, 2)]);
    }
}

#[test]
fn tapes_that_were_joined_into_one_file_are_told_apart() {
    let run = Run::new();
    let (mut joined, mut dictionary) = (Vec::new(), Dictionary::default());
    let mut other = kernels(&mut dictionary, [2000, 2100]);
    let work = work(&mut dictionary, "other", 1, Detail::Kernel(Kernel::default()));
    other.device.iter_mut().for_each(|event| event.work = dictionary.work(work));
    let batches = [kernels(&mut dictionary, [1000]), other];
    for (number, batches) in [(2, &batches[..]), (1, &[Default::default()]), (0, &batches[..1])] {
        joined.extend(segments(&rank(number), &dictionary, batches).concat());
    }
    for (name, bytes) in [("all.tape", joined.clone()), ("all.tape.gz", gzip(&joined))] {
        fs::write(run.path(name), bytes).unwrap();
        let summary = summarise(&[run.path(name)]);
        assert_eq!(counts(&summary), [(0, 1), (1, 0), (2, 3)]);
        assert!(summary.processes.iter().all(|process| process.complete));
        assert_eq!(summary.processes[2].devices.len(), 2);
    }
}

#[test]
fn a_broken_json_file_costs_a_warning_and_a_sound_one_of_another_kind_none() {
    let run = Run::new();
    run.json(&rank(0), "0.json");
    fs::write(run.path("1.json"), "{\"schemaVersion\": 1, \"devi").unwrap();
    fs::write(run.path("2.json.gz"), "").unwrap();
    fs::write(run.path("settings.json"), "{\"lr\": 1}").unwrap();
    let mut warnings = run.summary().warnings;
    warnings.sort();
    let [cut, empty] = warnings.try_into().unwrap();
    assert!(cut.contains("1.json: not a tape") && empty.contains("2.json.gz: the file is empty"));
}

#[test]
fn of_files_that_a_tool_writes_side_by_side_one_is_read() {
    let run = Run::new();
    fs::write(run.path("a.sqlite"), crate::nsys::export()).unwrap();
    fs::write(run.path("a.nsys-rep"), "NVIDIA Tegra Profiler Report").unwrap();
    fs::write(run.path("b.paddle_trace.pb"), crate::paddle::dump()).unwrap();
    fs::write(run.path("b.paddle_trace.json"), crate::paddle::JSON).unwrap();
    for name in ["c.trace.json.gz", "c.xplane.json", "perfetto_trace.json.gz"] {
        fs::write(run.path(name), crate::xprof::JSON).unwrap();
    }
    fs::write(run.path("c.xplane.pb"), b"\n\x50\x08\x01\x12\x09/host:CPU").unwrap();
    let inputs = open(&[run.path("")]).unwrap();
    assert_eq!((inputs.processes.len(), inputs.warnings), (4, Vec::new()));
}

#[test]
fn a_folder_of_folders_names_the_one_with_traces() {
    let run = Run::new();
    fs::create_dir_all(run.path("plugins/profile/today")).unwrap();
    run.json(&rank(0), "plugins/profile/today/host.trace.json");
    let refusal = open(&[run.path("")]).err().unwrap().to_string();
    assert!(refusal.ends_with(&format!("try {}", run.path("plugins/profile/today").display())));
}

#[test]
fn a_tape_that_is_being_written_is_read_as_far_as_it_has_got() {
    use std::io::Write;
    let (run, mut dictionary) = (Run::new(), Dictionary::default());
    let (mut encoder, mut bytes) = (trace_model::tape::Encoder::default(), Vec::new());
    encoder.start_segment(&rank(0), &dictionary, &mut bytes).unwrap();
    let mut file = fs::File::create(run.path("a.tape")).unwrap();
    for batch in 0..4 {
        let events = kernels(&mut dictionary, [1000 * batch, 1000 * batch + 100]);
        encoder.events(&events, &dictionary, &mut bytes).unwrap();
        // The last chunk is always on its way.
        file.write_all(bytes.drain(..bytes.len() - 5).as_slice()).unwrap();
        let summary = run.summary();
        assert_eq!(
            (counts(&summary), summary.processes[0].complete),
            (vec![(0, 2 * batch)], false)
        );
        assert_eq!(summary.processes[0].lost_records, 0);
    }
}
