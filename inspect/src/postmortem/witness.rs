//! What one process's record shows of its end.

use std::collections::BTreeMap;
use std::sync::Arc;

use trace_model::{ProcessInfo, UNFINISHED};

use super::{Collective, OpenSpan, Process, Series, Unfinished, Who, words};
use crate::analysis::Scan;
use crate::analysis::collectives::{describes_collective, operation_of};
use crate::analysis::meaning::Activity;
use crate::analysis::scene::Scene;

const LISTED: usize = 64;
/// More than a host can run ahead of its GPU.
const KEPT_ENTRIES: usize = 2048;
/// One GPU of a process can have ended a collective that another still waits in.
const KEPT_DONE: u64 = 8;

/// A collective that the host has asked for.
#[derive(Clone)]
pub struct Entry {
    pub collective: Collective,
    pub time_ns: u64,
    pub step: Option<u64>,
    /// For how many of the process's GPUs.
    pub callers: u32,
    /// Whether the host has not come back from it.
    pub is_open: bool,
}

#[derive(Default)]
pub struct Progress {
    /// The latest, by sequence number.
    pub entries: BTreeMap<u64, Entry>,
    /// Those before this number have been asked for, and those before this have been seen to end.
    pub entered: u64,
    pub done: u64,
}

pub struct Witness {
    pub info: ProcessInfo,
    /// It lists all unfinished work until the end.
    pub process: Process,
    pub series: BTreeMap<Series, Progress>,
    pub last_event_ns: u64,
}

impl Witness {
    pub fn new(scan: &Scan) -> Witness {
        let info = scan.source.info().clone();
        let process = Process {
            who: Who {
                rank: info.rank,
                pid: Some(info.pid),
                host: info.host.clone(),
                needs_pid: info.rank.is_none(),
            },
            complete: info.complete,
            ending: words::ending(&info),
            last_sign_ns: 0,
            last_step: None,
            open_spans: Vec::new(),
            unfinished_count: 0,
            unfinished: Vec::new(),
        };
        let mut series = BTreeMap::<_, Progress>::new();
        let earlier = scan.source.earlier_kernels().unwrap_or_default().iter();
        for total in earlier
            .filter(|it| info.communicators.is_empty() && scan.job.kernel(&it.name).communicates)
        {
            series.entry(Series::default()).or_default().done += total.times.count;
        }
        Witness { last_event_ns: info.start_ns, info, process, series }
    }

    pub fn window(&mut self, scene: &Scene) {
        let events = scene.events;
        let times = events.spans.iter().flat_map(|it| [it.start, it.end]);
        let times = times.chain(events.calls.iter().flat_map(|it| [it.start, it.end]));
        let times = times.chain(events.device.iter().flat_map(|it| [it.start, it.end]));
        self.last_event_ns =
            times.filter(|&it| it != UNFINISHED).fold(self.last_event_ns, u64::max);

        for (row, span) in events.spans.iter().enumerate() {
            let (is_open, name) = (span.end == UNFINISHED, &scene.dictionary[span.name]);
            if is_open {
                let span =
                    OpenSpan { name: name.into(), thread: span.thread, start_ns: span.start };
                self.process.open_spans.push(span);
            }
            if let Some(collective) = collective_of(scene, row) {
                // The end of a group repeats its first call.
                self.enter(
                    collective,
                    span.start,
                    u32::from(name != "ncclGroupEnd"),
                    is_open,
                    scene,
                );
            }
        }
        self.follow_work(scene);
    }

    fn enter(
        &mut self,
        collective: Collective,
        time_ns: u64,
        callers: u32,
        is_open: bool,
        scene: &Scene,
    ) {
        let progress = self.series.entry(collective.series.clone()).or_default();
        progress.entered = progress.entered.max(collective.sequence.saturating_add(1));
        let step = scene.steps().number(scene.steps().at(time_ns));
        let entry = progress.entries.entry(collective.sequence);
        let entry = entry.or_insert(Entry { collective, time_ns, step, callers: 0, is_open });
        (entry.callers, entry.is_open) = (entry.callers + callers, entry.is_open || is_open);
        if progress.entries.len() > KEPT_ENTRIES {
            progress.entries.pop_first();
        }
    }

    fn follow_work(&mut self, scene: &Scene) {
        let ranges = scene.nearest(|row| describes_collective(scene, row));
        for (row, event) in scene.events.device.iter().enumerate() {
            let Some(task) = scene.task(event) else { continue };
            let name = || scene.job.labels.text(task.label);
            let range = scene.launched_in(row).and_then(|span| ranges[span]);
            let collective = range.and_then(|span| collective_of(scene, span as usize));
            let is_unnamed = collective.is_none() && task.activity == Activity::Communication;
            if event.end != UNFINISHED {
                if let Some(Collective { series, sequence, .. }) = collective {
                    let done = &mut self.series.entry(series).or_default().done;
                    *done = sequence.saturating_add(1).max(*done);
                } else if is_unnamed {
                    self.series.entry(Series::default()).or_default().done += 1;
                }
                continue;
            }
            let unnamed = || Collective {
                operation: operation_of(&name()).into(),
                bytes: None,
                series: Series::default(),
                sequence: 0,
            };
            self.process.unfinished.push(Unfinished {
                name: name(),
                device: task.device,
                stream: task.stream,
                launched_ns: scene.window.launch(row).map_or(event.start, |call| call.start),
                collective: collective.or_else(|| is_unnamed.then(unnamed)),
            });
        }
    }

    pub fn finish(mut self, scan: &Scan) -> Witness {
        let (info, steps) = (&self.info, scan.steps());
        // A recorder lists only finished steps, so the one in which things stopped is its last word.
        let counted = info.pace.as_ref().map(|pace| pace.step).filter(|_| info.is_partial());
        let last_step = steps.all().last().map(|step| step.number).max(counted);
        let last_end_ns = steps.all().last().map_or(0, |step| step.end_ns);
        let step_at =
            |time| steps.number(steps.at(time)).or(counted.filter(|_| time >= last_end_ns));
        self.process.last_step = last_step;
        self.process.last_sign_ns =
            info.death.map_or(0, |it| it.time_ns).max(info.stated_ns).max(self.last_event_ns);

        self.process.unfinished.sort_by_key(|work| work.launched_ns);
        if let Some(unnamed) = self.series.get_mut(&Series::default()) {
            unnamed.entered = unnamed.done;
        }
        for work in &mut self.process.unfinished {
            let Some(collective) =
                work.collective.as_mut().filter(|it| it.series.communicator.is_none())
            else {
                continue;
            };
            let progress = self.series.entry(Series::default()).or_default();
            collective.sequence = progress.entered;
            progress.entered += 1;
            let (collective, time_ns) = (collective.clone(), work.launched_ns);
            let entry =
                Entry { collective, time_ns, step: None, callers: u32::MAX, is_open: false };
            progress.entries.insert(entry.collective.sequence, entry);
        }
        for Progress { entries, done, .. } in self.series.values_mut() {
            entries.retain(|&sequence, _| sequence >= done.saturating_sub(KEPT_DONE));
            for entry in entries.values_mut() {
                entry.step = entry.step.or_else(|| step_at(entry.time_ns));
            }
        }
        self
    }

    pub fn into_process(self) -> Process {
        let mut process = self.process;
        process.unfinished_count = process.unfinished.len() as u64;
        process.unfinished.truncate(LISTED);
        process.open_spans.sort_by_key(|span| (span.thread, span.start_ns));
        process.open_spans.truncate(LISTED);
        process
    }

    /// The oldest unfinished work of each GPU. The rest may only be queued behind that.
    pub fn heads(&self) -> impl Iterator<Item = &Unfinished> {
        let mut oldest = BTreeMap::new();
        self.process
            .unfinished
            .iter()
            .for_each(|work| _ = oldest.entry(work.device).or_insert(work));
        oldest.into_values()
    }
}

fn collective_of(scene: &Scene, row: usize) -> Option<Collective> {
    describes_collective(scene, row).then_some(())?;
    let fields = scene.dictionary.args(scene.window.span(row).fields);
    let (text, number) = (|key| fields.get(key)?.as_str(), |key| fields.get(key)?.as_u64());
    let operation: Arc<str> = text("collective")?.into();
    let peer = number("peer").map(|peer| (peer as u32, operation.starts_with("Recv")));
    let series = Series { communicator: Some(text("communicator")?.into()), peer };
    Some(Collective { operation, bytes: number("bytes"), series, sequence: number("sequence")? })
}
