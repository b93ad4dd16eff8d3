//! Encodes the tape and decides where its segments begin.

use std::time::{Duration, Instant};

use rustix::process::{Resource, getrlimit};
use trace_model::steps::Step;
use trace_model::tape::{Encoder, Error, Opening, Tail};
use trace_model::{Dictionary, Events, ProcessInfo, Renumbering};

use crate::disk::{Disk, Piece};
use crate::{Options, clock};

/// How many of a run's last events its Chrome trace holds, about what viewers can open.
pub const EVENTS_AT_EXIT: u64 = 1_000_000;
/// They take about 4 MB, unless their names never repeat.
const MAX_TAIL_BYTES: usize = 24 << 20;
/// The tail is shortened by this many events at a time.
const STRETCH_EVENTS: u64 = 1 << 15;

/// Events a second, far above what real jobs make.
const HURRY_RATE: f64 = 2.5e6;
const RATE_PERIOD: Duration = Duration::from_millis(50);
/// Each piece costs the disk's thread a wake-up and an open.
const PIECE_BYTES: usize = 256 << 10;
const MAX_SEGMENT_BYTES: u64 = 64 << 20;
/// Deleting a segment then frees a small share of what is kept.
const MIN_SEGMENTS: u64 = 8;
/// How often the totals are restated, for a process that gets killed.
const INFO_PERIOD: Duration = Duration::from_secs(1);
/// How often they are when only steps go on, outside the windows.
const PACE_PERIOD: Duration = Duration::from_secs(10);
/// For a process that has steps long before it uses a GPU.
const MAX_UNLISTED_STEPS: usize = 1 << 18;

pub struct TapeWriter {
    encoder: Encoder,
    segment_limit: u64,
    /// `None` when the next piece must begin a segment.
    segment_bytes: Option<u64>,
    /// How long a segment may go on, with `--keep` as a time, and when this one began.
    segment_time: Option<Duration>,
    segment_at: Instant,
    /// The steps that are not on the tape yet, and their epoch.
    unlisted: (Vec<Step>, u32),
    is_hurried: bool,
    /// `None` if neither a Chrome trace nor slow steps are wanted.
    tail: Option<Tail>,
    stretch_events: u64,
    unsent: Option<Piece>,
    /// The events since a moment ago.
    recent: (Instant, u64),
    /// The details as the tape last gave them.
    pub stated: ProcessInfo,
    stated_at: Instant,
    last_events_at: Instant,
}

impl TapeWriter {
    pub fn new(options: &Options) -> TapeWriter {
        let file_limit = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
        TapeWriter {
            encoder: Encoder::default(),
            segment_limit: (options.tape_bytes() / MIN_SEGMENTS)
                .min(MAX_SEGMENT_BYTES)
                .min(file_limit / 2),
            segment_bytes: None,
            segment_time: options.keep_time.map(|time| time / MIN_SEGMENTS as u32),
            segment_at: Instant::now(),
            unlisted: Default::default(),
            is_hurried: false,
            tail: (options.json || options.slow_factor.is_some())
                .then(|| Tail::new(EVENTS_AT_EXIT, MAX_TAIL_BYTES)),
            stretch_events: 0,
            unsent: None,
            recent: (Instant::now(), 0),
            stated: ProcessInfo::default(),
            stated_at: Instant::now(),
            last_events_at: Instant::now(),
        }
    }

    /// Whether the tape lacks something that a report would show.
    fn is_behind(&self, process: &ProcessInfo) -> bool {
        fn shown(it: &ProcessInfo) -> impl PartialEq {
            let threads = it.thread_names.len();
            (&it.losses, &it.gaps, &it.devices, &it.extra, threads, it.answered, it.complete)
        }
        shown(&self.stated) != shown(process)
    }

    /// Whether to write though there are no events, if only to show that the process is alive.
    pub fn is_due(&self, process: &ProcessInfo) -> bool {
        let idle = self.stated_at.saturating_duration_since(self.last_events_at);
        let mut pause =
            Duration::from_nanos(ProcessInfo::longest_silence_ns(idle.as_nanos() as u64));
        if self.stated.pace != process.pace {
            pause = pause.min(PACE_PERIOD);
        }
        self.is_behind(process) || !self.unlisted.0.is_empty() || self.stated_at.elapsed() >= pause
    }

    pub fn is_hurried(&self) -> bool {
        self.is_hurried
    }

    /// They go out with the next write.
    pub fn list_steps(&mut self, epoch: u32, steps: impl Iterator<Item = Step>) {
        if std::mem::replace(&mut self.unlisted.1, epoch) != epoch
            || self.unlisted.0.len() > MAX_UNLISTED_STEPS
        {
            self.unlisted.0.clear();
        }
        self.unlisted.0.extend(steps);
    }

    pub fn write(
        &mut self,
        events: &Events,
        dictionary: &Dictionary,
        process: &ProcessInfo,
        disk: &Disk,
    ) {
        let is_old = self.segment_time.is_some_and(|time| self.segment_at.elapsed() >= time);
        // Later chunks depend on the names in a lost one, so a loss ends the segment.
        if disk.take_failure()
            || is_old && !events.is_empty()
            || self.segment_bytes >= Some(self.segment_limit)
        {
            self.segment_bytes = None;
        }
        let opening = match self.segment_bytes {
            None => Opening::Segment,
            Some(_) if self.stretch_events >= STRETCH_EVENTS => Opening::Restatement,
            Some(_) => Opening::Plain,
        };
        let count = events.len() as u64;
        if count > 0 {
            self.last_events_at = Instant::now();
        }
        self.keep_up(count);
        self.stretch_events =
            count + if opening == Opening::Plain { self.stretch_events } else { 0 };
        match self.encode(opening, events, dictionary, process) {
            Ok(bytes) => {
                if let Some(tail) = &mut self.tail {
                    tail.push(&bytes, opening);
                }
                let begins_segment = opening == Opening::Segment;
                if begins_segment {
                    self.segment_at = Instant::now();
                    self.send(disk);
                }
                *self.segment_bytes.get_or_insert(0) += bytes.len() as u64;
                let piece = self.unsent.get_or_insert(Piece {
                    bytes: Vec::new(),
                    begins_segment,
                    events: 0,
                });
                piece.bytes.extend(bytes);
                piece.events += count;
                if piece.bytes.len() >= PIECE_BYTES {
                    self.send(disk);
                }
            }
            Err(error) => disk.fail(count, &error),
        }
    }

    /// Gives the disk what has been written. Call it several times a second.
    pub fn send(&mut self, disk: &Disk) {
        if let Some(piece) = self.unsent.take() {
            disk.append(piece);
        }
    }

    /// A larger tape is better than lost records.
    fn keep_up(&mut self, events: u64) {
        let (since, count) = &mut self.recent;
        *count += events;
        let elapsed = since.elapsed();
        let is_above_rate = *count as f64 > HURRY_RATE * elapsed.max(RATE_PERIOD).as_secs_f64();
        if is_above_rate || elapsed >= RATE_PERIOD {
            self.is_hurried = is_above_rate;
            self.encoder.hurry(is_above_rate);
            self.recent = (Instant::now(), 0);
        }
    }

    pub fn renumber(&mut self, by: &mut Renumbering, from: &Dictionary, to: &mut Dictionary) {
        self.encoder.renumber(by, from, to);
        self.segment_bytes = None;
    }

    /// The segments of the tape's tail, and how many events came before them.
    pub fn tail_segments(&self) -> Option<(Vec<Vec<u8>>, u64)> {
        let (mut segments, omitted) = self.tail.as_ref()?.segments();
        // A reader has to know which unfinished work has ended since.
        self.encoder.restate(&self.stated, segments.last_mut()?).ok()?;
        Some((segments, omitted))
    }

    fn encode(
        &mut self,
        opening: Opening,
        events: &Events,
        dictionary: &Dictionary,
        process: &ProcessInfo,
    ) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        if opening == Opening::Segment {
            // The end mark must come last.
            let running = ProcessInfo { complete: false, ..stamped(process) };
            self.encoder.start_segment(&running, dictionary, &mut bytes)?;
            self.stated = running;
        } else if opening == Opening::Restatement {
            self.encoder.restate_open_spans(dictionary, &mut bytes)?;
        }
        self.encoder.events(events, dictionary, &mut bytes)?;
        self.encoder.steps(self.unlisted.1, &std::mem::take(&mut self.unlisted.0), &mut bytes)?;
        if self.is_behind(process) || self.stated_at.elapsed() >= INFO_PERIOD {
            (self.stated, self.stated_at) = (stamped(process), Instant::now());
            self.encoder.info(&self.stated, &mut bytes)?;
        }
        Ok(bytes)
    }
}

fn stamped(process: &ProcessInfo) -> ProcessInfo {
    ProcessInfo { stated_ns: clock::now_ns(), ..process.clone() }
}
