//! Where the rows of the tables go.

use rusqlite::ToSql;
use rusqlite::types::ValueRef;

pub(super) type Result<T, E = crate::Cause> = std::result::Result<T, E>;
/// A value for each column that schema.sql gives the table.
pub(super) type Row<'a> = &'a [&'a dyn Cell];

macro_rules! row {
    ($($cell:expr),* $(,)?) => { &[$(&$cell as &dyn $crate::sql::store::Cell),*] };
}
pub(super) use row;

/// What can be stored. `ToSql` alone shows its value only to SQLite.
pub(super) trait Cell: ToSql {
    fn get(&self) -> ValueRef<'_>;
}

macro_rules! cells {
    ($variant:ident: $($number:ty),*) => {$(
        impl Cell for $number {
            fn get(&self) -> ValueRef<'_> {
                ValueRef::$variant((*self).into())
            }
        }
    )*};
}
cells!(Integer: bool, u16, u32, i32, i64);
cells!(Real: f32, f64);

impl Cell for &str {
    fn get(&self) -> ValueRef<'_> {
        ValueRef::Text(self.as_bytes())
    }
}

impl Cell for String {
    fn get(&self) -> ValueRef<'_> {
        ValueRef::Text(self.as_bytes())
    }
}

impl<T: Cell> Cell for Option<T> {
    fn get(&self) -> ValueRef<'_> {
        self.as_ref().map_or(ValueRef::Null, T::get)
    }
}

/// The tables of schema.sql that are filled row by row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stored {
    Processes,
    Devices,
    Threads,
    Steps,
    Spans,
    Calls,
    Work,
    Memory,
    Supplements,
}

impl Stored {
    /// In the order of the variants, each with its name and the documented tables that show it.
    pub const ALL: [(Stored, &str, &[&str]); 9] = [
        (Stored::Processes, "processes", &["processes"]),
        (Stored::Devices, "devices", &["devices"]),
        (Stored::Threads, "threads", &["threads"]),
        (Stored::Steps, "steps", &["steps"]),
        (Stored::Spans, "raw_spans", &["spans"]),
        (Stored::Calls, "raw_calls", &["calls"]),
        (Stored::Work, "raw_work", &["work", "kernels", "copies"]),
        (Stored::Memory, "raw_memory", &["memory"]),
        (Stored::Supplements, "supplements", &["supplements"]),
    ];
}

pub(super) trait Store {
    /// If not, its rows need not be made. Without steps, every `step` is null.
    fn wants(&self, table: Stored) -> bool;

    fn add(&mut self, table: Stored, row: Row) -> Result<()>;

    /// Adds to `raw_texts`, and returns the id.
    fn text(&mut self, text: &str) -> Result<i64>;

    /// Adds to `raw_shapes`, and returns the id.
    fn shape(&mut self, row: Row) -> Result<i64>;

    /// No later row refers to the texts and shapes so far.
    fn forget_shared(&mut self) {}
}
