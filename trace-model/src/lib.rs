//! What recording and analysis share: the events of a CUDA process, the trees built from them,
//! the tape that stores them and the Chrome trace that shows them.
//!
//! All times are integer nanoseconds, and all events of one [`Events`] come from one process.

#![forbid(unsafe_code)]

pub mod chrome;
pub mod conventions;
mod demangle;
mod dictionary;
pub mod distribution;
mod event;
mod gaps;
mod kinds;
mod occupancy;
mod process;
mod range_names;
pub mod steps;
pub mod tape;
mod totals;
mod trace;
pub mod tree;
mod work;

pub use demangle::demangle;
pub use dictionary::{ApiId, Dictionary, Follower, NameId, NewEntries, Renumbering, WorkId, slot};
pub use event::{
    Api, ApiDomain, Call, DeviceEvent, Enqueues, Events, MemoryEvent, Span, Supplement, UNFINISHED,
};
pub use gaps::{Gap, GapCause, Resumed};
pub use kinds::{MemoryEventKind, SpanKind};
pub use occupancy::Occupancy;
pub use process::{Communicator, Death, DeviceProperties, Losses, ProcessInfo, Producer};
pub use range_names::{RangeName, SEQUENCE_LIMIT, SEQUENCE_NUMBER};
pub use totals::Totals;
pub use trace::{GpuEvent, GpuWork, SpanNode, Trace};
pub use work::{CopyKind, Detail, Kernel, Memcpy, MemoryKind, Memset, Peers, WaitKind, Work};
