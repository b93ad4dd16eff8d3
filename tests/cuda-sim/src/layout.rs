//! Writes a [`Record`] as the bytes of one release's struct.

use crate::constants::CUpti_ActivityKind;
use crate::record::Record;

/// What padding and reserved fields are filled with.
pub const JUNK: u8 = 0xA5;

pub struct Layout {
    /// The size of a record of this kind, if the simulator makes such records.
    pub size: fn(CUpti_ActivityKind) -> Option<usize>,
    /// Fills a slice of exactly that size, aligned to 8 bytes.
    pub write: fn(&Record, Caller, &mut [u8]),
}

/// Who made a call, as API records state it.
#[derive(Clone, Copy)]
pub struct Caller {
    pub process: u32,
    pub thread: u32,
}

/// Ends each release's generated bindings: it takes each record's struct and its fields other than
/// padding, and defines that release's `LAYOUT`.
macro_rules! records {
    ($($alias:ident = $name:ident { $($field:ident)* })*) => {
        use $crate::constants as c;
        use $crate::layout::{Caller, JUNK, Layout};
        use $crate::record::{Activity, Record};

        $(
            type $alias = $name;

            impl $name {
                /// Junk in the padding, and zero in every field.
                #[inline]
                fn blank(bytes: &mut [u8]) -> &mut Self {
                    let at = bytes.as_mut_ptr().cast::<Self>();
                    assert!(bytes.len() == size_of::<Self>() && at.is_aligned());
                    // SAFETY: the slice fits the struct, whose fields take any bit pattern.
                    unsafe {
                        at.write_bytes(JUNK, 1);
                        $((*at).$field = ::core::mem::zeroed();)*
                        &mut *at
                    }
                }
            }
        )*

        pub static LAYOUT: Layout = Layout { size, write };

        fn size(kind: c::CUpti_ActivityKind) -> Option<usize> {
            Some(match kind {
                c::CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL => size_of::<Kernel>(),
                c::CUPTI_ACTIVITY_KIND_MEMCPY => size_of::<Memcpy>(),
                c::CUPTI_ACTIVITY_KIND_MEMCPY2 => size_of::<MemcpyPtoP>(),
                c::CUPTI_ACTIVITY_KIND_MEMSET => size_of::<Memset>(),
                c::CUPTI_ACTIVITY_KIND_GRAPH_TRACE => size_of::<GraphTrace>(),
                c::CUPTI_ACTIVITY_KIND_SYNCHRONIZATION => size_of::<Synchronization>(),
                c::CUPTI_ACTIVITY_KIND_MEMORY2 => size_of::<Memory>(),
                c::CUPTI_ACTIVITY_KIND_RUNTIME | c::CUPTI_ACTIVITY_KIND_DRIVER => size_of::<API>(),
                _ => return None,
            })
        }

        fn write(record: &Record, caller: Caller, bytes: &mut [u8]) {
            match &record.activity {
                Activity::Kernel(kernel) => {
                    let out = begin_node!(Kernel, bytes, record, kernel.place);
                    out.name = kernel.name.as_ptr();
                    [out.gridX, out.gridY, out.gridZ] = kernel.grid.map(u32::cast_signed);
                    [out.blockX, out.blockY, out.blockZ] = kernel.block.map(u32::cast_signed);
                    out.registersPerThread = kernel.registers;
                    out.staticSharedMemory = kernel.static_shared.cast_signed();
                    out.dynamicSharedMemory = kernel.dynamic_shared.cast_signed();
                }
                Activity::Memcpy(copy) => {
                    begin_copy!(Memcpy, bytes, record, copy);
                }
                Activity::PeerCopy(peer) => {
                    let out = begin_copy!(MemcpyPtoP, bytes, record, peer.copy);
                    (out.srcDeviceId, out.srcContextId) = (peer.src_device, peer.src_context);
                    (out.dstDeviceId, out.dstContextId) = (peer.dst_device, peer.dst_context);
                }
                Activity::Memset(set) => {
                    let out = begin_node!(Memset, bytes, record, set.place);
                    (out.bytes, out.value) = (set.bytes, set.value);
                    out.memoryKind = set.memory_kind as u16;
                    if set.asynchronous {
                        out.flags = c::CUPTI_ACTIVITY_FLAG_MEMSET_ASYNC as u16;
                    }
                }
                Activity::Graph(place) => {
                    begin_work!(GraphTrace, bytes, record, place);
                }
                Activity::Sync(wait) => {
                    let out = begin!(Synchronization, bytes, record);
                    (out.type_, out.cudaEventId) = (wait.sync_type, wait.event);
                    (out.contextId, out.streamId) = (wait.context, wait.stream);
                }
                Activity::Memory(memory) => {
                    let out = Memory::blank(bytes);
                    (out.kind, out.correlationId) = (record.activity.kind(), record.correlation);
                    (out.memoryOperationType, out.memoryKind) = (memory.operation, memory.memory_kind);
                    (out.address, out.bytes) = (memory.address, memory.bytes);
                    (out.timestamp, out.deviceId) = (record.start, memory.device);
                }
                Activity::Runtime(call) | Activity::Driver(call) => {
                    let out = begin!(API, bytes, record);
                    (out.cbid, out.returnValue) = (call.cbid, call.result);
                    (out.processId, out.threadId) = (caller.process, caller.thread);
                }
            }
        }
    };
}

// The structs share field names but no trait. Each macro below sets one more group of them.

macro_rules! begin {
    ($layout:ident, $bytes:expr, $record:expr) => {{
        let out = $layout::blank($bytes);
        out.kind = $record.activity.kind();
        (out.start, out.end) = ($record.start, $record.end);
        out.correlationId = $record.correlation;
        out
    }};
}

macro_rules! begin_work {
    ($layout:ident, $bytes:expr, $record:expr, $place:expr) => {{
        let out = begin!($layout, $bytes, $record);
        (out.deviceId, out.contextId) = ($place.device, $place.context);
        (out.streamId, out.graphId) = ($place.stream, $place.graph);
        out
    }};
}

macro_rules! begin_node {
    ($layout:ident, $bytes:expr, $record:expr, $place:expr) => {{
        let out = begin_work!($layout, $bytes, $record, $place);
        out.graphNodeId = $place.graph_node;
        out
    }};
}

macro_rules! begin_copy {
    ($layout:ident, $bytes:expr, $record:expr, $copy:expr) => {{
        let out = begin_node!($layout, $bytes, $record, $copy.place);
        (out.bytes, out.copyKind) = ($copy.bytes, $copy.copy_kind as u8);
        (out.srcKind, out.dstKind) = ($copy.src_kind as u8, $copy.dst_kind as u8);
        if $copy.asynchronous {
            out.flags = c::CUPTI_ACTIVITY_FLAG_MEMCPY_ASYNC as u8;
        }
        out
    }};
}
