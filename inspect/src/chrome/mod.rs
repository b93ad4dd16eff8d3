//! The reader of Chrome traces: Kineto's of any age, our own, and plain arrays of events.
//!
//! The text passes through a small buffer and is parsed on all cores, so only the events take memory.

mod args;
mod blocks;
mod collection;
mod convert;
mod document;
mod header;
mod json;
mod processes;
mod value;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use trace_model::{Dictionary, Events, ProcessInfo};

use crate::{Cause, Error, format};

/// One process of a Chrome trace.
#[derive(Debug)]
pub struct Process {
    pub info: ProcessInfo,
    pub dictionary: Dictionary,
    /// In no promised order.
    pub events: Events,
    /// Whether kerntape wrote the file.
    pub is_ours: bool,
}

/// The processes in a plain or gzipped trace, by ascending pid. There is at least one.
pub fn read(source: impl Read + Send) -> Result<Vec<Process>, Cause> {
    let (header, collection) = document::parse(format::json_text(source)?)?;
    processes::split(&header, collection)
}

/// [`read`], from a file.
pub fn read_file(path: &Path) -> Result<Vec<Process>, Error> {
    File::open(path).map_err(Cause::from).and_then(read).map_err(|cause| cause.at(path))
}
