//! The category, name and fixed args of each kind of event.

use serde_json::{Value, json};

use super::text::Template;
use crate::{
    Api, ApiDomain, Detail, Dictionary, Kernel, Memcpy, MemoryEvent, Occupancy, ProcessInfo, Span,
    SpanKind, Supplement, Work,
};

/// `operator` has the args of the span's first supplement.
pub(super) fn span(span: &Span, operator: Option<Value>, dictionary: &Dictionary) -> Template {
    let (category, implied_kind) = match span.kind {
        SpanKind::Operator | SpanKind::OperatorInner | SpanKind::PythonOp => {
            ("cpu_op", SpanKind::Operator)
        }
        SpanKind::PythonFunction => ("python_function", SpanKind::PythonFunction),
        SpanKind::Mark => ("mark", SpanKind::Mark),
        SpanKind::Counter => ("counter", SpanKind::Counter),
        _ => ("user_annotation", SpanKind::UserDefined),
    };
    let mut args = operator.unwrap_or_else(|| json!({}));
    if span.kind != implied_kind {
        args["type"] = json!(span.kind);
    }
    Template::new(category, &dictionary[span.name], &args)
}

pub(super) fn operator(supplement: &Supplement) -> Value {
    json!({
        "input_shapes": supplement.input_shapes,
        "input_dtypes": supplement.dtypes,
        "callstack": supplement.callstack,
    })
}

pub(super) fn supplement(supplement: &Supplement) -> Template {
    let mut args = operator(supplement);
    args["op_id"] = supplement.op_id.into();
    args["attributes"] = json!(supplement.attributes);
    Template::new("op_supplement", &supplement.op_type, &args)
}

pub(super) fn memory(event: &MemoryEvent, dictionary: &Dictionary) -> Template {
    let place = &dictionary[event.place];
    let gpu = place
        .to_lowercase()
        .split_once("gpu:")
        .and_then(|(_, id)| id.trim_end_matches(')').parse::<i32>().ok());
    let args = json!({
        "type": event.kind,
        "place": place,
        "Device Type": u8::from(gpu.is_some()),
        "Device Id": gpu.unwrap_or(-1),
        "Addr": event.address,
        "Bytes": event.increase_bytes,
        "Total Allocated": event.current_allocated,
        "Total Reserved": event.current_reserved,
        "Peak Allocated": event.peak_allocated,
        "Peak Reserved": event.peak_reserved,
    });
    Template::new("cpu_instant_event", "[memory]", &args)
}

pub(super) fn memory_counter(event: &MemoryEvent, dictionary: &Dictionary) -> Template {
    let args = json!({"allocated": event.current_allocated});
    Template::new("memory_counter", &format!("{} bytes", &dictionary[event.place]), &args)
}

pub(super) fn call(api: &Api, dictionary: &Dictionary) -> Template {
    let category = match api.domain {
        ApiDomain::Runtime => "cuda_runtime",
        ApiDomain::Driver => "cuda_driver",
    };
    let mut args = Value::from(dictionary.args(api.args));
    args["cbid"] = api.callback_id.into();
    Template::new(category, &dictionary[api.name], &args)
}

pub(super) fn work(
    work: &Work,
    name: &str,
    process: &ProcessInfo,
    dictionary: &Dictionary,
) -> Template {
    let (category, mut args) = match &work.detail {
        Detail::Kernel(shape) => ("kernel", kernel(shape, work, process)),
        Detail::Memcpy(copy) => ("gpu_memcpy", memcpy(copy, work, name)),
        Detail::Memset(memset) => {
            let mut args = json!({"bytes": memset.bytes, "value": memset.value});
            if name != memset.name() {
                args["memory kind"] = memset.memory.label().into();
            }
            ("gpu_memset", args)
        }
        Detail::Wait(kind) => ("cuda_sync", json!({"cuda_sync_kind": kind.label()})),
        Detail::Graph => ("cuda_graph", json!({})),
    };
    args["device"] = work.device.into();
    args["context"] = work.context.into();
    args["stream"] = work.stream.into();
    add_known(&mut args, [("graph id", work.graph.into()), ("graph node id", work.graph_node)]);
    for (key, value) in dictionary.args(work.args) {
        args[key] = value;
    }
    Template::new(category, name, &args)
}

fn kernel(kernel: &Kernel, work: &Work, process: &ProcessInfo) -> Value {
    let mut args = json!({
        "grid": kernel.grid,
        "block": kernel.block,
        "registers per thread": kernel.registers_per_thread,
        "shared memory": kernel.shared_memory(),
    });
    add_known(
        &mut args,
        [
            ("dynamic shared memory", kernel.dynamic_shared_memory.into()),
            ("local memory per thread", kernel.local_memory_per_thread.into()),
            ("local memory total", kernel.local_memory_total),
            ("queued", kernel.queued),
            ("submitted", kernel.submitted),
            ("completed", kernel.completed),
        ],
    );
    if let Some(occupancy) = process.device(work.device).and_then(|gpu| Occupancy::of(kernel, gpu))
    {
        let rounded = |figure: f64| json!((figure * 1e6).round() / 1e6);
        args["blocks per SM"] = rounded(occupancy.blocks_per_sm);
        args["warps per SM"] = rounded(occupancy.warps_per_sm);
        if let Some(achieved) = occupancy.achieved {
            args["est. achieved occupancy %"] = ((achieved * 100.0).round() as u32).into();
        }
    }
    args
}

fn memcpy(copy: &Memcpy, work: &Work, name: &str) -> Value {
    let mut args = json!({"bytes": copy.bytes});
    if name != copy.name() {
        args["copy kind"] = copy.kind.label().into();
        args["src kind"] = copy.source.label().into();
        args["dst kind"] = copy.destination.label().into();
    }
    if let Some(peers) = copy.peers {
        args["fromDevice"] = peers.source_device.into();
        args["fromContext"] = peers.source_context.into();
        args["inDevice"] = work.device.into();
        args["inContext"] = work.context.into();
        args["toDevice"] = peers.destination_device.into();
        args["toContext"] = peers.destination_context.into();
    }
    args
}

/// Leaves out the figures that are 0, which most are.
fn add_known<const N: usize>(args: &mut Value, figures: [(&str, u64); N]) {
    for (key, figure) in figures.into_iter().filter(|&(_, figure)| figure != 0) {
        args[key] = figure.into();
    }
}
