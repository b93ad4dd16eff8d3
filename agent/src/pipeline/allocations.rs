//! Device allocations and frees. Their records name no thread, so each waits for its call.

use cupti_sys::bindings::*;
use rustc_hash::FxHashMap;
use trace_model::{Dictionary, Events, MemoryEvent, MemoryEventKind};

/// How long a record waits, by the times of the calls that come instead.
const PATIENCE_NS: u64 = 1_000_000_000;
const MAX_WAITING: usize = 1 << 14;

struct Waiting {
    time: u64,
    correlation: u32,
    device: u32,
    address: u64,
    increase_bytes: i64,
}

#[derive(Default)]
pub struct Allocations {
    waiting: Vec<Waiting>,
    /// By device: the bytes allocated now, and the most so far.
    totals: FxHashMap<u32, (u64, u64)>,
}

impl Allocations {
    /// Returns whether the record is of memory on a device that the job asked for.
    pub fn push(&mut self, record: &CUpti_ActivityMemory3, time: u64) -> bool {
        let kinds = [CUPTI_ACTIVITY_MEMORY_KIND_DEVICE, CUPTI_ACTIVITY_MEMORY_KIND_MANAGED];
        let sign = match record.memoryOperationType {
            _ if !kinds.contains(&record.memoryKind) => return false,
            CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION => 1,
            CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE => -1,
            _ => return false,
        };
        self.waiting.push(Waiting {
            time,
            correlation: record.correlationId,
            device: record.deviceId,
            address: record.address,
            increase_bytes: sign * i64::try_from(record.bytes).unwrap_or(i64::MAX),
        });
        true
    }

    /// Adds to `batch` those whose call is in it, and on thread 0 those that are overdue at `now`.
    pub fn place(&mut self, now: u64, dictionary: &mut Dictionary, batch: &mut Events) {
        if self.waiting.is_empty() {
            return;
        }
        let mut threads: FxHashMap<_, _> =
            self.waiting.iter().map(|it| (it.correlation, 0)).collect();
        for call in &batch.calls {
            threads.entry(call.correlation).and_modify(|thread| *thread = call.thread);
        }
        self.waiting.sort_by_key(|waiting| waiting.time);
        // All before the last that is ready go too, so that the totals are in order.
        let is_ready = |it: &Waiting| threads[&it.correlation] != 0 || it.time + PATIENCE_NS < now;
        let ready = self.waiting.iter().rposition(is_ready).map_or(0, |last| last + 1);
        let ready = ready.max(self.waiting.len().saturating_sub(MAX_WAITING));
        for Waiting { time, correlation, device, address, increase_bytes } in
            self.waiting.drain(..ready)
        {
            let (current, peak) = self.totals.entry(device).or_default();
            *current = current.saturating_add_signed(increase_bytes);
            *peak = *peak.max(current);
            batch.memory.push(MemoryEvent {
                time,
                thread: threads[&correlation],
                kind: if increase_bytes < 0 {
                    MemoryEventKind::Free
                } else {
                    MemoryEventKind::Allocate
                },
                address,
                increase_bytes,
                place: dictionary.name(&format!("GPU:{device}")),
                current_allocated: *current,
                current_reserved: *current,
                peak_allocated: *peak,
                peak_reserved: *peak,
            });
        }
    }
}
