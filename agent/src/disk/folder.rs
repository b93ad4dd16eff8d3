//! One process's files in the run's folder.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use trace_model::tape::{Tape, chrome_name, partial_chrome_name, segment_name, slow_step_folder};
use trace_model::{ProcessInfo, chrome};

use super::Piece;
use crate::Request;

/// The job needs the disk for its checkpoints. A small disk keeps a twentieth free instead.
const RESERVE_BYTES: u64 = 1 << 30;
const MIN_KEEP_BYTES: u64 = 1 << 20;
const CHROME_BYTES_PER_EVENT: u64 = 500;
const TOUCH_PERIOD: Duration = Duration::from_secs(2);

pub struct Folder {
    path: PathBuf,
    stem: String,
    is_claimed: bool,
    keep: u64,
    pub keep_time: Option<Duration>,
    touched_at: Instant,
    /// Oldest first.
    segments: VecDeque<Segment>,
    next_number: u32,
    /// Whether the last segment has had every piece meant for it.
    is_unbroken: bool,
    size_and_free_bytes: fn(&Path) -> io::Result<[u64; 2]>,
}

struct Segment {
    path: PathBuf,
    bytes: u64,
    last_events_at: Instant,
}

impl Folder {
    /// Touches nothing until there is something to write.
    pub fn new(path: PathBuf, stem: String, keep: u64) -> Folder {
        Folder {
            path,
            stem,
            is_claimed: false,
            keep,
            keep_time: None,
            touched_at: Instant::now(),
            segments: VecDeque::new(),
            next_number: 0,
            is_unbroken: false,
            size_and_free_bytes,
        }
    }

    pub fn append(&mut self, piece: &Piece) -> io::Result<()> {
        let was_unbroken = std::mem::take(&mut self.is_unbroken);
        let result = self.try_append(piece, was_unbroken);
        self.is_unbroken = result.is_ok();
        if self.is_unbroken {
            self.touched_at = Instant::now();
            self.delete_expired(piece);
        }
        if result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::QuotaExceeded) {
            // No call tells how much of a quota is left, and the job needs some of it.
            self.keep = (self.held_bytes() / 2).max(MIN_KEEP_BYTES);
            self.delete_oldest(0, 1);
        }
        result.map_err(|error| self.named(error))
    }

    /// Only new events push old ones out, so a job that hangs keeps its last.
    fn delete_expired(&mut self, newest: &Piece) {
        let Some((time, last)) = self.keep_time.zip(self.segments.back_mut()) else { return };
        if newest.events > 0 {
            last.last_events_at = Instant::now();
            let kept =
                self.segments.iter().filter(|it| it.last_events_at.elapsed() <= time).count();
            self.shrink_to(0, kept);
        }
    }

    /// The request that waits, if any. The tape's time of change tells others that the process lives.
    pub fn poll(&mut self) -> Option<Request> {
        let last = self.segments.back()?;
        if self.touched_at.elapsed() >= TOUCH_PERIOD {
            self.touched_at = Instant::now();
            drop(File::open(&last.path).and_then(|file| file.set_modified(SystemTime::now())));
        }
        Request::read(&self.path.join(Request::file_name(&self.stem)))
    }

    pub fn save_step(&mut self, step: u64, replaces: Option<u64>, tape: &[u8]) -> io::Result<()> {
        let folder_of = |step| self.path.join(slow_step_folder(step));
        let name = segment_name(&self.stem, 0);
        if let Some(old) = replaces.map(folder_of) {
            // The folder stays while other ranks have files in it.
            drop(fs::remove_file(old.join(&name)).and_then(|()| fs::remove_dir(old)));
        }
        let folder = folder_of(step);
        self.check_room(tape.len() as u64)?;
        fs::create_dir_all(&folder)?;
        create(&folder.join(name), |mut file| file.write_all(tape))
    }

    pub fn oldest_segment(&self) -> Option<PathBuf> {
        self.segments.front().map(|segment| segment.path.clone())
    }

    /// The trace only gets its name once it is whole.
    pub fn write_chrome(&mut self, process: &ProcessInfo, tail: &[Vec<u8>]) -> io::Result<PathBuf> {
        let tape = Tape::open(tail.iter().map(Vec::as_slice))?;
        let bytes = tape.event_count() * CHROME_BYTES_PER_EVENT;
        let checked = self.claim().and_then(|()| self.check_room(bytes));
        checked.map_err(|error| self.named(error))?;
        let whole = self.path.join(chrome_name(&self.stem));
        let partial = self.path.join(partial_chrome_name(&self.stem));
        create(&partial, |file| {
            let mut writer = chrome::Writer::new(file, process)?;
            if let Some(steps) =
                tape.steps(process.omitted_events > 0).filter(|_| process.is_partial())
            {
                writer.give_steps(steps);
            }
            tape.windows(0..=u64::MAX, |dictionary, window| writer.window(dictionary, window))?;
            writer.finish().map(drop)
        })
        .and_then(|()| fs::rename(&partial, &whole))
        .map_err(|error| self.named(error))?;
        Ok(whole)
    }

    /// No descriptor stays open between pieces, for the job to close on a kernel where we share them.
    fn try_append(&mut self, piece: &Piece, is_unbroken: bool) -> io::Result<()> {
        let bytes = piece.bytes.len() as u64;
        if !is_unbroken {
            self.claim()?;
        }
        let spared = usize::from(!piece.begins_segment);
        self.delete_oldest(bytes, spared);
        self.make_room(bytes)?;
        if piece.begins_segment {
            let path = self.path.join(segment_name(&self.stem, self.next_number));
            create(&path, |mut file| file.write_all(&piece.bytes))?;
            self.next_number += 1;
            self.segments.push_back(Segment { path, bytes, last_events_at: Instant::now() });
            return Ok(());
        }
        let segment = self.segments.back_mut().filter(|_| is_unbroken);
        let segment = segment.ok_or_else(|| io::Error::other("an earlier write failed"))?;
        segment.bytes += bytes;
        File::options().append(true).open(&segment.path)?.write_all(&piece.bytes)
    }

    /// Stays within `keep` after `incoming` more bytes, but spares the last `spared` segments.
    fn delete_oldest(&mut self, incoming: u64, spared: usize) {
        self.shrink_to(self.keep.saturating_sub(incoming), spared);
    }

    fn held_bytes(&self) -> u64 {
        self.segments.iter().map(|segment| segment.bytes).sum()
    }

    fn shrink_to(&mut self, bytes: u64, spared: usize) {
        let mut total = self.held_bytes();
        while total > bytes
            && self.segments.len() > spared
            && let Some(oldest) = self.segments.pop_front()
        {
            // It may have been moved away by hand, which is as good.
            drop(fs::remove_file(&oldest.path));
            total -= oldest.bytes;
        }
    }

    fn claim(&mut self) -> io::Result<()> {
        fs::create_dir_all(&self.path)?;
        if !self.is_claimed {
            self.stem = unused_stem(&self.path, &self.stem)?;
            self.is_claimed = true;
        }
        Ok(())
    }

    /// On a full disk the newest events take the place of the oldest, if that is enough.
    fn make_room(&mut self, bytes: u64) -> io::Result<()> {
        let lacking = self.lacking_bytes(bytes)?;
        let last = self.segments.back().map_or(0, |segment| segment.bytes);
        match self.held_bytes().checked_sub(lacking) {
            Some(rest) if rest >= last => {
                self.shrink_to(rest, 1);
                Ok(())
            }
            _ => self.check_room(bytes),
        }
    }

    fn check_room(&self, bytes: u64) -> io::Result<()> {
        match self.lacking_bytes(bytes)? {
            0 => Ok(()),
            _ => Err(io::Error::new(io::ErrorKind::StorageFull, "the disk is nearly full")),
        }
    }

    /// How far `bytes` more would reach into the disk's reserve.
    fn lacking_bytes(&self, bytes: u64) -> io::Result<u64> {
        let [size, free] = (self.size_and_free_bytes)(&self.path)?;
        // Some network file systems give no size.
        let needed = if size == 0 { 0 } else { bytes + RESERVE_BYTES.min(size / 20) };
        Ok(needed.saturating_sub(free))
    }

    fn named(&self, error: io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("{}: {error}", self.path.display()))
    }
}

fn size_and_free_bytes(folder: &Path) -> io::Result<[u64; 2]> {
    let disk = rustix::fs::statvfs(folder)?;
    Ok([disk.f_blocks, disk.f_bavail].map(|blocks| blocks.saturating_mul(disk.f_frsize)))
}

/// Makes a new file, which is removed again unless `fill` succeeds.
fn create(path: &Path, fill: impl FnOnce(File) -> io::Result<()>) -> io::Result<()> {
    fill(File::create_new(path)?).inspect_err(|_| drop(fs::remove_file(path)))
}

/// A restarted container has the same host name and process id as before.
fn unused_stem(folder: &Path, wanted: &str) -> io::Result<String> {
    let names: Vec<_> = fs::read_dir(folder)?.flatten().map(|entry| entry.file_name()).collect();
    let is_used = |stem: &str| {
        let start = format!("{stem}.");
        names.iter().any(|name| name.as_encoded_bytes().starts_with(start.as_bytes()))
    };
    let (mut stem, mut attempt) = (wanted.to_owned(), 1);
    while is_used(&stem) {
        attempt += 1;
        stem = format!("{wanted}-{attempt}");
    }
    Ok(stem)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn piece(bytes: usize, begins_segment: bool) -> Piece {
        Piece { bytes: vec![0; bytes], begins_segment, events: 1 }
    }

    fn files(folder: &Path) -> Vec<(String, u64)> {
        let mut files: Vec<_> = (fs::read_dir(folder).unwrap().flatten())
            .map(|file| (file.file_name().into_string().unwrap(), file.metadata().unwrap().len()))
            .collect();
        files.sort();
        files
    }

    #[test]
    fn the_oldest_segments_go_to_stay_within_keep() {
        let root = tempfile::tempdir().unwrap();
        let mut folder = Folder::new(root.path().into(), "a".into(), 100);
        for (bytes, begins) in [(40, true), (10, false), (40, true), (10, true), (5, false)] {
            folder.append(&piece(bytes, begins)).unwrap();
        }
        assert_eq!(files(root.path()), [("a.1.tape".into(), 40), ("a.2.tape".into(), 15)]);
    }

    #[test]
    fn at_the_disks_reserve_the_oldest_segments_go_but_only_if_that_helps() {
        let root = tempfile::tempdir().unwrap();
        let mut folder = Folder::new(root.path().into(), "a".into(), u64::MAX);
        folder.size_and_free_bytes =
            |path| Ok([200, 200 - files(path).iter().map(|(_, bytes)| bytes).sum::<u64>()]);
        (0..4).for_each(|_| folder.append(&piece(60, true)).unwrap());
        let kept = ["a.1.tape", "a.2.tape", "a.3.tape"].map(|name| (name.to_owned(), 60));
        assert_eq!(files(root.path()), kept);
        assert_eq!(
            folder.append(&piece(140, false)).unwrap_err().kind(),
            io::ErrorKind::StorageFull
        );
        assert_eq!(files(root.path()), kept);
    }

    #[test]
    fn an_earlier_process_with_the_same_name_keeps_its_files() {
        let root = tempfile::tempdir().unwrap();
        fs::write(root.path().join("a.3.tape"), "old").unwrap();
        Folder::new(root.path().into(), "a".into(), 100).append(&piece(7, true)).unwrap();
        assert_eq!(files(root.path()), [("a-2.tape".into(), 7), ("a.3.tape".into(), 3)]);
    }

    #[test]
    fn after_a_failed_write_only_a_new_segment_is_written() {
        let root = tempfile::tempdir().unwrap();
        let first = root.path().join("a.tape");
        let mut folder = Folder::new(root.path().into(), "a".into(), 100);
        folder.append(&piece(1, true)).unwrap();
        fs::remove_file(&first).unwrap();
        folder.append(&piece(2, false)).unwrap_err();
        fs::write(&first, "").unwrap();
        folder.append(&piece(3, false)).unwrap_err();
        folder.append(&piece(4, true)).unwrap();
        assert_eq!(files(root.path()), [("a.1.tape".into(), 4), ("a.tape".into(), 0)]);
    }
}
