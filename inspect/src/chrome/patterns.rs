//! The text of earlier events with their figures cut out, and a guess at which one comes next.
//!
//! A program repeats itself, so the guess is mostly right. Checking it is a few comparisons of
//! memory, which is several times faster than parsing. A wrong guess costs only time.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::figures::{Figure, Figures};
use super::shape::Shape;
use super::value::Value;

/// Past this they are forgotten, for traces that never repeat themselves.
const MOST_BYTES: usize = 16 << 20;
/// How many of the latest events each guess goes by.
const HISTORIES: [u32; 3] = [16, 4, 2];
const GUESS_BITS: u32 = 15;

#[derive(Default)]
pub(super) struct Patterns {
    /// By the text without its figures.
    patterns: IndexMap<Box<[u8]>, Pattern, FxBuildHasher>,
    bytes: usize,
    /// For each of [`HISTORIES`], a hash of that many patterns.
    histories: [u64; HISTORIES.len()],
    /// By a history's hash: the pattern that followed it the last time.
    guesses: Vec<u32>,
    scratch: Vec<u8>,
}

struct Pattern {
    /// Each figure, after the length of the text since the one before.
    holes: Box<[(usize, Figure)]>,
    shape: Shape,
}

impl Patterns {
    /// The shape and the length of the event at the start of `text`, if it is one that was guessed.
    #[inline]
    pub fn recognise<'a>(
        &mut self,
        text: &'a [u8],
        figures: &mut Figures<'a>,
    ) -> Option<(&Shape, usize)> {
        let (index, length) = self.histories.iter().find_map(|&history| {
            let index = *self.guesses.get(slot(history))? as usize;
            let (fixed, pattern) = self.patterns.get_index(index)?;
            Some((index, pattern.fit(fixed, text, figures)?))
        })?;
        Some((self.follow(index), length))
    }

    /// The shape of `event`, which is the whole text of one. `make` is called if it is new.
    pub fn learn(
        &mut self,
        event: &[u8],
        figures: &Figures,
        make: impl FnOnce() -> Shape,
    ) -> &Shape {
        let mut holes = Vec::with_capacity(figures.0.len());
        let mut rest = event;
        self.scratch.clear();
        for &(figure, Value(value)) in &figures.0 {
            let (fixed, tail) = rest.split_at(value.as_ptr().addr() - rest.as_ptr().addr());
            self.scratch.extend_from_slice(fixed);
            holes.push((fixed.len(), figure));
            rest = &tail[value.len()..];
        }
        self.scratch.extend_from_slice(rest);

        let index = self.patterns.get_index_of(&self.scratch[..]).unwrap_or_else(|| {
            if self.bytes > MOST_BYTES {
                self.patterns.clear();
                self.bytes = 0;
            }
            self.bytes += event.len() + 2 * size_of::<Pattern>();
            let pattern = Pattern { holes: holes.into(), shape: make() };
            self.patterns.insert_full(self.scratch[..].into(), pattern).0
        });
        self.guesses.resize(1 << GUESS_BITS, u32::MAX);
        self.follow(index)
    }

    #[inline]
    fn follow(&mut self, index: usize) -> &Shape {
        for (history, events) in self.histories.iter_mut().zip(HISTORIES) {
            self.guesses[slot(*history)] = index as u32;
            // Older events are shifted out.
            *history = (*history << (u64::BITS / events)) ^ scramble(index as u64 + 1);
        }
        &self.patterns[index].shape
    }
}

#[inline]
fn scramble(number: u64) -> u64 {
    number.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

#[inline]
fn slot(history: u64) -> usize {
    (scramble(history ^ history >> 32) >> (u64::BITS - GUESS_BITS)) as usize
}

impl Pattern {
    /// The length of the event at the start of `text`, if it is `fixed` with numbers in the holes.
    #[inline]
    fn fit<'a>(
        &self,
        mut fixed: &[u8],
        text: &'a [u8],
        figures: &mut Figures<'a>,
    ) -> Option<usize> {
        figures.0.clear();
        let mut rest = text;
        for &(length, figure) in &self.holes {
            let (before, value);
            (before, fixed) = fixed.split_at(length);
            rest = rest.strip_prefix(before)?;
            (value, rest) = rest.split_at(plain_number(rest)?);
            figures.0.push((figure, Value(value)));
        }
        Some(text.len() - rest.strip_prefix(fixed)?.len())
    }
}

/// The length of the JSON number at the start of `text`, up to any exponent. It may be in quotes.
#[inline]
fn plain_number(text: &[u8]) -> Option<usize> {
    let is_at = |position: usize, byte| text.get(position) == Some(&byte);
    let past_digits = |from: usize| {
        let length = leading_digits(text.get(from..)?)?;
        (length > 0).then_some(from + length)
    };
    let quotes = usize::from(is_at(0, b'"'));
    let first = quotes + usize::from(is_at(quotes, b'-'));
    let mut end = if is_at(first, b'0') { first + 1 } else { past_digits(first)? };
    if is_at(end, b'.') {
        end = past_digits(end + 1)?;
    }
    (quotes == 0 || is_at(end, b'"')).then_some(end + quotes)
}

/// Looks at eight bytes at a time. Near the end of the text it gives up, and leaves it to the parser.
#[inline]
fn leading_digits(text: &[u8]) -> Option<usize> {
    const EACH: u64 = u64::MAX / 0xff;
    text.as_chunks::<8>().0.iter().enumerate().find_map(|(index, &word)| {
        let values = u64::from_le_bytes(word) ^ (EACH * u64::from(b'0'));
        // A byte's top bit is set if it is above 9. A carry spoils only the bytes after such a one.
        let others = (values | values.wrapping_add(EACH * (0x7f - 9))) & (EACH * 0x80);
        (others != 0).then(|| 8 * index + others.trailing_zeros() as usize / 8)
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn digits_end_at_any_other_byte_in_any_place() {
        for other in (0..=u8::MAX).filter(|byte| !byte.is_ascii_digit()) {
            for place in 0..24 {
                let mut text = *b"012345678999887766554400";
                text[place] = other;
                assert_eq!(super::leading_digits(&text), Some(place), "{other}");
            }
        }
    }
}
