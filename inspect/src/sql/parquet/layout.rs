//! The columns of the documented tables, as schema.sql has them, and where each gets its values.

use rusqlite::{Connection, Result};

use crate::sql::store::Stored;

pub struct Layout {
    pub name: &'static str,
    pub stored: Stored,
    /// Where a row has the id of its shape.
    pub shape: Option<usize>,
    /// If it shows one kind of work: where a shape says its kind, and that one.
    pub only: Option<(usize, &'static str)>,
    pub columns: Vec<Column>,
}

pub struct Column {
    pub name: String,
    pub kind: Kind,
    pub origin: Origin,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Integer,
    Real,
    Text,
}

/// By positions in the stored row, or in its shape.
#[derive(Clone, Copy)]
pub enum Origin {
    Row(usize),
    Shape(usize),
    Sum(usize, usize),
}

pub fn all() -> Result<Vec<Layout>> {
    let database = crate::sql::create(Connection::open_in_memory()?)?;
    let mut listing = database.prepare("SELECT name, type FROM pragma_table_info(?)")?;
    let mut columns = |table: &str| -> Result<Vec<(String, String)>> {
        listing.query_map([table], |row| row.try_into())?.collect()
    };
    let find = |columns: &[(String, String)], name: &str| columns.iter().position(|c| c.0 == name);
    let shapes = columns("raw_shapes")?;

    let mut layouts = Vec::new();
    for (stored, stored_name, names) in Stored::ALL {
        let own = columns(stored_name)?;
        let column = |(name, kind): (String, String)| {
            let origin = match &*name {
                "end_ns" => (find(&own, "start_ns").zip(find(&own, "duration_ns")))
                    .map(|(start, length)| Origin::Sum(start, length)),
                name => (find(&own, name).map(Origin::Row))
                    .or_else(|| find(&shapes, name).map(Origin::Shape)),
            };
            let kind = match &*kind {
                "TEXT" => Kind::Text,
                "REAL" => Kind::Real,
                _ => Kind::Integer,
            };
            Column { name, kind, origin: origin.expect("a view shows what is stored") }
        };
        for &name in names {
            let only = match name {
                "kernels" => Some("kernel"),
                "copies" => Some("memcpy"),
                _ => None,
            };
            layouts.push(Layout {
                name,
                stored,
                shape: find(&own, "shape"),
                only: find(&shapes, "kind").zip(only),
                // Readers take the rank from the folder's name, and refuse a second one.
                columns: (columns(name)?.into_iter().filter(|(name, _)| name != "rank"))
                    .map(column)
                    .collect(),
            });
        }
    }
    Ok(layouts)
}
