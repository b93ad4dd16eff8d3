use std::fmt;
use std::path::{Path, PathBuf};

use trace_model::tape;

use crate::format::Convertible;

/// What went wrong, and with which file or folder.
#[derive(Debug, thiserror::Error)]
pub struct Error {
    pub path: PathBuf,
    pub cause: Cause,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.path.display(), self.cause)?;
        match self.cause {
            Cause::NeedsConversion(format) => write!(f, ": {}", format.command(&self.path)),
            _ => Ok(()),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("the file is empty")]
    Empty,
    #[error("not a tape or a trace: {0}")]
    NotATrace(String),
    /// The file is sound, but has another purpose.
    #[error("not a tape or a trace: it is {0}")]
    OtherContent(&'static str),
    #[error("kerntape does not read this, as it is {0}")]
    Unsupported(&'static str),
    #[error("this is {}, which must be converted first", .0.name())]
    NeedsConversion(Convertible),
    /// `offset` counts the bytes of the content, after any decompression.
    #[error("the trace is malformed at byte {offset}: {reason}")]
    Malformed { offset: u64, reason: String },
    #[error("the trace's `{key}` is malformed: {reason}")]
    BadKey { key: &'static str, reason: String },
    #[error("the database is malformed at row {row} of {table}: {reason}")]
    BadRow { table: &'static str, row: u64, reason: String },
    #[error("the folder holds no tape and no trace")]
    NoTraces,
    #[error("the folder itself holds no tape and no trace: try {}", .0.display())]
    TracesBelow(PathBuf),
    #[error(transparent)]
    Tape(#[from] tape::Error),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Parquet(#[from] parquet::errors::ParquetError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl Cause {
    pub(crate) fn is_of_no_trace(&self) -> bool {
        matches!(self, Cause::Empty | Cause::NotATrace(_) | Cause::OtherContent(_))
    }

    pub(crate) fn at(self, path: &Path) -> Error {
        Error { path: path.to_owned(), cause: self }
    }
}
