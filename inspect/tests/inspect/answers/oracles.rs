//! The tables against what HTA, nsys and Paddle print for the same traces.

use std::fs;
use std::path::Path;

use kerntape_inspect::analysis::{Input, Scope};
use serde_json::{Value, json};

use super::ask::{corpus, figure, row, stats};

fn oracles(ending: &str) -> Vec<(String, Value)> {
    let found = fs::read_dir(corpus("oracles")).unwrap().filter_map(|entry| {
        let path = entry.unwrap().path();
        let name = path.file_name()?.to_str()?.strip_suffix(ending)?.to_owned();
        Some((name, serde_json::from_slice(&fs::read(&path).unwrap()).unwrap()))
    });
    found.collect()
}

/// Reads the trace once, for many questions.
fn asker(path: &Path) -> impl Fn(&str) -> Vec<Value> + use<> {
    let processes = kerntape_inspect::open(&[path]).unwrap().processes;
    move |question| {
        stats(Input::open(&processes), question, &Scope { exact_names: true, ..Scope::default() })
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn sum(rows: &[Value], key: &str) -> f64 {
    rows.iter().map(|row| row[key].as_f64().unwrap_or(0.0)).sum()
}

/// Counts the figures that agree, and lists the rest.
#[derive(Default)]
struct Score {
    agreed: usize,
    faults: Vec<String>,
}

impl Score {
    fn compare(&mut self, what: &str, ours: f64, theirs: f64, tolerance: f64) {
        if (ours - theirs).abs() <= tolerance {
            self.agreed += 1;
        } else {
            self.faults.push(format!("{what}: {ours}, not {theirs}"));
        }
    }

    #[track_caller]
    fn assert_all_agree(&self, at_least: usize) {
        assert!(self.faults.is_empty(), "{}", self.faults.join("\n"));
        assert!(self.agreed >= at_least, "only {} figures", self.agreed);
    }
}

#[test]
#[ignore = "full: reads the public traces"]
fn corpus_tables_agree_with_nsys() {
    let mut score = Score::default();
    for (name, oracle) in oracles(".nsys.json") {
        let ask = asker(&corpus(&format!("traces/{name}.sqlite.gz")));
        for (report, question, count) in [
            ("cuda_gpu_kern_sum", "kernels", "Instances"),
            ("cuda_gpu_mem_time_sum", "copies kind", "Count"),
            ("cuda_api_sum", "api", "Num Calls"),
            ("nvtx_sum", "ranges", "Instances"),
        ] {
            let ours = ask(question);
            let rows = list(&oracle[report]);
            for (index, theirs) in rows.iter().enumerate() {
                // It also lists the wrapper that took a call's backtrace, under the call's name.
                let is_repeated = |later: &Value| later["Name"] == theirs["Name"];
                if question == "api" && rows[index + 1..].iter().any(is_repeated) {
                    continue;
                }
                let mut having = json!({"count": theirs[count], "total_ns": theirs["Total Time (ns)"],
                                        "min_ns": theirs["Min (ns)"], "max_ns": theirs["Max (ns)"]});
                // A range's name follows its domain's.
                let range = theirs["Range"].as_str().map(|range| range.split_once(':').unwrap().1);
                // It keeps the release in the names of calls that are newer than it is.
                let function = theirs["Name"].as_str().map(|name| {
                    name.rsplit_once("_v1").filter(|_| question == "api").map_or(name, |it| it.0)
                });
                if let Some(name) = function.or(range) {
                    having["name"] = name.into();
                }
                let found = row(&ours, having);
                for (key, title) in [
                    ("mean_ns", "Avg (ns)"),
                    ("median_ns", "Med (ns)"),
                    ("stddev_ns", "StdDev (ns)"),
                ] {
                    score.compare(
                        &format!("{name}: {key} of {theirs}"),
                        figure(&found[key]),
                        figure(&theirs[title]),
                        1.0,
                    );
                }
            }
        }
        let copies = ask("copies kind");
        for (times, sizes) in list(&oracle["cuda_gpu_mem_time_sum"]).iter().map(|times| {
            (
                times,
                row(
                    list(&oracle["cuda_gpu_mem_size_sum"]),
                    json!({"Operation": times["Operation"]}),
                ),
            )
        }) {
            let found = row(&copies, json!({"total_ns": times["Total Time (ns)"]}));
            for (key, title) in
                [("bytes", "Total (MB)"), ("median_bytes", "Med (MB)"), ("max_bytes", "Max (MB)")]
            {
                score.compare(
                    &format!("{name}: {key} of {sizes}"),
                    figure(&found[key]) / 1e6,
                    figure(&sizes[title]),
                    0.00051,
                );
            }
        }
    }
    score.assert_all_agree(500);
}

#[test]
#[ignore = "full: reads the public traces"]
fn corpus_tables_agree_with_hta_where_it_is_right() {
    let mut score = Score::default();
    for (_, oracle) in oracles(".hta.json") {
        for (rank, file) in oracle["files"].as_object().unwrap() {
            let (file, whole) = (file.as_str().unwrap(), &oracle["whole"]);
            let categories = whole["loaded"][rank]["gpu_rows_by_cat"].as_object();
            // It takes waits and Triton's operators for GPU work, and knows only NCCL's kernels.
            let is_work = |category: &String| {
                category.starts_with("gpu_mem")
                    || ["kernel", "Kernel", "Memcpy", "Memset"].contains(&&**category)
            };
            if categories.is_none_or(|it| it.is_empty() || !it.keys().all(is_work))
                || file.starts_with("b200")
            {
                continue;
            }
            // Its floats resolve a quarter of a microsecond where times count from 1970.
            let tolerance_us = if file.contains("ns-resolution") { 60.0 } else { 0.5 };
            hta(&mut score, &corpus(&format!("traces/{file}")), whole, rank, tolerance_us);
        }
    }
    score.assert_all_agree(400);
}

fn hta(score: &mut Score, path: &Path, oracle: &Value, rank: &str, tolerance_us: f64) {
    let (ask, file) = (asker(path), path.file_name().unwrap().display());
    let of_rank =
        |rows| list(rows).iter().filter(|row| row["rank"] == rank.parse::<u64>().unwrap());
    let mut compare = |what: &str, ours_ns: f64, theirs_us: &Value| {
        score.compare(&format!("{file}: {what}"), ours_ns / 1e3, figure(theirs_us), tolerance_us);
    };
    let device = &ask("devices")[0];
    for theirs in of_rank(&oracle["temporal_breakdown"]) {
        for (key, title) in [
            ("span_ns", "kernel_time(us)"),
            ("idle_ns", "idle_time(us)"),
            ("compute_ns", "compute_time(us)"),
        ] {
            compare(key, figure(&device[key]), &theirs[title]);
        }
    }
    let kernels = ask("kernels");
    let top = of_rank(&oracle["kernel_breakdown"]["top10_per_rank_and_type"]);
    for theirs in top.filter(|it| it["name"] != "others" && it["kernel_type"] != "MEMORY") {
        let name = trace_model::demangle(theirs["name"].as_str().unwrap());
        let ours = row(&kernels, json!({"name": name}));
        for (key, title) in
            [("total_ns", "sum (us)"), ("max_ns", "max (us)"), ("mean_ns", "mean (us)")]
        {
            compare(&name, figure(&ours[key]), &theirs[title]);
        }
    }
    // It does not clamp the gap between kernels that overlap, nor follow a graph's launch.
    let waits = ask("idle stream wait");
    // For work with no launch it takes the time of an unrelated row, so only sums can agree there.
    let lacks_launches = ask("kernels call").iter().any(|row| row["call"].is_null());
    let breakdown = || of_rank(&oracle["idle_time_breakdown"]);
    for theirs in breakdown().filter(|_| !file.to_string().contains("graph")) {
        let is_same = |row: &Value, key: &str| {
            row["stream"] == theirs["stream"]
                && (lacks_launches || row[key] == theirs["idle_category"])
        };
        let ours = waits.iter().filter(|it| is_same(it, "wait")).map(|it| figure(&it["total_ns"]));
        let time = breakdown()
            .filter(|it| is_same(it, "idle_category"))
            .map(|it| figure(&it["idle_time"]));
        compare(&theirs.to_string(), ours.sum(), &time.sum::<f64>().into());
    }
    let known = ["cudaLaunchKernel", "cudaLaunchKernelExC", "cudaMemcpyAsync", "cudaMemsetAsync"];
    let mut launches = ask("launches");
    launches.retain(|row| known.contains(&row["call"].as_str().unwrap()));
    if let Some(count) = oracle["launch_stats"][rank]["count"].as_f64().filter(|&count| count > 0.0)
    {
        for (key, title) in [
            ("total_ns", "cpu_duration"),
            ("gpu_ns", "gpu_duration"),
            ("delay_total_ns", "launch_delay"),
        ] {
            compare(title, sum(&launches, key), &oracle["launch_stats"][rank][title]["sum"]);
        }
        score.compare(&format!("{file}: launches"), sum(&launches, "count"), count, 0.0);
        let queues = ask("launches stream");
        for theirs in
            of_rank(&oracle["queue_length_summary"]).filter(|_| !file.to_string().contains("graph"))
        {
            let ours = figure(&row(&queues, json!({"stream": theirs["stream"]}))["queue_max"]);
            score.compare(&format!("{file}: queue {theirs}"), ours, figure(&theirs["max"]), 1.0);
        }
    }
    for theirs in
        of_rank(&oracle["comm_comp_overlap"]).filter_map(|it| it["comp_comm_overlap_pctg"].as_f64())
    {
        score.compare(
            &format!("{file}: overlap"),
            100.0 * figure(&device["overlap_share"]),
            theirs,
            0.006,
        );
    }
}

/// The rows of one of Paddle's tables: whether each is indented, its name and its figures.
fn paddle_rows<'a>(text: &'a str, title: &str) -> Vec<(bool, &'a str, Vec<f64>)> {
    let lines =
        text.lines().skip_while(|line| !line.contains(&format!("-{title} Summary"))).skip(1);
    let rows = lines.take_while(|line| !line.contains(" Summary")).filter_map(|line| {
        let (name, figures) = line.trim().split_once("  ")?;
        let figures =
            Vec::from_iter(figures.split_whitespace().filter_map(|word| word.parse().ok()));
        (figures.len() > 2).then_some((line.starts_with(' '), name, figures))
    });
    rows.collect()
}

#[test]
#[ignore = "full: reads the public traces"]
fn corpus_tables_agree_with_paddles() {
    let mut score = Score::default();
    for sample in ["cpu_train", "cpu_static"] {
        let text = fs::read_to_string(corpus(&format!("paddle/{sample}.summary.txt"))).unwrap();
        let ask = asker(&corpus(&format!("paddle/{sample}.paddle_trace.pb")));
        let mut compare = |ours: &Value, keys: &[&str], theirs: &[f64]| {
            for (key, &theirs) in keys.iter().zip(theirs) {
                let unit = if key.ends_with("_ns") {
                    1e3
                } else if *key == "share" {
                    0.01
                } else {
                    1.0
                };
                score.compare(
                    &format!("{sample}: {key} of {ours}"),
                    figure(&ours[key]) / unit,
                    theirs,
                    0.0061,
                );
            }
        };
        let times = ["count", "total_ns", "mean_ns", "max_ns", "min_ns"];
        let [kinds, phases, operators, ranges, inner] =
            ["kinds", "phases", "ops", "ranges", "ranges parent name"].map(&ask);
        for (_, name, figures) in paddle_rows(&text, "Overview") {
            // It counts only the outermost forward passes, as `phases` does below.
            let first = usize::from(name == "Forward");
            let keys = &["count", "union_ns", "share"][first..];
            compare(row(&kinds, json!({"kind": name})), keys, &figures[first..]);
        }
        for (_, name, figures) in paddle_rows(&text, "Model") {
            let (name, keys) = match name {
                "ProfileStep" => ("step", &times[..]),
                "Dataloader" => ("data_loading", &times[..]),
                "Optimization" => ("optimizer", &times[..]),
                "Others" => ("other", &["total_ns", "share"][..]),
                name => (name, &times[..]),
            };
            compare(row(&phases, json!({"name": name.to_lowercase()})), keys, &figures);
        }
        let mut operator = "";
        for (is_inner, name, figures) in paddle_rows(&text, "Operator") {
            if is_inner {
                compare(row(&inner, json!({"parent": operator, "name": name})), &times, &figures);
            } else {
                operator = name;
                compare(row(&operators, json!({"name": name})), &times, &figures);
            }
        }
        for (_, name, figures) in paddle_rows(&text, "UserDefined") {
            compare(row(&ranges, json!({"name": name})), &times, &figures);
        }
        // It counts a kernel launch's memory for the operator too, which our two groupings keep apart.
        let [by_span, by_operator] = ["memory kind span", "memory kind name"].map(&ask);
        for (_, name, figures) in paddle_rows(&text, "Memory") {
            let (rows, key) = if name.ends_with(" dygraph") {
                (&by_operator, "name")
            } else {
                (&by_span, "span")
            };
            let keys = ["allocations", "frees", "allocated_bytes", "freed_bytes", "increase_bytes"];
            compare(row(rows, json!({"kind": "allocated", key: name})), &keys, &figures);
        }
        let peak = format!("Peak Allocated Memory: {}", ask("memory place")[0]["peak_bytes"]);
        assert!(text.contains(&peak), "{peak}");
    }
    score.assert_all_agree(700);
}
