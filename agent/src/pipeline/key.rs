//! Tells quickly whether a record's work has been seen before.

use std::hash::{Hash, Hasher};

use cupti_sys::bindings::*;
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

/// A map that first tries the key that followed the last one the time before, as jobs repeat
/// themselves. That saves hashing, and reads the entries nearly in order.
pub struct Habits<T> {
    /// Each with the row of its follower.
    entries: IndexMap<Key, (T, u32), FxBuildHasher>,
    last: usize,
    expected: usize,
}

impl<T> Default for Habits<T> {
    fn default() -> Self {
        Habits { entries: IndexMap::default(), last: 0, expected: 0 }
    }
}

impl<T: Copy> Habits<T> {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline(always)]
    pub fn get(&mut self, key: &Key) -> Option<T> {
        let (row, (value, follower)) = match self.entries.get_index(self.expected) {
            Some((expected, entry)) if expected == key => (self.expected, *entry),
            _ => {
                let (row, _, &entry) = self.entries.get_full(key)?;
                self.entries[self.last].1 = row as u32;
                (row, entry)
            }
        };
        (self.last, self.expected) = (row, follower as usize);
        Some(value)
    }

    pub fn insert(&mut self, key: Key, value: T) {
        let follower = self.entries.len() as u32 + 1;
        self.last = self.entries.insert_full(key, (value, follower)).0;
    }
}

const WORDS: usize = 9;
/// The powers of an odd number with well-mixed bits.
const FACTORS: [u64; WORDS] = {
    let (mut factors, mut index) = ([0x9e37_79b9_7f4a_7c15_u64; WORDS], 1);
    while index < WORDS {
        factors[index] = factors[index - 1].wrapping_mul(factors[0]);
        index += 1;
    }
    factors
};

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
    /// The products do not wait for each other, as they would in a hasher.
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let products = self.0.iter().zip(&FACTORS).map(|(word, factor)| word.wrapping_mul(*factor));
        let sum = products.fold(0, u64::wrapping_add);
        hasher.write_u64(sum ^ sum >> 32);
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
