//! What each category of trace event stands for, and how its args fill our events.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use trace_model::{
    Api, ApiDomain, Call, CopyKind, Detail, DeviceEvent, Dictionary, Kernel, Memcpy, MemoryEvent,
    MemoryEventKind, MemoryKind, Memset, Peers, Span, SpanKind, Supplement, WaitKind, Work,
};

use super::args;
use super::json::Event;
use super::value::Value;

/// Our writer's extra lanes have ids from here on.
const MADE_UP_IDS: u64 = 1 << 30;

/// What a slice is, by its category.
#[derive(Clone, Copy)]
pub(super) enum Category {
    Span(SpanKind),
    Call(ApiDomain),
    Device(fn(&Event, &str) -> Detail),
    /// Not one of Kineto's.
    Other,
}

impl Category {
    /// `None` for slices that repeat other events, or describe the profiler itself.
    #[inline]
    pub fn of(category: &[u8]) -> Option<Category> {
        Some(match category {
            b"cpu_op" | b"Operator" | b"operator" => Category::Span(SpanKind::Operator),
            b"user_annotation" => Category::Span(SpanKind::UserDefined),
            b"python_function" => Category::Span(SpanKind::PythonFunction),
            b"cuda_runtime" | b"Runtime" | b"runtime" => Category::Call(ApiDomain::Runtime),
            b"cuda_driver" => Category::Call(ApiDomain::Driver),
            b"kernel" | b"Kernel" => Category::Device(kernel),
            b"gpu_memcpy" | b"Memcpy" | b"memcpy" => Category::Device(memcpy),
            b"gpu_memset" | b"Memset" | b"memset" => Category::Device(memset),
            b"cuda_sync" => Category::Device(wait),
            b"cuda_graph" => Category::Device(|_, _| Detail::Graph),
            b"gpu_user_annotation" | b"cuda_profiler_range" | b"cuda_event" => return None,
            b"Trace" | b"overhead" => return None,
            _ => Category::Other,
        })
    }
}

/// A pid or tid. One that is a name gets a number that depends on the name alone.
#[inline]
pub(super) fn id(value: Value) -> u64 {
    match value.integer() {
        // Kineto has printed the low half of a pthread id with a sign.
        Some(negative @ ..0) => (negative as u32).into(),
        Some(id) => id as u64,
        None if value.is_null() => 0,
        None => MADE_UP_IDS / 2 + FxBuildHasher.hash_one(value.bare()) % (MADE_UP_IDS / 2),
    }
}

/// Of a host slice, given its `tid`.
#[inline]
pub(super) fn thread(event: &Event, tid: u64) -> u64 {
    let own = (tid >= MADE_UP_IDS).then(|| event.arg("thread").integer()).flatten();
    own.map_or(tid, |thread| thread as u64)
}

/// 0 if it is missing. Signed and wider ids wrap, as they do in CUPTI.
#[inline]
fn number(event: &Event, key: &str) -> u64 {
    event.arg(key).integer().unwrap_or(0) as u64
}

/// When and where a host event happened.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub start: u64,
    pub end: u64,
    pub thread: u64,
}

pub(super) fn span(event: &Event, kind: SpanKind, at: Place, dictionary: &mut Dictionary) -> Span {
    let stated = Some(event.arg("type")).filter(|kind| !kind.is_null());
    let kind = stated.and_then(|kind| kind.parse().ok()).unwrap_or(kind);
    let name = dictionary.name(&event.name.text());
    let fields = match kind {
        SpanKind::Counter => Some(format!("{{\"value\":{}}}", event.arg("value").text()).into()),
        _ if !event.arg("fields").is_null() => Some(event.arg("fields").text()),
        _ => args::others(event, args::OF_SPANS).map(Into::into),
    };
    let fields = fields.map(|json| dictionary.name(&json));
    Span { start: at.start, end: at.end, thread: at.thread, name, fields, kind }
}

pub(super) fn call(
    event: &Event,
    domain: ApiDomain,
    at: Place,
    dictionary: &mut Dictionary,
) -> Call {
    let name = dictionary.name(&event.name.text());
    let args = args::others(event, args::OF_CALLS).map(|args| dictionary.name(&args));
    let api = dictionary.api(Api { name, domain, callback_id: number(event, "cbid") as u32, args });
    let correlation = number(event, "correlation") as u32;
    Call { start: at.start, end: at.end, thread: at.thread, correlation, api }
}

pub(super) fn device(
    event: &Event,
    detail: fn(&Event, &str) -> Detail,
    (start, end): (u64, u64),
    dictionary: &mut Dictionary,
) -> DeviceEvent {
    let name = event.name.text();
    // Copies between devices have only the second key.
    let either = |key, other| event.arg(key).integer().or_else(|| event.arg(other).integer());
    let stream_of_track = || {
        let tid = event.tid.bare();
        id(Value(tid.strip_prefix(b"stream ").unwrap_or(tid))) as u32
    };
    let work = Work {
        name: dictionary.name(&name),
        device: either("device", "inDevice").map_or_else(|| id(event.pid) as u32, |id| id as u32),
        context: either("context", "inContext").unwrap_or(0) as u32,
        stream: event.arg("stream").integer().map_or_else(stream_of_track, |id| id as u32),
        graph: number(event, "graph id") as u32,
        graph_node: number(event, "graph node id"),
        detail: detail(event, &name),
        args: args::others(event, args::OF_WORK).map(|args| dictionary.name(&args)),
    };
    DeviceEvent {
        start,
        end,
        correlation: event.arg("correlation").integer().map(|id| id as u32),
        work: dictionary.work(work),
        cuda_event: number(event, "wait_on_cuda_event_id") as u32,
    }
}

fn kernel(event: &Event, _name: &str) -> Detail {
    let dynamic = number(event, "dynamic shared memory");
    Detail::Kernel(Kernel {
        grid: event.arg("grid").sides(),
        block: event.arg("block").sides(),
        static_shared_memory: number(event, "shared memory").saturating_sub(dynamic) as u32,
        dynamic_shared_memory: dynamic as u32,
        registers_per_thread: number(event, "registers per thread") as u32,
        local_memory_per_thread: number(event, "local memory per thread") as u32,
        local_memory_total: number(event, "local memory total"),
        queued: number(event, "queued"),
        submitted: number(event, "submitted"),
        completed: number(event, "completed"),
    })
}

fn memcpy(event: &Event, name: &str) -> Detail {
    let (kind, ends) = labels(name, "Memcpy ");
    let (source, destination) = ends.split_once(" -> ").unwrap_or_default();
    let peers = (!event.arg("fromDevice").is_null()).then(|| Peers {
        source_device: number(event, "fromDevice") as u32,
        source_context: number(event, "fromContext") as u32,
        destination_device: number(event, "toDevice") as u32,
        destination_context: number(event, "toContext") as u32,
    });
    Detail::Memcpy(Memcpy {
        bytes: number(event, "bytes"),
        kind: CopyKind::from_label(label(event, "copy kind", kind)),
        source: MemoryKind::from_label(label(event, "src kind", source)),
        destination: MemoryKind::from_label(label(event, "dst kind", destination)),
        peers,
    })
}

fn memset(event: &Event, name: &str) -> Detail {
    Detail::Memset(Memset {
        bytes: number(event, "bytes"),
        memory: MemoryKind::from_label(label(event, "memory kind", labels(name, "Memset").1)),
        value: number(event, "value") as u32,
    })
}

fn wait(event: &Event, name: &str) -> Detail {
    Detail::Wait(WaitKind::from_label(label(event, "cuda_sync_kind", name)))
}

/// `A` and `B` of the name `{prefix}A (B)`.
fn labels<'a>(name: &'a str, prefix: &str) -> (&'a str, &'a str) {
    let rest = name.strip_prefix(prefix).unwrap_or_default();
    let (first, second) = rest.split_once('(').unwrap_or((rest, ""));
    (first.trim_end(), second.trim_end_matches(')'))
}

/// An arg outranks what the name says.
fn label<'a>(event: &Event<'a>, key: &str, in_name: &'a str) -> &'a str {
    str::from_utf8(event.arg(key).bare()).ok().filter(|label| !label.is_empty()).unwrap_or(in_name)
}

pub(super) fn memory(event: &Event, at: Place, dictionary: &mut Dictionary) -> MemoryEvent {
    let increase_bytes = number(event, "Bytes") as i64;
    let (kind, place) = (event.arg("type"), event.arg("place"));
    let by_sign =
        if increase_bytes < 0 { MemoryEventKind::Free } else { MemoryEventKind::Allocate };
    let place = match number(event, "Device Type") {
        _ if !place.is_null() => place.text(),
        0 => "CPU".into(),
        _ => format!("GPU:{}", event.arg("Device Id").integer().unwrap_or(0)).into(),
    };
    MemoryEvent {
        time: at.start,
        thread: at.thread,
        kind: if kind.is_null() { by_sign } else { kind.parse().unwrap_or(by_sign) },
        address: number(event, "Addr"),
        increase_bytes,
        place: dictionary.name(&place),
        current_allocated: number(event, "Total Allocated"),
        current_reserved: number(event, "Total Reserved"),
        peak_allocated: number(event, "Peak Allocated"),
        peak_reserved: number(event, "Peak Reserved"),
    }
}

pub(super) fn supplement(event: &Event, at: Place) -> Supplement {
    Supplement {
        thread: at.thread,
        time: at.start,
        op_type: event.name.text().into(),
        op_id: number(event, "op_id"),
        input_shapes: event.arg("input_shapes").parse().unwrap_or_default(),
        dtypes: event.arg("input_dtypes").parse().unwrap_or_default(),
        callstack: event.arg("callstack").text().into(),
        attributes: event.arg("attributes").parse().unwrap_or_default(),
    }
}
