//! The reader of Chrome traces: Kineto's of any age, xprof's, Paddle's, our own, and plain ones.
//!
//! The text is seen a block at a time and is parsed on all cores, so only the events take
//! memory. An event is its `figures`, such as times and ids, and a `shape`, which is all the rest.
//! Shapes repeat, so most events are matched against `patterns` and never parsed.

mod args;
mod blocks;
mod class;
mod collection;
mod details;
mod document;
mod edges;
mod figures;
mod header;
mod ids;
pub(crate) mod json;
mod paddle;
mod patterns;
mod pieces;
mod processes;
mod repair;
mod shape;
pub(crate) mod value;
mod xprof;

use std::io::Read;
use std::path::Path;

pub use crate::Process;
use crate::source::Source;
use crate::{Cause, Error, Keep};

/// The processes in a plain or gzipped trace, by ascending pid. There is at least one.
pub fn read(source: impl Read + Send) -> Result<Vec<Process>, Cause> {
    parse(Source::new(source)?, Keep::Events)
}

/// [`read`], from a file.
pub fn read_file(path: &Path) -> Result<Vec<Process>, Error> {
    Source::open(path)
        .and_then(|source| parse(source, Keep::Events))
        .map_err(|cause| cause.at(path))
}

pub(crate) fn parse(source: Source, keep: Keep) -> Result<Vec<Process>, Cause> {
    let (header, dictionary, collection) = document::parse(source, keep)?;
    let mut processes = processes::split(&header, dictionary, collection)?;
    if keep == Keep::DeviceWork {
        processes.iter_mut().for_each(|process| process.events.calls = Vec::new());
    }
    Ok(processes)
}
