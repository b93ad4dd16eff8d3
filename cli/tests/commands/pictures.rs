//! `report`, `view`, and `export` to Perfetto's format. tests/tests/viewers opens them in a browser.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};

use inspect::export::{Choice, has_more_events, keep_first};
use serde_json::{Value, json};

use crate::folder::{Folder, kernel};

const US: u64 = 1000;

/// The events of one process, with times in microseconds.
#[derive(Default)]
struct Rank(Vec<Value>);

impl Rank {
    fn span(&mut self, cat: &str, name: &str, ts: u64, dur: u64) {
        let args = json!({"correlation": self.0.len() + 1});
        let args = if cat == "cuda_runtime" { args } else { json!({}) };
        self.0.push(json!({"ph": "X", "cat": cat, "name": name, "pid": 9, "tid": 1,
                           "ts": 1_000_000 + ts, "dur": dur, "args": args}));
    }

    fn launch(&mut self, name: &str, ts: u64, dur: u64) {
        self.span("cuda_runtime", "cudaLaunchKernel", ts, 1);
        let args = json!({"correlation": self.0.len(), "device": 0, "stream": 7});
        self.0.push(json!({"ph": "X", "cat": "kernel", "name": name, "pid": 0, "tid": 7,
                           "ts": 1_000_001 + ts, "dur": dur, "args": args}));
    }

    fn allocate(&mut self, device: u64, ts: u64, total: u64) {
        let args = json!({"Device Type": 1, "Device Id": device, "Addr": 1, "Bytes": 1,
                          "Total Allocated": total, "Total Reserved": 2 * total});
        self.0.push(json!({"ph": "i", "cat": "cpu_instant_event", "name": "[memory]", "pid": 9,
                           "tid": 1, "ts": 1_000_000 + ts, "args": args}));
    }

    fn write(self, folder: &Folder, run: &str, rank: u64) {
        std::fs::create_dir_all(folder.0.path().join(run)).unwrap();
        let trace = json!({"distributedInfo": {"rank": rank}, "traceEvents": self.0});
        folder.write(&format!("{run}/{rank}.json"), &trace.to_string());
    }
}

/// In each step all ranks compute for so long, and then wait in an all-reduce for the last.
fn training(steps: u64, ranks: u64, compute: impl Fn(u64, u64) -> u64) -> Vec<Rank> {
    let (mut all, mut start) = (Vec::from_iter((0..ranks).map(|_| Rank::default())), 0);
    for step in 0..steps {
        let length = (0..ranks).map(|rank| compute(step, rank)).max().unwrap() + 200;
        for (number, rank) in (0..).zip(&mut all) {
            let own = compute(step, number);
            rank.span("user_annotation", &format!("ProfilerStep#{step}"), start, length);
            rank.span("user_annotation", &format!("batch {step}"), start + 5, 20);
            rank.launch("gemm", start + 10, own);
            rank.launch("ncclDevKernel_AllReduce", start + 50 + own, length - own - 100);
        }
        start += length;
    }
    all
}

/// The data of a page.
struct Page(Value);

impl Page {
    fn of(folder: &Folder, arguments: &str) -> Page {
        folder.succeed(&format!("{arguments} -o page.html"));
        let html = String::from_utf8(folder.read("page.html")).unwrap();
        assert!(html.len() < 5_000_000, "{} bytes", html.len());
        let (_, data) = html.split_once(r#"type="application/json">"#).unwrap();
        Page(serde_json::from_str(data.split_once("</script>").unwrap().0).unwrap())
    }

    fn text(&self, id: &Value) -> &str {
        self.0["texts"][id.as_u64().unwrap() as usize][0].as_str().unwrap()
    }

    /// Each slice's name, length in microseconds, and count of events.
    fn slices(&self, row: &Value) -> Vec<(&str, u64, u64)> {
        let figure = |value: &Value| value.as_u64().unwrap();
        let slices = row["slices"].as_array().unwrap().iter();
        slices.map(|it| (self.text(&it[2]), figure(&it[1]) / US, figure(&it[4]))).collect()
    }
}

#[test]
fn a_report_leads_to_the_slow_step_and_the_rank_that_caused_it() {
    let folder = Folder::new();
    let compute = |step, rank| match (step, rank) {
        (0, _) => 9000,
        (7, 1) => 5000,
        _ => 1000 + step,
    };
    for (number, mut rank) in (0..).zip(training(11, 3, compute)) {
        (0..3000).for_each(|n| rank.allocate(0, n, if n == 1234 { 900 + number } else { 100 }));
        rank.write(&folder, "job", number);
    }
    let page = Page::of(&folder, "report job");
    let data = &page.0;

    let slow = 5200 * US;
    assert_eq!(data["steps"]["series"][0]["points"][7], json!([7, 7, slow, slow, slow]));
    let column = |measure: &str| [0, 1, 2].map(|rank| data["heat_map"][measure][rank][7].clone());
    assert_eq!(column("compute"), [1007 * US, 5000 * US, 1007 * US]);
    assert_eq!(column("communication"), [4093 * US, 100 * US, 4093 * US]);

    let computed: u64 = (0..11).flat_map(|step| (0..3).map(move |it| compute(step, it))).sum();
    assert_eq!(page.slices(&data["flame"][2])[0], ("batch #", computed, 33));
    assert_eq!(page.slices(&data["flame"][3]), [("gemm", computed, 33)]);
    assert_eq!(data["devices"][1]["compute"], (0..11).map(|it| compute(it, 1) * US).sum::<u64>());

    let [typical, slowest] = [0, 1].map(|index| &data["timelines"][index]);
    assert!(typical["views"][0]["options"].as_str().unwrap().starts_with("--steps 6 "));
    assert_eq!(slowest["title"], "The slowest step after the first");
    assert_eq!(slowest["views"][0]["options"], "--steps 7 --ranks 1 ");
    let stream = slowest["views"][0]["rows"].as_array().unwrap().last().unwrap();
    assert_eq!(page.slices(stream), [("gemm", 5000, 1), ("ncclDevKernel_AllReduce", 100, 1)]);

    let curve = &data["memory"]["shown"][0];
    assert_eq!(page.text(&curve["label"]), "rank 2, GPU:0");
    let points = curve["points"].as_array().unwrap();
    assert!(points.len() < 1000 && points.contains(&json!([1234 * US, 902, 1804])));
    let run: u64 = (0..11).map(|step| compute(step, 1) + 200).sum();
    assert_eq!(data["memory"]["end_ns"], (run - 49) * US);

    let part = Page::of(&folder, "report job --steps 1-3 --ranks 2").0;
    assert_eq!(part["heat_map"]["rows"], json!(["rank 2"]));
    assert_eq!(part["heat_map"]["columns"], json!([[1, 1], [2, 2], [3, 3]]));
}

#[test]
fn a_report_stays_under_5_mb_and_keeps_one_odd_rank_among_many() {
    const CROWD: u64 = 20_000;
    const LONG: u64 = 50_000_000;
    let folder = Folder::new();
    let compute = |step, rank| LONG + step * 7919 + if rank == 101 { LONG } else { rank };
    for (number, mut rank) in (0..).zip(training(120, 192, compute)) {
        if number == 101 {
            // Both timelines get more events than they hold, under names that never repeat.
            let start = |step: u64| (0..step).map(|it| compute(it, 101) + 200).sum::<u64>();
            for (n, start) in
                [59, 119].map(start).into_iter().flat_map(|it| (0..CROWD).map(move |n| (n, it)))
            {
                let name =
                    format!("{n} {}", "<\u{1}\u{10ffff}".repeat(if n < 500 { 250 } else { 5 }));
                rank.span("cpu_op", &name, start + 100 + n * 2000, 1000 + n % 900);
                rank.allocate(n % 9, start + n * 2000, u64::MAX / 8 - n % 7);
            }
        }
        rank.write(&folder, "job", number);
    }
    let page = Page::of(&folder, "report job");
    let map = &page.0["heat_map"];
    assert_eq!(map["rows"][50], "rank 100 to rank 101");
    assert_eq!(map["compute"][50][0], 2 * LONG * US);
    for timeline in page.0["timelines"].as_array().unwrap() {
        let slices = page.slices(&timeline["views"][0]["rows"][1]);
        let events: u64 = slices.iter().map(|slice| slice.2).sum();
        assert!(slices.len() < CROWD as usize / 2 && events == CROWD + 2, "{events}");
    }
}

#[test]
fn diff_writes_a_page_and_still_judges() {
    let folder = Folder::new();
    for (run, time) in [("before", 1000), ("after", 1600)] {
        training(6, 1, |_, _| time).remove(0).write(&folder, run, 0);
    }
    let page = Page::of(&folder, "diff before after");
    assert_eq!(page.text(&page.0["title"]), "after against before");
    assert_eq!(page.0["facts"][0]["figure"], "+50.0%");
    let row = &page.0["tables"][0]["rows"][0];
    assert_eq!((page.text(&row[0]), &row[1][0]), ("gemm", &json!(600 * US)));

    let judged = folder.run("diff before after --fail-above 5% -o gate.html");
    assert_eq!((judged.status, judged.stdout), (1, folder.succeed("diff before after").stdout));
    assert_eq!(folder.read("gate.html"), folder.read("page.html"));
}

#[test]
fn a_failed_picture_says_why_and_leaves_no_file() {
    let folder = Folder::new();
    for (arguments, cause) in [
        ("report -o run/0.json run", "must end in .html"),
        ("report -o missing/out.html run", "its folder does not exist"),
        ("report --steps 3 run", "no steps"),
        ("diff -o out.html run missing", "No such file"),
        ("view --ui javascript:0 run", "https://"),
        ("view --from 1h run", "nothing was recorded"),
    ] {
        let output = folder.run(arguments);
        assert_eq!((output.status, &*output.stdout), (2, ""), "{arguments}");
        assert!(output.stderr.contains(cause), "{arguments}: {}", output.stderr);
    }
    assert_eq!(std::fs::read_dir(&folder.0).unwrap().count(), 1);
}

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn view_serves_its_page_and_the_chosen_part_at_a_secret_address_and_nothing_else() {
    let folder = Folder::new();
    let mut command = folder.command("view --ranks 1 --from 15ms run");
    command.env("USER", "a b").stdout(Stdio::piped()).stderr(Stdio::null());
    let mut server = Server(command.spawn().unwrap());
    let mut lines = BufReader::new(server.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    let (url, ssh) = (lines.next().unwrap(), lines.next().unwrap());
    let (port, secret) = url.strip_prefix("http://127.0.0.1:").unwrap().split_once('/').unwrap();
    assert!(ssh.starts_with(&format!("ssh -N -L {port}:127.0.0.1:{port} 'a b@")), "{ssh}");
    let port: u16 = port.parse().unwrap();
    let sockets = std::fs::read_to_string("/proc/net/tcp").unwrap();
    assert!(sockets.contains(&format!(" 0100007F:{port:04X} 00000000:0000 0A ")), "not loopback");

    let ask = |request: &str| {
        let (mut stream, mut reply) =
            (TcpStream::connect(("127.0.0.1", port)).unwrap(), Vec::new());
        write!(stream, "{request} HTTP/1.0\r\n\r\n").unwrap();
        stream.read_to_end(&mut reply).unwrap();
        let body = reply.split_off(reply.windows(4).position(|it| it == b"\r\n\r\n").unwrap() + 4);
        (String::from_utf8(reply).unwrap().split(' ').nth(1).unwrap().to_owned(), body)
    };
    folder.succeed("export -o part.pftrace --ranks 1 --from 15ms run");
    assert_eq!(ask(&format!("GET /{secret}trace")), ("200".into(), folder.read("part.pftrace")));
    let (_, page) = ask(&format!("GET /{secret}"));
    assert!(String::from_utf8(page).unwrap().contains(r#""ui":"https://ui.perfetto.dev""#));
    for request in
        ["GET /", "GET /trace", "GET /run/0.json", "GET /$run/0.json", "GET /$../", "PUT /$trace"]
    {
        assert_eq!(ask(&request.replace('$', secret)).0, "404", "{request}");
    }
}

#[test]
fn of_too_many_events_a_viewer_gets_the_first() {
    let folder = Folder::new();
    let kernels = Value::from_iter((0..100).map(|n| kernel("gemm", 7, n, 1)));
    folder.write("long.json", &kernels.to_string());
    let inputs = inspect::open(&[folder.0.path().join("long.json")]).unwrap();
    let mut parts = Choice::default().of(&inputs.processes).unwrap().parts;
    assert_eq!([100, 40].map(|it| keep_first(&mut parts, it).unwrap()), [None, Some(40_000 * US)]);
    assert_eq!([40, 41].map(|most| has_more_events(&parts, most).unwrap()), [true, false]);
}

#[test]
fn a_pftrace_takes_under_a_fifth_of_the_json() {
    let folder = Folder::new();
    training(200, 1, |step, _| 1000 + step * 7919 % 500).remove(0).write(&folder, "job", 0);
    let [pftrace, json] = ["out.pftrace", "out.json"].map(|name| {
        let said = folder.succeed(&format!("export -o {name} job")).stderr;
        assert_eq!(said, format!("kerntape: wrote {name} (1200 events)\n"));
        folder.read(name).len()
    });
    assert!((1200..json / 5).contains(&pftrace), "{pftrace} against {json}");
}
