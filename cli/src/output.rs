//! An answer as text, JSON or CSV.

use std::io::{self, Write};

use anyhow::Result;
use inspect::stats::Answer;
use inspect::table::{Cell, Table};
use serde::Serialize;

use crate::terminal::escape;
use crate::{layout, terminal};

#[derive(clap::Args, Clone, Copy)]
pub struct Format {
    /// Print every figure as JSON, with times in nanoseconds
    #[arg(long)]
    pub json: bool,
    /// Print every figure as CSV, with times in nanoseconds
    #[arg(long, conflicts_with = "json")]
    pub csv: bool,
}

impl Format {
    pub fn is_text(self) -> bool {
        !self.json && !self.csv
    }

    /// Prints the table with its notes. Beside CSV those go to stderr.
    pub fn answer(self, answer: &Answer) -> Result<()> {
        if self.json {
            terminal::warn(&answer.warnings);
            return json(answer);
        }
        self.table(&answer.table, &answer.warnings)?;
        if self.csv {
            answer.notes.iter().for_each(|note| terminal::say(note));
            return Ok(());
        }
        terminal::write(|out| write_notes(&answer.notes, out))
    }

    /// Prints the table. The warnings go to stderr, and into the JSON too.
    pub fn table(self, rows: &Table, warnings: &[String]) -> Result<()> {
        #[derive(Serialize)]
        struct Rows<'a> {
            rows: &'a Table,
            warnings: &'a [String],
        }
        terminal::warn(warnings);
        if self.json {
            return json(&Rows { rows, warnings });
        }
        if self.csv {
            return csv(rows);
        }
        let mut left_out = Vec::new();
        terminal::write(|out| layout::write(rows, terminal::width(), out).map(|it| left_out = it))?;
        if !left_out.is_empty() {
            terminal::say(&format!(
                "a wider terminal, or a pipe, also gets {}",
                left_out.join(", ")
            ));
        }
        Ok(())
    }
}

pub fn write_notes(notes: &[String], out: &mut dyn Write) -> io::Result<()> {
    if !notes.is_empty() {
        writeln!(out)?;
    }
    let width = terminal::width().unwrap_or(usize::MAX);
    notes.iter().try_for_each(|note| write!(out, "{}", layout::paragraph("", note, width)))
}

pub fn json(answer: &impl Serialize) -> Result<()> {
    terminal::write(|out| {
        serde_json::to_writer_pretty(EscapingControls(out), answer)?;
        writeln!(out)
    })
}

/// JSON allows the 8-bit control characters in a string, and terminals obey them.
struct EscapingControls<'a>(&'a mut dyn Write);

impl Write for EscapingControls<'_> {
    /// serde_json writes whole characters.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let is_control = |letter: char| letter.is_control() && letter > '~';
        for piece in String::from_utf8_lossy(bytes).split_inclusive(is_control) {
            match piece.chars().next_back().filter(|&last| is_control(last)) {
                Some(last) => {
                    write!(self.0, "{}\\u{:04x}", piece.trim_end_matches(last), last as u32)?
                }
                None => self.0.write_all(piece.as_bytes())?,
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

pub fn csv(table: &Table) -> Result<()> {
    // The library's own conversion hides a closed pipe.
    let cause = |error: csv::Error| match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    };
    let field = |cell: &Cell| match cell {
        Cell::Null => String::new(),
        Cell::Integer(figure) => figure.to_string(),
        Cell::Real(figure) => figure.to_string(),
        Cell::Text(text) => no_formula(text),
    };
    terminal::write(|out| {
        let mut csv = csv::Writer::from_writer(out);
        csv.write_record(table.columns.iter().map(|column| no_formula(&column.key)))
            .map_err(cause)?;
        for row in &table.rows {
            csv.write_record(row.iter().map(field)).map_err(cause)?;
        }
        csv.flush()
    })
}

/// A spreadsheet takes a cell that begins with an apostrophe as text.
fn no_formula(text: &str) -> String {
    let text = escape(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}
