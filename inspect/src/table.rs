//! The rows and columns of an answer, before anyone decides how to show them.

use std::cmp::Ordering;
use std::sync::Arc;

use serde::ser::{Serialize, Serializer};

/// It serialises as a list of objects, one for each row.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    pub columns: Vec<Column>,
    /// Each has a cell for every column.
    pub rows: Vec<Vec<Cell>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    /// Its name in JSON and CSV.
    pub key: String,
    pub unit: Unit,
    /// Whether a narrow screen may leave it out.
    pub optional: bool,
}

/// What a column's cells mean to a reader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// Shown as it is.
    Plain,
    Nanoseconds,
    Bytes,
    /// 1 is the whole.
    Share,
    /// Of a kernel, span or the like. It may be shortened.
    Name,
}

#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
#[serde(untagged)]
pub enum Cell {
    #[default]
    Null,
    Integer(i128),
    Real(f64),
    Text(Arc<str>),
}

impl Column {
    pub fn new(key: impl Into<String>, unit: Unit) -> Column {
        Column { key: key.into(), unit, optional: false }
    }

    /// With the unit that the end of its key names.
    pub fn keyed(key: &str) -> Column {
        let units = [
            ("_ns", Unit::Nanoseconds),
            ("bytes", Unit::Bytes),
            ("share", Unit::Share),
            ("name", Unit::Name),
            ("parent", Unit::Name),
            ("span", Unit::Name),
        ];
        let unit = units.into_iter().find(|(ending, _)| key.ends_with(ending));
        Column::new(key, unit.map_or(Unit::Plain, |(_, unit)| unit))
    }

    /// Its key, less the unit that a formatted cell shows by itself.
    pub fn title(&self) -> &str {
        let bare = self.key.strip_suffix("_ns").filter(|_| self.unit == Unit::Nanoseconds);
        bare.unwrap_or(&self.key)
    }
}

impl Table {
    /// Takes [keys](Column::keyed) with spaces between them. A `?` after one makes it optional.
    pub fn new(keys: &str) -> Table {
        let column = |key: &str| Column {
            optional: key.ends_with('?'),
            ..Column::keyed(key.trim_end_matches('?'))
        };
        Table { columns: keys.split_whitespace().map(column).collect(), rows: Vec::new() }
    }

    pub fn push(&mut self, row: impl IntoIterator<Item = Cell>) {
        let row = Vec::from_iter(row);
        assert_eq!(row.len(), self.columns.len(), "a row has a cell for every column");
        self.rows.push(row);
    }

    /// Where the column with this key or title is.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.key == name || column.title() == name)
    }

    /// Takes out the column with this key, and returns its cells.
    pub fn take_column(&mut self, key: &str) -> Vec<Cell> {
        let Some(position) = self.position(key) else { return Vec::new() };
        self.columns.remove(position);
        self.rows.iter_mut().map(|row| row.remove(position)).collect()
    }

    /// The largest figures first, and text from A to Z, unless `reversed`. Empty cells come last.
    pub fn sort(&mut self, column: usize, reversed: bool) {
        self.rows.sort_by(|a, b| {
            let order = match (&a[column], &b[column]) {
                (Cell::Null, Cell::Null) => return Ordering::Equal,
                (Cell::Null, _) => return Ordering::Greater,
                (_, Cell::Null) => return Ordering::Less,
                (Cell::Integer(a), Cell::Integer(b)) => b.cmp(a),
                (Cell::Real(a), Cell::Real(b)) => b.total_cmp(a),
                (Cell::Text(a), Cell::Text(b)) => a.cmp(b),
                _ => Ordering::Equal,
            };
            if reversed { order.reverse() } else { order }
        });
    }
}

impl Serialize for Table {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        struct Row<'a>(&'a [Column], &'a [Cell]);
        impl Serialize for Row<'_> {
            fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
                out.collect_map(self.0.iter().map(|column| &column.key).zip(self.1))
            }
        }
        out.collect_seq(self.rows.iter().map(|row| Row(&self.columns, row)))
    }
}

/// An array of cells, from values of any types that convert.
#[macro_export]
macro_rules! cells {
    ($($value:expr),* $(,)?) => { [$($crate::table::Cell::from($value)),*] };
}

macro_rules! cell_from {
    ($variant:ident: $($source:ty),*) => {$(
        impl From<$source> for Cell {
            fn from(value: $source) -> Cell {
                Cell::$variant(value.into())
            }
        }
    )*};
}

cell_from!(Integer: u32, u64, i64, i128);
cell_from!(Real: f64);
cell_from!(Text: &str, String, Arc<str>);

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Cell {
        value.map_or(Cell::Null, Into::into)
    }
}
