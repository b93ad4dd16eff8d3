//! `report`, `view` and Perfetto's format, each beside the command that does the least of their work.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Result, ensure};

use super::tapes::{repeat, trace};
use super::{kerntape, measure, summary};
use crate::table::{in_turns_times, need_corpus, print_row};

const ROUNDS: usize = 3;

pub fn run() -> Result<()> {
    need_corpus()?;
    let folder = tempfile::tempdir()?;
    let [tape, page, pftrace, json] =
        ["run.tape", "out.html", "out.pftrace", "out.json"].map(|name| folder.path().join(name));
    let write = |command, output| measure(kerntape(command, output)?.arg(&tape));
    let megabytes = |path| fs::metadata(path).map(|file| file.len() as f64 / 1e6);

    for (events, size) in [(100_000, "100k"), (30_000_000, "30M")] {
        repeat(&mut trace()?, events, &tape)?;
        let [ms, mib, summary_ms, window_ms] = in_turns_times(ROUNDS, || {
            let report = write("report -o", &page)?;
            Ok([
                report.ms,
                report.mib,
                summary(&tape)?.0.ms,
                view("view --from 1s --to 2s", &tape)?,
            ])
        })?;
        let (mb, mib) = (megabytes(&page)?, mib.max());
        let (ours, peer) = (
            format!("{ms:.0} ms, {mib:.0} MiB; {mb:.1} MB"),
            format!("`summary`: {summary_ms:.0} ms"),
        );
        print_row(&format!("`report`: {size} events"), &ours, &peer, "under 5 MB", mb < 5.0);
        let [start_ms] = in_turns_times(ROUNDS, || Ok([view("view", &tape)?]))?;
        let ours = format!("{start_ms:.0} ms; for one second of it {window_ms:.0} ms");
        println!("| `view`, until it serves: {size} events | {ours} | | | |");
    }
    for (events, size) in [(100_000, "100k"), (3_000_000, "3M")] {
        repeat(&mut trace()?, events, &tape)?;
        let [ms, mib, json_ms] = in_turns_times(ROUNDS, || {
            let ours = write("export -o", &pftrace)?;
            Ok([ours.ms, ours.mib, write("export -o", &json)?.ms])
        })?;
        let (mb, json_mb) = (megabytes(&pftrace)?, megabytes(&json)?);
        let ours = format!("{ms:.0} ms, {:.0} MiB; {mb:.1} MB, 1/{:.0}", mib.max(), json_mb / mb);
        let peer = format!("to JSON: {json_ms:.0} ms; {json_mb:.0} MB");
        let work = format!("`export` to `.pftrace`: {size} events");
        print_row(&work, &ours, &peer, "1/5 the size", 5.0 * mb <= json_mb);
    }
    Ok(())
}

/// The milliseconds until it prints its address.
fn view(arguments: &str, tape: &Path) -> Result<f64> {
    let (start, mut address) = (Instant::now(), String::new());
    let mut server =
        kerntape(arguments, tape)?.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    BufReader::new(server.stdout.as_mut().expect("it is piped")).read_line(&mut address)?;
    let ms = start.elapsed().as_secs_f64() * 1e3;
    server.kill()?;
    server.wait()?;
    ensure!(address.starts_with("http://"), "`{arguments}` served nothing");
    Ok(ms)
}
