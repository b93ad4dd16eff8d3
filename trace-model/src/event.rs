//! The five kinds of event, one table each. What repeats between events is in the dictionary.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{ApiId, MemoryEventKind, NameId, SpanKind, WorkId};

/// The end time of a span that is still open, or of device work that was not seen to end.
pub const UNFINISHED: u64 = u64::MAX;

/// A stretch of time on a host thread.
///
/// An open span ends at [`UNFINISHED`]; the same span with its real end replaces it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Span {
    pub start: u64,
    pub end: u64,
    pub thread: u64,
    pub name: NameId,
    /// The text of a JSON object.
    pub fields: Option<NameId>,
    pub kind: SpanKind,
}

impl Span {
    /// The notice that stood for this span while it was open.
    pub fn opened(self) -> Span {
        Span { end: UNFINISHED, ..self }
    }
}

/// One call of the CUDA runtime or driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    pub start: u64,
    pub end: u64,
    pub thread: u64,
    pub correlation: u32,
    pub api: ApiId,
}

/// The function that a [`Call`] called. With args, one function can have many of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Api {
    pub name: NameId,
    pub domain: ApiDomain,
    pub callback_id: u32,
    /// What another tool noted about the call, as the text of a JSON object.
    #[serde(skip)]
    pub args: Option<NameId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum ApiDomain {
    Runtime,
    Driver,
}

/// How many device events a call can leave to run after it has returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Enqueues {
    Nothing,
    One,
    /// A graph, or a copy, which the driver may do in pieces.
    Many,
}

impl Enqueues {
    /// Judges by the function's name, which works for CUDA and HIP alike.
    pub fn of(function: &str) -> Enqueues {
        let has = |part| function.contains(part);
        if has("GraphLaunch") || has("MultiDevice") {
            Enqueues::Many
        } else if has("Graph") || has("HostFunc") {
            Enqueues::Nothing
        } else if has("Memcpy") {
            Enqueues::Many
        } else if has("Launch") || has("Memset") {
            Enqueues::One
        } else {
            Enqueues::Nothing
        }
    }
}

/// A kernel, copy, memset, whole graph or wait on a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DeviceEvent {
    pub start: u64,
    /// [`UNFINISHED`] if unknown. Equal to `start` for finished work of no measurable length.
    pub end: u64,
    /// The id of the call that asked for it.
    pub correlation: Option<u32>,
    pub work: WorkId,
    /// The CUDA event that a wait is for, else 0. Ids rarely repeat, so this is not in the work.
    pub cuda_event: u32,
}

impl DeviceEvent {
    /// `None` for unfinished work.
    pub fn duration(&self) -> Option<u64> {
        (self.end != UNFINISHED).then(|| self.end.saturating_sub(self.start))
    }
}

/// An allocation or a free, with the allocator's state after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MemoryEvent {
    pub time: u64,
    pub thread: u64,
    pub kind: MemoryEventKind,
    pub address: u64,
    /// Negative for frees.
    pub increase_bytes: i64,
    /// Such as `GPU:0` or `CPU`.
    pub place: NameId,
    pub current_allocated: u64,
    pub current_reserved: u64,
    pub peak_allocated: u64,
    pub peak_reserved: u64,
}

/// What a framework knows about the operator that was running at `time`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Supplement {
    /// The system's id of the operator's thread.
    pub thread: u64,
    /// In nanoseconds since 1970.
    pub time: u64,
    /// Such as `matmul`.
    pub op_type: String,
    /// The framework's own number for this use of the operator.
    pub op_id: u64,
    /// For each input, the shape of each of its tensors.
    pub input_shapes: BTreeMap<String, Vec<Vec<i64>>>,
    /// For each input, the element type of each of its tensors.
    pub dtypes: BTreeMap<String, Vec<String>>,
    /// Where the program called it from.
    pub callstack: String,
    /// Its settings, by name.
    pub attributes: BTreeMap<String, String>,
}

/// Some events of one process, in no promised order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Events {
    pub spans: Vec<Span>,
    pub calls: Vec<Call>,
    pub device: Vec<DeviceEvent>,
    pub memory: Vec<MemoryEvent>,
    pub supplements: Vec<Supplement>,
}

impl Events {
    pub fn len(&self) -> usize {
        self.spans.len()
            + self.calls.len()
            + self.device.len()
            + self.memory.len()
            + self.supplements.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Empties the tables, and keeps their memory.
    pub fn clear(&mut self) {
        self.spans.clear();
        self.calls.clear();
        self.device.clear();
        self.memory.clear();
        self.supplements.clear();
    }

    /// Moves all of `other` in.
    pub fn append(&mut self, mut other: Events) {
        self.spans.append(&mut other.spans);
        self.calls.append(&mut other.calls);
        self.device.append(&mut other.device);
        self.memory.append(&mut other.memory);
        self.supplements.append(&mut other.supplements);
    }

    /// Keeps the events whose start and end `keep` accepts.
    pub fn retain(&mut self, keep: impl Fn(u64, u64) -> bool) {
        self.spans.retain(|e| keep(e.start, e.end));
        self.calls.retain(|e| keep(e.start, e.end));
        self.device.retain(|e| keep(e.start, e.end));
        self.memory.retain(|e| keep(e.time, e.time));
        self.supplements.retain(|e| keep(e.time, e.time));
    }

    /// Moves every event in time. One that would end past the clock's last time is unfinished.
    pub fn shift(&mut self, nanoseconds: i128) {
        let shift = |time: &mut u64| {
            if *time != UNFINISHED {
                *time = (i128::from(*time) + nanoseconds).clamp(0, UNFINISHED.into()) as u64;
            }
        };
        self.spans.iter_mut().flat_map(|e| [&mut e.start, &mut e.end]).for_each(shift);
        self.calls.iter_mut().flat_map(|e| [&mut e.start, &mut e.end]).for_each(shift);
        self.device.iter_mut().flat_map(|e| [&mut e.start, &mut e.end]).for_each(shift);
        self.memory.iter_mut().map(|e| &mut e.time).for_each(shift);
        self.supplements.iter_mut().map(|e| &mut e.time).for_each(shift);
    }

    /// The earliest start and the latest end, which is [`UNFINISHED`] if any event is.
    pub fn time_range(&self) -> Option<(u64, u64)> {
        fn range<T>(rows: &[T], times: impl Fn(&T) -> (u64, u64)) -> (u64, u64) {
            rows.iter().map(times).fold((u64::MAX, 0), widen)
        }
        fn widen((first, last): (u64, u64), (start, end): (u64, u64)) -> (u64, u64) {
            (first.min(start), last.max(end))
        }
        let ranges = [
            range(&self.spans, |e| (e.start, e.end)),
            range(&self.calls, |e| (e.start, e.end)),
            range(&self.device, |e| (e.start, e.end)),
            range(&self.memory, |e| (e.time, e.time)),
            range(&self.supplements, |e| (e.time, e.time)),
        ];
        ranges.into_iter().reduce(widen).filter(|_| !self.is_empty())
    }
}
