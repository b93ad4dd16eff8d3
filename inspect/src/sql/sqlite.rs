//! Fills a database that has the tables of schema.sql.

use rusqlite::{Connection, Params, Statement, ToSql, params_from_iter};

use super::Wanted;
use super::load::Loader;
use super::store::{Result, Row, Store, Stored};
use crate::export::{Failure, Part};

/// The columns that name a row of another table.
const LINKS: [(&str, &str); 4] =
    [("raw_spans", "parent"), ("raw_calls", "span"), ("raw_work", "call"), ("raw_work", "span")];

struct Database<'a> {
    /// For each of [`Stored::ALL`], with whether it is wanted.
    tables: Vec<(Statement<'a>, bool)>,
    add_text: Statement<'a>,
    add_shape: Statement<'a>,
}

pub(super) fn load(database: &Connection, parts: &[Part], wanted: &Wanted) -> Result<(), Failure> {
    let transaction = database.unchecked_transaction()?;
    let table = |(table, name, views): (Stored, &str, &[&str])| {
        let is_wanted = match table {
            Stored::Steps => wanted.column("step"),
            _ => views.iter().any(|view| wanted.table(view)),
        };
        Ok((insertion(database, name)?, is_wanted))
    };
    let mut loader = Loader::new(Database {
        tables: Stored::ALL.into_iter().map(table).collect::<Result<_>>()?,
        add_text: database.prepare("INSERT INTO raw_texts (text) VALUES (?)")?,
        add_shape: insertion(database, "raw_shapes")?,
    });
    for (id, part) in (0..).zip(parts) {
        loader.process(id, part, part.run_start_ns)?;
    }
    // Without them a subquery for each row's children takes quadratic time.
    for (table, column) in LINKS.into_iter().filter(|(_, column)| wanted.joins_on(column)) {
        database.execute(&format!("CREATE INDEX {table}_by_{column} ON {table} ({column})"), [])?;
    }
    Ok(transaction.commit()?)
}

fn insertion<'a>(database: &'a Connection, table: &str) -> rusqlite::Result<Statement<'a>> {
    let columns = database.prepare(&format!("SELECT * FROM {table}"))?.column_count();
    database.prepare(&format!("INSERT INTO {table} VALUES ({})", vec!["?"; columns].join(", ")))
}

fn values(row: Row) -> impl Params {
    params_from_iter(row.iter().map(|&cell| cell as &dyn ToSql))
}

impl Store for Database<'_> {
    fn wants(&self, table: Stored) -> bool {
        self.tables[table as usize].1
    }

    fn add(&mut self, table: Stored, row: Row) -> Result<()> {
        Ok(self.tables[table as usize].0.execute(values(row)).map(drop)?)
    }

    fn text(&mut self, text: &str) -> Result<i64> {
        Ok(self.add_text.insert([text])?)
    }

    fn shape(&mut self, row: Row) -> Result<i64> {
        Ok(self.add_shape.insert(values(row))?)
    }
}
