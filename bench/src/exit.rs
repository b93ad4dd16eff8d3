//! Building the trees of a million events and writing their Chrome trace, beside torch.profiler.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use trace_model::chrome::Writer;
use trace_model::tree::Builder;
use xtask::{paths, python};

use crate::pipeline::{self, TRACES};
use crate::table::{Sample, in_turns, need_corpus, print_row, stdout_of};

pub fn run() -> Result<()> {
    need_corpus()?;
    for events in [100_000, 1_000_000] {
        let [peer, peer_mib, same, disk, at_exit] = in_turns(|| {
            let folder = tempfile::tempdir()?;
            let theirs = folder.path().join("torch.json");
            let [peer, peer_mib] = torch_profiler(events, &theirs)?;
            let [same, disk] = rewrite(events, &theirs, &folder.path().join("ours.json"))?;
            let at_exit = pipeline::record(TRACES[0], events)?.get("exit_seconds")? * 1e3;
            Ok([peer, peer_mib, same, disk, at_exit])
        })?;
        let row = |work: &str, ours: &Sample, limit: &str| {
            let ratio = peer.median() / ours.median();
            let peer = format!("torch.profiler: {peer:.0} ms, {:.0} MiB{limit}", peer_mib.median());
            let work = format!("{work}: {}k events", events / 1000);
            print_row(&work, &format!("{ours:.0} ms, {ratio:.1}x"), &peer, "10x", ratio >= 10.0);
        };
        let limit = format!("; writing our bytes alone: {disk:.0} ms");
        row("Trees and Chrome trace of torch.profiler's own events", &same, &limit);
        row("The agent's exit, with launches, kernels and arrows", &at_exit, "");
    }
    Ok(())
}

/// The milliseconds to stop and export, and the MiB that profiling added.
fn torch_profiler(events: u64, trace: &Path) -> Result<[f64; 2]> {
    let script = paths::workspace().join("bench/programs/torch_profiler.py");
    let mut command = Command::new(python::TORCH.python()?);
    command.arg(script).arg(events.to_string()).arg(trace);
    let figures: Value = serde_json::from_str(&stdout_of(&mut command)?)?;
    let figure = |key| figures[key].as_f64().context("no figure");
    Ok([figure("ms")?, figure("mib")?])
}

/// The milliseconds to build and write the events of `theirs`, and to write as many bytes.
fn rewrite(events: u64, theirs: &Path, ours: &Path) -> Result<[f64; 2]> {
    let process = inspect::chrome::read_file(theirs)?.remove(0);
    let count = process.events.len();
    ensure!(count as u64 >= events, "torch.profiler wrote only {count} events");

    let started = Instant::now();
    let window = Builder::build(process.events, &process.dictionary);
    let mut writer = Writer::new(File::create(ours)?, &process.info)?;
    writer.window(&process.dictionary, &window)?;
    writer.finish()?;
    let written = started.elapsed();
    ensure!(inspect::chrome::read_file(ours)?[0].events.len() == count, "events were lost");

    let block = vec![b' '; 256 << 10];
    let started = Instant::now();
    let mut file = File::create(ours.with_extension("bytes"))?;
    (0..fs::metadata(ours)?.len() / block.len() as u64).try_for_each(|_| file.write_all(&block))?;
    Ok([written, started.elapsed()].map(|time| time.as_secs_f64() * 1e3))
}
