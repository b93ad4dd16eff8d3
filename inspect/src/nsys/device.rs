//! The tables of work on the GPUs.

use trace_model::{
    CopyKind, Detail, DeviceEvent, Kernel, Memcpy, MemoryKind, Memset, NameId, Peers, WaitKind,
    Work,
};

use super::database::{Database, Row};
use super::{Recorded, Session, Strings};
use crate::{Cause, Keep};

const COMMON: &str =
    "start end globalPid correlationId deviceId contextId streamId graphId graphNodeId";
/// The position of a table's first own column.
const OWN: usize = 9;

/// The name, the detail, and the CUDA event that is waited for.
type Described = (NameId, Detail, u32);
type Describe = fn(&Row, &mut Recorded, &Strings) -> Described;

const WAITS: &str = "CUPTI_ACTIVITY_KIND_SYNCHRONIZATION";
const TABLES: [(&str, &str, Describe); 5] = [
    (
        "CUPTI_ACTIVITY_KIND_KERNEL",
        "demangledName shortName gridX gridY gridZ blockX blockY blockZ staticSharedMemory \
         dynamicSharedMemory registersPerThread localMemoryPerThread localMemoryTotal",
        kernel,
    ),
    (
        "CUPTI_ACTIVITY_KIND_MEMCPY",
        "bytes copyKind srcKind dstKind srcDeviceId srcContextId dstDeviceId dstContextId",
        memcpy,
    ),
    ("CUPTI_ACTIVITY_KIND_MEMSET", "bytes memKind value", memset),
    (WAITS, "syncType eventId", wait),
    ("CUPTI_ACTIVITY_KIND_GRAPH_TRACE", "", graph),
];

pub(super) fn read(database: &Database, session: &mut Session, keep: Keep) -> Result<(), Cause> {
    let is_wanted = |table| table != WAITS || keep > Keep::DeviceWork;
    for (table, columns, describe) in TABLES.into_iter().filter(|(table, ..)| is_wanted(*table)) {
        database.each_row(table, &format!("{COMMON} {columns}"), |row| {
            let Some(((start, end, _), recorded, strings)) = session.locate(&row) else { return };
            let (name, detail, cuda_event) = describe(&row, recorded, strings);
            let [device, context, stream, graph] = [4, 5, 6, 7].map(|column| row.number(column));
            let graph_node = row.wide_number(8);
            let work =
                Work { name, device, context, stream, graph, graph_node, detail, args: None };
            let work = recorded.process.dictionary.work(work);
            let correlation = row.integer(3).map(|id| id as u32);
            let event = DeviceEvent { start, end, correlation, work, cuda_event };
            recorded.process.events.device.push(event);
        })?;
    }
    Ok(())
}

fn kernel(row: &Row, recorded: &mut Recorded, strings: &Strings) -> Described {
    let number = |column| row.number(OWN + column);
    let kernel = Kernel {
        grid: [2, 3, 4].map(number),
        block: [5, 6, 7].map(number),
        static_shared_memory: number(8),
        dynamic_shared_memory: number(9),
        registers_per_thread: number(10),
        local_memory_per_thread: number(11),
        local_memory_total: row.wide_number(OWN + 12),
        ..Kernel::default()
    };
    let name = row.integer(OWN).or_else(|| row.integer(OWN + 1));
    (recorded.name(name, strings), Detail::Kernel(kernel), 0)
}

fn memcpy(row: &Row, recorded: &mut Recorded, _: &Strings) -> Described {
    let number = |column| row.number(OWN + column);
    let ends = [2, 3].map(|column| memory_kind(row.integer(OWN + column)));
    // Migrations of unified memory have kinds of their own.
    let (kind, [source, destination]) = match number(1) {
        11 => (CopyKind::HostToDevice, [MemoryKind::Managed; 2]),
        12 => (CopyKind::DeviceToHost, [MemoryKind::Managed; 2]),
        13 => (CopyKind::DeviceToDevice, [MemoryKind::Managed; 2]),
        kind => (CopyKind::from_cupti(kind), ends),
    };
    let peers = row.integer(OWN + 4).map(|_| Peers {
        source_device: number(4),
        source_context: number(5),
        destination_device: number(6),
        destination_context: number(7),
    });
    let copy = Memcpy { bytes: row.wide_number(OWN), kind, source, destination, peers };
    (recorded.process.dictionary.name(&copy.name()), Detail::Memcpy(copy), 0)
}

fn memset(row: &Row, recorded: &mut Recorded, _: &Strings) -> Described {
    let memory = memory_kind(row.integer(OWN + 1));
    let memset = Memset { bytes: row.wide_number(OWN), memory, value: row.number(OWN + 2) };
    (recorded.process.dictionary.name(&memset.name()), Detail::Memset(memset), 0)
}

fn wait(row: &Row, recorded: &mut Recorded, _: &Strings) -> Described {
    let event = Some(row.number(OWN + 1)).filter(|&id| id != u32::MAX);
    let kind = match WaitKind::from_cupti(row.number(OWN)) {
        // Some releases give cudaDeviceSynchronize this type.
        WaitKind::Event if event.is_none() => WaitKind::Context,
        kind => kind,
    };
    (recorded.process.dictionary.name(kind.label()), Detail::Wait(kind), event.unwrap_or(0))
}

fn graph(row: &Row, recorded: &mut Recorded, _: &Strings) -> Described {
    (recorded.process.dictionary.name(&format!("Graph {}", row.number(7))), Detail::Graph, 0)
}

/// Nsight Systems counts from CUPTI's second kind.
pub(super) fn memory_kind(number: Option<i64>) -> MemoryKind {
    number.map_or(MemoryKind::Unknown, |n| MemoryKind::from_cupti((n as u32).wrapping_add(1)))
}
