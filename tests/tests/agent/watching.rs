//! `ctl` and `top`, on a job that is running.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use kerntape_tests::Job;
use kerntape_tests::trace::Trace;
use serde_json::{Value, json};
use xtask::{python, release};

/// Two ranks that keep their GPUs half busy, until their stdin is closed.
struct Running {
    job: Job,
    child: Child,
}

fn await_that<T>(mut found: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = found() {
            return found;
        }
        assert!(started.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(200));
    }
}

impl Running {
    fn start(variables: &[(&str, &str)]) -> Running {
        let code = "os.environ['RANK'] = '1' if os.fork() else '0'; gpu.start()\n\
            gpu.use_kernel('odd\"\\\\\\x1b[31m\\n_spin')\n\
            gpu.in_background(lambda: (gpu.enqueue(2, 10**7), gpu.wait(), time.sleep(0.02)))\n\
            sys.stdin.read()\n\
            if os.environ['RANK'] == '1': os.wait()";
        let mut job =
            variables.iter().fold(Job::python(code), |job, (name, value)| job.env(name, value));
        let child = job.command.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let running = Running { job, child };
        await_that(|| running.try_ask("ctl status").filter(|it| it["rows"][1].is_object()));
        running
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(release::artifact("kerntape").unwrap());
        command.current_dir(self.job.root()).args(arguments.split(' ')).arg("out");
        command
    }

    fn try_ask(&self, arguments: &str) -> Option<Value> {
        serde_json::from_slice(&self.command(arguments).arg("--json").output().unwrap().stdout).ok()
    }

    fn states(&self, arguments: &str) -> Value {
        let rows = self.try_ask(arguments).unwrap()["rows"].take();
        rows.as_array().unwrap().iter().map(|row| row["state"].clone()).collect()
    }

    fn kernels(&self) -> [u64; 2] {
        let summary = self.try_ask("summary").unwrap();
        [0, 1].map(|rank| summary["processes"][rank]["kernels"].as_u64().unwrap())
    }

    fn await_steps(&self) -> Value {
        await_that(|| {
            self.try_ask("top")
                .filter(|it| (0..2).all(|rank| it["processes"][rank]["step_time_ns"].is_u64()))
        })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.wait().unwrap();
    }
}

#[test]
fn ctl_starts_stops_and_dumps_one_process_or_all() {
    let mut running = Running::start(&[("KERNTAPE_START_LATER", "1")]);
    assert_eq!(
        (running.states("ctl status"), running.kernels()),
        (json!(["paused", "paused"]), [0, 0])
    );
    assert_eq!(running.states("ctl start --ranks 1"), json!(["recording"]));
    await_that(|| (running.kernels()[1] > 0).then_some(()));
    assert_eq!(
        (running.states("ctl status"), running.kernels()[0]),
        (json!(["paused", "recording"]), 0)
    );

    assert_eq!(running.states("ctl stop"), json!(["paused", "paused"]));
    let dump = running.try_ask("ctl dump").unwrap();
    let file = running.job.root().join(dump["rows"][1]["file"].as_str().unwrap());
    std::thread::sleep(Duration::from_secs(1));
    assert_eq!([0, Trace::read(&file).count("kernel") as u64], running.kernels());

    running.child.wait().unwrap();
    assert_eq!(running.states("ctl status"), json!(["exited", "exited"]));
    assert_eq!(running.command("ctl start").output().unwrap().status.code(), Some(2));
    let names =
        fs::read_dir(running.job.root().join("out")).unwrap().flatten().map(|it| it.file_name());
    assert!(names.into_iter().all(|name| !name.to_string_lossy().starts_with('.')));
}

#[test]
fn top_has_each_ranks_steps_busy_share_and_kernels() {
    let running = Running::start(&[]);
    let top = running.await_steps();
    for process in top["processes"].as_array().unwrap() {
        assert!((0.05..0.55).contains(&process["busy"].as_f64().unwrap()), "{top:#}");
        assert!(
            process["step_time_ns"].as_u64() >= Some(40_000_000) && process["lost"] == 0,
            "{top:#}"
        );
    }
    assert_eq!(top["top_kernels"][0]["name"], "odd\"\\\x1b[31m\n_spin");
    let text = String::from_utf8(running.command("top").output().unwrap().stdout).unwrap();
    assert!(text.contains("_spin") && !text.contains('\x1b'), "{text}");
}

#[test]
#[ignore = "full: needs Prometheus's parser"]
fn prometheus_reads_the_metrics() {
    let running = Running::start(&[]);
    running.await_steps();
    assert!(running.command("top --once --prometheus job.prom").status().unwrap().success());
    let code = "import json, sys; from prometheus_client.parser import text_string_to_metric_families as parse\n\
        print(json.dumps([[it.name, it.labels, it.value] for all in parse(sys.stdin.read()) for it in all.samples]))";
    let mut parser = Command::new(python::PROMETHEUS.python().unwrap());
    let parser = parser
        .args(["-c", code])
        .stdin(fs::File::open(running.job.root().join("job.prom")).unwrap());
    let samples: Vec<Value> = serde_json::from_slice(&parser.output().unwrap().stdout).unwrap();
    assert_eq!(samples.len(), 2 * 6 + 1, "{samples:?}");
    assert!(samples.contains(&json!(["kerntape_up", {"run": "out", "rank": "1"}, 1])));
    assert!(samples.contains(&json!(["kerntape_kernel_time_ratio", {"run": "out", "kernel": "odd\"\\\x1b[31m\n_spin"}, 1])));
}

fn tmux(socket: &Path, arguments: &[&str]) -> String {
    let output = Command::new("tmux")
        .args(["-f", "/dev/null", "-S"])
        .arg(socket)
        .args(arguments)
        .output()
        .unwrap();
    std::io::stderr().write_all(&output.stderr).unwrap();
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "full: needs tmux"]
fn top_follows_a_job_in_a_terminal_and_leaves_that_as_it_was() {
    let running = Running::start(&[]);
    let (socket, root) = (running.job.root().join("tmux"), running.job.root().to_str().unwrap());
    let script = "echo before; \"$0\" top --interval 200ms out; echo status $?; stty -a; read _";
    let program = release::artifact("kerntape").unwrap();
    tmux(
        &socket,
        &[
            "new-session",
            "-d",
            "-x",
            "100",
            "-y",
            "30",
            "-c",
            root,
            "timeout",
            "--foreground",
            "200",
            "sh",
            "-c",
            script,
            program.to_str().unwrap(),
        ],
    );
    let screen_with = |text: &str| {
        await_that(|| Some(tmux(&socket, &["capture-pane", "-p"])).filter(|it| it.contains(text)))
    };
    let screen = screen_with(" ms ");
    assert!(
        screen.contains("2 processes") && screen.contains("q quits") && !screen.contains("before"),
        "{screen}"
    );
    running.states("ctl stop --ranks 1");
    println!("{}", screen_with("paused"));

    tmux(&socket, &["resize-window", "-x", "60", "-y", "7"]);
    assert!(screen_with("stand out").contains("paused"));
    tmux(&socket, &["resize-window", "-x", "100", "-y", "30", ";", "send-keys", "q"]);
    let screen = screen_with(" icanon");
    assert!(screen.contains("status 0") && !screen.contains("q quits"), "{screen}");
    tmux(&socket, &["send-keys", "Enter"]);
}
