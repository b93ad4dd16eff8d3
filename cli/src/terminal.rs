//! Output that is safe on a terminal and in a pipe.

use std::io::{self, Write};

use anyhow::{Context, Result};

/// Writes a result to stdout. A reader that has left, as `head` does, is no failure.
pub fn print(text: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("writing to stdout"),
    }
}

/// Writes one line to stderr.
pub fn say(message: &str) {
    // There is nowhere left to report a failure.
    let _ = writeln!(io::stderr(), "kerntape: {}", escape(message));
}

pub fn warn(warnings: &[String]) {
    warnings.iter().for_each(|warning| say(&format!("warning: {warning}")));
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

/// Escaped, and cut to at most `width` characters.
pub fn shorten(text: &str, width: usize) -> String {
    let text = escape(text);
    if text.chars().count() <= width {
        return text;
    }
    text.chars().take(width - 3).chain("...".chars()).collect()
}
