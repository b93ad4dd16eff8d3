//! The messages of Paddle's dump, as far as we use them. Strings are bytes, as they need not be UTF-8.

/// Declares a message, given each field's number, protobuf type, name and Rust type.
macro_rules! messages {
    ($($name:ident { $($tag:literal ($($kind:tt)*) $field:ident: $type:ty,)* })*) => {$(
        #[derive(prost::Message)]
        pub(super) struct $name {
            $(#[prost($($kind)*, tag = $tag)] pub $field: $type,)*
        }
    )*};
}

messages! {
    Node {
        2 (int64) parent: i64,
        3 (message) host: Option<Host>,
        4 (message, repeated) calls: Vec<CallNode>,
        5 (message, repeated) memory: Vec<MemoryNode>,
        6 (message, repeated) supplements: Vec<SupplementNode>,
    }
    Host {
        1 (bytes) name: Vec<u8>,
        2 (uint32) kind: u32,
        3 (uint64) start: u64,
        4 (uint64) end: u64,
        5 (uint64) process: u64,
        6 (uint64) thread: u64,
    }
    CallNode {
        1 (message) call: Option<Call>,
        2 (message, repeated) device: Vec<DeviceNode>,
    }
    Call {
        1 (bytes) name: Vec<u8>,
        2 (uint64) start: u64,
        3 (uint64) end: u64,
        4 (uint64) process: u64,
        5 (uint64) thread: u64,
        6 (uint32) correlation: u32,
        7 (uint32) callback_id: u32,
    }
    DeviceNode {
        1 (message) event: Option<Device>,
    }
    Device {
        1 (bytes) name: Vec<u8>,
        2 (uint32) kind: u32,
        3 (uint64) start: u64,
        4 (uint64) end: u64,
        5 (uint32) device: u32,
        6 (uint32) context: u32,
        7 (uint32) stream: u32,
        8 (uint32) correlation: u32,
        9 (message) kernel: Option<Kernel>,
        10 (message) memcpy: Option<Memcpy>,
        11 (message) memset: Option<Memset>,
    }
    Kernel {
        1 (uint32) block_x: u32,
        2 (uint32) block_y: u32,
        3 (uint32) block_z: u32,
        4 (uint32) grid_x: u32,
        5 (uint32) grid_y: u32,
        6 (uint32) grid_z: u32,
        7 (uint32) dynamic_shared_memory: u32,
        8 (uint32) static_shared_memory: u32,
        9 (uint32) registers_per_thread: u32,
        10 (uint32) local_memory_per_thread: u32,
        11 (uint64) local_memory_total: u64,
        12 (uint64) queued: u64,
        13 (uint64) submitted: u64,
        14 (uint64) completed: u64,
    }
    Memcpy {
        1 (uint64) bytes: u64,
    }
    Memset {
        1 (uint64) bytes: u64,
        2 (bytes) memory: Vec<u8>,
        3 (uint32) value: u32,
    }
    MemoryNode {
        1 (message) event: Option<Memory>,
    }
    Memory {
        1 (uint64) time: u64,
        2 (uint32) kind: u32,
        3 (uint64) address: u64,
        5 (uint64) thread: u64,
        6 (int64) increase_bytes: i64,
        7 (bytes) place: Vec<u8>,
        8 (uint64) current_allocated: u64,
        9 (uint64) current_reserved: u64,
        10 (uint64) peak_allocated: u64,
        11 (uint64) peak_reserved: u64,
    }
    SupplementNode {
        1 (message) event: Option<Supplement>,
    }
    Supplement {
        1 (uint64) time: u64,
        2 (bytes) op_type: Vec<u8>,
        4 (uint64) thread: u64,
        5 (message) input_shapes: Option<InputShapes>,
        6 (message) dtypes: Option<Dtypes>,
        7 (bytes) callstack: Vec<u8>,
        8 (uint64) op_id: u64,
    }
    InputShapes {
        1 (bytes, repeated) keys: Vec<Vec<u8>>,
        2 (message, repeated) lists: Vec<Shapes>,
    }
    Shapes {
        1 (message, repeated) shapes: Vec<Shape>,
    }
    Shape {
        1 (int64, repeated) sizes: Vec<i64>,
    }
    Dtypes {
        1 (bytes, repeated) keys: Vec<Vec<u8>>,
        2 (message, repeated) lists: Vec<Names>,
    }
    Names {
        1 (bytes, repeated) names: Vec<Vec<u8>>,
    }
    Note {
        1 (bytes) key: Vec<u8>,
        2 (bytes) value: Vec<u8>,
    }
    Gpu {
        1 (uint32) id: u32,
        2 (bytes) name: Vec<u8>,
        3 (uint64) memory: u64,
        4 (uint32) compute_major: u32,
        5 (uint32) compute_minor: u32,
        6 (uint32) max_threads_per_block: u32,
        7 (uint32) max_threads_per_multiprocessor: u32,
        8 (uint32) regs_per_block: u32,
        9 (uint32) regs_per_multiprocessor: u32,
        10 (uint32) warp_size: u32,
        11 (uint32) shared_mem_per_block: u32,
        12 (uint32) shared_mem_per_multiprocessor: u32,
        13 (uint32) num_sms: u32,
        14 (uint32) shared_mem_per_block_optin: u32,
    }
}
