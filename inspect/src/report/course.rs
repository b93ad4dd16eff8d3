//! The reading of a run for what only the page needs: its steps, its flame graph and its memory.

use std::collections::BTreeMap;

use super::flame::Flame;
use super::memory::Memory;
use crate::Recording;
use crate::analysis::meaning::Activity;
use crate::analysis::scene::{Needs, Scene};
use crate::analysis::steps::StepId;
use crate::analysis::tally::Merge;
use crate::analysis::{Digests, Input, Job, Refusal, Step};

pub struct Course<'a>(pub Digests<Found<'a>>);

pub struct Found<'a> {
    pub recording: &'a Recording,
    pub flame: Flame,
    pub memory: Memory,
    kernels: BTreeMap<StepId, KernelTimes>,
}

/// Plain sums.
#[derive(Clone, Copy, Default)]
pub struct KernelTimes {
    pub compute_ns: u64,
    pub comm_ns: u64,
}

/// One step of one process.
#[derive(Clone, Copy)]
pub struct Timed<'a> {
    pub process: usize,
    pub step: &'a Step,
    pub time_ns: u64,
    pub kernels: KernelTimes,
}

impl<'a> Course<'a> {
    pub fn read(job: &Job, recordings: &'a [Recording]) -> Result<Course<'a>, Refusal> {
        let digests = job.answer(Input::open(recordings), |scan| {
            let recording = recordings.iter().find(|&one| std::ptr::addr_eq(one, scan.source));
            let recording = recording.expect("the source is one of them");
            let (flame, memory, kernels) = Default::default();
            let mut found = Found { recording, flame, memory, kernels };
            scan.run(Needs::Steps, |scene| found.window(scene)).map(|()| found)
        });
        digests.map(Course)
    }

    /// The steps that count, by number and then by process.
    pub fn timed_steps(&self) -> Vec<Timed<'_>> {
        let mut all = Vec::new();
        for (process, digest) in self.0.processes.iter().enumerate() {
            all.extend(digest.steps.timed().map(|(id, step, time_ns)| {
                let kernels = digest.found.kernels.get(&id).copied().unwrap_or_default();
                Timed { process, step, time_ns, kernels }
            }));
        }
        all.sort_by_key(|timed| timed.step.number);
        all
    }
}

/// The processes' steps of each number.
pub fn by_number<'a, 'b>(timed: &'a [Timed<'b>]) -> impl Iterator<Item = &'a [Timed<'b>]> {
    timed.chunk_by(|a, b| a.step.number == b.step.number)
}

/// Cuts the steps into at most `most` runs of neighbours, and parts no two of one number.
pub fn stretches<'a, 'b>(timed: &'a [Timed<'b>], most: usize) -> Vec<&'a [Timed<'b>]> {
    let counts = Vec::from_iter(by_number(timed).map(<[_]>::len));
    let mut rest = timed;
    let lengths = evenly(&counts, most).map(|counts| counts.iter().sum::<usize>());
    lengths.filter_map(|length| rest.split_off(..length)).collect()
}

/// At most `most` runs of neighbours.
pub fn evenly<T>(all: &[T], most: usize) -> std::slice::Chunks<'_, T> {
    all.chunks(all.len().div_ceil(most).max(1))
}

impl Found<'_> {
    fn window(&mut self, scene: &Scene) {
        self.flame.window(scene);
        self.memory.window(scene);
        for run in scene.runs() {
            let Some(step) = scene.step_of(run.row) else { continue };
            let sums = self.kernels.entry(step).or_default();
            match run.task.activity {
                Activity::Compute | Activity::Graph => sums.compute_ns.merge(run.length()),
                Activity::Communication => sums.comm_ns.merge(run.length()),
                Activity::Transfer => {}
            }
        }
        while let Some(forgotten) =
            self.kernels.first_entry().filter(|oldest| scene.steps().get(*oldest.key()).is_none())
        {
            forgotten.remove();
        }
    }
}
