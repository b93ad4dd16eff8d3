//! Tables as aligned text, within a width.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{self, Write};

use console::{Alignment, measure_text_width, pad_str, truncate_str};
use inspect::table::{Cell, Table, Unit};
use inspect::wording::{bytes, duration, percentage, short_name};

use crate::terminal::escape;

const GUTTER: usize = 2;
/// Optional columns give way until names have this much room.
const NAME_ROOM: usize = 40;
const SHORTEST_NAME: usize = 12;
/// With no width to fit, one long name should not push the next column away in every row.
const INNER_NAME_WIDTH: usize = 60;

/// A column that is shown.
struct Shown {
    position: usize,
    width: usize,
    is_name: bool,
    is_text: bool,
    optional: bool,
}

/// Returns the titles of the columns that `width` had no room for. Optional columns that are empty
/// in every row are never shown.
pub fn write(table: &Table, width: Option<usize>, out: &mut dyn Write) -> io::Result<Vec<String>> {
    let mut shown = measure(table);
    let mut left_out = Vec::new();
    match width {
        Some(width) => {
            while needed(&shown, NAME_ROOM) > width {
                let Some(last) = shown.iter().rposition(|column| column.optional) else { break };
                left_out.insert(0, table.columns[shown.remove(last).position].title().to_owned());
            }
            let room = (SHORTEST_NAME..width).rfind(|&room| needed(&shown, room) <= width);
            narrow_names(&mut shown, room.unwrap_or(SHORTEST_NAME));
        }
        None => {
            let inner = shown.len().saturating_sub(1);
            narrow_names(&mut shown[..inner], INNER_NAME_WIDTH);
        }
    }

    let mut line = |text: &dyn Fn(&Shown) -> String| {
        let mut line = String::new();
        for (index, column) in shown.iter().enumerate() {
            let alignment = if column.is_text { Alignment::Left } else { Alignment::Right };
            let is_last_text = column.is_text && index + 1 == shown.len();
            line += &pad_str(
                &text(column),
                if is_last_text { 0 } else { column.width },
                alignment,
                None,
            );
            line += &" ".repeat(GUTTER);
        }
        let line = line.trim_end();
        writeln!(out, "{}", width.map_or(line.into(), |width| clip(line, width)))
    };
    line(&|column| escape(table.columns[column.position].title()))?;
    let shortened = RefCell::new(Shortened::default());
    for row in &table.rows {
        line(&|column| {
            let text = format(&row[column.position], table.columns[column.position].unit);
            if column.is_name { shortened.borrow_mut().of(text, column.width) } else { text }
        })?;
    }
    Ok(left_out)
}

fn measure(table: &Table) -> Vec<Shown> {
    let columns = table.columns.iter().enumerate().filter_map(|(position, column)| {
        let cells = || table.rows.iter().map(|row| &row[position]);
        let widths = cells().map(|cell| measure_text_width(&format(cell, column.unit)));
        (!column.optional || cells().any(|cell| *cell != Cell::Null)).then(|| Shown {
            position,
            width: widths.fold(measure_text_width(&escape(column.title())), usize::max),
            is_name: column.unit == Unit::Name,
            is_text: column.unit == Unit::Name || cells().any(|cell| matches!(cell, Cell::Text(_))),
            optional: column.optional,
        })
    });
    columns.collect()
}

/// The width of a line in which no name is longer than `room`.
fn needed(shown: &[Shown], room: usize) -> usize {
    let width = |column: &Shown| if column.is_name { column.width.min(room) } else { column.width };
    shown.iter().map(|column| width(column) + GUTTER).sum::<usize>().saturating_sub(GUTTER)
}

fn narrow_names(shown: &mut [Shown], room: usize) {
    for column in shown.iter_mut().filter(|column| column.is_name) {
        column.width = column.width.min(room);
    }
}

/// Numbers the names that would look the same once shortened.
#[derive(Default)]
struct Shortened {
    known: HashMap<(String, usize), String>,
    uses: HashMap<String, usize>,
}

impl Shortened {
    fn of(&mut self, text: String, width: usize) -> String {
        let short = self.known.entry((text, width)).or_insert_with_key(|(text, _)| {
            let short = shorten(text, width);
            let uses = self.uses.entry(short.clone()).and_modify(|uses| *uses += 1).or_insert(1);
            let number = if *uses > 1 { format!(" ({uses})") } else { return short };
            shorten(text, width.saturating_sub(number.len())) + &number
        });
        short.clone()
    }
}

/// Keeps any indentation.
fn shorten(text: &str, width: usize) -> String {
    let name = text.trim_start_matches(' ');
    let indent = &text[..text.len() - name.len()];
    let room = width.saturating_sub(indent.len()).max(SHORTEST_NAME);
    clip(&(indent.to_owned() + &short_name(name, room)), width).into_owned()
}

/// Some letters are two cells wide.
fn clip(text: &str, width: usize) -> std::borrow::Cow<'_, str> {
    if measure_text_width(text) <= width { text.into() } else { truncate_str(text, width, "...") }
}

fn format(cell: &Cell, unit: Unit) -> String {
    let signed = |figure: i128, word: fn(u64) -> String| {
        let size = word(figure.unsigned_abs().try_into().unwrap_or(u64::MAX));
        if figure < 0 { format!("-{size}") } else { size }
    };
    match (cell, unit) {
        (Cell::Null, _) => "-".to_owned(),
        (Cell::Text(text), _) => escape(text),
        (&Cell::Integer(figure), Unit::Nanoseconds) => signed(figure, duration),
        (&Cell::Integer(figure), Unit::Bytes) => signed(figure, bytes),
        (Cell::Integer(figure), _) => figure.to_string(),
        (&Cell::Real(share), Unit::Share) => percentage(share),
        (Cell::Real(figure), _) if figure.abs() < 1.0 => {
            format!("{figure:.3e}").parse().unwrap_or(*figure).to_string()
        }
        (Cell::Real(figure), _) => format!("{figure:.3}").parse().unwrap_or(*figure).to_string(),
    }
}

/// Breaks escaped `text` into lines. The first begins with `lead`, and the others line up with it.
pub fn paragraph(lead: &str, text: &str, width: usize) -> String {
    let indent = " ".repeat(lead.len());
    let options = textwrap::Options::new(width).initial_indent(lead).subsequent_indent(&indent);
    textwrap::fill(&escape(text), options.word_splitter(textwrap::WordSplitter::NoHyphenation))
        + "\n"
}

#[cfg(test)]
mod tests {
    use inspect::cells;

    use super::*;

    #[test]
    fn a_table_fits_any_width_and_keeps_its_names_apart() {
        let mut table = Table::new("total_ns count? median_ns? name");
        for middle in ["a", "b", "\u{6f22}\u{5b57}"] {
            let name = format!("{0}{1}{0}", "gemm_".repeat(20), middle.repeat(30));
            table.push(cells![1_500_000_u64, 3_u64, 500_000_u64, name]);
        }
        for width in 30..200 {
            let mut out = Vec::new();
            let left_out = write(&table, Some(width), &mut out).unwrap();
            let text = String::from_utf8(out).unwrap();
            assert!(text.lines().all(|line| measure_text_width(line) <= width), "{text}");
            assert_eq!(std::collections::BTreeSet::from_iter(text.lines()).len(), 4, "{text}");
            assert_eq!(text.contains("median"), !left_out.contains(&"median".to_owned()));
        }
    }
}
