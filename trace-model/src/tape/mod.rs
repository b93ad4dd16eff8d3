//! The tape: append-only segments of checksummed, compressed chunks (docs/tape-format.md).
//!
//! Neither side does I/O. The [`Encoder`] appends to a byte vector, and a [`Tape`] reads slices.

mod chunk;
mod columns;
mod counted;
mod definitions;
mod encoder;
mod ending;
mod file_name;
mod index;
mod joined;
mod packed;
mod playback;
mod rows;
mod tail;

use std::convert::Infallible;

use postcard::{DeserializerError, SerializerError, UnexpectedEnd};
use serde::{Deserialize, Serialize};

pub use chunk::is_tape;
pub use counted::KernelTotal;
pub use encoder::Encoder;
pub use ending::Ending;
pub use file_name::{
    chrome_name, partial_chrome_name, segment_name, slow_step_folder, split_segment_name,
};
pub use index::{Damage, Tape};
pub use joined::segment_starts;
pub use packed::{Packed, Packer};
pub use tail::{Opening, Tail};

use crate::{ProcessInfo, Totals};

/// The format that this release writes, and the newest that it reads.
pub const VERSION: u16 = 1;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the tape has format version {0}, and this kerntape reads up to {VERSION}: upgrade it")]
    TooNew(u16),
    #[error("the tape ends or is damaged before its header, so it holds nothing readable")]
    NoHeader,
    /// The checksums hold, so the writer was at fault.
    #[error("a chunk of the tape is malformed: {0}")]
    Malformed(String),
    #[error(
        "the file has several tapes or segments joined together: give each as a file of its own"
    )]
    Joined,
    #[error("{0} bytes of names or events are too many for one chunk of a tape")]
    ChunkTooLarge(usize),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl From<Error> for std::io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

impl From<SerializerError<Infallible, Infallible>> for Error {
    fn from(error: SerializerError<Infallible, Infallible>) -> Self {
        Error::Malformed(error.to_string())
    }
}

impl From<DeserializerError<UnexpectedEnd, Infallible>> for Error {
    fn from(error: DeserializerError<UnexpectedEnd, Infallible>) -> Self {
        Error::Malformed(error.to_string())
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Error::Malformed(error.to_string())
    }
}

/// The payload of an info chunk. It replaces the one before, except that thread names add up.
#[derive(Serialize, Deserialize)]
struct Info {
    process: ProcessInfo,
    totals: Totals,
    /// At the start of a segment, the kernels of all those before it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    earlier: Option<Vec<KernelTotal>>,
}

impl Info {
    fn write(&self, events_before: u64, out: &mut Vec<u8>) -> Result<(), Error> {
        chunk::write(chunk::INFO, &serde_json::to_vec(self)?, events_before, out)
    }
}
