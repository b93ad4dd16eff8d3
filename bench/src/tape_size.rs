//! The size of the tape, for each real trace played once.

use std::fs;
use std::io::Write;

use anyhow::Result;
use flate2::write::GzEncoder;
use kerntape_tests::corpus;
use trace_model::tape::Tape;

use crate::table::{Sample, need_corpus, print_row};

/// Below this the chunks' headers are most of a tape.
const LEAST_EVENTS: u64 = 1000;

pub fn run() -> Result<()> {
    need_corpus()?;
    let mut sizes = Vec::new();
    for (trace, _) in corpus::nvidia_traces() {
        let outcome = corpus::replay(&trace, "").succeed();
        let bytes = fs::read(&outcome.files(".tape")[0])?;
        let tape = Tape::open([&bytes[..]])?;
        let json = fs::read(&outcome.files(".json")[0])?;
        let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::default());
        gzip.write_all(&json)?;
        let all = [tape.event_bytes(), bytes.len(), json.len(), gzip.finish()?.len()];
        if tape.event_count() >= LEAST_EVENTS {
            sizes.push(all.map(|bytes| bytes as f64 / tape.event_count() as f64));
        }
    }
    let [events, file, json, gzip] =
        std::array::from_fn(|column| Sample::new(sizes.iter().map(|row| row[column]).collect()));
    print_row(
        &format!("Tape bytes an event: {} traces of {LEAST_EVENTS} events or more", sizes.len()),
        &format!("{events} B; with names and launch shapes {file} B"),
        &format!("the same as JSON: {json:.0} B; gzipped {gzip:.0} B"),
        "6 B, names apart",
        events.max() <= 6.0,
    );
    Ok(())
}
