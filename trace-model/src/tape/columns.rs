//! A column of numbers as bytes: the first number whole, then a width, then that many planes, each
//! holding one byte of every other number. Planes have no branch per number, and compress well.

use super::Error;

/// Below this a plane does not repay an entropy table of its own.
const OWN_BLOCK_FROM: usize = 256;

#[derive(Default)]
pub(super) struct ColumnWriter {
    pub bytes: Vec<u8>,
    /// Where the compressor should start a new block, as the bytes change character.
    pub breaks: Vec<usize>,
    numbers: Vec<u64>,
}

impl ColumnWriter {
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.breaks.clear();
    }

    #[inline]
    pub fn push(&mut self, column: impl Iterator<Item = u64>) {
        self.numbers.clear();
        self.numbers.extend(column);
        self.push_numbers();
    }

    fn push_numbers(&mut self) {
        let Some((first, rest)) = self.numbers.split_first() else { return };
        let width = (u64::BITS - rest.iter().fold(0, |all, n| all | n).leading_zeros()).div_ceil(8);
        self.bytes.extend(first.to_le_bytes());
        self.bytes.push(width as u8);
        for plane in 0..width {
            if rest.len() >= OWN_BLOCK_FROM {
                self.breaks.push(self.bytes.len());
            }
            self.bytes.extend(rest.iter().map(|number| (number >> (8 * plane)) as u8));
        }
    }
}

pub(super) struct ColumnReader<'a>(pub &'a [u8]);

impl<'a> ColumnReader<'a> {
    pub fn next(&mut self, rows: usize) -> Result<Vec<u64>, Error> {
        let mut numbers = vec![0; rows];
        let Some((first, rest)) = numbers.split_first_mut() else { return Ok(numbers) };
        *first = self.take(8)?.iter().rfold(0, |n, &byte| n << 8 | u64::from(byte));
        let width = self.take(1)?[0];
        if width > 8 {
            return Err(Error::Malformed(format!("a column is {width} bytes wide")));
        }
        for plane in 0..width {
            let bytes = self.take(rest.len())?;
            for (number, &byte) in rest.iter_mut().zip(bytes) {
                *number |= u64::from(byte) << (8 * plane);
            }
        }
        Ok(numbers)
    }

    fn take(&mut self, count: usize) -> Result<&'a [u8], Error> {
        self.0.split_off(..count).ok_or_else(|| Error::Malformed("a column is cut short".into()))
    }
}

/// The step from `previous` to `value`, small whichever way it goes.
#[inline]
pub(super) fn difference(previous: u64, value: u64) -> u64 {
    let step = value.wrapping_sub(previous) as i64;
    ((step << 1) ^ (step >> 63)) as u64
}

/// The inverse of [`difference`].
#[inline]
pub(super) fn advance(previous: u64, difference: u64) -> u64 {
    previous.wrapping_add((difference >> 1) ^ (difference & 1).wrapping_neg())
}
