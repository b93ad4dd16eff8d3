//! Tapes of real traces: how small they are, and how `summary` bears a long one.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use anyhow::{Result, ensure};
use inspect::Process;
use trace_model::tape::Encoder;
use trace_model::{Detail, ProcessInfo, SpanKind};
use xtask::paths;

use super::{TRACE, export, summary};
use crate::table::{Sample, in_turns_times, need_corpus, print_row};

/// A trace that was not enlarged flatters no compressor.
pub fn sizes() -> Result<()> {
    const SMALLEST_BYTES: u64 = 100_000;
    need_corpus()?;
    let folder = tempfile::tempdir()?;
    let (tape, mut ratios) = (folder.path().join("trace.tape"), Vec::new());
    for entry in fs::read_dir(paths::corpus()?.join("traces"))? {
        let path = entry?.path();
        let gzipped = fs::metadata(&path)?.len();
        if path.to_string_lossy().ends_with(".json.gz") && gzipped >= SMALLEST_BYTES {
            export(&path, &tape)?;
            ratios.push(fs::metadata(&tape)?.len() as f64 / gzipped as f64);
        }
    }
    let work = format!("As a tape: {} real traces of 100 kB or more, gzipped", ratios.len());
    let ratios = Sample::new(ratios);
    print_row(&work, &format!("{ratios:.2} of the size"), "", "1/2", ratios.median() <= 0.5);
    Ok(())
}

pub fn long() -> Result<()> {
    need_corpus()?;
    let folder = tempfile::tempdir()?;
    let [short, long] = ["short.tape", "long.tape"].map(|name| folder.path().join(name));
    let kernels =
        [repeat(&mut trace()?, 10_000_000, &short)?, repeat(&mut trace()?, 100_000_000, &long)?];
    let [short, short_mib, long, long_mib] = in_turns_times(3, || {
        let [(short, first), (long, second)] = [summary(&short)?, summary(&long)?];
        ensure!(
            first["kernels"] == kernels[0] && second["kernels"] == kernels[1],
            "kernels differ"
        );
        Ok([short.ms / 1e3, short.mib, long.ms / 1e3, long.mib])
    })?;
    let growth = long.median() / short.median();
    print_row(
        "`summary` of a tape with 100M events",
        &format!("{long:.1} s, {growth:.1} times as long; {:.0} MiB", long_mib.max()),
        &format!("10M events: {short:.2} s; {:.0} MiB", short_mib.max()),
        "linear; under 1 GiB",
        is_linear(growth, long_mib.max()),
    );
    Ok(())
}

/// For ten times the input. Timings here are within a fifth of each other at best.
pub fn is_linear(growth: f64, mib: f64) -> bool {
    growth <= 12.0 && mib < 1024.0
}

pub fn trace() -> Result<Process> {
    Ok(inspect::chrome::read_file(&paths::corpus()?.join(TRACE))?.remove(0))
}

/// Writes the trace again and again, with steps that count on. Returns how many kernels that makes.
pub fn repeat(process: &mut Process, wanted: usize, path: &Path) -> Result<usize> {
    let (info, mut events) = (process.info.clone(), process.events.clone());
    let dictionary = &mut process.dictionary;
    let (first, last) = events.time_range().unwrap_or_default();
    let ids = events.calls.iter().map(|call| call.correlation + 1).max().unwrap_or(0);
    let (mut encoder, mut bytes, mut file) = (Encoder::default(), Vec::new(), File::create(path)?);
    let running = ProcessInfo { complete: false, ..info.clone() };
    let (copies, mut steps) = (wanted.div_ceil(events.len()), 0..);
    for copy in 0..copies {
        // As a recorder does, every few tens of megabytes.
        if copy % 256 == 0 {
            encoder.start_segment(&running, dictionary, &mut bytes)?;
        }
        let spans = events.spans.iter_mut().filter(|span| span.kind == SpanKind::ProfileStep);
        for (span, number) in spans.zip(&mut steps) {
            span.name = dictionary.name(&format!("ProfilerStep#{number}"));
        }
        encoder.events(&events, dictionary, &mut bytes)?;
        file.write_all(&std::mem::take(&mut bytes))?;
        events.shift((last - first + 1000).into());
        (events.calls.iter_mut().map(|call| &mut call.correlation))
            .chain(events.device.iter_mut().flat_map(|event| &mut event.correlation))
            .for_each(|id| *id = id.wrapping_add(ids));
    }
    let whole_until_ns = events.time_range().unwrap_or_default().0;
    encoder.info(&ProcessInfo { whole_until_ns, ..info }, &mut bytes)?;
    file.write_all(&bytes)?;
    let details = events.device.iter().map(|event| dictionary[event.work].detail);
    Ok(copies * details.filter(|detail| matches!(detail, Detail::Kernel(_))).count())
}
