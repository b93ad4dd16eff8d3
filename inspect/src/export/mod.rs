//! Writes a run, or a part of it, in one of the formats of docs/export.md.

mod folded;
mod pftrace;
mod selection;
mod size;
mod tape;

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use flate2::write::GzEncoder;
use tempfile::NamedTempFile;
use trace_model::chrome::Writer;

pub use self::folded::Weight;
pub use self::selection::{Choice, Part, Selection};
pub use self::size::{has_more_events, keep_first};
use crate::{Cause, Error, Keep, Recording, sql};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Chrome,
    GzippedChrome,
    Pftrace,
    Tape,
    Sqlite,
    /// A folder.
    Parquet,
    /// With no weight it is the GPU's time, if there is any.
    Folded(Option<Weight>),
}

impl Format {
    pub const EXTENSIONS: [(&str, Format); 7] = [
        (".json", Format::Chrome),
        (".json.gz", Format::GzippedChrome),
        (".pftrace", Format::Pftrace),
        (".tape", Format::Tape),
        (".sqlite", Format::Sqlite),
        (".parquet", Format::Parquet),
        (".folded", Format::Folded(None)),
    ];

    pub fn is_chrome(self) -> bool {
        matches!(self, Format::Chrome | Format::GzippedChrome)
    }

    /// How much of other tools' traces it has room for.
    pub fn keep(self) -> Keep {
        match self {
            // In a compact format, an arg that differs in every event would outweigh all the rest.
            Format::Pftrace | Format::Tape | Format::Folded(_) => Keep::Events,
            Format::Chrome | Format::GzippedChrome | Format::Sqlite | Format::Parquet => {
                Keep::AllArgs
            }
        }
    }
}

/// Writes `parts` to one file or to Parquet's folder, and returns how many events they had.
///
/// The file appears whole or not at all, and replaces any that is there.
pub fn write(parts: &[Part], format: Format, path: &Path) -> Result<u64, Error> {
    if format == Format::Pftrace {
        pftrace::check_size(parts, path)?;
    }
    let played = || parts.iter().map(Part::events_played).sum::<u64>();
    let before = played();
    if format == Format::Parquet {
        sql::parquet::write(parts, path).map_err(|failure| failure.with_output(path))?;
        return Ok(played() - before);
    }
    let mut file = temporary_beside(path).map_err(|error| Cause::from(error).at(path))?;
    let written = match format {
        Format::Chrome => chrome(parts, file.as_file_mut()),
        Format::GzippedChrome => gzipped_chrome(parts, file.as_file_mut()),
        Format::Pftrace => pftrace::write(parts, file.as_file_mut()),
        Format::Tape => parts.iter().try_for_each(|part| tape::write(part, file.as_file_mut())),
        Format::Sqlite => sql::write(parts, file.path()),
        Format::Parquet => unreachable!("it is a folder"),
        Format::Folded(weight) => folded::write(parts, weight, file.as_file_mut()),
    };
    written.map_err(|failure| failure.with_output(path))?;
    file.persist(path).map_err(|error| Cause::from(error.error).at(path))?;
    Ok(played() - before)
}

/// What [`write`] would put in a `.pftrace` file.
pub fn pftrace_in_memory(parts: &[Part]) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    pftrace::write(parts, &mut bytes).map_err(|it| it.with_output(Path::new("the trace")))?;
    Ok(bytes)
}

/// A Chrome trace of a tape's last `events` or a few more. Returns how many came before them.
pub fn chrome_of_last(recording: &Recording, events: u64, path: &Path) -> Result<u64, Error> {
    let (times, left_out) = recording.last(events)?;
    let mut part = Part::new(recording, times);
    part.info.omitted_events = part.info.omitted_events.saturating_add(left_out);
    write(std::slice::from_ref(&part), Format::Chrome, path).map(|_| part.info.omitted_events)
}

/// Keeps apart which side failed, so that the right file is named.
pub(crate) enum Failure {
    Reading(Error),
    Writing(Cause),
}

impl Failure {
    pub fn with_output(self, path: &Path) -> Error {
        match self {
            Failure::Reading(error) => error,
            Failure::Writing(cause) => cause.at(path),
        }
    }
}

impl<E: Into<Cause>> From<E> for Failure {
    fn from(cause: E) -> Failure {
        Failure::Writing(cause.into())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Reading(error)
    }
}

/// A hidden file in the folder of `path`, to be renamed to that once it is whole.
pub fn temporary_beside(path: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new()
        .prefix(".kerntape-")
        // The umask then applies, as it does to any new file.
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(path.parent().unwrap_or(path))
        // The rest of the message is the temporary name.
        .map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => io::Error::other("its folder does not exist"),
            kind => kind.into(),
        })
}

fn chrome(parts: &[Part], out: &mut dyn Write) -> Result<(), Failure> {
    let infos = Vec::from_iter(parts.iter().map(|part| part.info.clone()));
    let mut writer = Writer::merging(out, &infos)?;
    for part in parts {
        writer.give_steps(part.inferred_steps()?);
        part.play(|dictionary, window| Ok(writer.window(dictionary, window)?))?;
        writer.next_process();
    }
    Ok(writer.finish().map(drop)?)
}

fn gzipped_chrome(parts: &[Part], out: &mut dyn Write) -> Result<(), Failure> {
    let mut gzip = GzEncoder::new(out, flate2::Compression::new(2));
    chrome(parts, &mut gzip)?;
    Ok(gzip.try_finish()?)
}
