//! Paddle's messages as our events.

use trace_model::{
    Api, ApiDomain, Call, Detail, DeviceEvent, DeviceProperties, Dictionary, Kernel, Memcpy,
    MemoryEvent, MemoryEventKind, MemoryKind, Memset, Span, SpanKind, Supplement, UNFINISHED, Work,
};

use super::messages;
use crate::Process;

pub(super) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

pub(super) fn add(node: messages::Node, process: &mut Process) {
    let Process { info, dictionary, events, .. } = process;
    // A root is no event.
    if let Some(host) = node.host.filter(|_| node.parent >= 0) {
        let messages::Host { start, end, thread, .. } = host;
        let name = dictionary.name(&text(&host.name));
        events.spans.push(Span { start, end, thread, name, fields: None, kind: kind(host.kind) });
        info.pid = host.process;
    }
    for node in node.calls {
        if let Some(call) = node.call {
            let messages::Call { start, end, thread, correlation, callback_id, .. } = call;
            let name = dictionary.name(&text(&call.name));
            let api =
                dictionary.api(Api { name, domain: ApiDomain::Runtime, callback_id, args: None });
            events.calls.push(Call { start, end, thread, correlation, api });
            info.pid = call.process;
        }
        let work = node.device.into_iter().filter_map(|node| node.event);
        events.device.extend(work.map(|event| device(event, dictionary)));
    }
    let changes = node.memory.into_iter().filter_map(|node| node.event);
    events.memory.extend(changes.map(|event| memory(event, dictionary)));
    events.supplements.extend(node.supplements.into_iter().filter_map(|n| n.event.map(supplement)));
}

/// Our kinds begin with Paddle's.
fn kind(number: u32) -> SpanKind {
    let known = SpanKind::ALL.get(number as usize).filter(|&&kind| kind < SpanKind::PythonFunction);
    known.copied().unwrap_or(SpanKind::UserDefined)
}

fn device(event: messages::Device, dictionary: &mut Dictionary) -> DeviceEvent {
    let messages::Device { start, end, device, context, stream, .. } = event;
    let name = text(&event.name);
    let detail = match kind(event.kind) {
        SpanKind::Memcpy => Detail::Memcpy(Memcpy {
            bytes: event.memcpy.unwrap_or_default().bytes,
            kind: super::copy_kind(&name),
            ..Memcpy::default()
        }),
        SpanKind::Memset => {
            let messages::Memset { bytes, memory, value } = event.memset.unwrap_or_default();
            Detail::Memset(Memset { bytes, memory: MemoryKind::from_label(&text(&memory)), value })
        }
        _ => Detail::Kernel(kernel(event.kernel.unwrap_or_default())),
    };
    let name = dictionary.name(&name);
    let work = Work { name, device, context, stream, graph: 0, graph_node: 0, detail, args: None };
    DeviceEvent {
        start,
        end: if end == 0 { UNFINISHED } else { end },
        correlation: Some(event.correlation),
        work: dictionary.work(work),
        cuda_event: 0,
    }
}

fn kernel(shape: messages::Kernel) -> Kernel {
    Kernel {
        grid: [shape.grid_x, shape.grid_y, shape.grid_z],
        block: [shape.block_x, shape.block_y, shape.block_z],
        static_shared_memory: shape.static_shared_memory,
        dynamic_shared_memory: shape.dynamic_shared_memory,
        registers_per_thread: shape.registers_per_thread,
        local_memory_per_thread: shape.local_memory_per_thread,
        local_memory_total: shape.local_memory_total,
        queued: shape.queued,
        submitted: shape.submitted,
        completed: shape.completed,
    }
}

fn memory(event: messages::Memory, dictionary: &mut Dictionary) -> MemoryEvent {
    let kind = MemoryEventKind::ALL.get(event.kind as usize).copied();
    MemoryEvent {
        time: event.time,
        thread: event.thread,
        kind: kind.unwrap_or(MemoryEventKind::Allocate),
        address: event.address,
        increase_bytes: event.increase_bytes,
        place: dictionary.name(&text(&event.place)),
        current_allocated: event.current_allocated,
        current_reserved: event.current_reserved,
        peak_allocated: event.peak_allocated,
        peak_reserved: event.peak_reserved,
    }
}

fn supplement(event: messages::Supplement) -> Supplement {
    fn texts(all: &[Vec<u8>]) -> impl Iterator<Item = String> {
        all.iter().map(|bytes| text(bytes))
    }
    let (shapes, dtypes) =
        (event.input_shapes.unwrap_or_default(), event.dtypes.unwrap_or_default());
    let sizes = |list: messages::Shapes| list.shapes.into_iter().map(|shape| shape.sizes).collect();
    let names = |list: messages::Names| texts(&list.names).collect();
    Supplement {
        thread: event.thread,
        time: event.time,
        op_type: text(&event.op_type),
        op_id: event.op_id,
        input_shapes: texts(&shapes.keys).zip(shapes.lists.into_iter().map(sizes)).collect(),
        dtypes: texts(&dtypes.keys).zip(dtypes.lists.into_iter().map(names)).collect(),
        callstack: text(&event.callstack),
        ..Supplement::default()
    }
}

pub(super) fn gpu(gpu: messages::Gpu) -> DeviceProperties {
    DeviceProperties {
        id: gpu.id,
        name: text(&gpu.name),
        total_global_mem: gpu.memory,
        compute_major: gpu.compute_major,
        compute_minor: gpu.compute_minor,
        max_threads_per_block: gpu.max_threads_per_block,
        max_threads_per_multiprocessor: gpu.max_threads_per_multiprocessor,
        regs_per_block: gpu.regs_per_block,
        regs_per_multiprocessor: gpu.regs_per_multiprocessor,
        warp_size: gpu.warp_size,
        shared_mem_per_block: gpu.shared_mem_per_block,
        shared_mem_per_block_optin: gpu.shared_mem_per_block_optin,
        shared_mem_per_multiprocessor: gpu.shared_mem_per_multiprocessor,
        num_sms: gpu.num_sms,
        ..DeviceProperties::default()
    }
}
