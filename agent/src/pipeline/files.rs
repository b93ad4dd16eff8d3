//! What goes to the run's folder: the tape as the job runs, and the Chrome trace at its end.

use rustc_hash::FxHashSet;
use trace_model::tape::Ending;
use trace_model::{Dictionary, Events, ProcessInfo, Renumbering, UNFINISHED};

use super::slow_steps::Save;
use super::tape::TapeWriter;
use crate::disk::{Disk, Trace};
use crate::recorder::Shared;
use crate::{Options, guest};

/// A process that records more than this before it uses a GPU has the older ones left out.
const MAX_EARLY_EVENTS: usize = 1 << 17;

pub struct Files {
    pub(super) tape: TapeWriter,
    wants_json: bool,
    has_events: bool,
    /// What the host has done, while the process is yet to use a GPU.
    early: Option<Events>,
}

impl Files {
    pub fn new(options: &Options, waits_for_gpu: bool) -> Files {
        let early = waits_for_gpu.then(Events::default);
        Files { tape: TapeWriter::new(options), wants_json: options.json, has_events: false, early }
    }

    pub(super) fn stop_waiting(&mut self, dictionary: &Dictionary, shared: &Shared, disk: &Disk) {
        if let Some(early) = self.early.take() {
            self.push(&early, dictionary, shared, disk);
        }
    }

    /// Starts the tape of a process that uses a GPU, though it has no events yet.
    pub(super) fn begin(&mut self, dictionary: &Dictionary, shared: &Shared, disk: &Disk) {
        self.has_events = true;
        self.stop_waiting(dictionary, shared, disk);
    }

    pub(super) fn save(
        &self,
        Save { step, from_ns, replaces }: Save,
        shared: &Shared,
        disk: &Disk,
    ) {
        let Some((segments, _)) = self.tape.tail_segments().filter(|_| self.has_events) else {
            return;
        };
        let process = shared.process.lock().clone();
        disk.save_step(step.number, replaces, move || {
            let mut ending = Ending::of(segments.iter().map(Vec::as_slice))?;
            *ending.process() = ProcessInfo { complete: true, is_export: true, ..process };
            Ok(ending.since(from_ns)?.concat())
        });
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
        let is_due = self.tape.is_due(&process);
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
        let (tail, omitted) = self.tape.tail_segments().filter(|_| self.wants_json).unzip();
        process.omitted_events = omitted.unwrap_or(0);
        Some(Trace { process, tail })
    }
}

/// A handover counts too: from then on nobody can tell whether the GPU is used.
fn has_lost_gpu_records(shared: &Shared) -> bool {
    shared.process.lock().gaps.iter().any(|gap| !gap.is_pause())
}
