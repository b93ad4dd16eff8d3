//! Sums one process up, a window at a time.

use std::collections::{BTreeMap, BinaryHeap};

use trace_model::steps::Pace;
use trace_model::tape::KernelTotal;
use trace_model::{Detail, ProcessInfo, Totals, Trace, UNFINISHED};

use super::evidence::{Evidence, Witness};
use super::impossible::Impossible;
use super::stalls::Stalls;
use super::top::{self, ByName, SpanSums, Sums};
use super::{DetailedPart, Device, LISTED, Process, Unfinished, step_times};
use crate::analysis::Scan;
use crate::analysis::collectives::Collectives;
use crate::analysis::idle::Idle;
use crate::analysis::meaning::{Activity, Role};
use crate::analysis::scene::Scene;
use crate::analysis::tally::Merge;
use crate::analysis::timeline::Moment;

/// Findings name the span of a gap only from this length, which saves looking up the many others.
const NAMED_GAP_NS: u64 = 200_000;

/// Its memory grows with the number of names, and not with the length of the run.
pub struct Fold {
    totals: Totals,
    devices: BTreeMap<u32, Witness>,
    stalls: Stalls,
    idle: Idle,
    collectives: Collectives,
    kernels: ByName,
    operators: SpanSums,
    ranges: SpanSums,
    impossible: Impossible,
    launches: u64,
    unfinished_count: u64,
    oldest_unfinished: BinaryHeap<Unfinished>,
    /// The first and last time of calls and device events. Spans can reach into deleted segments.
    extent: Option<(u64, u64)>,
}

/// A process's figures, and what findings are made from.
pub struct Folded {
    pub process: Process,
    /// For each of its devices.
    pub evidence: Vec<Evidence>,
    pub stalls: Stalls,
    pub collectives: Collectives,
    pub kernels: ByName,
    pub operators: ByName,
    pub ranges: ByName,
    pub impossible: Impossible,
    /// The calls that ask for device work.
    pub launches: u64,
    pub extent: (u64, u64),
}

impl Fold {
    pub fn new(info: &ProcessInfo) -> Fold {
        Fold {
            totals: Totals::default(),
            devices: BTreeMap::new(),
            stalls: Stalls::default(),
            idle: Idle::new(info, false, NAMED_GAP_NS),
            collectives: Collectives::new(info),
            kernels: ByName::default(),
            operators: SpanSums::default(),
            ranges: SpanSums::default(),
            impossible: Impossible::default(),
            launches: 0,
            unfinished_count: 0,
            oldest_unfinished: BinaryHeap::new(),
            extent: None,
        }
    }

    pub fn window(&mut self, scene: &Scene) {
        self.count(scene);
        self.widen_extent(scene);
        self.collectives.window(scene);
        self.operators.window(scene, Role::is_telling_operator);
        self.ranges.window(scene, Role::is_plain_range);
        self.impossible.window(scene);
        self.stalls.window(scene);
        self.idle.window(scene, |moment, gap| {
            let Moment::Work(work) = moment else { return };
            self.devices.entry(work.task.device).or_default().add(work, gap.as_ref());
            if work.is_wanted {
                self.impossible.work(work);
            }
        });
    }

    fn count(&mut self, scene: &Scene) {
        for (row, event) in scene.events.device.iter().enumerate() {
            let Some(task) = scene.task(event).filter(|_| scene.wants_work(row)) else { continue };
            match (event.duration(), task.activity) {
                (None, _) => {
                    let (device, stream, name) =
                        (task.device, task.stream, scene.job.labels.text(task.label));
                    self.unfinished_count += 1;
                    self.oldest_unfinished.push(Unfinished {
                        start_ns: event.start,
                        device,
                        stream,
                        name,
                    });
                    if self.oldest_unfinished.len() > LISTED {
                        self.oldest_unfinished.pop();
                    }
                }
                (_, Activity::Graph) => {}
                (_, Activity::Transfer) => match scene.dictionary[event.work].detail {
                    Detail::Memset(_) => self.totals.memsets += 1,
                    _ => self.totals.memcpys += 1,
                },
                (Some(gpu_ns), _) => {
                    self.totals.kernels += 1;
                    self.totals.kernel_ns.merge(gpu_ns);
                    self.kernels.entry(task.label).or_default().merge(Sums {
                        count: 1,
                        host_ns: 0,
                        gpu_ns,
                    });
                }
            }
        }
        // They only serve to explain a trace without work.
        if self.devices.is_empty() {
            let launches = scene.events.calls.iter().filter(|call| scene.function(call).launches);
            self.launches +=
                launches.filter(|call| scene.wants_host(call.thread, call.start)).count() as u64;
        }
    }

    fn widen_extent(&mut self, scene: &Scene) {
        self.extent = (scene.events.calls.iter().map(|call| (call.start, call.end)))
            .chain(scene.events.device.iter().map(|event| (event.start, event.end)))
            .map(|(start, end)| (start, if end == UNFINISHED { start } else { end }))
            .chain(self.extent)
            .reduce(|(first, last), (start, end)| (first.min(start), last.max(end)));
    }

    pub fn finish(mut self, scan: &Scan) -> Folded {
        let (info, labels) = (scan.source.info(), &scan.job.labels);
        let (from_ns, to_ns) = self.extent.unwrap_or((info.start_ns, info.start_ns));
        // The whole run's totals stand in for the counts if its start is gone.
        let whole_run = scan.source.totals().filter(|_| scan.job.scope.filter.keeps_all_events());
        let detail = (info.omitted_events > 0).then_some(DetailedPart {
            from_ns,
            to_ns,
            omitted_events: info.omitted_events,
            counts_cover_run: whole_run.is_some(),
            kernels_cover_run: scan.earlier_kernels().is_some(),
        });
        let mut totals = detail.and(whole_run).unwrap_or(self.totals);
        if let Some(earlier) = scan.earlier_kernels() {
            // Unlike the last stated totals, these are exact for a process that was killed too.
            (totals.kernels, totals.kernel_ns) = (self.totals.kernels, self.totals.kernel_ns);
            for (name, KernelTotal { times, .. }) in earlier.filter(|(_, it)| !it.is_graph) {
                let (count, gpu_ns) = (times.count, times.total);
                self.kernels.entry(name).or_default().merge(Sums { count, host_ns: 0, gpu_ns });
                totals.kernels.merge(count);
                totals.kernel_ns.merge(gpu_ns);
            }
        }
        let tells_more = |pace: &Pace| info.is_partial() || !pace.saved.is_empty();
        self.devices.retain(|_, witness| !witness.occupation.is_empty());
        let steps = step_times::of(scan.steps(), labels);
        let late_events = self.devices.values().map(|witness| witness.occupation.late).sum();
        let device = |(id, witness): (u32, Witness)| {
            let name = info.device(id).map(|gpu| gpu.name.clone()).filter(|name| !name.is_empty());
            let (times, idle_causes) = (witness.occupation.times(), witness.idle_causes());
            let evidence = witness.evidence(&steps);
            (
                Device {
                    id,
                    name,
                    times,
                    idle_causes,
                    startup_ns: evidence.startup_ns,
                    startup_busy_ns: times.busy_ns - evidence.times.busy_ns,
                    waiting_ns: None,
                },
                evidence,
            )
        };
        let (devices, evidence) = self.devices.into_iter().map(device).unzip();
        let damage = scan.source.damage().iter().filter(|damage| !damage.cut);
        let process = Process {
            rank: info.rank,
            host: info.host.clone(),
            pid: info.pid,
            complete: info.complete,
            lost_records: info.losses.records(),
            losses: info.losses,
            gaps: info.gaps.clone(),
            damaged_bytes: damage.map(|damage| damage.bytes.len() as u64).sum(),
            kernels: totals.kernels,
            memcpys: totals.memcpys,
            memsets: totals.memsets,
            kernel_ns: totals.kernel_ns,
            devices,
            steps,
            whole_run: whole_run.and(info.pace.clone()).filter(tells_more),
            why_no_gpu: info.extra.get(Trace::NO_GPU).cloned(),
            detail,
            unfinished_count: self.unfinished_count,
            unfinished: self.oldest_unfinished.into_sorted_vec(),
            late_events,
            top_kernels: top::kernels([&self.kernels], labels),
        };
        Folded {
            process,
            evidence,
            stalls: self.stalls,
            collectives: self.collectives,
            kernels: self.kernels,
            operators: self.operators.by_name,
            ranges: self.ranges.by_name,
            impossible: self.impossible,
            launches: self.launches,
            extent: (from_ns, to_ns),
        }
    }
}
