//! The pages of `report` and `diff`, in headless Chromium.

use std::fs;
use std::path::{Path, PathBuf};

use kerntape_tests::corpus;
use serde_json::{Value, json};

use crate::{kerntape, public_traces, run};

/// What `report.py` finds on each page. All must be drawn, with no error and no request.
fn open(options: &[&str], pages: &[PathBuf]) -> Vec<Value> {
    let found = run("report.py", options.iter().map(Path::new).chain(pages.iter().map(|it| &**it)));
    assert_eq!(found.len(), pages.len());
    for (found, page) in found.iter().zip(pages) {
        let state = ["drawn", "errors", "requests", "planted", "overflows"].map(|key| &found[key]);
        assert_eq!(json!(state), json!([true, [], [], 0, false]), "{}", page.display());
    }
    found
}

fn answer(words: &str, input: &Path) -> Value {
    serde_json::from_str(&kerntape(words, [input])).unwrap()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no text"))
}

#[test]
#[ignore = "full: needs Chromium and the public traces"]
fn a_report_of_each_trace_of_the_corpus_shows_what_its_summary_has() {
    let folder = tempfile::tempdir().unwrap();
    let (ranks, mut inputs): (Vec<_>, _) =
        public_traces().into_iter().partition(|path| path.to_string_lossy().contains("dlrm8"));
    for rank in ranks {
        fs::copy(&rank, folder.path().join(rank.file_name().unwrap())).unwrap();
    }
    inputs.push(folder.path().to_owned());
    let output = tempfile::tempdir().unwrap();
    let page_of = |input: &PathBuf| {
        let page = output.path().join(input.file_name().unwrap()).with_added_extension("html");
        kerntape("report -o", [&page, input]);
        page
    };
    let pages = Vec::from_iter(inputs.iter().map(page_of));

    for (found, input) in open(&[], &pages).iter().zip(&inputs) {
        let (sections, summary) = (&found["sections"], answer("summary --json", input));
        let processes = summary["processes"].as_array().unwrap();
        let any = |has: fn(&Value) -> bool| processes.iter().any(has);
        let has_marks = |id: &str| sections[id]["marks"].as_u64().is_some_and(|marks| marks > 0);
        let has_work = any(|process| process["devices"] != json!([]));
        let has_steps = any(|process| process["steps"] != json!([]));
        let shown = ["devices", "flame", "steps", "timeline-0"].map(has_marks);
        assert_eq!(shown, [has_work, has_work, has_steps, true], "{}", input.display());
        let has_table = sections["kernels"]["rows"].as_u64().is_some_and(|rows| rows > 0);
        assert_eq!(has_table, any(|process| process["kernels"] != 0), "{}", input.display());
        if let Some(message) = summary["findings"][0]["message"].as_str().filter(|_| has_work) {
            assert!(text(&sections["findings"]["text"]).contains(message), "{message}");
        }
    }
}

#[test]
#[ignore = "full: needs Chromium and the public traces"]
fn pages_of_the_corpus_answer_the_mouse_in_the_dark() {
    let folder = tempfile::tempdir().unwrap();
    let pages = ["run.html", "memory.html", "diff.html"].map(|name| folder.path().join(name));
    let [before, after, qwen] =
        ["nsys-2gpu-before.sqlite.gz", "nsys-2gpu-after.sqlite.gz", "h100-qwen-memory.json.gz"]
            .map(corpus::path);
    kerntape("report -o", [&pages[0], &after]);
    kerntape("report -o", [&pages[1], &qwen]);
    kerntape("diff -o", [&pages[2], &before, &after]);
    let [run, memory, diff] = open(&["--dark", "--use"], &pages).try_into().unwrap();

    assert_eq!(run["background"], "rgb(17, 21, 28)");
    for (page, section, part) in [
        (&run, "steps", "step 0\n"),
        (&run, "devices", "exposed communication: "),
        (&run, "heat-map", "pid 149, step 7\n"),
        (&run, "flame", "of GPU time"),
        (&run, "timeline-1", "flash_fwd_kernel"),
        (&memory, "memory", "reserved: 2.63 GB"),
        (&diff, "steps", "step 0, "),
    ] {
        assert!(text(&page["tips"][section]).contains(part), "{section}: {}", page["tips"]);
    }
    for page in [&run, &memory] {
        let shares = ["flame", "timeline-0"].map(|id| page["zooms"][id].as_f64().unwrap());
        assert!(shares.iter().all(|share| (0.0..0.5).contains(share)), "{shares:?}");
    }
    assert!(
        text(&run["sections"]["timeline-1"]["text"]).contains("Step 9 took 27.7 ms on pid 148")
    );
    assert!(text(&diff["facts"][0]).starts_with("+13.2%\nstep time: slower"), "{}", diff["facts"]);

    let operators = &run["tables"]["ops"];
    for (order, options) in [("first", ""), ("by_count", "--sort count")] {
        let table = answer(&format!("stats ops --json {options}"), &after);
        assert_eq!(operators[order][0], table["rows"][0]["name"], "{order}");
    }
    let by_name = operators["by_name"].as_array().unwrap().iter().map(|it| text(it).to_lowercase());
    assert!(by_name.map(|name| name.replace(['_', ':'], " ")).take(3).is_sorted());
    assert_ne!(operators["by_name"], operators["first"]);
    let found = memory["tables"]["kernels"]["found"].as_array().unwrap();
    assert!(!found.is_empty() && found.iter().all(|name| text(name).contains("gemm")), "{found:?}");
}

#[test]
#[ignore = "full: needs Chromium"]
fn names_stay_text_in_every_part_of_a_page() {
    const KERNEL: &str = "</script><!--<img src=x onerror=alert(1)>&amp;";
    const RANGE: &str = "<a href='x'>$x$ %{y}</a>\u{202e}\n";
    const LANE: &str = "<a href=x>t</a>";
    let slice = |cat, name: &str, (pid, tid), ts: u64, dur: u64, args| {
        json!({"ph": "X", "cat": cat, "name": name, "pid": pid, "tid": tid,
               "ts": ts, "dur": dur, "args": args})
    };
    let mut events =
        vec![json!({"ph": "M", "name": "thread_name", "pid": 9, "tid": 1, "args": {"name": LANE}})];
    for step in 1..8 {
        let (start, id) = (step * 100_000, json!({"correlation": step}));
        events.extend([
            slice(
                "user_annotation",
                &format!("ProfilerStep#{step}"),
                (9, 1),
                start,
                100_000,
                json!({}),
            ),
            slice("user_annotation", RANGE, (9, 1), start, 99_000, json!({})),
            slice("cpu_op", KERNEL, (9, 1), start + 1, 98_000, json!({})),
            slice("cuda_runtime", "cudaLaunchKernel", (9, 1), start + 2, 5, id.clone()),
            slice("kernel", KERNEL, (0, 7), start + 10, 50_000, id),
        ]);
    }
    let folder = tempfile::tempdir().unwrap();
    let [trace, run, diff] =
        ["<marquee>.json", "run.html", "diff.html"].map(|name| folder.path().join(name));
    let gpus = json!([{"id": 0, "name": KERNEL}]);
    fs::write(&trace, json!({"deviceProperties": gpus, "traceEvents": events}).to_string())
        .unwrap();
    kerntape("report -o", [&run, &trace]);
    kerntape("diff -o", [&diff, &trace, &trace]);
    let [run, diff] = open(&["--use"], &[run, diff]).try_into().unwrap();

    assert_eq!(run["background"], "rgb(245, 246, 248)");
    let range = r"<a href='x'>$x$ %{y}</a>\u{202e}\u{a}";
    let section = |page: &Value, id: &str| page["sections"][id]["text"].clone();
    for (found, name) in [
        (run["title"].clone(), "<marquee>.json"),
        (run["facts"][0].clone(), KERNEL),
        (run["tips"]["flame"].clone(), KERNEL),
        (section(&run, "findings"), KERNEL),
        (section(&run, "kernels"), KERNEL),
        (section(&run, "flame"), KERNEL),
        (section(&run, "flame"), range),
        (section(&run, "timeline-0"), range),
        (section(&run, "timeline-0"), "thread 1 (<a href=x>"),
        (section(&diff, "operator"), KERNEL),
    ] {
        assert!(text(&found).contains(name), "{name} is not in {found}");
    }
}
