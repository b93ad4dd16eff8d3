//! Tape files: mapped into memory, and grouped by the process that wrote them.

use std::fs::File;
use std::io::ErrorKind;
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memmap2::Mmap;
use trace_model::ProcessInfo;
use trace_model::tape::{self, Tape};

use crate::Cause;
use crate::format::HEAD_BYTES;
use crate::source::{Source, map, release};

/// What tells one recording from another, whatever its files are called.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Identity {
    host: String,
    pid: u64,
    rank: Option<u32>,
    start_ns: u64,
    span_index: u32,
}

impl Identity {
    pub fn of(info: &ProcessInfo) -> Identity {
        let &ProcessInfo { pid, rank, span_index, .. } = info;
        let start_ns = info.start_ns.wrapping_sub(info.clock_shift_ns as u64);
        Identity { host: info.host.clone(), pid, rank, start_ns, span_index }
    }
}

/// A segment, by what its header says.
pub(crate) struct Segment {
    process: Identity,
    is_export: bool,
    events_before: u64,
    number: u32,
    pub path: PathBuf,
    /// Where it is in the file. The last one has no end, as it may still grow.
    bytes: Range<usize>,
    /// The content of a pipe or a gzip file.
    copy: Option<Arc<Mmap>>,
}

impl Segment {
    /// A recorder gives each segment a file, but an export, or `cat`, puts several in one.
    pub fn all_in(path: &Path, source: Source) -> Result<Vec<Segment>, Cause> {
        let is_copy = source.plain_file.is_none();
        let file = Arc::new(map(&match is_copy {
            true => {
                tempfile::tempfile().and_then(|mut copy| source.copy_to(&mut copy).map(|_| copy))?
            }
            false => File::open(path)?,
        })?);
        let starts = tape::segment_starts(&file, || release(&file));
        let ends = starts.iter().skip(1).copied().chain([usize::MAX]);
        let segment = |(&start, end)| {
            let mapping = Mapping { file: file.clone(), bytes: start..end };
            let head = &mapping[..mapping.len().min(HEAD_BYTES)];
            let tape = Tape::open([head]).or_else(|_| Tape::open([&mapping[..]]))?;
            Ok(Segment {
                process: Identity::of(tape.process()),
                is_export: tape.process().is_export,
                events_before: tape.process().omitted_events,
                number: split_name(path).map_or(0, |(_, number)| number),
                path: path.to_owned(),
                bytes: start..end,
                copy: is_copy.then(|| file.clone()),
            })
        };
        starts.iter().zip(ends).map(segment).collect()
    }

    /// The same for the segments of one tape. An export is whole in its file, and may repeat a tape.
    pub fn tape(&self) -> impl Ord {
        (&self.process, self.is_export.then_some(&self.path))
    }

    /// Puts those of one tape together, oldest first.
    pub fn order(&self) -> impl Ord {
        (self.tape(), self.events_before, self.number)
    }

    /// `None` if its job has deleted it meanwhile.
    pub fn map(&self) -> Result<Option<Mapping>, Cause> {
        let file = match &self.copy {
            Some(copy) => copy.clone(),
            None => match File::open(&self.path) {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                file => Arc::new(map(&file?)?),
            },
        };
        Ok(Some(Mapping { file, bytes: self.bytes.clone() }))
    }
}

/// The stem and number in a segment's file name.
pub(crate) fn split_name(path: &Path) -> Option<(&str, u32)> {
    tape::split_segment_name(path.file_name()?.to_str()?)
}

/// The bytes of one segment.
pub(crate) struct Mapping {
    file: Arc<Mmap>,
    bytes: Range<usize>,
}

impl Deref for Mapping {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.file.get(self.bytes.start..self.bytes.end.min(self.file.len())).unwrap_or_default()
    }
}

impl Mapping {
    fn release(&self) {
        release(&self.file);
    }
}

self_cell::self_cell! {
    /// The segments of one process.
    pub(crate) struct MappedTape {
        owner: Vec<Mapping>,
        #[covariant]
        dependent: Tape,
    }
}

impl MappedTape {
    pub fn open(mut mappings: Vec<Mapping>) -> Result<MappedTape, tape::Error> {
        // A copy of a segment, whole or taken while it was being written, adds nothing.
        mappings.dedup_by(|later, earlier| {
            if later.starts_with(earlier) {
                std::mem::swap(later, earlier);
                return true;
            }
            earlier.starts_with(later)
        });
        MappedTape::try_new(mappings, |mappings| {
            let mut previous = None;
            Tape::open(mappings.iter().map(|mapping| {
                previous.replace(mapping).map(Mapping::release);
                &mapping[..]
            }))
        })
    }

    pub fn release(&self) {
        self.borrow_owner().iter().for_each(Mapping::release);
    }
}
