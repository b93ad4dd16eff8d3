//! Encodes the tape and decides where its segments begin.

use std::time::{Duration, Instant};

use trace_model::tape::{Encoder, Error};
use trace_model::{Dictionary, Events, ProcessInfo, Renumbering};

use crate::disk::{Disk, Piece};

const MAX_SEGMENT_BYTES: u64 = 64 << 20;
/// Deleting a segment then frees a small share of what is kept.
const MIN_SEGMENTS: u64 = 8;
/// How often the totals are restated, for a process that gets killed.
const INFO_PERIOD: Duration = Duration::from_secs(1);

pub struct TapeWriter {
    encoder: Encoder,
    segment_limit: u64,
    /// `None` when the next piece must begin a segment.
    segment_bytes: Option<u64>,
    stated: ProcessInfo,
    stated_at: Instant,
}

impl TapeWriter {
    pub fn new(keep: u64) -> TapeWriter {
        TapeWriter {
            encoder: Encoder::default(),
            segment_limit: (keep / MIN_SEGMENTS).min(MAX_SEGMENT_BYTES),
            segment_bytes: None,
            stated: ProcessInfo::default(),
            stated_at: Instant::now(),
        }
    }

    /// Whether the tape lacks something that a report would show.
    pub fn is_behind(&self, process: &ProcessInfo) -> bool {
        let stated = &self.stated;
        (&stated.losses, &stated.devices, &stated.extra, stated.thread_names.len(), stated.complete)
            != (
                &process.losses,
                &process.devices,
                &process.extra,
                process.thread_names.len(),
                process.complete,
            )
    }

    pub fn write(
        &mut self,
        events: &Events,
        dictionary: &Dictionary,
        process: &ProcessInfo,
        disk: &Disk,
    ) {
        // Later chunks depend on the names in a lost one, so a loss ends the segment.
        if disk.take_failure() || self.segment_bytes >= Some(self.segment_limit) {
            self.segment_bytes = None;
        }
        let begins_segment = self.segment_bytes.is_none();
        let count = events.len() as u64;
        match self.encode(events, dictionary, process) {
            Ok(bytes) => {
                *self.segment_bytes.get_or_insert(0) += bytes.len() as u64;
                disk.append(Piece { bytes, begins_segment, events: count });
            }
            Err(error) => disk.fail(count, &error),
        }
    }

    pub fn renumber(&mut self, by: &mut Renumbering, from: &Dictionary, to: &mut Dictionary) {
        self.encoder.renumber(by, from, to);
        self.segment_bytes = None;
    }

    fn encode(
        &mut self,
        events: &Events,
        dictionary: &Dictionary,
        process: &ProcessInfo,
    ) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        if self.segment_bytes.is_none() {
            // The end mark must come last.
            let running = ProcessInfo { complete: false, ..process.clone() };
            self.encoder.start_segment(&running, dictionary, &mut bytes)?;
            self.stated = running;
        }
        self.encoder.events(events, dictionary, &mut bytes)?;
        if self.is_behind(process) || self.stated_at.elapsed() >= INFO_PERIOD {
            self.encoder.info(process, &mut bytes)?;
            (self.stated, self.stated_at) = (process.clone(), Instant::now());
        }
        Ok(bytes)
    }
}
