//! The communication kernels of one process, in series that other ranks should have too.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde_json::{Map, Value};
use trace_model::{ProcessInfo, WorkId};

use super::job::allowance;
use super::labels::Label;
use super::meaning::Activity;
use super::scene::{Run, Scene};
use crate::wording::function_name;

/// How many collectives the processes of a job keep between them. Each keeps its latest.
const KEPT_COLLECTIVES: usize = 6 << 20;

/// What the kernels of one series have in common on every rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kind {
    /// Such as `all_reduce`, or else the kernel's function.
    pub operation: Label,
    pub group: Option<Label>,
    /// Tells apart groups of one name.
    members: Option<Label>,
    pub group_size: Option<u32>,
    /// Whether no rank can finish before all have begun. A broadcast's root, for one, can.
    pub is_a_meeting: bool,
}

/// Small, as there can be millions.
#[derive(Clone, Copy, Debug)]
pub struct Collective {
    pub end: u64,
    pub length: u64,
    /// 0 if unknown.
    pub bytes: u64,
    /// The low bits of the numbers of its step, and of its turn in the group.
    pub step: Option<u32>,
    pub sequence: Option<u32>,
}

#[derive(Default)]
pub struct Series {
    /// By end, which is the order that ranks agree on.
    pub kept: Vec<Collective>,
    /// How many came before those.
    pub dropped: usize,
}

pub struct Collectives {
    /// By device and kind.
    pub series: IndexMap<(u32, Kind), Series, FxBuildHasher>,
    most: usize,
    dictionary: u64,
    /// Each work's series, size and sequence number.
    known: FxHashMap<WorkId, (usize, u64, Option<u32>)>,
}

impl Collectives {
    pub fn new(info: &ProcessInfo) -> Collectives {
        let most = allowance(KEPT_COLLECTIVES, info);
        Collectives {
            series: IndexMap::default(),
            most,
            dictionary: 0,
            known: FxHashMap::default(),
        }
    }

    pub fn window(&mut self, scene: &Scene) {
        if self.dictionary != scene.dictionary.identity() {
            self.dictionary = scene.dictionary.identity();
            self.known.clear();
        }
        for run in scene.runs().filter(|run| run.task.activity == Activity::Communication) {
            let work = scene.events.device[run.row].work;
            let &mut (series, bytes, sequence) = self.known.entry(work).or_insert_with(|| {
                let args = scene.dictionary.args(scene.dictionary[work].args);
                let entry = self.series.entry((run.task.device, kind(scene, &run, &args)));
                let series = entry.index();
                entry.or_default();
                (series, size(&args).unwrap_or(0), number(&args, "Seq").map(|number| number as u32))
            });
            let step = scene.steps().number(scene.step_of(run.row)).map(|number| number as u32);
            let collective =
                Collective { end: run.end, length: run.length(), bytes, step, sequence };
            self.series[series].kept.push(collective);
        }
        let is_last = scene.window.times().end == u64::MAX;
        let is_full =
            self.series.values().map(|series| series.kept.len()).sum::<usize>() > self.most;
        for series in self.series.values_mut().filter(|_| is_last || is_full) {
            series.kept.sort_by_key(|collective| collective.end);
            if is_full {
                series.dropped += series.kept.drain(..series.kept.len() / 2).count();
            }
            series.kept.shrink_to_fit();
        }
        if is_last {
            self.known = FxHashMap::default();
        }
    }

    pub fn warning(&self) -> Option<String> {
        let dropped: usize = self.series.values().map(|series| series.dropped).sum();
        (dropped > 0).then(|| {
            format!("figures of collectives leave out the first {dropped}, which --to reaches")
        })
    }
}

/// Each operation, the letters that its names hold, and whether it is a meeting.
const OPERATIONS: &[(&str, &str, bool)] = &[
    ("all_reduce", "allreduce", true),
    ("all_reduce", "crossdevicereduce", true),
    ("reduce_scatter", "reducescatter", true),
    ("all_gather", "allgather", true),
    ("all_to_all", "alltoall", true),
    // NCCL has no other kernel for an all-to-all. Where it is a mere send, ends do not line up.
    ("send_recv", "sendrecv", true),
    ("barrier", "barrier", true),
    ("broadcast", "broadcast", false),
    ("reduce", "reduce", false),
    ("gather", "gather", false),
    ("scatter", "scatter", false),
    ("send", "send", false),
    ("recv", "recv", false),
];

fn kind(scene: &Scene, run: &Run, args: &Map<String, Value>) -> Kind {
    let labels = &scene.job.labels;
    let text = |key| args.get(key).and_then(Value::as_str).filter(|text| !text.is_empty());
    let function = function_name(&labels.text(run.task.label));
    let function = function.trim_start_matches("void ").trim();
    let operation = |name: &str| {
        let letters = name.to_lowercase().replace('_', "");
        OPERATIONS.iter().find(|(_, sign, _)| letters.contains(sign))
    };
    let operation = text("Collective name").and_then(operation).or_else(|| operation(function));
    Kind {
        operation: labels.of(operation.map_or(function, |known| known.0)),
        group: text("Process Group Name").map(|name| labels.of(name)),
        members: text("Process Group Ranks").map(|ranks| labels.of(ranks)),
        group_size: number(args, "Group size").and_then(|size| size.try_into().ok()),
        is_a_meeting: operation.is_none_or(|known| known.2),
    }
}

fn number(args: &Map<String, Value>, key: &str) -> Option<u64> {
    args.get(key)?.as_u64()
}

/// The larger of the input and the output, as in NCCL's own tests.
fn size(args: &Map<String, Value>) -> Option<u64> {
    let elements = number(args, "In msg nelems").max(number(args, "Out msg nelems"))?;
    let element = match args.get("dtype")?.as_str()? {
        "Byte" | "Char" | "Bool" => 1,
        narrow if narrow.starts_with("Float8") => 1,
        "Half" | "BFloat16" | "Short" | "UInt16" => 2,
        "Float" | "Int" | "UInt32" | "ComplexHalf" => 4,
        "Double" | "Long" | "UInt64" | "ComplexFloat" => 8,
        "ComplexDouble" => 16,
        _ => return None,
    };
    elements.checked_mul(element)
}

/// What turns bytes a second into the load on each link, among so many ranks.
pub fn bus_factor(operation: &str, ranks: u32) -> f64 {
    let others = f64::from(ranks.saturating_sub(1)) / f64::from(ranks.max(1));
    match operation {
        "all_reduce" => 2.0 * others,
        "all_gather" | "reduce_scatter" | "all_to_all" => others,
        _ => 1.0,
    }
}
