//! Turns CUPTI's records into events.

use cupti_sys::bindings::*;
use cupti_sys::{KernelRecord, Record, Records};
use rustc_hash::FxHashMap;
use trace_model::{
    Api, ApiDomain, ApiId, Call, CopyKind, Detail, DeviceEvent, Dictionary, Events, Kernel, Memcpy,
    MemoryKind, Memset, NameId, Peers, UNFINISHED, WaitKind, Work, WorkId,
};

use super::allocations::Allocations;
use super::key::{Cache, Key};
use crate::capture::{ListedCall, PING};
use crate::clock::Steps;

const MAX_KNOWN_WORKS: usize = 1 << 15;
const MAX_EARLY_WAITS: usize = 1 << 12;

/// What was not turned into an event.
#[derive(Default)]
pub struct Tally {
    pub filtered: u64,
    pub no_timestamp: u64,
    pub unreadable_bytes: u64,
    pub has_untimed_graph: bool,
    pub has_ping: bool,
}

pub struct Decoder {
    listed: Vec<ListedCall>,
    /// By domain and callback id. `None` for a call that is not listed.
    apis: [Vec<Option<ApiId>>; 2],
    works: Cache<Known>,
    kernel_names: Vec<KernelName>,
    name_rows: FxHashMap<(usize, NameId), u32>,
    device_of_context: FxHashMap<u32, u32>,
    /// A wait's record lacks the device, so it stays here until its context has done some work.
    early_waits: Vec<CUpti_ActivitySynchronization>,
    buffers: u64,
    /// The threads that have made calls, with repeats, and the last of them.
    threads: Vec<u32>,
    last_thread: u32,
    /// When the buffer at hand was taken from CUPTI, if that was by force.
    forced_at: Option<u64>,
    pub allocations: Allocations,
    pub steps: Steps,
    /// Whether the wall clock has been set, so that no timestamp can be taken as it is.
    has_steps: bool,
    pub tally: Tally,
}

#[derive(Clone, Copy)]
struct Known {
    work: WorkId,
    /// For a kernel, its row in `kernel_names`.
    name_row: u32,
}

/// What an address of CUPTI's holds. It could be reused, so it is checked once in each buffer.
struct KernelName {
    name: NameId,
    checked_in: u64,
}

/// Builds a [`Work`] from the fields that all device records share.
macro_rules! work {
    ($record:expr, $name:expr, $detail:expr, $graph_node:expr) => {
        Work {
            name: $name,
            device: $record.deviceId,
            context: $record.contextId,
            stream: $record.streamId,
            graph: $record.graphId,
            graph_node: $graph_node,
            detail: $detail,
            args: None,
        }
    };
}

macro_rules! copy {
    ($record:expr, $peers:expr) => {
        Detail::Memcpy(Memcpy {
            bytes: $record.bytes,
            kind: CopyKind::from_cupti($record.copyKind.into()),
            source: MemoryKind::from_cupti($record.srcKind.into()),
            destination: MemoryKind::from_cupti($record.dstKind.into()),
            peers: $peers,
        })
    };
}

impl Decoder {
    pub fn new(listed: &[ListedCall], dictionary: &mut Dictionary) -> Decoder {
        let mut decoder = Decoder {
            listed: listed.to_vec(),
            apis: Default::default(),
            works: Cache::default(),
            kernel_names: Vec::new(),
            name_rows: FxHashMap::default(),
            device_of_context: FxHashMap::default(),
            early_waits: Vec::new(),
            buffers: 0,
            threads: Vec::new(),
            last_thread: 0,
            forced_at: None,
            allocations: Allocations::default(),
            steps: Steps::new(),
            has_steps: false,
            tally: Tally::default(),
        };
        decoder.move_to(dictionary);
        decoder
    }

    /// Forgets the ids of the dictionary before.
    pub fn move_to(&mut self, dictionary: &mut Dictionary) {
        self.forget_works();
        for &ListedCall { domain, id, name } in &self.listed {
            let apis = &mut self.apis[domain as usize];
            apis.resize(apis.len().max(id as usize + 1), None);
            let name = dictionary.name(name);
            apis[id as usize] =
                Some(dictionary.api(Api { name, domain, callback_id: id, args: None }));
        }
    }

    pub fn decode(
        &mut self,
        mut records: Records,
        forced_at: Option<u64>,
        dictionary: &mut Dictionary,
        out: &mut Events,
    ) {
        self.forced_at = forced_at;
        self.steps.check();
        self.has_steps = self.steps.are_any();
        self.buffers += 1;
        let contexts = self.device_of_context.len();
        for record in records.by_ref() {
            macro_rules! other_work {
                ($record:expr, $key:expr, $detail:expr, $graph_node:expr) => {{
                    let work = self.other_work($key, dictionary, |dictionary| {
                        let detail = $detail;
                        work!($record, name(&detail, dictionary), detail, $graph_node)
                    });
                    self.push($record.start, $record.end, $record.correlationId, work, 0, out);
                }};
            }
            match record {
                Record::Call(call) => self.call(call, out),
                Record::Kernel(kernel) => {
                    let work = self.kernel(kernel, dictionary);
                    if kernel.end == 0 && kernel.graphId != 0 && forced_at.is_none() {
                        self.tally.has_untimed_graph = true;
                    }
                    self.push(kernel.start, kernel.end, kernel.correlationId, work, 0, out);
                }
                Record::Memcpy(copy) => {
                    other_work!(copy, Key::of_copy(copy), copy!(copy, None), copy.graphNodeId)
                }
                Record::PeerCopy(copy) => {
                    let peers = Peers {
                        source_device: copy.srcDeviceId,
                        source_context: copy.srcContextId,
                        destination_device: copy.dstDeviceId,
                        destination_context: copy.dstContextId,
                    };
                    other_work!(
                        copy,
                        Key::of_peer_copy(copy),
                        copy!(copy, Some(peers)),
                        copy.graphNodeId
                    );
                }
                Record::Memset(set) => {
                    let memory = MemoryKind::from_cupti(set.memoryKind.into());
                    let memset = Memset { bytes: set.bytes, memory, value: set.value };
                    other_work!(set, Key::of_memset(set), Detail::Memset(memset), set.graphNodeId);
                }
                Record::Graph(graph) => other_work!(graph, Key::of_graph(graph), Detail::Graph, 0),
                Record::Wait(wait) => self.wait(wait, dictionary, out),
                Record::Memory(memory) => self.allocation(memory),
                Record::Other(_) => self.tally.filtered += 1,
            }
        }
        self.tally.unreadable_bytes += records.unreadable_bytes() as u64;
        if self.device_of_context.len() > contexts {
            for wait in std::mem::take(&mut self.early_waits) {
                self.wait(&wait, dictionary, out);
            }
        }
    }

    /// Those that have made calls since this was last asked.
    pub fn take_threads(&mut self) -> impl Iterator<Item = u64> {
        self.last_thread = 0;
        self.threads.drain(..).map(u64::from)
    }

    /// A wait on a context that never did any work says no more than its call does.
    pub fn finish(&mut self) {
        self.tally.filtered += self.early_waits.drain(..).len() as u64;
    }

    #[inline]
    fn call(&mut self, call: &CUpti_ActivityAPI, out: &mut Events) {
        let domain = match call.kind {
            CUPTI_ACTIVITY_KIND_RUNTIME => ApiDomain::Runtime,
            _ => ApiDomain::Driver,
        };
        let Some(&Some(api)) = self.apis[domain as usize].get(call.cbid as usize) else {
            self.tally.filtered += 1;
            self.tally.has_ping |= (domain, call.cbid) == (PING.domain, PING.id);
            return;
        };
        if call.threadId != self.last_thread {
            self.last_thread = call.threadId;
            self.threads.push(call.threadId);
        }
        if let Some((start, end)) = self.times(call.start, call.end) {
            let (thread, correlation) = (call.threadId.into(), call.correlationId);
            out.calls.push(Call { start, end, thread, correlation, api });
        }
    }

    #[cold]
    fn allocation(&mut self, record: &CUpti_ActivityMemory3) {
        if let Some((time, _)) = self.times(record.timestamp, record.timestamp) {
            self.tally.filtered += u64::from(!self.allocations.push(record, time));
        }
    }

    #[inline]
    fn kernel(&mut self, record: KernelRecord, dictionary: &mut Dictionary) -> WorkId {
        if let Some(Known { work, name_row }) = self.works.get(Key::of_kernel(&record)) {
            let KernelName { name, checked_in } = &mut self.kernel_names[name_row as usize];
            if *checked_in == self.buffers
                || dictionary[*name].as_bytes() == record.name().to_bytes()
            {
                *checked_in = self.buffers;
                return work;
            }
        }
        self.new_kernel(record, dictionary)
    }

    #[cold]
    fn new_kernel(&mut self, record: KernelRecord, dictionary: &mut Dictionary) -> WorkId {
        let name = dictionary.name(&record.name().to_string_lossy());
        let shape = Kernel {
            grid: [record.gridX, record.gridY, record.gridZ].map(i32::cast_unsigned),
            block: [record.blockX, record.blockY, record.blockZ].map(i32::cast_unsigned),
            static_shared_memory: record.staticSharedMemory.cast_unsigned(),
            dynamic_shared_memory: record.dynamicSharedMemory.cast_unsigned(),
            registers_per_thread: record.registersPerThread.into(),
            local_memory_per_thread: record.localMemoryPerThread,
            local_memory_total: record.localMemoryTotal_v2,
            ..Kernel::default()
        };
        let work = work!(record, name, Detail::Kernel(shape), record.graphNodeId);
        self.make_room();
        let name_row = *self.name_rows.entry((record.name.addr(), name)).or_insert_with(|| {
            self.kernel_names.push(KernelName { name, checked_in: self.buffers });
            self.kernel_names.len() as u32 - 1
        });
        self.learn(Key::of_kernel(&record), work, name_row, dictionary)
    }

    #[inline]
    fn other_work(
        &mut self,
        key: Key,
        dictionary: &mut Dictionary,
        new: impl FnOnce(&mut Dictionary) -> Work,
    ) -> WorkId {
        match self.works.get(key) {
            Some(known) => known.work,
            None => {
                self.make_room();
                self.learn(key, new(dictionary), 0, dictionary)
            }
        }
    }

    #[cold]
    fn learn(
        &mut self,
        key: Key,
        work: Work,
        name_row: u32,
        dictionary: &mut Dictionary,
    ) -> WorkId {
        self.device_of_context.insert(work.context, work.device);
        let work = dictionary.work(work);
        self.works.insert(key, Known { work, name_row });
        work
    }

    fn make_room(&mut self) {
        if self.works.len().max(self.kernel_names.len()) >= MAX_KNOWN_WORKS {
            self.forget_works();
        }
    }

    fn forget_works(&mut self) {
        self.works = Cache::default();
        self.kernel_names.clear();
        self.name_rows.clear();
    }

    fn wait(
        &mut self,
        wait: &CUpti_ActivitySynchronization,
        dictionary: &mut Dictionary,
        out: &mut Events,
    ) {
        let context = wait.contextId;
        let Some(&device) = self.device_of_context.get(&context) else {
            if self.early_waits.len() == MAX_EARLY_WAITS {
                self.finish();
            }
            return self.early_waits.push(*wait);
        };
        let work = self.other_work(Key::of_wait(wait, device), dictionary, |dictionary| {
            let detail = Detail::Wait(WaitKind::from_cupti(wait.type_));
            // CUPTI's mark for a field that does not apply is also `Work::NO_STREAM`.
            let (name, stream) = (name(&detail, dictionary), wait.streamId);
            Work { name, device, context, stream, graph: 0, graph_node: 0, detail, args: None }
        });
        let event = Some(wait.cudaEventId).filter(|&id| id != CUPTI_SYNCHRONIZATION_INVALID_VALUE);
        self.push(wait.start, wait.end, wait.correlationId, work, event.unwrap_or(0), out);
    }

    #[inline]
    fn push(&mut self, start: u64, end: u64, id: u32, work: WorkId, event: u32, out: &mut Events) {
        if let Some((start, end)) = self.times(start, end) {
            let correlation = Some(id);
            out.device.push(DeviceEvent { start, end, correlation, work, cuda_event: event });
        }
    }

    #[inline]
    fn times(&mut self, start: u64, end: u64) -> Option<(u64, u64)> {
        if start.wrapping_sub(1) < end && !self.has_steps {
            return Some((start, end));
        }
        self.odd_times(start, end)
    }

    #[cold]
    fn odd_times(&mut self, start: u64, end: u64) -> Option<(u64, u64)> {
        let place = |stamp, limit| match stamp {
            0 => None,
            _ if self.has_steps => self.steps.place(stamp, limit),
            _ => (stamp <= limit).then_some(stamp),
        };
        let times = match (start, end) {
            // Work that is running or queued has no times at all.
            (0, 0) => self.forced_at.zip(Some(UNFINISHED)),
            (_, 0) => place(start, u64::MAX).zip(Some(UNFINISHED)),
            _ => place(end, u64::MAX).and_then(|end| place(start, end).zip(Some(end))),
        };
        self.tally.no_timestamp += u64::from(times.is_none());
        times
    }
}

/// Of work other than kernels.
fn name(detail: &Detail, dictionary: &mut Dictionary) -> NameId {
    match detail {
        Detail::Memcpy(copy) => dictionary.name(&copy.name()),
        Detail::Memset(set) => dictionary.name(&set.name()),
        Detail::Wait(kind) => dictionary.name(kind.label()),
        Detail::Graph | Detail::Kernel(_) => dictionary.name("CUDA graph"),
    }
}
