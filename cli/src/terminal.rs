//! Output that is safe on a terminal and in a pipe.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressState, ProgressStyle};

/// Writes a result to stdout. A reader that has left, as `head` does, is no failure.
pub fn write(produce: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match produce(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("writing to stdout"),
    }
}

pub fn print(text: &str) -> Result<()> {
    write(|out| out.write_all(text.as_bytes()))
}

/// Writes one line to stderr.
pub fn say(message: &str) {
    // There is nowhere left to report a failure.
    let _ = writeln!(io::stderr(), "kerntape: {}", escape(message));
}

pub fn warn(warnings: &[String]) {
    warnings.iter().for_each(|warning| say(&format!("warning: {warning}")));
}

/// `None` unless stdout is a terminal.
pub fn width() -> Option<usize> {
    console::Term::stdout().size_checked().map(|(_, columns)| columns.into())
}

/// The width for an answer that is meant for people, even in a pipe.
pub fn page_width() -> usize {
    width().map_or(100, |width| width.min(140))
}

/// Spells out control characters and invisible ones, so that text from a trace stays text.
pub fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for letter in text.chars() {
        match letter {
            '\\' | '\'' | '"' => escaped.push(letter),
            _ => escaped.extend(letter.escape_debug()),
        }
    }
    escaped
}

/// A line on stderr, if that is a terminal, which shows work going on until this is dropped.
pub struct Progress {
    _bar: ProgressBar,
    /// How many events have been dealt with. It is shown once it is above 0.
    pub events: Arc<AtomicU64>,
}

impl Progress {
    pub fn start(doing: &'static str) -> Progress {
        const QUICK: Duration = Duration::from_millis(400);
        let events = Arc::<AtomicU64>::default();
        let counted = events.clone();
        let line = move |state: &ProgressState, out: &mut dyn std::fmt::Write| {
            let seconds = state.elapsed().as_secs_f32();
            let _ = match counted.load(Ordering::Relaxed) {
                _ if state.elapsed() < QUICK => Ok(()),
                0 => write!(out, "{doing}: {seconds:.1} s"),
                events => write!(out, "{doing}: {seconds:.1} s, {} events", HumanCount(events)),
            };
        };
        let style = ProgressStyle::with_template("{line}").expect("the template is valid");
        let bar = ProgressBar::no_length()
            .with_style(style.with_key("line", line))
            .with_finish(ProgressFinish::AndClear);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(100));
        }
        Progress { _bar: bar, events }
    }
}
