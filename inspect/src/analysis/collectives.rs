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
    /// How many ranks each communicator has.
    sizes: FxHashMap<String, u32>,
    dictionary: u64,
    /// Each work's series, size and sequence number.
    known: FxHashMap<WorkId, (usize, u64, Option<u32>)>,
}

impl Collectives {
    pub fn new(info: &ProcessInfo) -> Collectives {
        let most = allowance(KEPT_COLLECTIVES, info);
        Collectives {
            sizes: info.communicators.iter().map(|(id, place)| (id.clone(), place.size)).collect(),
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
        let mut described = None;
        for run in scene.runs().filter(|run| run.task.activity == Activity::Communication) {
            let ranges = described
                .get_or_insert_with(|| scene.nearest(|row| describes_collective(scene, row)));
            let range = scene.launched_in(run.row).and_then(|row| ranges[row]);
            let work = scene.events.device[run.row].work;
            let mut place = |facts: Facts| {
                let entry = self.series.entry((run.task.device, kind(scene, &run, &facts)));
                let series = entry.index();
                entry.or_default();
                (series, facts.bytes.unwrap_or(0), facts.sequence.map(|number| number as u32))
            };
            let (series, bytes, sequence) = match range {
                Some(row) => {
                    let fields = scene.dictionary.args(scene.window.span(row as usize).fields);
                    place(Facts::of_range(&fields, &self.sizes))
                }
                None => *self.known.entry(work).or_insert_with(|| {
                    place(Facts::of_kineto(&scene.dictionary.args(scene.dictionary[work].args)))
                }),
            };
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
    ("send_recv", "recvsend", true),
    ("barrier", "barrier", true),
    ("broadcast", "broadcast", false),
    ("reduce", "reduce", false),
    ("gather", "gather", false),
    ("scatter", "scatter", false),
    ("send", "send", false),
    ("recv", "recv", false),
];

fn operation(name: &str) -> Option<&'static (&'static str, &'static str, bool)> {
    let letters = name.to_lowercase().replace(['_', '+'], "");
    OPERATIONS.iter().find(|(_, sign, _)| letters.contains(sign))
}

/// Such as `all_reduce`, or else the kernel's function.
pub fn operation_of(kernel: &str) -> String {
    let function = function_name(kernel);
    operation(&function).map_or(function, |known| known.0.into())
}

pub fn describes_collective(scene: &Scene, row: usize) -> bool {
    let fields = scene.window.span(row).fields.filter(|_| scene.roles[row].is_range);
    fields.is_some_and(|fields| scene.dictionary[fields].contains("\"collective\":"))
}

/// What a recorder noted about one collective.
struct Facts<'a> {
    name: Option<&'a str>,
    group: Option<&'a str>,
    members: Option<&'a str>,
    group_size: Option<u32>,
    bytes: Option<u64>,
    sequence: Option<u64>,
}

impl<'a> Facts<'a> {
    fn of_kineto(args: &'a Map<String, Value>) -> Facts<'a> {
        Facts {
            name: text(args, "Collective name"),
            group: text(args, "Process Group Name"),
            members: text(args, "Process Group Ranks"),
            group_size: number(args, "Group size").and_then(|size| size.try_into().ok()),
            bytes: size(args),
            sequence: number(args, "Seq"),
        }
    }

    /// From the fields of NCCL's range around the launch, which give one rank's part of a gather.
    fn of_range(fields: &'a Map<String, Value>, sizes: &FxHashMap<String, u32>) -> Facts<'a> {
        let (name, group) = (text(fields, "collective"), text(fields, "communicator"));
        let group_size = group.and_then(|group| sizes.get(group)).copied();
        let is_part =
            matches!(name.and_then(operation), Some(("all_gather" | "reduce_scatter", ..)));
        let parts = if is_part { group_size } else { Some(1) };
        Facts {
            name,
            group,
            members: None,
            group_size,
            bytes: number(fields, "bytes")
                .zip(parts)
                .and_then(|(bytes, parts)| bytes.checked_mul(parts.into())),
            // Sends are counted for each peer.
            sequence: number(fields, "sequence").filter(|_| !fields.contains_key("peer")),
        }
    }
}

fn kind(scene: &Scene, run: &Run, facts: &Facts) -> Kind {
    let labels = &scene.job.labels;
    let operation = facts
        .name
        .and_then(operation)
        .copied()
        .or_else(|| operation(&function_name(&labels.text(run.task.label))).copied());
    let function = || labels.of(&function_name(&labels.text(run.task.label)));
    Kind {
        operation: operation.map_or_else(function, |known| labels.of(known.0)),
        group: facts.group.map(|name| labels.of(name)),
        members: facts.members.map(|ranks| labels.of(ranks)),
        group_size: facts.group_size,
        is_a_meeting: operation.is_none_or(|known| known.2),
    }
}

fn text<'a>(args: &'a Map<String, Value>, key: &str) -> Option<&'a str> {
    args.get(key)?.as_str().filter(|text| !text.is_empty())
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
