//! Sums one process up, a window at a time.

use std::collections::{BTreeMap, BinaryHeap};

use rustc_hash::FxHashMap;
use trace_model::tree::Window;
use trace_model::{Detail, Dictionary, Events, NameId, ProcessInfo, Totals, UNFINISHED};

use super::names::{KernelName, KernelNames};
use super::occupation::{Activity, Occupation};
use super::{DetailedPart, Device, KernelTime, KernelTimes, LISTED, Process, Unfinished};

/// Its memory grows with the number of kernel names, and not with the length of the run.
pub struct Fold<'a> {
    names: &'a KernelNames,
    totals: Totals,
    devices: BTreeMap<u32, Occupation>,
    kernel_times: KernelTimes,
    /// The identity of the dictionary that `recent` is for.
    dictionary: u64,
    /// Each kernel's count and time since then.
    recent: FxHashMap<NameId, (KernelName, u64, u64)>,
    unfinished_count: u64,
    oldest_unfinished: BinaryHeap<Unfinished>,
    /// The first and last time of calls and device events. Spans can reach into deleted segments.
    extent: Option<(u64, u64)>,
}

impl<'a> Fold<'a> {
    pub fn new(names: &'a KernelNames) -> Self {
        Fold {
            names,
            totals: Totals::default(),
            devices: BTreeMap::new(),
            kernel_times: KernelTimes::default(),
            dictionary: 0,
            recent: FxHashMap::default(),
            unfinished_count: 0,
            oldest_unfinished: BinaryHeap::new(),
            extent: None,
        }
    }

    /// Takes the windows in the order of their sealing.
    pub fn window(&mut self, dictionary: &Dictionary, window: &Window) {
        if self.dictionary != dictionary.identity() {
            self.settle_recent();
            self.dictionary = dictionary.identity();
        }
        let events = window.events();
        self.totals.add(events, dictionary);
        self.widen_extent(events);
        for event in &events.device {
            let work = &dictionary[event.work];
            let name = || self.names.get(&dictionary[work.name]);
            let activity = match (&work.detail, event.duration()) {
                (Detail::Wait(_), _) => continue,
                (_, None) => {
                    let (start_ns, device, stream) = (event.start, work.device, work.stream);
                    self.unfinished(Unfinished {
                        start_ns,
                        device,
                        stream,
                        name: name().demangled,
                    });
                    continue;
                }
                (Detail::Kernel(_), Some(duration)) => {
                    let (name, count, total_ns) =
                        self.recent.entry(work.name).or_insert_with(|| (name(), 0, 0));
                    *count += 1;
                    *total_ns = total_ns.saturating_add(duration);
                    if name.communicates { Activity::Communication } else { Activity::Compute }
                }
                (Detail::Memcpy(_) | Detail::Memset(_), _) => Activity::Transfer,
                (Detail::Graph, _) => Activity::Graph,
            };
            let end = event.end.max(event.start);
            self.devices.entry(work.device).or_default().push(event.start, end, activity);
        }
        self.devices.values_mut().for_each(|device| device.advance(window.device_horizon()));
    }

    /// `whole_run` stands in for the counts if the start of the run is gone.
    pub fn finish(mut self, info: &ProcessInfo, whole_run: Option<Totals>) -> Process {
        self.settle_recent();
        self.devices.values_mut().for_each(|device| device.advance(u64::MAX));
        let (from_ns, to_ns) = self.extent.unwrap_or((info.start_ns, info.start_ns));
        let detail = (info.omitted_events > 0).then_some(DetailedPart {
            from_ns,
            to_ns,
            omitted_events: info.omitted_events,
            counts_cover_run: whole_run.is_some(),
        });
        let totals = detail.and(whole_run).unwrap_or(self.totals);
        let device = |(&id, occupation): (&u32, &Occupation)| {
            let name = info.device(id).map(|gpu| gpu.name.clone()).filter(|name| !name.is_empty());
            Device { id, name, ..occupation.figures() }
        };
        Process {
            rank: info.rank,
            host: info.host.clone(),
            pid: info.pid,
            complete: info.complete,
            lost_records: info.losses.records(),
            losses: info.losses,
            kernels: totals.kernels,
            memcpys: totals.memcpys,
            memsets: totals.memsets,
            kernel_ns: totals.kernel_ns,
            devices: self.devices.iter().map(device).collect(),
            why_no_gpu: info.extra.get(trace_model::Trace::NO_GPU).cloned(),
            detail,
            unfinished_count: self.unfinished_count,
            unfinished: self.oldest_unfinished.into_sorted_vec(),
            late_events: self.devices.values().map(|device| device.late).sum(),
            kernel_times: self.kernel_times.ranked(),
        }
    }

    fn unfinished(&mut self, work: Unfinished) {
        self.unfinished_count += 1;
        self.oldest_unfinished.push(work);
        if self.oldest_unfinished.len() > LISTED {
            self.oldest_unfinished.pop();
        }
    }

    fn settle_recent(&mut self) {
        for (_, (name, count, total_ns)) in self.recent.drain() {
            self.kernel_times.add(&KernelTime { name: name.demangled, count, total_ns });
        }
    }

    fn widen_extent(&mut self, events: &Events) {
        self.extent = (events.calls.iter().map(|call| (call.start, call.end)))
            .chain(events.device.iter().map(|event| (event.start, event.end)))
            .map(|(start, end)| (start, if end == UNFINISHED { start } else { end }))
            .chain(self.extent)
            .reduce(|(first, last), (start, end)| (first.min(start), last.max(end)));
    }
}
