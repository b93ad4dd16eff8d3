//! `stats`, `tree` and `diff`.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::folder::{Folder, kernel};

/// Steps of about `step_ms`, each of which launches a `gemm` that fills it.
fn write_steps(folder: &Folder, name: &str, steps: u64, step_ms: u64) {
    let mut start = 0;
    let events = (0..steps).flat_map(|number| {
        let length = 1000 * step_ms + number % 5 * 100;
        let event = |category: &str, name: &str, offset: u64, length: u64| {
            json!({"ph": "X", "cat": category, "name": name, "pid": 9, "tid": 9, "dur": length,
                   "ts": start + offset, "args": {"device": 0, "stream": 7, "correlation": number + 1}})
        };
        let events = [
            event("user_annotation", &format!("ProfilerStep#{number}"), 0, length),
            event("cpu_op", "aten::mm", 1, 8),
            event("cuda_runtime", "cudaLaunchKernel", 2, 5),
            event("kernel", "gemm", 10, length - 10),
        ];
        start += length;
        events
    });
    folder.write(name, &Value::from_iter(events).to_string());
}

#[test]
fn a_table_is_sorted_cut_and_grouped() {
    let folder = Folder::new();
    let names = |options: &str| {
        let csv = folder.succeed(&format!("stats kernels run --csv {options}")).stdout;
        Vec::from_iter(csv.lines().skip(1).map(|line| line.rsplit(',').next().unwrap().to_owned()))
    };
    assert_eq!(names("--top 2"), ["gemm", "ncclDevKernel_AllReduce"]);
    assert_eq!(names("--sort median --reverse --top 1"), ["gather"]);
    assert_eq!(names("--by rank,name --name ^ga --ranks 1-2"), ["gather"; 2]);
}

#[test]
fn every_table_comes_as_text_json_and_csv() {
    let folder = Folder::new();
    write_steps(&folder, "steps.json", 6, 10);
    for table in inspect::stats::TABLES {
        let answer = |format| folder.succeed(&format!("stats {} steps.json{format}", table.name));
        let json: Value = serde_json::from_str(&answer(" --json").stdout).unwrap();
        let rows = json["rows"].as_array().unwrap().len();
        assert_eq!(answer(" --csv").stdout.lines().count(), 1 + rows, "{}", table.name);
        assert_eq!(answer("").stdout.contains("The input has no"), rows == 0, "{}", table.name);
    }
}

#[test]
fn a_name_is_no_escape_sequence_and_no_formula_in_any_answer() {
    let folder = Folder::new();
    folder.write("odd.json", &json!([kernel("=1+\u{1b}[2J\u{9b}2J", 7, 0, 1)]).to_string());
    for command in ["stats kernels odd.json", "tree odd.json", "diff odd.json odd.json"] {
        for format in ["", " --json", " --csv"] {
            let stdout = folder.succeed(&format!("{command}{format}")).stdout;
            assert!(stdout.contains(if format == " --csv" { ",'=1+" } else { "=1+" }), "{stdout}");
            assert!(!stdout.contains(['\u{1b}', '\u{9b}']), "{stdout:?}");
        }
    }
}

#[test]
fn an_export_marks_the_steps_that_were_found_under_their_numbers() {
    let folder = Folder::new();
    write_steps(&folder, "steps.json", 6, 10);
    let marked = String::from_utf8(folder.read("steps.json")).unwrap();
    folder.write("loop.json", &marked.replace("ProfilerStep#", "request "));
    for (options, expected) in [("", 0..6), (" --steps 2-3", 2..4)] {
        folder.succeed(&format!("export -o out.json loop.json{options}"));
        let trace: Value = serde_json::from_slice(&folder.read("out.json")).unwrap();
        let numbers = trace["traceEvents"].as_array().unwrap().iter().filter_map(|event| {
            event["name"].as_str()?.strip_prefix("ProfilerStep#")?.parse::<u64>().ok()
        });
        assert_eq!(Vec::from_iter(numbers), Vec::from_iter(expected));
    }
}

#[test]
fn the_tree_indents_each_level() {
    let folder = Folder::new();
    write_steps(&folder, "steps.json", 6, 10);
    let tree = folder.succeed("tree steps.json").stdout;
    let column = |name| tree.lines().find_map(|line| line.find(name)).unwrap();
    let root = column("pid 9");
    let levels =
        ["ProfilerStep", "aten::mm", "cudaLaunchKernel", "gemm"].map(|it| column(it) - root);
    assert_eq!(levels, [1, 2, 3, 4]);
}

#[test]
fn the_gate_gives_status_1_only_past_its_limit() {
    let folder = Folder::new();
    write_steps(&folder, "old.json", 20, 100);
    write_steps(&folder, "new.json", 35, 110);
    for (arguments, status, verdict) in [
        ("old.json new.json", 0, ""),
        ("old.json new.json --fail-above 5%", 1, "failed: step time changed by +10.0%"),
        ("old.json new.json --fail-above 5% --on kernels --json", 1, "failed: kernel time"),
        ("old.json new.json --fail-above 5% --on ops", 0, "passed: operator time"),
        ("old.json new.json --fail-above 15%", 0, "passed"),
        ("new.json old.json --fail-above 5%", 0, "passed"),
        ("old.json new.json --fail-above 5", 2, "such as 5%"),
        ("run run --fail-above 5%", 2, "no steps in common"),
    ] {
        let output = folder.run(&format!("diff {arguments}"));
        assert_eq!(output.status, status, "{arguments}: {}", output.stderr);
        assert!(output.stderr.contains(verdict), "{arguments}: {}", output.stderr);
    }
}

#[test]
fn a_closed_pipe_ends_an_answer_quietly() {
    let folder = Folder::new();
    for arguments in
        ["summary run", "summary --json run", "stats kernels --csv run", "tree run", "diff run run"]
    {
        let (_, closed) = std::io::pipe().unwrap();
        let mut command = folder.command(arguments);
        let output = command.stdout(closed).stderr(Stdio::piped()).output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()), "{arguments}");
    }
}
