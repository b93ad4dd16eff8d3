//! What goes to the run's folder: the tape as the job runs, and the Chrome trace at its end.

use rustc_hash::FxHashSet;
use trace_model::{Dictionary, Events, Renumbering, UNFINISHED};

use super::tape::TapeWriter;
use crate::disk::{Disk, Trace};
use crate::recorder::Shared;
use crate::{Options, guest};

/// A process that records more than this before it uses a GPU has the older ones left out.
const MAX_EARLY_EVENTS: usize = 1 << 17;

pub struct Files {
    pub(super) tape: TapeWriter,
    has_events: bool,
    /// What the host has done, while the process is yet to use a GPU.
    early: Option<Events>,
}

impl Files {
    pub fn new(options: &Options, waits_for_gpu: bool) -> Files {
        let early = waits_for_gpu.then(Events::default);
        Files { tape: TapeWriter::new(options), has_events: false, early }
    }

    pub(super) fn stop_waiting(&mut self, dictionary: &Dictionary, shared: &Shared, disk: &Disk) {
        if let Some(early) = self.early.take() {
            self.push(&early, dictionary, shared, disk);
        }
    }

    pub(super) fn holds_too_many(&self) -> bool {
        self.early.as_ref().is_some_and(|early| early.len() > MAX_EARLY_EVENTS)
    }

    /// Open spans are kept, as the tape would otherwise lack them until they end.
    pub(super) fn forget_early(&mut self, shared: &Shared) {
        let Some(early) = &mut self.early else { return };
        let ended: FxHashSet<_> =
            early.spans.iter().filter(|it| it.end != UNFINISHED).map(|it| it.opened()).collect();
        let mut open = std::mem::take(&mut early.spans);
        let finished = early.len() + open.iter().filter(|span| span.end != UNFINISHED).count();
        shared.process.lock().filtered_records += finished as u64;
        open.retain(|span| span.end == UNFINISHED && !ended.contains(span));
        *early = Events { spans: open, ..Events::default() };
    }

    pub(super) fn renumber(
        &mut self,
        by: &mut Renumbering,
        from: &Dictionary,
        to: &mut Dictionary,
    ) {
        self.tape.renumber(by, from, to);
        self.early.iter_mut().for_each(|early| by.apply(early, from, to));
    }

    pub(super) fn push(
        &mut self,
        batch: &Events,
        dictionary: &Dictionary,
        shared: &Shared,
        disk: &Disk,
    ) {
        if let Some(early) = &mut self.early {
            if batch.calls.is_empty() && batch.device.is_empty() && !has_lost_gpu_records(shared) {
                early.append(batch.clone());
                return;
            }
            self.stop_waiting(dictionary, shared, disk);
        }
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

/// A handover counts too: from then on nobody can tell whether the GPU is used.
fn has_lost_gpu_records(shared: &Shared) -> bool {
    !shared.process.lock().gaps.is_empty()
}
