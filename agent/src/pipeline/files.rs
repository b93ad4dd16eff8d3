//! What goes to the run's folder: the tape as the job runs, and the Chrome trace at its end.

use trace_model::{Dictionary, Events};

use super::tape::TapeWriter;
use crate::disk::{Disk, Trace};
use crate::recorder::Shared;
use crate::{Options, guest};

pub struct Files {
    pub(super) tape: TapeWriter,
    has_events: bool,
}

impl Files {
    pub fn new(options: &Options) -> Files {
        Files { tape: TapeWriter::new(options), has_events: false }
    }

    pub(super) fn push(
        &mut self,
        batch: &Events,
        dictionary: &Dictionary,
        shared: &Shared,
        disk: &Disk,
    ) {
        let process = shared.process.lock();
        self.has_events |= !batch.is_empty() || process.losses.describe().is_some();
        let is_due = self.tape.is_behind(&process) || self.tape.is_sign_of_life_due();
        if self.has_events && (is_due || !batch.is_empty()) {
            self.tape.write(batch, dictionary, &process, disk);
        }
        drop(process);
        if let Some(complaint) = disk.take_complaint() {
            guest::say(&complaint);
        }
    }

    /// Ends the tape. `None` if nothing was recorded.
    pub(super) fn finish(
        mut self,
        dictionary: &Dictionary,
        shared: &Shared,
        disk: &Disk,
    ) -> Option<Trace> {
        if !self.has_events {
            return None;
        }
        self.tape.send(disk);
        disk.catch_up();
        shared.process.lock().complete = true;
        self.push(&Events::default(), dictionary, shared, disk);
        self.tape.send(disk);

        let mut process = self.tape.stated.clone();
        let (tail, omitted) = self.tape.into_tail().unzip();
        process.omitted_events = omitted.unwrap_or(0);
        Some(Trace { process, tail })
    }
}
