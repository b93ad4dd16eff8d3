//! The Parquet export, beside the SQLite one and in the engines that it is for.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use kerntape_inspect::analysis::{Input, Scope};
use kerntape_inspect::export::{self, Choice, Format};
use kerntape_inspect::{open_keeping, sql};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use serde_json::{Value, json};
use tempfile::TempDir;
use trace_model::{Detail, Kernel, SpanKind};
use xtask::{paths, python};

use super::ask::{corpus, row, stats};
use super::script::{ALL_REDUCE, CALL_NS, MS, Script, US, jitter};
use crate::common::segments;

/// It needs escaping in a folder's name.
const RUN: &str = "läuft/1=50%";
const SLOW_RANK: usize = 2;

fn export(inputs: &[PathBuf], run: Option<&str>, folder: &Path) {
    let inputs = open_keeping(inputs, Format::Parquet.keep(), Ok).unwrap();
    let mut parts = Choice::default().of(&inputs.processes).unwrap().parts;
    parts.iter_mut().for_each(|part| part.run = run.map(str::to_owned));
    export::write(&parts, Format::Parquet, folder).unwrap();
}

fn files_below(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(path) else { return vec![path.to_owned()] };
    let mut files = Vec::from_iter(entries.flat_map(|entry| files_below(&entry.unwrap().path())));
    files.sort();
    files
}

fn rows(table: &Path) -> Vec<Value> {
    let cell = |(name, field): (String, Field)| match field {
        Field::Null => (name, Value::Null),
        Field::Long(figure) => (name, figure.into()),
        Field::Double(figure) => (name, figure.into()),
        Field::Str(text) => (name, text.into()),
        other => panic!("{name} has {other}"),
    };
    let open = |path| SerializedFileReader::new(File::open(path).unwrap()).unwrap();
    let rows = files_below(table).into_iter().flat_map(open);
    rows.map(|row| row.unwrap().into_columns().into_iter().map(cell).collect()).collect()
}

fn write_tape(script: &Script, path: &Path) {
    let tape = segments(&script.info, &script.dictionary, std::slice::from_ref(&script.events));
    fs::write(path, tape.concat()).unwrap();
}

/// Four ranks in two overlapping kinds of group, each on a node that exports by itself.
fn job_with_a_straggler() -> (TempDir, Vec<PathBuf>) {
    let mut scripts = [(); 4].map(|()| Script::new());
    for step in 0..12 {
        let starts = scripts.each_ref().map(|script| script.now);
        for (number, group) in (0..).zip([[0, 1], [2, 3], [0, 2], [1, 3]]) {
            for rank in group {
                let noise = jitter(step << 8 | number << 4 | rank as u64, 500 * US);
                let length = if rank == SLOW_RANK { 7 * MS } else { 5 * MS };
                scripts[rank].kernel(["gemm", "_Z7softmaxPf"][number as usize / 2], length + noise);
            }
            let end = group.map(|rank| scripts[rank].stream_free()).into_iter().max().unwrap();
            for rank in group {
                scripts[rank].range("ncclAllReduce", |it| {
                    it.call("cudaLaunchKernel", CALL_NS);
                    let length = end + 200 * US - it.stream_free();
                    it.work(ALL_REDUCE, Detail::Kernel(Kernel::default()), None, length);
                });
                let group = format!("0x{number}");
                scripts[rank].fields(json!({"collective": "AllReduce", "communicator": group}));
            }
        }
        for (script, start) in scripts.iter_mut().zip(starts) {
            script.sync();
            script.span(SpanKind::ProfileStep, &format!("ProfilerStep#{step}"), |_| ());
            script.events.spans.last_mut().unwrap().start = start;
        }
    }
    let root = tempfile::tempdir().unwrap();
    let tapes = scripts.iter_mut().zip(0..).map(|(script, rank)| {
        (script.info.rank, script.info.world_size) = (Some(rank), Some(4));
        script.shift_clock(i64::from(rank) * 3_000_000_000, 0);
        let tape = root.path().join(format!("{rank}.tape"));
        write_tape(script, &tape);
        export(std::slice::from_ref(&tape), Some(RUN), &root.path().join("runs.parquet"));
        tape
    });
    let tapes = tapes.collect();
    (root, tapes)
}

#[test]
fn every_table_has_the_rows_that_sqlite_has() {
    let root = tempfile::tempdir().unwrap();
    let mut filled = std::collections::BTreeSet::new();
    for (name, bytes) in [
        ("nsys", crate::nsys::export()),
        ("paddle", crate::paddle::dump()),
        ("kineto", crate::quirks::KINETO.into()),
    ] {
        let (input, folder) = ([root.path().join(name)], root.path().join(format!("{name}.out")));
        fs::write(&input[0], bytes).unwrap();
        export(&input, None, &folder);
        let ask = |query: &str| -> Vec<Value> {
            let table = sql::query(query, &input, &Choice::default()).unwrap().table;
            serde_json::from_value(json!(table)).unwrap()
        };
        let epoch = ask("SELECT epoch_ns FROM processes")[0]["epoch_ns"].as_i64().unwrap();
        let comparable = |rows: Vec<Value>, epoch: i64| {
            let is_numbering = |key: &str| {
                ["process", "rank", "epoch_ns", "id", "parent", "span", "call"].contains(&key)
            };
            let text = |mut row: Value| {
                let row = row.as_object_mut().unwrap();
                row.retain(|key, _| !is_numbering(key));
                for key in ["start_ns", "end_ns", "time_ns"] {
                    row.entry(key).and_modify(|it| *it = json!(it.as_i64().map(|t| t + epoch)));
                }
                json!(row).to_string()
            };
            let mut rows = Vec::from_iter(rows.into_iter().map(text));
            rows.sort();
            rows
        };
        for table in ask("SELECT name FROM sqlite_master WHERE name NOT LIKE 'raw%'") {
            let table = table["name"].as_str().unwrap();
            let expected = comparable(ask(&format!("SELECT * FROM {table}")), epoch);
            assert_eq!(comparable(rows(&folder.join(table)), 0), expected, "{table} of {name}");
            filled.extend(expected.first().map(|_| table.to_owned()));
        }
    }
    assert_eq!(filled.len(), 11, "{filled:?}");
}

#[test]
fn nodes_that_export_alone_write_what_one_export_of_all_does() {
    let (root, tapes) = job_with_a_straggler();
    let folder = root.path().join("runs.parquet");
    let contents =
        || Vec::from_iter(files_below(&folder).into_iter().map(|it| (fs::read(&it).unwrap(), it)));
    let apart = contents();
    assert_eq!(apart.len(), 4 * 11);
    let slow = folder.join("processes/run=läuft%2F1%3D50%25/rank=2");
    // As if an earlier export had needed a second file.
    let stale = files_below(&slow)[0].to_str().unwrap().replace("-0.parquet", "-1.parquet");
    fs::write(stale, "").unwrap();
    export(&tapes, Some(RUN), &folder);
    assert!(contents() == apart);
}

#[test]
fn a_long_process_is_written_a_row_group_at_a_time_with_its_links_intact() {
    let script = Script::of_steps(700, |it, _| it.kernels("gemm", 100, US));
    let root = tempfile::tempdir().unwrap();
    let (run, folder) = (root.path().join("night"), root.path().join("out"));
    fs::create_dir(&run).unwrap();
    write_tape(&script, &run.join("a.tape"));
    export(&[run], None, &folder);
    let kernels = folder.join("kernels/run=night/rank=__HIVE_DEFAULT_PARTITION__");
    let file = SerializedFileReader::new(File::open(&files_below(&kernels)[0]).unwrap()).unwrap();
    assert_eq!(file.num_row_groups(), 2);
    let last = rows(&kernels).pop().unwrap();
    assert_eq!([&last["id"], &last["call"], &last["step"]], [70_000, 70_000, 699]);
    let spans = rows(&folder.join("spans"));
    assert_eq!(row(&spans, json!({"id": last["span"]}))["name"], "ProfilerStep#699");
}

/// Checks the examples' answers, and returns the rank that they blame.
fn agrees_with_stats(
    engine: (&python::Environment, &str),
    inputs: &[PathBuf],
    folder: &Path,
    run: &str,
) -> Value {
    let examples = paths::workspace().join("examples/parquet");
    let mut command = Command::new(engine.0.python().unwrap());
    command.arg(examples.join(engine.1)).arg(folder).current_dir(folder.parent().unwrap());
    command.args(["top_kernels.sql", "stragglers.sql"].map(|query| examples.join(query)));
    command.env("PYSPARK_PYTHON", engine.0.python().unwrap()).env("SPARK_LOCAL_IP", "127.0.0.1");
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let lines = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let (kernels, ranks): (Vec<_>, Vec<_>) =
        lines.map(Result::unwrap).partition(|row| row.get("name").is_some());

    for (table, mut found, most) in [("kernels", kernels, 20), ("ranks", ranks.clone(), usize::MAX)]
    {
        let expected = stats(Input::paths(inputs), table, &Scope::default());
        assert_eq!(found.len(), expected.len().min(most), "{table}");
        for figures in &mut found {
            assert_eq!(figures.as_object_mut().unwrap().remove("run").unwrap(), run);
            row(&expected[..expected.len().min(most)], figures.clone());
        }
    }
    ranks[0]["rank"].clone()
}

fn names_the_straggler(engine: (&python::Environment, &str)) {
    let (root, tapes) = job_with_a_straggler();
    let blamed = agrees_with_stats(engine, &tapes, &root.path().join("runs.parquet"), RUN);
    assert_eq!(blamed, SLOW_RANK);
}

const DUCKDB: (&python::Environment, &str) = (&python::DUCKDB, "on_duckdb.py");

#[test]
#[ignore = "full: needs DuckDB"]
fn duckdb_gives_the_answers_of_stats() {
    names_the_straggler(DUCKDB);
}

#[test]
#[ignore = "full: needs DuckDB and the public traces"]
fn corpus_dlrm_has_the_same_answers_in_duckdb() {
    let root = tempfile::tempdir().unwrap();
    let trace = |rank| corpus(&format!("traces/v100-dlrm8-rank{rank}.json.gz"));
    let (traces, folder) = (Vec::from_iter((0..8).map(trace)), root.path().join("out"));
    export(&traces, None, &folder);
    assert_eq!(agrees_with_stats(DUCKDB, &traces, &folder, "traces"), 7);
}

mod release_checks {
    #[test]
    #[ignore = "release: needs Spark and Java"]
    fn spark_gives_the_answers_of_stats() {
        super::names_the_straggler((&xtask::python::SPARK, "on_spark.py"));
    }
}
