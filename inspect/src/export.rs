//! Writes a recorded process out as a Chrome trace.

use std::fs::Permissions;
use std::io::{self, Write};
use std::ops::RangeInclusive;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use flate2::write::GzEncoder;
use trace_model::ProcessInfo;
use trace_model::chrome::Writer;

use crate::{Cause, Error, Recording};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    None,
    Gzip,
}

/// Writes the events that touch `times` to `path`, and returns how many they were.
///
/// The file appears whole or not at all, and replaces any that is there.
pub fn chrome(
    recording: &Recording,
    times: RangeInclusive<u64>,
    path: &Path,
    compression: Compression,
) -> Result<u64, Error> {
    write(recording, recording.info(), times, path, compression)
}

/// As [`chrome`], for a tape's last `events` or a few more. Returns how many came before them.
pub fn chrome_of_last(recording: &Recording, events: u64, path: &Path) -> Result<u64, Error> {
    let (times, left_out) = recording.last(events)?;
    let mut info = recording.info().clone();
    info.omitted_events = info.omitted_events.saturating_add(left_out);
    write(recording, &info, times, path, Compression::None).map(|_| info.omitted_events)
}

fn write(
    recording: &Recording,
    info: &ProcessInfo,
    times: RangeInclusive<u64>,
    path: &Path,
    compression: Compression,
) -> Result<u64, Error> {
    let failed = |error: io::Error| Cause::from(error).at(path);
    let folder = path.parent().unwrap_or(path);
    let mut file = tempfile::Builder::new()
        .prefix(".kerntape-")
        // The umask then applies, as it does to any new file.
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder)
        .map_err(|error| failed(error.kind().into()))?;

    let write_to = |out: &mut dyn Write| {
        let mut writer = Writer::new(out, info).map_err(failed)?;
        let mut events = 0;
        recording.windows(times, |dictionary, window| {
            events += window.events().len() as u64;
            writer.window(dictionary, window).map_err(failed)
        })?;
        writer.finish().map_err(failed)?;
        Ok::<_, Error>(events)
    };
    let events = match compression {
        Compression::None => write_to(file.as_file_mut())?,
        Compression::Gzip => {
            let mut gzip = GzEncoder::new(file.as_file_mut(), flate2::Compression::new(2));
            let events = write_to(&mut gzip)?;
            gzip.finish().map_err(failed)?;
            events
        }
    };
    file.persist(path).map_err(|error| failed(error.error))?;
    Ok(events)
}
