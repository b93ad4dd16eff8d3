//! How Kineto's args, which Paddle and our writer share, describe device work and memory events.

use trace_model::{
    CopyKind, Detail, Dictionary, Kernel, Memcpy, MemoryEventKind, MemoryKind, Memset, NameId,
    Peers, WaitKind, Work,
};

use super::args::Args;
use super::class::Activity;
use super::ids::id;
use super::json::Event;
use super::value::Value;

/// They follow from the launch shape, and our writer works them out again.
pub(super) const DERIVED: [&str; 4] = [
    "blocks per SM",
    "warps per SM",
    "est. achieved occupancy %",
    "theoretical achieved occupancy %",
];

pub(super) fn work(
    event: &Event,
    activity: Activity,
    name: &str,
    args: &Args,
    dictionary: &mut Dictionary,
) -> Work {
    // Copies between devices have only the second key.
    let either = |key, other| args.take(key).integer().or(args.take(other).integer());
    let stream_of_track = || {
        let tid = event.tid.bare();
        id(Value(tid.strip_prefix(b"stream ").unwrap_or(tid))) as u32
    };
    args.take("unfinished");
    Work {
        name: dictionary.name(name),
        device: either("device", "inDevice").map_or_else(|| id(event.pid) as u32, |id| id as u32),
        context: either("context", "inContext").unwrap_or(0) as u32,
        stream: args.take("stream").integer().map_or_else(stream_of_track, |id| id as u32),
        graph: args.number("graph id") as u32,
        graph_node: args.number("graph node id"),
        detail: match activity {
            Activity::Kernel => Detail::Kernel(kernel(args)),
            Activity::Memcpy => Detail::Memcpy(memcpy(args, name)),
            Activity::Memset => Detail::Memset(memset(args, name)),
            Activity::Wait => {
                Detail::Wait(WaitKind::from_label(label(args, "cuda_sync_kind", name)))
            }
            Activity::Graph => Detail::Graph,
        },
        args: args.rest(dictionary),
    }
}

fn kernel(args: &Args) -> Kernel {
    let dynamic = args.number("dynamic shared memory");
    Kernel {
        grid: args.take("grid").sides(),
        block: args.take("block").sides(),
        static_shared_memory: args.number("shared memory").saturating_sub(dynamic) as u32,
        dynamic_shared_memory: dynamic as u32,
        registers_per_thread: args.number("registers per thread") as u32,
        local_memory_per_thread: args.number("local memory per thread") as u32,
        local_memory_total: args.number("local memory total"),
        queued: args.number("queued"),
        submitted: args.number("submitted"),
        completed: args.number("completed"),
    }
}

fn memcpy(args: &Args, name: &str) -> Memcpy {
    let (kind, ends) = labels(name, "Memcpy ");
    let (source, destination) = ends.split_once(" -> ").unwrap_or_default();
    let peers = args.take("fromDevice").integer().map(|source| Peers {
        source_device: source as u32,
        source_context: args.number("fromContext") as u32,
        destination_device: args.number("toDevice") as u32,
        destination_context: args.number("toContext") as u32,
    });
    Memcpy {
        bytes: args.number("bytes"),
        kind: CopyKind::from_label(label(args, "copy kind", kind)),
        source: MemoryKind::from_label(label(args, "src kind", source)),
        destination: MemoryKind::from_label(label(args, "dst kind", destination)),
        peers,
    }
}

fn memset(args: &Args, name: &str) -> Memset {
    Memset {
        bytes: args.number("bytes"),
        memory: MemoryKind::from_label(label(args, "memory kind", labels(name, "Memset").1)),
        value: args.number("value") as u32,
    }
}

/// `A` and `B` of the name `{prefix}A (B)`.
fn labels<'a>(name: &'a str, prefix: &str) -> (&'a str, &'a str) {
    let rest = name.strip_prefix(prefix).unwrap_or_default();
    let (first, second) = rest.split_once('(').unwrap_or((rest, ""));
    (first.trim_end(), second.trim_end_matches(')'))
}

/// An arg outranks what the name says.
fn label<'a>(args: &Args<'a>, key: &str, in_name: &'a str) -> &'a str {
    str::from_utf8(args.take(key).bare()).ok().filter(|label| !label.is_empty()).unwrap_or(in_name)
}

/// A memory event's place, and its kind if it states one.
pub(super) fn memory(
    event: &Event,
    dictionary: &mut Dictionary,
) -> (NameId, Option<MemoryEventKind>) {
    let number = |key| event.arg(key).integer().unwrap_or(0);
    let place = match event.arg("place") {
        place if !place.is_null() => place.text(),
        _ if number("Device Type") == 0 => "CPU".into(),
        _ => format!("GPU:{}", number("Device Id")).into(),
    };
    (dictionary.name(&place), event.arg("type").parse().or_else(|_| event.cat.parse()).ok())
}
