//! A run as tables (docs/sql.md): in SQLite for one query or in a file, or as Parquet.

mod functions;
mod load;
pub(crate) mod parquet;
mod span_ids;
mod sqlite;
mod store;
mod texts;

use std::path::Path;

use rusqlite::config::DbConfig;
use rusqlite::limits::Limit;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags, Statement};
use rustc_hash::FxHashSet;

use crate::analysis::Refusal;
use crate::export::{Choice, Failure, Part};
use crate::table::{Cell, Column, Table, Unit};
use crate::{Cause, Keep, format};

/// Marks a file as ours, in SQLite's header.
pub(crate) const APPLICATION_ID: [u8; 4] = *b"KTAP";
/// An answer is held in memory, to line its columns up.
const MOST_CELLS: usize = 20_000_000;

pub struct Answer {
    pub table: Table,
    pub warnings: Vec<String>,
}

/// Runs one read-only statement on the chosen part of the inputs, or on one export of ours.
pub fn query(text: &str, paths: &[impl AsRef<Path>], choice: &Choice) -> Result<Answer, Refusal> {
    if let [path] = paths
        && format::is_our_database(path.as_ref())
    {
        if choice.offsets.is_some() || !choice.steps.is_empty() || !choice.ranks.is_empty() {
            let advice = "a database is queried whole: pick a part of it with WHERE";
            return Err(Refusal::Unanswerable(advice.to_owned()));
        }
        let database = connect(path.as_ref(), OpenFlags::SQLITE_OPEN_READ_ONLY)
            .map_err(|error| Cause::from(error).at(path.as_ref()))?;
        return Ok(Answer { table: rows(prepare(&database, text)?)?, warnings: Vec::new() });
    }

    let in_scratch = |failure: Failure| failure.with_output(&std::env::temp_dir());
    // With no name it lives in memory, and spills to an unlinked file.
    let database = Connection::open("").and_then(create).map_err(|e| in_scratch(e.into()))?;
    // A mistake should not have to wait for the input.
    prepare(&database, text)?;
    let wanted = Wanted::by(text);
    let keep = if wanted.column("args") { Keep::AllArgs } else { Keep::Events };
    let inputs = crate::open_keeping(paths, keep, Ok)?;
    let selection = choice.of(&inputs.processes)?;
    sqlite::load(&database, &selection.parts, &wanted).map_err(in_scratch)?;
    let warnings = [&inputs.warnings[..], &selection.warnings].concat();
    Ok(Answer { table: rows(prepare(&database, text)?)?, warnings })
}

/// Fills the empty file at `path`.
pub(crate) fn write(parts: &[Part], path: &Path) -> Result<(), Failure> {
    let database = create(connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?)?;
    sqlite::load(&database, parts, &Wanted(None))?;
    Ok(database.close().map_err(|(_, error)| error)?)
}

pub(crate) fn connect(path: &Path, flags: OpenFlags) -> rusqlite::Result<Connection> {
    // A relative name could pass for a URI.
    Connection::open_with_flags(Path::new(".").join(path), flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)
}

fn create(database: Connection) -> rusqlite::Result<Connection> {
    database.execute_batch(
        "PRAGMA page_size = 16384; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
         PRAGMA cache_size = -131072; PRAGMA user_version = 1",
    )?;
    database.pragma_update(None, "application_id", i32::from_be_bytes(APPLICATION_ID))?;
    database.execute_batch(include_str!("schema.sql")).map(|()| database)
}

/// What a query could be about, going by its words. The rest is not loaded.
struct Wanted(Option<String>);

impl Wanted {
    fn by(query: &str) -> Wanted {
        Wanted(Some(query.to_lowercase().replace("(*)", "")))
    }

    fn table(&self, name: &str) -> bool {
        self.0.as_ref().is_none_or(|query| query.contains(name))
    }

    /// Whether it could look rows up by this column.
    fn joins_on(&self, name: &str) -> bool {
        self.0.as_ref().is_none_or(|query| {
            query.split(|letter: char| !letter.is_alphanumeric()).any(|word| word == name)
        })
    }

    fn column(&self, name: &str) -> bool {
        [name, "*", "natural"].into_iter().any(|word| self.table(word))
    }
}

fn prepare<'a>(database: &'a Connection, text: &str) -> Result<Statement<'a>, Refusal> {
    let prepared = (|| {
        functions::add_to(database)?;
        // SQLite counts ATTACH as reading, though it makes files.
        database.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
        // Otherwise a misspelt column in double quotes passes for a string.
        database.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
        database.prepare(text)
    })();
    let statement = prepared.map_err(|error| failed(database, error))?;
    if statement.column_count() == 0 || !statement.readonly() {
        return Err(Refusal::Unanswerable("the query must be a SELECT".to_owned()));
    }
    Ok(statement)
}

/// Lists the tables, or the columns of those that the query names, where one is not found.
fn failed(database: &Connection, error: rusqlite::Error) -> Refusal {
    let (reason, query) = match error {
        rusqlite::Error::SqlInputError { msg, sql, .. } => (msg, sql.to_lowercase()),
        other => (other.to_string(), String::new()),
    };
    let listing = if reason.starts_with("no such table") {
        "SELECT 'the tables are ' || group_concat(name, ', ') FROM sqlite_master
         WHERE type IN ('table', 'view') AND name NOT LIKE 'raw%' AND ?1 NOT NULL"
    } else {
        "SELECT group_concat(t.name || ' has ' ||
           (SELECT group_concat(name, ', ') FROM pragma_table_info(t.name)), '; ')
         FROM sqlite_master AS t WHERE instr(?1, t.name)"
    };
    let hint = (reason.starts_with("no such table") || reason.starts_with("no such column"))
        .then(|| database.query_row(listing, [query], |row| row.get::<_, String>(0)).ok());
    let hint = hint.flatten().map(|hint| format!("; {hint}")).unwrap_or_default();
    Refusal::Unanswerable(format!("the query failed: {reason}{hint}"))
}

fn rows(mut statement: Statement) -> Result<Table, Refusal> {
    let failed = |error| Refusal::Unanswerable(format!("the query failed: {error}"));
    let mut table = Table { columns: columns(&statement), rows: Vec::new() };
    let width = table.columns.len();
    let mut texts = FxHashSet::default();
    let mut rows = statement.query([]).map_err(failed)?;
    while let Some(row) = rows.next().map_err(failed)? {
        if (table.rows.len() + 1) * width > MOST_CELLS {
            return Err(Refusal::Unanswerable(format!(
                "the answer has over {MOST_CELLS} cells, which is the limit: ask for less, or \
                 export to .sqlite"
            )));
        }
        table.push((0..width).map(|column| match row.get_ref_unwrap(column) {
            ValueRef::Null => Cell::Null,
            ValueRef::Integer(figure) => figure.into(),
            ValueRef::Real(figure) => figure.into(),
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
                // Long names come again and again.
                let text = String::from_utf8_lossy(bytes);
                let shared = texts.get(&*text).cloned().unwrap_or_else(|| text.into());
                texts.insert(std::sync::Arc::<str>::clone(&shared));
                Cell::Text(shared)
            }
        }));
    }
    for (position, column) in table.columns.iter_mut().enumerate() {
        if table.rows.iter().any(|row| matches!(row[position], Cell::Text(_))) {
            column.unit = Unit::Name;
        }
    }
    Ok(table)
}

/// Each with a name of its own, as they become the keys of JSON objects.
fn columns(statement: &Statement) -> Vec<Column> {
    let mut taken = FxHashSet::default();
    let column = |name: &str| {
        let numbered = (2..).map(|number| format!("{name}_{number}"));
        let mut keys = std::iter::once(name.to_owned()).chain(numbered);
        Column::new(keys.find(|key| taken.insert(key.clone())).unwrap_or_default(), Unit::Plain)
    };
    statement.column_names().map(column).collect()
}
