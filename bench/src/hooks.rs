//! What one of PyTorch's operators, its line of Python, and one NVTX range cost an unchanged job.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use kerntape_tests::Job;
use xtask::{downloads, paths, process, python};

use crate::table::{Sample, in_turns, in_turns_times, print_row, stdout_of};

/// A process of `operators.py`. They take turns, as the machine's speed changes by the second.
struct Contender {
    job: Job,
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Contender {
    fn start(work: &str, profiler: &str, sources: Option<&str>, count: u64) -> Result<Contender> {
        let program = paths::workspace().join("bench/programs/operators.py");
        let job = Job::new(python::TORCH.python()?).args(["-B".into(), program]);
        let job = job.args([work, profiler, &count.to_string()]).beside_pytorch().time_limit(3600);
        let job = job.env("PYTHONPATH", paths::workspace().join("tests/jobs"));
        let mut job = match sources {
            Some(sources) => job.env("KERNTAPE_TRACE", sources),
            None => job.without("LD_PRELOAD"),
        };
        let mut child = job
            .command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let answers = BufReader::new(child.stdout.take().context("no stdout")?);
        let mut contender = Contender { job, child, answers };
        contender.round()?;
        Ok(contender)
    }

    fn round(&mut self) -> Result<[f64; 2]> {
        writeln!(self.child.stdin.as_ref().context("no stdin")?)?;
        let mut line = String::new();
        self.answers.read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }

    /// For the agent: checks that it has `events`, and gives the nanoseconds that its Chrome trace
    /// took for each, from the closing of the tape.
    fn finish(mut self, events: u64) -> Result<f64> {
        ensure!(self.child.wait()?.success(), "the job failed");
        let folder = self.job.root().join("out");
        let tape =
            inspect::open(std::slice::from_ref(&folder))?.processes.pop().context("no tape")?;
        ensure!(tape.totals().is_some_and(|totals| totals.events >= events), "events are missing");
        let mut files = std::fs::read_dir(folder)?.flatten().map(|file| file.path());
        let json = files.find(|file| file.extension().is_some_and(|it| it == "json"));
        let written = json.context("no trace")?.metadata()?.modified()?;
        let written = written.duration_since(SystemTime::UNIX_EPOCH)?.as_nanos() as u64;
        let in_trace = events.min(kerntape::EVENTS_AT_EXIT);
        Ok(written.saturating_sub(tape.info().stated_ns) as f64 / in_trace as f64)
    }
}

pub fn operators() -> Result<()> {
    for (work, count, rounds) in
        [("loop", 10_000, 101), ("loop", 100_000, 15), ("modules", 10_000, 101)]
    {
        let start = |profiler, sources| Contender::start(work, profiler, sources, count);
        let mut all = [
            start("plain", None)?,
            start("plain", Some("default"))?,
            start("plain", Some("all"))?,
            start("torch", None)?,
            start("stack", None)?,
        ];
        let [plain, ours, torch, torch_in_all, lines, stack] = in_turns_times(rounds, || {
            let times: Vec<_> = all.iter_mut().map(Contender::round).collect::<Result<_>>()?;
            let [[plain, _], [ours, _], [lines, _], [torch, in_all], [stack, _]] = times[..] else {
                unreachable!()
            };
            Ok([plain, ours - plain, torch - plain, in_all - plain, lines - ours, stack - torch])
        })?;
        let [_, agent, ..] = all;
        let writing = agent.finish(count * rounds as u64)?;

        let row = |what: &str, ours: &Sample, more: f64, peer: (&str, &Sample), share: f64| {
            let ratio = peer.1.median() / (ours.median() + more);
            let more = if more > 0.0 { format!(", and {more:.0} at exit") } else { String::new() };
            print_row(
                &format!(
                    "{what}: {work}, rounds of {}k, at {:.0} ns untraced",
                    count / 1000,
                    plain.median()
                ),
                &format!("{ours:.0} ns{more}, {ratio:.1}x"),
                &format!("{}: {:.0} ns", peer.0, peer.1),
                &format!("{share}x"),
                ratio >= share,
            );
        };
        row("One operator", &ours, 0.0, ("torch.profiler", &torch), 2.0);
        row("The same, with writing", &ours, writing, ("torch.profiler", &torch_in_all), 10.0);
        row("Its line of Python", &lines, 0.0, ("with_stack=True", &stack), 5.0);
    }
    Ok(())
}

pub fn nvtx() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let library = folder.path().join("ranges.so");
    let mut compile = Command::new("cc");
    compile.args(["-O2", "-shared", "-fPIC", "-I"]).arg(downloads::nvtx_headers()?);
    compile.arg(paths::workspace().join("bench/programs/nvtx_ranges.c"));
    process::run(compile.arg("-o").arg(&library))?;
    for bursts in [100, 3000] {
        let code = format!(
            "import ctypes; gpu.launch(); ranges = ctypes.CDLL(sys.argv[1]).time_ranges\n\
             ranges.restype = ctypes.c_double; print(ranges({bursts}))"
        );
        let job = || Job::python(&code).args([&library]).env("KERNTAPE_NO_JSON", "1");
        let [ours, empty] = in_turns(|| {
            let (mut ours, mut empty) = (job(), job().env("NVTX_INJECTION64_PATH", &library));
            let times = [stdout_of(&mut ours.command)?, stdout_of(&mut empty.command)?];
            let tape =
                inspect::open(&[ours.root().join("out")])?.processes.pop().context("no tape")?;
            ensure!(
                tape.totals().is_some_and(|it| it.events >= bursts * 1000),
                "ranges are missing"
            );
            Ok([times[0].trim().parse()?, times[1].trim().parse()?])
        })?;
        let added = ours.median() - empty.median();
        print_row(
            &format!("One NVTX range: {bursts}k"),
            &format!("{ours:.0} ns, {added:.0} more"),
            &format!("an empty back end: {empty:.1} ns; two counter reads: {:.0}", counter_reads()),
            "40 ns more",
            added <= 40.0,
        );
    }
    Ok(())
}

/// The nanoseconds for two readings of the CPU's counter, which no range can do without.
fn counter_reads() -> f64 {
    let (clock, started) = (quanta::Clock::new(), std::time::Instant::now());
    (0..2_000_000).for_each(|_| _ = std::hint::black_box(clock.raw()));
    started.elapsed().as_secs_f64() * 1e3
}
