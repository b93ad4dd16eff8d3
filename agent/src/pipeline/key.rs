//! Tells quickly whether a record's work has been seen before.

use std::hash::{Hash, Hasher};

use cupti_sys::bindings::*;
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

/// A map that finds most keys with one multiplication and one comparison.
pub struct Cache<T> {
    entries: IndexMap<Key, T, FxBuildHasher>,
    /// By [`Key::slot`], the row of the last key that was asked for there.
    likely_rows: Box<[u16; SLOTS]>,
}

const SLOTS: usize = 1 << 14;

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Cache { entries: IndexMap::default(), likely_rows: Box::new([0; SLOTS]) }
    }
}

impl<T: Copy> Cache<T> {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline(always)]
    pub fn get(&mut self, key: Key) -> Option<T> {
        match self.entries.get_index(self.likely_rows[key.slot()].into()) {
            Some((likely, value)) if *likely == key => Some(*value),
            _ => self.search(key),
        }
    }

    #[cold]
    #[inline(never)]
    fn search(&mut self, key: Key) -> Option<T> {
        let (row, _, value) = self.entries.get_full(&key)?;
        self.likely_rows[key.slot()] = row as u16;
        Some(*value)
    }

    pub fn insert(&mut self, key: Key, value: T) {
        self.entries.insert(key, value);
    }
}

const WORDS: usize = 9;
/// A record's kind and all its fields that go into its `Work`, with a kernel's name as its address.
#[derive(Clone, Copy, Eq)]
pub struct Key([u64; WORDS]);

impl PartialEq for Key {
    /// With no branch and no call, which comparing arrays would be.
    #[inline]
    fn eq(&self, other: &Key) -> bool {
        self.0.iter().zip(&other.0).fold(0, |differ, (a, b)| differ | a ^ b) == 0
    }
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.hash(hasher);
    }
}

#[inline]
fn pair(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

/// The words that all device records have, then the record's own.
macro_rules! key {
    ($record:expr, $($own:expr),*) => {
        Key::new([
            pair($record.deviceId, $record.contextId),
            pair($record.streamId, $record.graphId),
            $($own),*
        ])
    };
}

macro_rules! copy_key {
    ($copy:expr $(, $peers:expr)*) => {{
        let kinds = u32::from_ne_bytes([$copy.copyKind, $copy.srcKind, $copy.dstKind, 0]);
        key!($copy, pair($copy.kind, kinds), $copy.graphNodeId, $copy.bytes $(, $peers)*)
    }};
}

impl Key {
    #[inline(always)]
    fn slot(&self) -> usize {
        let mixed =
            self.0.iter().fold(0, |mixed: u64, word| mixed.rotate_left(7).wrapping_add(*word));
        ((mixed ^ mixed >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SLOTS.ilog2()))
            as usize
    }

    #[inline]
    fn new<const N: usize>(words: [u64; N]) -> Key {
        Key(std::array::from_fn(|index| words.get(index).copied().unwrap_or(0)))
    }

    #[inline]
    pub fn of_kernel(kernel: &CUpti_ActivityKernel8) -> Key {
        let signed = |low: i32, high: i32| pair(low.cast_unsigned(), high.cast_unsigned());
        // The kind is below 2^16, and a block has at most 1,024 threads.
        let kind = kernel.kind | u32::from(kernel.registersPerThread) << 16;
        let block = kernel.blockX | kernel.blockY << 11 | kernel.blockZ << 22;
        key!(
            kernel,
            pair(kind, kernel.localMemoryPerThread),
            kernel.graphNodeId,
            kernel.name.addr() as u64,
            signed(kernel.gridX, kernel.gridY),
            signed(kernel.gridZ, block),
            signed(kernel.staticSharedMemory, kernel.dynamicSharedMemory),
            kernel.localMemoryTotal_v2
        )
    }

    #[inline]
    pub fn of_copy(copy: &CUpti_ActivityMemcpy5) -> Key {
        copy_key!(copy)
    }

    pub fn of_peer_copy(copy: &CUpti_ActivityMemcpyPtoP4) -> Key {
        copy_key!(
            copy,
            pair(copy.srcDeviceId, copy.srcContextId),
            pair(copy.dstDeviceId, copy.dstContextId)
        )
    }

    #[inline]
    pub fn of_memset(set: &CUpti_ActivityMemset4) -> Key {
        key!(
            set,
            pair(set.kind, set.memoryKind.into()),
            set.graphNodeId,
            set.bytes,
            set.value.into()
        )
    }

    pub fn of_graph(graph: &CUpti_ActivityGraphTrace) -> Key {
        key!(graph, graph.kind.into())
    }

    pub fn of_wait(wait: &CUpti_ActivitySynchronization, device: u32) -> Key {
        Key::new([pair(device, wait.contextId), wait.streamId.into(), pair(wait.kind, wait.type_)])
    }
}
