//! An SQLite file that may be cut, and may lack any table or column.

use std::borrow::Cow;
use std::cell::Cell;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};

use crate::Cause;
use crate::source::Source;

pub(super) struct Database {
    connection: Connection,
    is_cut: bool,
    /// Whether any table was read.
    has_tables: Cell<bool>,
}

/// Has the columns that were asked for, in their order. One that the table lacks is null.
pub(super) struct Row<'a>(&'a rusqlite::Row<'a>);

impl Database {
    pub fn open(source: Source) -> Result<Database, Cause> {
        let connect = |path: &Path| crate::sql::connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY);
        let (connection, is_cut) = match &source.plain_file {
            Some(path) if whole_pages_if_cut(&File::open(path)?)?.is_none() => {
                (connect(path)?, false)
            }
            _ => {
                // The copy has no name by the time that it holds anything, as it may hold secrets.
                let named = tempfile::NamedTempFile::new()?;
                let (connection, mut copy) = (connect(named.path())?, named.into_file());
                let is_whole = source.copy_to(&mut copy)?;
                let pages = whole_pages_if_cut(&copy)?;
                // SQLite would take the missing part of a page for zeros.
                pages.map_or(Ok(()), |length| copy.set_len(length))?;
                (connection, pages.is_some() || !is_whole)
            }
        };
        // Otherwise it refuses a file that is shorter than its header says.
        connection.pragma_update(None, "writable_schema", is_cut)?;
        Ok(Database { connection, is_cut, has_tables: Cell::new(false) })
    }

    pub fn is_cut(&self) -> bool {
        self.is_cut
    }

    pub fn has_tables(&self) -> bool {
        self.has_tables.get()
    }

    /// `columns` are names with spaces between them. Of a cut file it gives the rows before the cut.
    pub fn each_row(
        &self,
        table: &'static str,
        columns: &str,
        mut visit: impl FnMut(Row),
    ) -> Result<(), Cause> {
        let mut count = 0;
        let mut scan = || {
            let Some(query) = self.query(table, columns)? else { return Ok(()) };
            self.has_tables.set(true);
            let mut statement = self.connection.prepare(&query)?;
            let mut rows = statement.raw_query();
            while let Some(row) = rows.next()? {
                visit(Row(row));
                count += 1;
            }
            Ok::<_, rusqlite::Error>(())
        };
        match scan() {
            Err(error) if !self.is_cut => {
                Err(Cause::BadRow { table, row: count + 1, reason: error.to_string() })
            }
            _ => Ok(()),
        }
    }

    /// `None` if there is no such table. A view is none, as it could run for ever.
    fn query(&self, table: &str, columns: &str) -> rusqlite::Result<Option<String>> {
        // A scan of `sqlite_master` would fail where a cut has taken its last pages.
        let mut listing = self.connection.prepare_cached(
            "SELECT c.name FROM pragma_table_list(?) AS t, pragma_table_info(t.name) AS c
             WHERE t.type = 'table'",
        )?;
        let present: Vec<String> =
            listing.query_map([table], |row| row.get(0))?.collect::<Result<_, _>>()?;
        let or_null = |name| {
            if present.iter().any(|column| column == name) {
                format!("[{name}]")
            } else {
                "NULL".into()
            }
        };
        let columns: Vec<_> = columns.split_whitespace().map(or_null).collect();
        Ok((!present.is_empty()).then(|| format!("SELECT {} FROM {table}", columns.join(", "))))
    }
}

/// The length of the file's whole pages, if its header says that there are more.
fn whole_pages_if_cut(file: &File) -> std::io::Result<Option<u64>> {
    let (mut header, length) = ([0; 32], file.metadata()?.len());
    file.read_at(&mut header, 0)?;
    let page_bytes = match u16::from_be_bytes([header[16], header[17]]) {
        0 | 1 => 1 << 16,
        bytes => u64::from(bytes),
    };
    let pages = u32::from_be_bytes([header[28], header[29], header[30], header[31]]).max(1);
    Ok((length < u64::from(pages) * page_bytes).then_some(length - length % page_bytes))
}

impl Row<'_> {
    #[inline]
    pub fn integer(&self, column: usize) -> Option<i64> {
        self.value(column).as_i64().ok()
    }

    /// 0 if it is null. Signed and wider ids wrap, as they do in CUPTI.
    #[inline]
    pub fn number(&self, column: usize) -> u32 {
        self.wide_number(column) as u32
    }

    #[inline]
    pub fn wide_number(&self, column: usize) -> u64 {
        self.integer(column).unwrap_or(0) as u64
    }

    pub fn text(&self, column: usize) -> Option<Cow<'_, str>> {
        self.value(column).as_bytes().ok().map(String::from_utf8_lossy)
    }

    #[inline]
    pub fn value(&self, column: usize) -> ValueRef<'_> {
        self.0.get_ref_unwrap(column)
    }
}
