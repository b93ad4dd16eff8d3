use std::path::{Path, PathBuf};

use trace_model::tape;

/// What went wrong, and with which file or folder.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct Error {
    pub path: PathBuf,
    pub cause: Cause,
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("the file is empty")]
    Empty,
    #[error("not a tape or a Chrome/Kineto trace: {0}")]
    NotATrace(String),
    #[error("this is {0}, which kerntape does not read; it reads tapes and Chrome/Kineto JSON")]
    Unsupported(&'static str),
    /// `offset` counts the bytes of the text, after any decompression.
    #[error("the trace is malformed at byte {offset}: {reason}")]
    Malformed { offset: u64, reason: String },
    #[error("the trace's `{key}` is malformed: {reason}")]
    BadKey { key: &'static str, reason: String },
    #[error("the folder holds no tape and no Chrome/Kineto trace (subfolders are not searched)")]
    NoTraces,
    #[error(transparent)]
    Tape(#[from] tape::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl Cause {
    pub(crate) fn at(self, path: &Path) -> Error {
        Error { path: path.to_owned(), cause: self }
    }
}
