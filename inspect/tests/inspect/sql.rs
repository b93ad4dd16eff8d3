//! The tables of docs/sql.md, and what a query may do.

use std::fs;

use kerntape_inspect::export::Choice;
use kerntape_inspect::sql;

use crate::training::{GEMM, Training, step_start};
use crate::{nsys, paddle};

fn refusal(training: &Training, input: &str, query: &str) -> String {
    sql::query(query, &[training.path(input)], &Choice::default()).err().unwrap().to_string()
}

#[test]
fn links_hold_across_the_windows_of_a_tape() {
    let training = Training::new(30_000, &[0]);
    training.export("run", &Choice::default(), "long.tape");
    let query = "
        SELECT count(*), count(DISTINCT epoch.id), max(op.depth) FROM kernels
        JOIN calls ON calls.id = kernels.call AND calls.correlation = kernels.correlation
        JOIN spans AS op ON op.id = kernels.span AND op.id = calls.span AND op.name = 'aten::mm'
        JOIN spans AS outer ON outer.id = op.parent AND outer.name = 'ProfilerStep#' || kernels.step
        JOIN spans AS epoch ON epoch.id = outer.parent AND epoch.parent IS NULL";
    for input in ["run", "long.tape"] {
        assert_eq!(training.query(input, query), ["60000|1|2"], "{input}");
    }
}

#[test]
fn each_table_has_what_the_file_says() {
    let training = Training::new(0, &[]);
    fs::write(training.path("nsys"), nsys::export()).unwrap();
    fs::write(training.path("paddle"), paddle::dump()).unwrap();
    for (query, expected) in [
        (
            "SELECT process, rank, pid, producer, start_ns, lost_records FROM processes",
            &["0|3|50|nsys|0|1", "1|null|40|nsys|120|0"][..],
        ),
        ("SELECT DISTINCT device, name, multiprocessors FROM devices", &["0|Test GPU|4"]),
        ("SELECT * FROM threads", &["1|41|loader"]),
        ("SELECT * FROM steps", &["1|null|7|41|120|720|600"]),
        (
            "SELECT step, start_ns, end_ns, stream, grid_x, block_x, registers, name FROM kernels
             WHERE process = 1",
            &["7|320|420|7|8|128|32|gemm<float>(float *)"],
        ),
        ("SELECT bytes, direction, source FROM copies", &["5368709120|HtoD|Pageable"]),
        ("SELECT kind FROM work WHERE process", &["kernel", "memcpy", "memset", "wait"]),
        ("SELECT domain, name FROM calls WHERE correlation = 2", &["Driver|cuMemcpyHtoD_v2"]),
        ("SELECT kind, args ->> 'payload' FROM spans WHERE name = 'mark'", &["Mark|-5"]),
        ("SELECT end_ns, duration_ns FROM spans WHERE name = 'open'", &["null|null"]),
        (
            "SELECT kind, place, bytes, allocated_bytes FROM memory",
            &["Allocate|GPU:0|2048|2048", "Free|GPU:0|-512|1536"],
        ),
    ] {
        assert_eq!(training.query("nsys", query), expected, "{query}");
    }
    let shapes = "SELECT input_shapes FROM supplements JOIN spans ON id = span";
    assert_eq!(training.query("paddle", shapes), [r#"{"X":[[1,2]]}"#]);
}

#[test]
fn the_documented_columns_are_those_that_there_are() {
    let (training, page) = (Training::new(1, &[0]), include_str!("../../../docs/sql.md"));
    let columns = "SELECT t.name, c.name FROM sqlite_master AS t, pragma_table_info(t.name) AS c
                   WHERE t.name NOT LIKE 'raw%'";
    let columns = training.query("run", columns);
    assert!(columns.len() > 100);
    let (common, tables) = page.split_once("## Tables").unwrap();
    for (table, column) in columns.iter().map(|row| row.split_once('|').unwrap()) {
        let row = tables.lines().find(|line| line.starts_with(&format!("| `{table}` |"))).unwrap();
        assert!(row.contains(&format!("`{column}`")), "{table}.{column}");
    }
    let examples = [common, tables].into_iter().flat_map(|text| text.split("```sql").skip(1));
    for example in examples.map(|rest| rest.split_once("```").unwrap().0) {
        assert!(!training.query("run", example).is_empty(), "{example}");
    }
}

#[test]
fn queries_have_percentiles_and_patterns() {
    let training = Training::new(3, &[0]);
    let query =
        "SELECT median(duration_ns), percentile(correlation, 90), median(NULL) FROM kernels";
    assert_eq!(training.query("run", query), ["75000.0|5.5|null"]);
    let query = "SELECT DISTINCT name, short_name(name, 6) FROM kernels WHERE name REGEXP '^g.m+'";
    assert_eq!(training.query("run", query), [format!("{GEMM}|gemm")]);
    let query = "SELECT max(end_ns) FROM steps NATURAL JOIN (SELECT 1 AS step)";
    assert_eq!(training.query("run", query), [step_start(2).to_string()]);
}

#[test]
fn what_a_trace_does_not_say_of_a_gpu_is_null() {
    let training = Training::new(0, &[]);
    fs::write(training.path("trace"), crate::quirks::KINETO).unwrap();
    let row = "0|0|Test GPU|null|null|4|null|null";
    assert_eq!(training.query("trace", "SELECT * FROM devices"), [row]);
}

#[test]
fn a_mistake_is_named_before_the_input_is_read() {
    let training = Training::new(0, &[]);
    for (query, expected) in [
        ("SELEC 1", "syntax error"),
        ("SELECT * FROM slice", "the tables are processes, devices"),
        ("SELECT \"dur\" FROM threads", "threads has process, thread, name"),
        ("SELECT 1; SELECT 2", "Multiple statements"),
        ("", "is empty"),
    ] {
        let refusal = refusal(&training, "missing", query);
        assert!(refusal.contains(expected), "{query}: {refusal}");
    }
}

#[test]
fn a_query_changes_no_file() {
    let training = Training::new(1, &[0]);
    training.export("run", &Choice::default(), "run.sqlite");
    let (before, other) = (fs::read(training.path("run.sqlite")).unwrap(), training.path("other"));
    let other = other.display();
    for query in [
        "DELETE FROM raw_work RETURNING id",
        &format!("ATTACH '{other}' AS other"),
        &format!("VACUUM INTO '{other}'"),
    ] {
        for input in ["run", "run.sqlite"] {
            assert!(refusal(&training, input, query).contains("must be a SELECT"), "{query}");
        }
    }
    assert!(!training.path("other").exists());
    assert_eq!(fs::read(training.path("run.sqlite")).unwrap(), before);
}

#[test]
fn columns_of_one_name_are_told_apart() {
    let training = Training::new(1, &[0]);
    let answer = sql::query("SELECT 1 AS a, 2 AS a", &[training.path("run")], &Choice::default());
    assert_eq!(serde_json::to_string(&answer.unwrap().table).unwrap(), r#"[{"a":1,"a_2":2}]"#);
}
