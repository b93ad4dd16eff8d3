//! The names that a thread has used lately. Its log refers to those by slot, which saves the
//! thread fresh memory, and the pipeline checking and interning them again.

pub const SLOTS: usize = 512;
/// A longer name is written out each time.
pub const MAX_NAME_BYTES: usize = 256;

pub struct Recent(Box<[Slot; SLOTS]>);

struct Slot {
    ends: [u64; 2],
    name: Vec<u8>,
}

/// Its first and last bytes, which are all of a name of up to 16.
#[inline(always)]
fn ends(name: &[u8]) -> [u64; 2] {
    if let Some((first, last)) = name.first_chunk().zip(name.last_chunk()) {
        [*first, *last].map(u64::from_le_bytes)
    } else if let Some((first, last)) = name.first_chunk().zip(name.last_chunk()) {
        [*first, *last].map(|half| u32::from_le_bytes(half).into())
    } else {
        [0, name.iter().fold(0, |bytes, &byte| bytes << 8 | u64::from(byte))]
    }
}

impl Recent {
    /// All slots begin with the empty name.
    pub fn new() -> Recent {
        Recent(Box::new([const { Slot { ends: [0; 2], name: Vec::new() } }; SLOTS]))
    }

    /// The name's slot, and whether it is there. A hasher and `memcmp` would add a fifth to a span.
    #[inline(always)]
    pub fn find(&self, name: &[u8]) -> (u32, bool) {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        let ends @ [first, last] = ends(name);
        let is_long = name.len() > size_of_val(&ends);
        let mix = |sum: u64, word: &[u8; 8]| sum.rotate_left(9) ^ u64::from_le_bytes(*word);
        let words = if is_long { name.as_chunks().0.iter().fold(0, mix) } else { first };
        let slot =
            (words ^ last.rotate_left(29)).wrapping_mul(GOLDEN_RATIO) >> (64 - SLOTS.ilog2());
        let known = &self.0[slot as usize];
        let is_alike =
            known.ends[0] == first && known.ends[1] == last && known.name.len() == name.len();
        (slot as u32, is_alike && (!is_long || known.name == name))
    }

    pub fn put(&mut self, slot: u32, name: &[u8]) {
        let known = &mut self.0[slot as usize];
        known.ends = ends(name);
        name.clone_into(&mut known.name);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_with_any_byte_changed_or_added_is_another() {
        for length in 1..40 {
            let name = vec![0; length];
            let mut recent = Recent::new();
            (0..SLOTS as u32).for_each(|slot| recent.put(slot, &name));
            assert!(recent.find(&name).1 && !recent.find(&name[1..]).1);
            for at in 0..length {
                let mut other = name.clone();
                other[at] = 1;
                assert!(!recent.find(&other).1, "byte {at} of {length}");
            }
        }
    }
}
