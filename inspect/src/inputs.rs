//! Finds the recorded processes in files and folders.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use rustc_hash::FxHashSet;
use trace_model::tape;

use crate::segments::{Identity, Segment, split_name};
use crate::{Cause, Error, Recording, chrome, format};

/// What was made of each process, by rank, and what was left out.
pub struct Inputs<T = Recording> {
    pub processes: Vec<T>,
    /// For people: what looked like a trace and was not read, and why.
    pub warnings: Vec<String>,
    /// When the first process began recording.
    pub start_ns: u64,
    traces: FxHashSet<FileId>,
}

impl<T> Inputs<T> {
    /// Whether `path` is one of the tapes or traces that were found, under any name.
    pub fn includes(&self, path: &Path) -> bool {
        file_id(path).is_ok_and(|id| self.traces.contains(&id))
    }
}

/// Opens all the processes in `paths`. A Chrome trace is then in memory, and a tape is not.
pub fn open(paths: &[impl AsRef<Path>]) -> Result<Inputs, Error> {
    open_each(paths, Ok)
}

/// Hands each process to `digest` as soon as it is open, so that few are in memory at once.
pub fn open_each<T: Send>(
    paths: &[impl AsRef<Path>],
    digest: impl Fn(Recording) -> Result<T, Error> + Sync,
) -> Result<Inputs<T>, Error> {
    let mut search = Search { digest, warnings: Vec::new(), traces: FxHashSet::default() };
    let (folders, files): (Vec<_>, Vec<_>) =
        paths.iter().map(|path| path.as_ref().to_owned()).partition(|path| path.is_dir());
    let mut found = Vec::new();
    for folder in folders {
        found.extend(search.folder(&folder)?);
    }
    found.extend(search.named_files(&files)?);
    found.sort_by(|a, b| a.order().cmp(&b.order()));
    Ok(Inputs {
        start_ns: found.iter().map(|process| process.start_ns).min().unwrap_or(0),
        processes: found.into_iter().map(|process| process.digest).collect(),
        warnings: search.warnings,
        traces: search.traces,
    })
}

type FileId = (u64, u64);

fn file_id(path: &Path) -> std::io::Result<FileId> {
    fs::metadata(path).map(|file| (file.dev(), file.ino()))
}

struct Found<T> {
    digest: T,
    path: PathBuf,
    identity: Identity,
    rank: Option<u32>,
    start_ns: u64,
    attempt: Option<u32>,
    /// For a Chrome trace of our own writing, which may repeat another file: how many events it has.
    exported_events: Option<usize>,
}

impl<T> Found<T> {
    fn order(&self) -> impl Ord {
        (self.rank.is_none(), self.rank, &self.identity)
    }
}

struct Search<F> {
    digest: F,
    warnings: Vec<String>,
    traces: FxHashSet<FileId>,
}

impl<T: Send, F: Fn(Recording) -> Result<T, Error> + Sync> Search<F> {
    fn named_files(&mut self, files: &[PathBuf]) -> Result<Vec<Found<T>>, Error> {
        let (found, mut unread) = self.read(files)?;
        // A process that is killed just after it starts a segment leaves that segment empty.
        let belongs_to_a_tape = |error: &Error| {
            let stem = |path| split_name(path).map(|(stem, _)| (Path::parent(path), stem));
            stem(&error.path).is_some_and(|own| found.iter().any(|p| stem(&p.path) == Some(own)))
        };
        match unread.iter().position(|error| !belongs_to_a_tape(error)) {
            Some(first) => Err(unread.swap_remove(first)),
            None => {
                self.warn_of(unread);
                Ok(found)
            }
        }
    }

    fn folder(&mut self, folder: &Path) -> Result<Vec<Found<T>>, Error> {
        let files = list(folder).map_err(|error| Cause::from(error).at(folder))?;
        let repeats_files =
            files.iter().flat_map(|file| file_id(file)).any(|id| self.traces.contains(&id));
        let (mut found, mut unread) = self.read(&files)?;
        // Logs and the like are no cause for a warning.
        unread.retain(|error| {
            split_name(&error.path).is_some()
                || !matches!(error.cause, Cause::NotATrace(_) | Cause::Empty)
        });
        if found.is_empty() && !repeats_files {
            return Err(unread.into_iter().next().unwrap_or(Cause::NoTraces.at(folder)));
        }
        self.warn_of(unread);
        self.drop_exports(&mut found);
        self.drop_earlier_attempts(&mut found, folder);
        Ok(found)
    }

    /// The processes in `files`, and the files that hold nothing that we read.
    fn read(&mut self, files: &[PathBuf]) -> Result<(Vec<Found<T>>, Vec<Error>), Error> {
        let mut unread = Vec::new();
        let mut set_aside = |error: Error| match error.cause {
            Cause::Empty
            | Cause::NotATrace(_)
            | Cause::Unsupported(_)
            | Cause::Tape(tape::Error::NoHeader) => {
                unread.push(error);
                Ok(())
            }
            _ => Err(error),
        };

        let (mut segments, mut others) = (Vec::new(), Vec::new());
        for path in files {
            let id = file_id(path).map_err(|error| Cause::from(error).at(path))?;
            if self.traces.insert(id) {
                match segment(path) {
                    Ok(Some(segment)) => segments.push(segment),
                    Ok(None) => others.push((path, id)),
                    Err(cause) => set_aside(cause.at(path))?,
                }
            }
        }
        segments.sort();
        let tapes: Vec<_> = segments.chunk_by(|a, b| a.process == b.process).collect();
        let mut found: Vec<_> = (tapes.par_iter())
            .map(|tape| {
                let paths: Vec<&Path> = tape.iter().map(|segment| &*segment.path).collect();
                self.found(Recording::of_tape(&paths)?, None)
            })
            .collect::<Result<_, _>>()?;

        let twins: FxHashSet<PathBuf> = (segments.iter())
            .filter_map(|Segment { path, .. }| {
                Some(path.with_file_name(format!("{}.json", split_name(path)?.0)))
            })
            .collect();
        for (path, id) in others.into_iter().filter(|(path, _)| !twins.contains(*path)) {
            match chrome::read_file(path) {
                Ok(processes) => {
                    for process in processes {
                        let exported_events = process.is_ours.then(|| process.events.len());
                        found
                            .push(self.found(Recording::of_trace(path, process), exported_events)?);
                    }
                }
                Err(error) => {
                    if matches!(error.cause, Cause::NotATrace(_) | Cause::Empty) {
                        self.traces.remove(&id);
                    }
                    set_aside(error)?;
                }
            }
        }
        Ok((found, unread))
    }

    fn found(
        &self,
        recording: Recording,
        exported_events: Option<usize>,
    ) -> Result<Found<T>, Error> {
        let info = recording.info();
        Ok(Found {
            path: recording.path().to_owned(),
            identity: Identity::of(info),
            rank: info.rank,
            start_ns: info.start_ns,
            attempt: info.restart_count,
            exported_events,
            digest: (self.digest)(recording)?,
        })
    }

    fn warn_of(&mut self, unread: Vec<Error>) {
        self.warnings.extend(unread.iter().map(|error| format!("skipped {error}")));
    }

    /// Of a process that was exported into its own folder, keeps the original or else the fullest.
    fn drop_exports(&mut self, found: &mut Vec<Found<T>>) {
        found.sort_by_key(|process| process.exported_events.map(std::cmp::Reverse));
        let mut seen = FxHashSet::default();
        found.retain(|process| {
            let repeats =
                !seen.insert(process.identity.clone()) && process.exported_events.is_some();
            if repeats {
                let path = process.path.display();
                self.warnings.push(format!("skipped {path}: another file has the same process"));
            }
            !repeats
        });
    }

    fn drop_earlier_attempts(&mut self, found: &mut Vec<Found<T>>, folder: &Path) {
        let Some(last) = found.iter().filter_map(|process| process.attempt).max() else { return };
        let earlier = found.extract_if(.., |p| p.attempt.is_some_and(|n| n < last)).count();
        if earlier > 0 {
            self.warnings.push(format!(
                "{}: the job was restarted, and this is restart {last}; to read an earlier attempt, \
                 name its files",
                folder.display()
            ));
        }
    }
}

/// Hidden files are left out, as unfinished exports are among them.
fn list(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") && entry.path().is_file() {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}

/// `None` unless the file is a tape. A pipe is left unread, as it can be read only once.
fn segment(path: &Path) -> Result<Option<Segment>, Cause> {
    if path.is_file() && format::is_tape(&format::head(&mut File::open(path)?)?) {
        return Segment::identify(path).map(Some);
    }
    Ok(None)
}
