//! What a device event did, and where: the part that repeats from step to step.
//!
//! Tapes store these types in the order of their fields and variants (docs/tape-format.md).

use serde::{Deserialize, Serialize};

use crate::NameId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Work {
    /// As recorded: kernel names are still mangled.
    pub name: NameId,
    pub device: u32,
    pub context: u32,
    /// [`Work::NO_STREAM`] for a wait that is not on one stream.
    pub stream: u32,
    /// 0 outside CUDA graphs.
    pub graph: u32,
    pub graph_node: u64,
    pub detail: Detail,
    /// What else another tool noted about it, as the text of a JSON object.
    #[serde(skip)]
    pub args: Option<NameId>,
}

impl Work {
    pub const NO_STREAM: u32 = u32::MAX;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Detail {
    Kernel(Kernel),
    Memcpy(Memcpy),
    Memset(Memset),
    Wait(WaitKind),
    /// One replay of a graph whose nodes were not traced.
    Graph,
}

/// A kernel's launch shape. [`crate::Occupancy`] derives the rest.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Kernel {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub static_shared_memory: u32,
    pub dynamic_shared_memory: u32,
    pub registers_per_thread: u32,
    pub local_memory_per_thread: u32,
    pub local_memory_total: u64,
    /// CUPTI's latency timestamps; 0 where they were not collected.
    pub queued: u64,
    pub submitted: u64,
    pub completed: u64,
}

impl Kernel {
    pub fn shared_memory(&self) -> u64 {
        u64::from(self.static_shared_memory) + u64::from(self.dynamic_shared_memory)
    }
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Memcpy {
    pub bytes: u64,
    pub kind: CopyKind,
    pub source: MemoryKind,
    pub destination: MemoryKind,
    pub peers: Option<Peers>,
}

impl Memcpy {
    /// Kineto's name for such a copy.
    pub fn name(&self) -> String {
        let (source, destination) = (self.source.label(), self.destination.label());
        format!("Memcpy {} ({source} -> {destination})", self.kind.label())
    }
}

/// The two ends of a copy between devices.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Peers {
    pub source_device: u32,
    pub source_context: u32,
    pub destination_device: u32,
    pub destination_context: u32,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Memset {
    pub bytes: u64,
    pub memory: MemoryKind,
    pub value: u32,
}

impl Memset {
    /// Kineto's name for such a memset.
    pub fn name(&self) -> String {
        format!("Memset ({})", self.memory.label())
    }
}

/// Declares an enum that has CUPTI's numbers and Kineto's labels, and is `Unknown` at 0.
macro_rules! cupti_enum {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $label:literal,)* }) => {
        $(#[$doc])*
        #[derive(
            Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
        )]
        pub enum $name {
            #[default]
            Unknown,
            $($variant,)*
        }

        impl $name {
            /// Every value, at the index of CUPTI's number for it.
            pub const ALL: &[Self] = &[Self::Unknown, $(Self::$variant,)*];

            pub fn from_cupti(number: u32) -> Self {
                Self::ALL.get(number as usize).copied().unwrap_or_default()
            }

            pub fn label(self) -> &'static str {
                match self {
                    Self::Unknown => "Unknown",
                    $(Self::$variant => $label,)*
                }
            }

            pub fn from_label(label: &str) -> Self {
                Self::ALL.iter().copied().find(|kind| kind.label() == label).unwrap_or_default()
            }
        }
    };
}

cupti_enum! {
    /// The direction of a copy.
    CopyKind {
        HostToDevice = "HtoD",
        DeviceToHost = "DtoH",
        HostToArray = "HtoA",
        ArrayToHost = "AtoH",
        ArrayToArray = "AtoA",
        ArrayToDevice = "AtoD",
        DeviceToArray = "DtoA",
        DeviceToDevice = "DtoD",
        HostToHost = "HtoH",
        PeerToPeer = "PtoP",
    }
}

cupti_enum! {
    MemoryKind {
        Pageable = "Pageable",
        Pinned = "Pinned",
        Device = "Device",
        Array = "Array",
        Managed = "Managed",
        DeviceStatic = "Device Static",
        ManagedStatic = "Managed Static",
    }
}

cupti_enum! {
    WaitKind {
        Event = "Event Sync",
        StreamForEvent = "Stream Wait Event",
        Stream = "Stream Sync",
        Context = "Context Sync",
    }
}
