//! The tables as a folder of Parquet files (docs/parquet.md).
//!
//! What is written for a process depends on no other process, so each node can write its own.

mod layout;
mod table;

use std::path::Path;

use parquet::data_type::ByteArray;
use rayon::prelude::*;
use rusqlite::types::ValueRef;
use trace_model::ProcessInfo;
use twox_hash::XxHash64;

use self::layout::{Kind, Layout, Origin};
use self::table::{Table, Value};
use super::load::Loader;
use super::store::{Cell, Result, Row, Store, Stored};
use crate::export::{Failure, Part};

/// How readers of partitioned folders spell null.
const NO_RANK: &str = "__HIVE_DEFAULT_PARTITION__";

/// The tables of one process.
struct Tables<'a> {
    tables: Vec<Table<'a>>,
    texts: Vec<ByteArray>,
    shapes: Vec<Vec<Value>>,
}

pub(crate) fn write(parts: &[Part], folder: &Path) -> Result<(), Failure> {
    let layouts = layout::all()?;
    parts.par_iter().try_for_each(|part| write_process(part, &layouts, folder))
}

fn write_process(part: &Part, layouts: &[Layout], folder: &Path) -> Result<(), Failure> {
    let id = process_id(&part.info);
    let rank = part.info.rank.map_or(NO_RANK.to_owned(), |rank| rank.to_string());
    let partition = format!("run={}/rank={rank}", escape(&part.run_name()));
    let table = |layout| Table::new(layout, folder.join(layout.name).join(&partition), id);
    let tables = layouts.iter().map(table).collect();
    let mut loader = Loader::new(Tables { tables, texts: Vec::new(), shapes: Vec::new() });
    loader.process(id, part, 0)?;
    let mut tables = loader.store.tables;
    tables.iter_mut().try_for_each(Table::close)?;
    // In reverse, so that a process is in `processes` only once all its tables are there.
    Ok(tables.into_iter().rev().try_for_each(Table::publish)?)
}

/// The same on every node and in every export. It has 53 bits, so that a float holds it too.
fn process_id(info: &ProcessInfo) -> i64 {
    let start_ns = info.start_ns.wrapping_sub(info.clock_shift_ns as u64);
    let identity = serde_json::json!([info.host, info.pid, info.rank, start_ns, info.span_index]);
    (XxHash64::oneshot(0, identity.to_string().as_bytes()) >> 11) as i64
}

/// Spark decodes each escape as one character, so only ASCII is escaped.
fn escape(name: &str) -> String {
    let is_plain = |letter: char| letter.is_alphanumeric() || "._-".contains(letter);
    let spell = |letter: char| match letter.is_ascii() && !is_plain(letter) {
        true => format!("%{:02X}", letter as u8),
        false => letter.to_string(),
    };
    name.chars().map(spell).collect()
}

#[inline]
fn value(cell: &dyn Cell) -> Value {
    match cell.get() {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(figure) => Value::Integer(figure),
        ValueRef::Real(figure) => Value::Real(figure),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Value::Text(bytes.into()),
    }
}

impl Store for Tables<'_> {
    fn wants(&self, _: Stored) -> bool {
        true
    }

    /// Does for the row what the views of schema.sql do.
    fn add(&mut self, stored: Stored, row: Row) -> Result<()> {
        for table in self.tables.iter_mut().filter(|table| table.layout.stored == stored) {
            let layout = table.layout;
            let shape = match layout.shape.map(|at| value(row[at])) {
                Some(Value::Integer(id)) => &self.shapes[id as usize][..],
                _ => &[],
            };
            let is_shown = |(at, only): (usize, &str)| matches!(&shape[at], Value::Text(kind) if kind.data() == only.as_bytes());
            if !layout.only.is_none_or(is_shown) {
                continue;
            }
            for (position, column) in layout.columns.iter().enumerate() {
                let found = match column.origin {
                    Origin::Row(at) => value(row[at]),
                    Origin::Shape(at) => shape[at].clone(),
                    Origin::Sum(a, b) => match (value(row[a]), value(row[b])) {
                        (Value::Integer(a), Value::Integer(b)) => {
                            Value::Integer(a.saturating_add(b))
                        }
                        _ => Value::Null,
                    },
                };
                let spelt = match (column.kind, found) {
                    (Kind::Text, Value::Integer(id)) => {
                        Value::Text(self.texts[id as usize].clone())
                    }
                    (_, other) => other,
                };
                table.push(position, spelt);
            }
            table.end_row()?;
        }
        Ok(())
    }

    fn text(&mut self, text: &str) -> Result<i64> {
        self.texts.push(text.into());
        Ok(self.texts.len() as i64 - 1)
    }

    fn shape(&mut self, row: Row) -> Result<i64> {
        self.shapes.push(row.iter().map(|&cell| value(cell)).collect());
        Ok(self.shapes.len() as i64 - 1)
    }

    fn forget_shared(&mut self) {
        self.texts.clear();
        self.shapes.clear();
    }
}
