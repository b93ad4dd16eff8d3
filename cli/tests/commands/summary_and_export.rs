//! `summary`, `sql` and `export`.

use std::io::Read;

use serde_json::{Value, json};

use crate::folder::{Folder, kernel};

#[track_caller]
fn assert_has(found: &Value, expected: Value) {
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(found.get(key), Some(value), "{key}");
    }
}

#[test]
fn the_json_has_the_documented_keys() {
    let summary = Folder::new().summary("run");
    assert_eq!(summary["processes"].as_array().unwrap().len(), 3);
    let process = &summary["processes"][1];
    assert_has(
        process,
        json!({"rank": 1, "complete": true, "lost_records": 0, "kernels": 3, "memcpys": 0,
               "memsets": 0, "kernel_ns": 8_000_000}),
    );
    assert_has(
        &process["devices"][0],
        json!({"id": 0, "span_ns": 9_000_000, "busy_ns": 7_000_000, "compute_ns": 5_000_000,
               "comm_ns": 3_000_000, "exposed_comm_ns": 2_000_000}),
    );
    assert_has(&summary["top_kernels"][0], json!({"name": "gemm", "total_ns": 12_000_000}));
    assert_has(&summary["findings"][0], json!({"kind": "exposed_comm", "rank": 0}));
    assert!(summary["findings"][0]["message"].as_str().unwrap().contains("22.2%"));
}

#[test]
fn a_pattern_adds_communication_kernels() {
    let summary = Folder::new().summary("--comm-kernels ^gath run/0.json");
    let expected = json!({"compute_ns": 4_000_000, "comm_ns": 4_000_000});
    assert_has(&summary["processes"][0]["devices"][0], expected);
}

#[test]
fn a_name_cannot_steer_the_terminal() {
    let (folder, name) = (Folder::new(), "a\u{1b}[2J\n\u{202e}b");
    folder.write("odd.json", &json!([kernel(name, 7, 0, 1)]).to_string());
    assert!(folder.succeed("summary odd.json").stdout.contains(r"a\u{1b}[2J\n\u{202e}b"));
    let summary = folder.summary("odd.json");
    assert_eq!(summary["top_kernels"][0]["name"], name);
    assert_has(&summary["processes"][0], json!({"rank": null}));
}

#[test]
fn bad_usage_and_unreadable_input_give_status_2_and_the_cause() {
    let folder = Folder::new();
    folder.write("notes.txt", "loss: 2");
    let original = folder.read("run/0.json");
    for (arguments, cause) in [
        ("summary", "<INPUT>"),
        ("summary missing.json", "missing.json: No such file"),
        ("summary --json notes.txt", "notes.txt: not a tape"),
        ("summary --comm-kernels ( run", "--comm-kernels"),
        ("export -o out.txt run", "must end in .json"),
        ("export -o missing/out.json run", ".json: its folder does not exist"),
        ("export -o run/0.json --ranks 0 run", "is one of the inputs"),
        ("export -o out.json --steps 1 run", "no steps"),
        ("export -o out.json --weight host run", "--weight is for"),
        ("sql SELEC run", "syntax error"),
        ("export -o out.json --ranks 7 run", "rank 7"),
        ("export -o out.json --ranks 2-1 run", "count up"),
        ("export -o out.json --from 5 run", "unit"),
        ("export -o out.json --from 2s --to 1s run", "later than --to"),
    ] {
        let output = folder.run(arguments);
        assert_eq!((output.status, &*output.stdout), (2, ""), "{arguments}");
        assert!(output.stderr.contains(cause), "{arguments}: {}", output.stderr);
    }
    assert_eq!(folder.read("run/0.json"), original);
}

#[test]
fn each_chosen_rank_gets_a_file_with_its_figures() {
    let folder = Folder::new();
    folder.succeed("export -o out.json --ranks 0,2-2 run");
    assert!(!folder.0.path().join("out-rank1.json").exists());
    let [exported, original] = ["out-rank0.json out-rank2.json", "run/0.json run/2.json"];
    assert_eq!(folder.summary(exported), folder.summary(original));
}

#[test]
fn times_count_from_the_start_of_the_whole_run() {
    let folder = Folder::new();
    folder.succeed("export -o part.json --ranks 1 --from 15ms --to 17ms run");
    assert_eq!(folder.kernel_names("part.json"), ["ncclDevKernel_AllReduce"]);
    folder.succeed("export -o part.json --ranks 1 --from 16.5ms run");
    assert_eq!(folder.kernel_names("part.json"), ["gather"]);

    let output = folder.succeed("export -o part.json --ranks 1 --to 9ms run");
    assert!(folder.kernel_names("part.json").is_empty());
    assert!(output.stderr.contains("nothing was recorded between"), "{}", output.stderr);
}

#[test]
fn the_extension_picks_gzip() {
    let folder = Folder::new();
    folder.succeed("export -o out.json run/0.json");
    folder.succeed("export -o out.json.gz run/0.json");
    let mut unpacked = Vec::new();
    flate2::read::GzDecoder::new(&*folder.read("out.json.gz")).read_to_end(&mut unpacked).unwrap();
    assert_eq!(unpacked, folder.read("out.json"));
}

#[test]
fn merged_ranks_share_one_file() {
    let folder = Folder::new();
    for (option, name) in [("--merge ", "all.json"), ("", "all.tape")] {
        let output = folder.succeed(&format!("export --no-align {option}-o {name} run"));
        assert_eq!(output.stderr, format!("kerntape: wrote {name} (9 events of 3 processes)\n"));
        assert_eq!(folder.summary(name), folder.summary("run"));
    }
    folder.succeed("export --weight gpu --ranks 1-2 -o all.folded run");
    assert!(folder.read("all.folded").starts_with(b"rank 1;(no launch);gemm 4000000\n"));
}

#[test]
fn a_query_is_answered_as_text_json_and_csv() {
    let folder = Folder::new();
    let query = "SELECT '=' || name AS name, sum(duration_ns) AS ns FROM kernels WHERE stream = 9";
    let query = query.replace(' ', "\t");
    let answer = |options| folder.succeed(&format!("sql {query} --ranks 1-2 {options}")).stdout;
    assert_eq!(answer("run --csv"), "name,ns\n'=ncclDevKernel_AllReduce,6000000\n");
    assert!(answer("run").ends_with("=ncclDevKernel_AllReduce  6000000\n"));
    let json: Value = serde_json::from_str(&answer("run --json")).unwrap();
    assert_eq!(json["rows"], json!([{"name": "=ncclDevKernel_AllReduce", "ns": 6_000_000}]));
}

#[test]
fn runs_are_added_to_a_parquet_folder_under_their_names() {
    let folder = Folder::new();
    folder.succeed("export -o all.parquet run");
    folder.succeed("export -o all.parquet/ --run ../up --ranks 1 run");
    let has = |part: &str| folder.0.path().join("all.parquet/kernels").join(part).is_dir();
    assert!(has("run=run/rank=2") && has("run=..%2Fup/rank=1") && !has("run=..%2Fup/rank=0"));
    assert!(folder.run("export -o a.json --run a run").stderr.contains("is for OUT.parquet"));
}
