//! One activity record, apart from any release's layout. Enumerated fields hold CUPTI's own values,
//! from [`crate::constants`].

use std::collections::BTreeSet;
use std::ffi::{CStr, CString, c_char};
use std::sync::Mutex;

use serde::{Serialize, Serializer};

use crate::call_names::{self, Domain};
use crate::constants::*;

#[repr(C)]
#[derive(Clone, Copy, Serialize)]
pub struct Record {
    pub start: u64,
    pub end: u64,
    pub correlation: u32,
    /// The system's id of the thread that made the call. It also picks the per-thread buffer.
    pub thread: u32,
    #[serde(flatten)]
    pub activity: Activity,
}

#[repr(C)]
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Activity {
    Kernel(Kernel),
    Memcpy(Memcpy),
    PeerCopy(PeerCopy),
    Memset(Memset),
    /// A whole graph launch, in place of its nodes.
    Graph(Place),
    Sync(Wait),
    Memory(Memory),
    Runtime(Call),
    Driver(Call),
}

/// Where work ran. The graph ids are zero outside a graph.
#[repr(C)]
#[derive(Clone, Copy, Default, Serialize)]
pub struct Place {
    pub device: u32,
    pub context: u32,
    pub stream: u32,
    pub graph: u32,
    pub graph_node: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Serialize)]
pub struct Kernel {
    #[serde(flatten)]
    pub place: Place,
    pub name: Name,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub registers: u16,
    pub static_shared: u32,
    pub dynamic_shared: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Default, Serialize)]
pub struct Memcpy {
    #[serde(flatten)]
    pub place: Place,
    pub bytes: u64,
    pub copy_kind: CUpti_ActivityMemcpyKind,
    pub src_kind: CUpti_ActivityMemoryKind,
    pub dst_kind: CUpti_ActivityMemoryKind,
    pub asynchronous: bool,
}

#[repr(C)]
#[derive(Clone, Copy, Default, Serialize)]
pub struct PeerCopy {
    #[serde(flatten)]
    pub copy: Memcpy,
    pub src_device: u32,
    pub src_context: u32,
    pub dst_device: u32,
    pub dst_context: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Default, Serialize)]
pub struct Memset {
    #[serde(flatten)]
    pub place: Place,
    pub bytes: u64,
    pub value: u32,
    pub memory_kind: CUpti_ActivityMemoryKind,
    pub asynchronous: bool,
}

/// `stream` and `event` are `CUPTI_SYNCHRONIZATION_INVALID_VALUE` where they do not apply.
#[repr(C)]
#[derive(Clone, Copy, Default, Serialize)]
pub struct Wait {
    pub sync_type: CUpti_ActivitySynchronizationType,
    pub context: u32,
    pub stream: u32,
    pub event: u32,
}

/// An allocation or a free. Its record has only one time, the start.
#[repr(C)]
#[derive(Clone, Copy, Default, Serialize)]
pub struct Memory {
    pub operation: CUpti_ActivityMemoryOperationType,
    pub memory_kind: CUpti_ActivityMemoryKind,
    pub address: u64,
    pub bytes: u64,
    pub device: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Default, Serialize)]
pub struct Call {
    pub cbid: u32,
    pub result: u32,
}

impl Activity {
    /// A successful runtime or driver call, by a name such as `cudaLaunchKernel`,
    /// `cudaLaunchKernel_v7000` or `cuMemAlloc_v2`.
    pub fn call(name: &str) -> Option<Self> {
        let (domain, cbid) = call_names::find(name)?;
        let call = Call { cbid, result: 0 };
        Some(match domain {
            Domain::Driver => Self::Driver(call),
            Domain::Runtime => Self::Runtime(call),
        })
    }

    pub(crate) fn kind(&self) -> CUpti_ActivityKind {
        match self {
            Self::Kernel(_) => CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
            Self::Memcpy(_) => CUPTI_ACTIVITY_KIND_MEMCPY,
            Self::PeerCopy(_) => CUPTI_ACTIVITY_KIND_MEMCPY2,
            Self::Memset(_) => CUPTI_ACTIVITY_KIND_MEMSET,
            Self::Graph(_) => CUPTI_ACTIVITY_KIND_GRAPH_TRACE,
            Self::Sync(_) => CUPTI_ACTIVITY_KIND_SYNCHRONIZATION,
            Self::Memory(_) => CUPTI_ACTIVITY_KIND_MEMORY2,
            Self::Runtime(_) => CUPTI_ACTIVITY_KIND_RUNTIME,
            Self::Driver(_) => CUPTI_ACTIVITY_KIND_DRIVER,
        }
    }

    pub(crate) fn as_call(&self) -> Option<(Domain, u32)> {
        match self {
            Self::Runtime(call) => Some((Domain::Runtime, call.cbid)),
            Self::Driver(call) => Some((Domain::Driver, call.cbid)),
            _ => None,
        }
    }

    /// Only work on a device has a place.
    pub(crate) fn place_mut(&mut self) -> Option<&mut Place> {
        match self {
            Self::Kernel(Kernel { place, .. })
            | Self::Memcpy(Memcpy { place, .. })
            | Self::PeerCopy(PeerCopy { copy: Memcpy { place, .. }, .. })
            | Self::Memset(Memset { place, .. })
            | Self::Graph(place) => Some(place),
            Self::Sync(_) | Self::Memory(_) | Self::Runtime(_) | Self::Driver(_) => None,
        }
    }
}

/// A C string that lives as long as the process. Equal names share one address.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Name(*const c_char);

// SAFETY: the text is never changed or freed.
unsafe impl Send for Name {}
// SAFETY: as above.
unsafe impl Sync for Name {}

impl Name {
    /// Takes `text` up to its first NUL. It takes a lock: keep the result where speed matters.
    pub fn new(text: impl AsRef<[u8]>) -> Self {
        static NAMES: Mutex<BTreeSet<&CStr>> = Mutex::new(BTreeSet::new());
        let terminated = [text.as_ref(), &[0]].concat();
        let text = CStr::from_bytes_until_nul(&terminated).expect("a NUL was added");
        let mut names = NAMES.lock().unwrap();
        let kept =
            names.get(text).copied().unwrap_or_else(|| Box::leak(CString::from(text).into()));
        names.insert(kept);
        Self(kept.as_ptr())
    }

    pub fn as_c_str(self) -> &'static CStr {
        // SAFETY: `new` leaked a C string at this address.
        unsafe { CStr::from_ptr(self.0) }
    }

    pub(crate) fn as_ptr(self) -> *const c_char {
        self.0
    }
}

impl Serialize for Name {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.as_c_str().to_string_lossy())
    }
}
