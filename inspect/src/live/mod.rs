//! The processes of a run's folder as they are now, from the ends of their tapes alone.

mod activity;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use memmap2::Mmap;
use rayon::prelude::*;
use serde::Serialize;
use trace_model::ProcessInfo;
use trace_model::tape::Ending;

pub use self::activity::Activity;
use crate::segments::split_name;
use crate::source::map;
use crate::{Cause, Error};

/// A live recorder touches its tape every 2 s.
const SILENCE: Duration = Duration::from_secs(10);
/// With less in the last segment, the one before it is read too.
const ENOUGH_BYTES: u64 = 4 << 20;
const HELD_UP_NS: u64 = 5_000_000_000;

pub struct Latest {
    pub info: ProcessInfo,
    pub stem: String,
    /// Oldest first.
    pub segments: Vec<PathBuf>,
    /// How many of those hold its last events.
    last_segments: usize,
    pub owner: u32,
    changed: SystemTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "&str")]
pub enum State {
    Recording,
    /// Work that it launched seconds ago has not ended.
    HeldUp,
    Paused,
    Exited,
    Died,
    /// It is dead or stopped, or its disk hangs.
    Silent,
}

impl From<State> for &'static str {
    fn from(state: State) -> Self {
        match state {
            State::Recording => "recording",
            State::HeldUp => "held_up",
            State::Paused => "paused",
            State::Exited => "exited",
            State::Died => "died",
            State::Silent => "silent",
        }
    }
}

impl State {
    pub fn is_alive(self) -> bool {
        matches!(self, State::Recording | State::HeldUp | State::Paused)
    }
}

/// By rank. `path` is a run's folder, or any segment of one process's tape.
///
/// A tape that cannot be read is left out, as it may be just beginning.
pub fn processes(path: &Path) -> Result<Vec<Latest>, Error> {
    let only = split_name(path).filter(|_| !path.is_dir()).map(|(stem, _)| stem);
    let parent = path.parent().filter(|it| only.is_some() && !it.is_empty());
    let folder = parent.unwrap_or(if only.is_some() { Path::new(".") } else { path });
    let mut tapes = BTreeMap::<String, BTreeMap<u32, PathBuf>>::new();
    for entry in fs::read_dir(folder).map_err(|error| Cause::from(error).at(path))?.flatten() {
        let file = entry.path();
        if let Some((stem, number)) =
            split_name(&file).filter(|it| only.is_none_or(|only| only == it.0))
        {
            tapes.entry(stem.into()).or_default().insert(number, file.clone());
        }
    }
    let read = |(stem, segments): (_, BTreeMap<_, _>)| {
        Latest::read(stem, segments.into_values().collect())
    };
    let mut all: Vec<_> = tapes.into_par_iter().filter_map(read).collect();
    all.sort_by_key(|it| (it.info.rank.is_none(), it.info.rank));
    Ok(all)
}

/// Keeps those of one attempt of a job that was restarted: the last, unless another is `wanted`.
pub fn keep_attempt(processes: &mut Vec<Latest>, wanted: Option<u32>) {
    let attempt = |process: &Latest| process.info.restart_count;
    let chosen = wanted.or(processes.iter().filter_map(attempt).max());
    processes.retain(|process| attempt(process).is_none_or(|own| Some(own) == chosen));
}

impl Latest {
    fn read(stem: String, segments: Vec<PathBuf>) -> Option<Latest> {
        let last = fs::metadata(segments.last()?).ok()?;
        let last_segments = segments.len().min(if last.len() < ENOUGH_BYTES { 2 } else { 1 });
        let (owner, changed, info) = (last.uid(), last.modified().ok()?, ProcessInfo::default());
        let mut latest = Latest { info, stem, segments, last_segments, owner, changed };
        latest.info = latest.with_ending(|mut ending| Some(ending.process().clone()))?;
        (!latest.info.is_export).then_some(latest)
    }

    /// The segments that hold its last million events or so.
    pub fn last_segments(&self) -> &[PathBuf] {
        &self.segments[self.segments.len() - self.last_segments..]
    }

    pub fn with_ending<T>(&self, read: impl FnOnce(Ending) -> Option<T>) -> Option<T> {
        let mapped = |path| map(&File::open(path).ok()?).ok();
        let files: Vec<Mmap> = self.last_segments().iter().filter_map(mapped).collect();
        read(Ending::of(files.iter().map(|file| &file[..])).ok()?)
    }

    pub fn state(&self) -> State {
        let info = &self.info;
        match () {
            () if info.complete => State::Exited,
            () if info.death.is_some() => State::Died,
            () if self.changed.elapsed().is_ok_and(|age| age > SILENCE) => State::Silent,
            () if info.stated_ns.saturating_sub(info.whole_until_ns) > HELD_UP_NS => State::HeldUp,
            () if info.is_paused() => State::Paused,
            () => State::Recording,
        }
    }
}
