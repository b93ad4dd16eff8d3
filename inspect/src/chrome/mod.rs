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

use std::io::Read;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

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

pub(crate) fn parse(source: Source, _keep: Keep) -> Result<Vec<Process>, Cause> {
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
    let (header, collection) = document::parse(text)?;
    processes::split(&header, collection)
}
