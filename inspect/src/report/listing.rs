//! The top of a table, for the page to sort and search.

use serde::Serialize;

use super::texts::{Text, Texts};
use crate::stats::Answer;
use crate::table::{Cell, Column, Table, Unit};

const MOST_ROWS: usize = 300;

/// A table of `kerntape stats`, with its name there.
pub struct Stats(pub &'static str, pub Answer);

#[derive(Serialize)]
pub struct Listing {
    subject: String,
    /// The key and the unit of each figure.
    columns: Vec<(String, &'static str)>,
    rows: Vec<(Text, Vec<Cell>)>,
    all_rows: usize,
    notes: Vec<Text>,
}

impl Listing {
    pub fn of_stats(Stats(subject, answer): Stats, texts: &mut Texts) -> Listing {
        let Answer { mut table, notes, .. } = answer;
        let keys = match subject {
            "kernels" => "total_ns share count mean_ns median_ns p99_ns max_ns",
            _ => "self_gpu_ns gpu_share gpu_ns count self_ns total_ns mean_ns",
        };
        if let Some(first) = keys.split(' ').next().and_then(|key| table.position(key)) {
            table.sort(first, false);
        }
        let notes = notes.iter().map(|note| texts.sentence(note)).collect();
        Listing { notes, ..Listing::new(subject, &table, &table.rows, keys, texts) }
    }

    /// One for each kind of row.
    pub fn of_diff(table: &Table, texts: &mut Texts) -> Vec<Listing> {
        let keys =
            "change_ns change_share before_ns after_ns gpu_change_ns before_count after_count";
        let listing = |rows: &[Vec<Cell>]| match &rows[0][0] {
            Cell::Text(kind) => Some(Listing::new(kind, table, rows, keys, texts)),
            _ => None,
        };
        table.rows.chunk_by(|a, b| a[0] == b[0]).filter_map(listing).collect()
    }

    /// Of `rows`, which are the table's, the name and the figures with these `keys`.
    fn new(
        subject: &str,
        table: &Table,
        rows: &[Vec<Cell>],
        keys: &str,
        texts: &mut Texts,
    ) -> Listing {
        let position = |key| table.position(key).expect("the table has it");
        let mut figures = Vec::from_iter(keys.split(' ').map(position));
        figures.retain(|&column| rows.iter().any(|row| row[column] != Cell::Null));
        let row = |row: &Vec<Cell>| {
            let Cell::Text(name) = &row[position("name")] else { return None };
            Some((texts.name(name.clone()), figures.iter().map(|&it| row[it].clone()).collect()))
        };
        Listing {
            subject: subject.to_owned(),
            columns: figures.iter().map(|&it| heading(&table.columns[it])).collect(),
            rows: rows.iter().take(MOST_ROWS).filter_map(row).collect(),
            all_rows: rows.len(),
            notes: Vec::new(),
        }
    }
}

fn heading(column: &Column) -> (String, &'static str) {
    let unit = match column.unit {
        Unit::Nanoseconds => "duration",
        Unit::Share => "percent",
        _ => "number",
    };
    (column.key.clone(), unit)
}
