//! Finds the recorded processes in files and folders.

use std::collections::VecDeque;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use crate::format::Format;
use crate::segments::{Identity, Segment, split_name};
use crate::source::{STDIN, Source};
use crate::twins::{self, Twins};
use crate::{Cause, Error, Keep, Recording, process};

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

/// Opens all the processes in `paths`, where `-` is the standard input. A tape stays on disk, and
/// any other trace is then in memory.
pub fn open(paths: &[impl AsRef<Path>]) -> Result<Inputs, Error> {
    open_each(paths, Ok)
}

/// Hands each process to `digest` as soon as it is open, so that few are in memory at once.
pub fn open_each<T: Send>(
    paths: &[impl AsRef<Path>],
    digest: impl Fn(Recording) -> Result<T, Error> + Sync,
) -> Result<Inputs<T>, Error> {
    open_keeping(paths, Keep::Events, digest)
}

/// [`open_each`], with more or less of other tools' traces.
pub fn open_keeping<T: Send>(
    paths: &[impl AsRef<Path>],
    keep: Keep,
    digest: impl Fn(Recording) -> Result<T, Error> + Sync,
) -> Result<Inputs<T>, Error> {
    let mut search = Search { digest, keep, warnings: Vec::new(), traces: FxHashSet::default() };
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
    let path = if path == Path::new(STDIN) { Path::new("/proc/self/fd/0") } else { path };
    fs::metadata(path).map(|file| (file.dev(), file.ino()))
}

struct Found<T> {
    digest: T,
    path: PathBuf,
    identity: Identity,
    rank: Option<u32>,
    start_ns: u64,
    attempt: Option<u32>,
    /// For a file of our own exporting, which may repeat another file: how many events it has.
    exported_events: Option<u64>,
}

impl<T> Found<T> {
    fn order(&self) -> impl Ord {
        (self.rank.is_none(), self.rank, &self.identity)
    }

    /// Its file, unless that is an exported tape, which may be a part of the trace beside it.
    fn original(&self) -> Option<&Path> {
        (self.exported_events.is_none() || split_name(&self.path).is_none()).then_some(&self.path)
    }
}

/// A file whose format is known.
enum Opened<'a> {
    Tape(Vec<Segment>),
    /// A pipe stays open, as it can be read only once.
    Trace(&'a Path, Option<Source<'static>>),
}

/// The processes of one file or tape, or why it cannot be read.
type Outcome<T> = Result<Vec<Found<T>>, Error>;

struct Search<F> {
    digest: F,
    keep: Keep,
    warnings: Vec<String>,
    traces: FxHashSet<FileId>,
}

impl<T: Send, F: Fn(Recording) -> Result<T, Error> + Sync> Search<F> {
    fn named_files(&mut self, files: &[PathBuf]) -> Outcome<T> {
        let (found, mut unread) = self.read(files, Twins::OfTapes);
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

    fn folder(&mut self, folder: &Path) -> Outcome<T> {
        let files = list(folder).map_err(|error| Cause::from(error).at(folder))?;
        let repeats_files =
            files.iter().flat_map(|file| file_id(file)).any(|id| self.traces.contains(&id));
        let (mut found, mut unread) = self.read(&files, Twins::All);
        unread.retain(|error| match &error.cause {
            // Logs and the like are no cause for a warning.
            Cause::NotATrace(_) | Cause::Empty => twins::may_be_a_trace(&error.path),
            Cause::OtherContent(_) => twins::is_named_as_trace(&error.path),
            // A running job deletes its oldest segments.
            Cause::Io(error) => error.kind() != ErrorKind::NotFound,
            _ => true,
        });
        if found.is_empty() && !repeats_files {
            let below = || likely_subfolder(folder).map_or(Cause::NoTraces, Cause::TracesBelow);
            return Err(unread.into_iter().next().unwrap_or_else(|| below().at(folder)));
        }
        self.warn_of(unread);
        self.drop_exports(&mut found);
        self.drop_earlier_attempts(&mut found, folder);
        Ok(found)
    }

    /// The processes in `files`, and the files that could not be read.
    fn read(&mut self, files: &[PathBuf], twins: Twins) -> (Vec<Found<T>>, Vec<Error>) {
        let files: Vec<_> = (files.iter())
            .filter(|path| file_id(path).map_or(true, |id| self.traces.insert(id)))
            .collect();
        let open = |path| open_file(path).map_err(|cause| cause.at(path));
        let (mut segments, mut traces, mut unread) = (Vec::new(), Vec::new(), Vec::new());
        for opened in files.par_iter().map(|path| open(path)).collect::<Vec<_>>() {
            match opened {
                Ok(Opened::Tape(more)) => segments.extend(more),
                Ok(Opened::Trace(path, pipe)) => traces.push((path, pipe)),
                Err(error) => unread.push(error),
            }
        }
        let mut found = Vec::new();
        let mut take = |outcomes: Vec<Outcome<T>>, found: &mut Vec<_>| {
            for outcome in outcomes {
                outcome.map_or_else(|error| unread.push(error), |more| found.extend(more));
            }
        };

        segments.sort_by(|a, b| a.order().cmp(&b.order()));
        let tapes: Vec<_> = segments.chunk_by(|a, b| a.tape() == b.tape()).collect();
        take(tapes.par_iter().map(|tape| self.tape(tape)).collect(), &mut found);

        // A file that repeats another is read only if that one cannot be.
        let mut repeated = twins.of(found.iter().filter_map(Found::original));
        let possible_twins = twins.of(traces.iter().map(|&(path, _)| path));
        let (later, first) =
            traces.into_iter().partition(|(path, _)| possible_twins.contains(*path));
        for mut traces in [first, later] as [Vec<_>; 2] {
            traces.retain(|(path, _)| !repeated.contains(*path));
            // One for each core at a time, which bounds the memory.
            for batch in traces.chunks_mut(rayon::current_num_threads()) {
                let read = |(path, pipe): &mut (&Path, Option<_>)| self.trace(path, pipe.take());
                take(batch.par_iter_mut().map(read).collect(), &mut found);
            }
            repeated.extend(twins.of(found.iter().filter_map(Found::original)));
        }
        unread.retain(|error| !repeated.contains(&error.path));

        for error in unread.iter().filter(|error| error.cause.is_of_no_trace()) {
            if let Ok(id) = file_id(&error.path) {
                self.traces.remove(&id);
            }
        }
        (found, unread)
    }

    fn tape(&self, segments: &[Segment]) -> Outcome<T> {
        let recording = Recording::of_tape(segments)?;
        let exported_events = recording.exported_events();
        Ok(vec![self.found(recording, exported_events)?])
    }

    fn trace(&self, path: &Path, pipe: Option<Source>) -> Outcome<T> {
        let processes = (pipe.map_or_else(|| Source::open(path), Ok))
            .and_then(|source| process::of_source(source, self.keep))
            .map_err(|cause| cause.at(path))?;
        let found = |process: crate::Process| {
            let exported_events = process.is_ours.then(|| process.events.len() as u64);
            self.found(Recording::of_trace(path, process), exported_events)
        };
        processes.into_par_iter().map(found).collect()
    }

    fn found(&self, recording: Recording, exported_events: Option<u64>) -> Result<Found<T>, Error> {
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
                let warning = format!("skipped {path}: another file has the same process");
                if !self.warnings.contains(&warning) {
                    self.warnings.push(warning);
                }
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

/// The nearest that has a file named like a trace. TensorBoard's layout hides them three deep.
fn likely_subfolder(folder: &Path) -> Option<PathBuf> {
    const MOST_ENTRIES: usize = 10_000;
    let (mut folders, mut room) = (VecDeque::from([folder.to_owned()]), MOST_ENTRIES);
    while let Some(next) = folders.pop_front() {
        for entry in fs::read_dir(&next).into_iter().flatten().flatten() {
            room = room.checked_sub(1)?;
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push_back(entry.path());
            } else if next != folder && twins::is_named_as_trace(&entry.path()) {
                return Some(next);
            }
        }
    }
    None
}

fn open_file(path: &Path) -> Result<Opened<'_>, Cause> {
    let source = Source::open(path)?;
    Ok(match source.format {
        Format::Tape => Opened::Tape(Segment::all_in(path, source)?),
        _ => Opened::Trace(path, (path == Path::new(STDIN) || !path.is_file()).then_some(source)),
    })
}
