//! A made-up process: a host that runs what a test tells it to, and a GPU that works off its queues.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use trace_model::tree::Bounds;
use trace_model::*;

use super::played::Played;

pub const US: u64 = 1000;
pub const MS: u64 = 1000 * US;
pub const START_NS: u64 = 1_700_000_000_000 * MS;
/// How long a call takes that waits for nothing.
pub const CALL_NS: u64 = 5 * US;
pub const ALL_REDUCE: &str =
    "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<4096ul>)";

pub struct Script {
    pub info: ProcessInfo,
    pub dictionary: Dictionary,
    pub events: Events,
    /// The host's time.
    pub now: u64,
    /// Where the next events go.
    pub thread: u64,
    pub device: u32,
    pub stream: u32,
    busy_until: BTreeMap<(u32, u32), u64>,
}

impl Script {
    pub fn new() -> Script {
        Script {
            info: ProcessInfo {
                pid: 100,
                start_ns: START_NS,
                complete: true,
                ..Default::default()
            },
            dictionary: Dictionary::default(),
            events: Events::default(),
            now: START_NS,
            thread: 1,
            device: 0,
            stream: 7,
            busy_until: BTreeMap::new(),
        }
    }

    /// Steps that a profiler has marked, from number 0.
    pub fn of_steps(count: u64, mut step: impl FnMut(&mut Script, u64)) -> Script {
        Script::of_turns(count, |script, number| script.step(number, |it| step(it, number)))
    }

    /// A loop with no marks.
    pub fn of_turns(count: u64, mut turn: impl FnMut(&mut Script, u64)) -> Script {
        let mut script = Script::new();
        (0..count).for_each(|number| turn(&mut script, number));
        script
    }

    pub fn step(&mut self, number: u64, body: impl FnOnce(&mut Script)) {
        self.span(SpanKind::ProfileStep, &format!("ProfilerStep#{number}"), body);
    }

    pub fn range(&mut self, name: &str, body: impl FnOnce(&mut Script)) {
        self.span(SpanKind::UserDefined, name, body);
    }

    pub fn operator(&mut self, name: &str, body: impl FnOnce(&mut Script)) {
        self.span(SpanKind::Operator, name, body);
    }

    pub fn span(&mut self, kind: SpanKind, name: &str, body: impl FnOnce(&mut Script)) {
        let (start, thread, name) = (self.now, self.thread, self.dictionary.name(name));
        body(self);
        self.events.spans.push(Span { start, end: self.now, thread, name, fields: None, kind });
    }

    /// Gives them to the span that ended last.
    pub fn fields(&mut self, fields: serde_json::Value) {
        self.events.spans.last_mut().unwrap().fields =
            Some(self.dictionary.name(&fields.to_string()));
    }

    /// The current thread waits meanwhile.
    pub fn on_thread(&mut self, thread: u64, body: impl FnOnce(&mut Script)) {
        let own = std::mem::replace(&mut self.thread, thread);
        body(self);
        self.thread = own;
    }

    pub fn on_stream(&mut self, stream: u32, body: impl FnOnce(&mut Script)) {
        let own = std::mem::replace(&mut self.stream, stream);
        body(self);
        self.stream = own;
    }

    pub fn host(&mut self, length: u64) {
        self.now += length;
    }

    /// Returns its correlation id.
    pub fn call(&mut self, function: &str, length: u64) -> u32 {
        let name = self.dictionary.name(function);
        let api = Api { name, domain: ApiDomain::Runtime, callback_id: 0, args: None };
        let (api, correlation) = (self.dictionary.api(api), self.events.calls.len() as u32 + 1);
        let (start, end) = (self.now, self.now + length);
        self.events.calls.push(Call { start, end, thread: self.thread, correlation, api });
        self.now = end;
        correlation
    }

    /// When work that is queued now would start.
    pub fn stream_free(&self) -> u64 {
        self.busy_until.get(&(self.device, self.stream)).map_or(self.now, |&end| end.max(self.now))
    }

    /// Queues work for the call that was made last.
    pub fn work(&mut self, name: &str, detail: Detail, args: Option<&str>, length: u64) {
        let (device, stream, start) = (self.device, self.stream, self.stream_free());
        let (name, args) =
            (self.dictionary.name(name), args.map(|args| self.dictionary.name(args)));
        let work = Work { name, device, context: 1, stream, graph: 0, graph_node: 0, detail, args };
        let (work, end) = (self.dictionary.work(work), start + length);
        let correlation = self.events.calls.last().map(|call| call.correlation);
        self.events.device.push(DeviceEvent { start, end, correlation, work, cuda_event: 0 });
        self.busy_until.insert((device, stream), end);
    }

    pub fn kernel(&mut self, name: &str, length: u64) {
        self.kernels(name, 1, length);
    }

    pub fn kernels(&mut self, name: &str, count: u64, length: u64) {
        for _ in 0..count {
            self.call("cudaLaunchKernel", CALL_NS);
            self.work(name, Detail::Kernel(Kernel::default()), None, length);
        }
    }

    pub fn graph(&mut self, name: &str, count: u64, length: u64) {
        self.call("cudaGraphLaunch", CALL_NS);
        (0..count).for_each(|_| self.work(name, Detail::Kernel(Kernel::default()), None, length));
    }

    /// A copy with pageable memory holds its call until it is done.
    pub fn copy(&mut self, source: MemoryKind, destination: MemoryKind, bytes: u64, length: u64) {
        let kind = match (source, destination) {
            (MemoryKind::Device, MemoryKind::Device) => CopyKind::DeviceToDevice,
            (MemoryKind::Device, _) => CopyKind::DeviceToHost,
            _ => CopyKind::HostToDevice,
        };
        let copy = Memcpy { bytes, kind, source, destination, peers: None };
        self.call("cudaMemcpyAsync", CALL_NS);
        self.work(&copy.name(), Detail::Memcpy(copy), None, length);
        if [source, destination].contains(&MemoryKind::Pageable) {
            self.now = self.stream_free();
            self.events.calls.last_mut().unwrap().end = self.now;
        }
    }

    /// A call that returns `length` after all work has ended.
    pub fn wait(&mut self, function: &str, length: u64) {
        let done = self.busy_until.values().fold(self.now, |last, &end| last.max(end));
        self.call(function, done - self.now + length);
    }

    pub fn sync(&mut self) {
        self.wait("cudaDeviceSynchronize", CALL_NS);
    }

    /// As a clock would have it that is `ahead_ns` ahead, and gains so many parts in a million.
    pub fn shift_clock(&mut self, ahead_ns: i64, drift_ppm: u64) {
        let shift = |time: &mut u64| {
            *time =
                (*time + (*time - START_NS) * drift_ppm / 1_000_000).wrapping_add_signed(ahead_ns);
        };
        let Events { spans, calls, device, .. } = &mut self.events;
        spans.iter_mut().flat_map(|it| [&mut it.start, &mut it.end]).for_each(shift);
        calls.iter_mut().flat_map(|it| [&mut it.start, &mut it.end]).for_each(shift);
        device.iter_mut().flat_map(|it| [&mut it.start, &mut it.end]).for_each(shift);
        shift(&mut self.info.start_ns);
    }

    /// As a trace file is read.
    pub fn whole(&self) -> Played {
        self.sealed(&BTreeSet::new())
    }

    /// As a tape is read.
    pub fn in_windows(&self, count: u64) -> Played {
        let (first, last) = self.events.time_range().unwrap_or_default();
        let length = last.min(self.now.max(first)) - first;
        self.sealed(&(1..count).map(|index| first + length * index / count).collect())
    }

    pub fn sealed(&self, seals: &BTreeSet<u64>) -> Played {
        let (mut events, mut dictionary) = (self.events.clone(), Dictionary::default());
        Renumbering::default().apply(&mut events, &self.dictionary, &mut dictionary);
        Played::sealed(self.info.clone(), dictionary, &events, seals, Bounds::default())
    }
}

/// A seeded figure from 0 up to `limit`.
pub fn jitter(seed: u64, limit: u64) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(seed) % limit
}
