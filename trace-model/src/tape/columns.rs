//! A column of numbers as bytes: the first number whole, then a width, then that many planes, each
//! holding one byte of every other number. Planes have no branch per number, and compress well.

use super::Error;

/// Below this a plane does not repay an entropy table of its own.
const OWN_BLOCK_FROM: usize = 256;
/// Rows are split into planes this many at a time, while they are in the nearest cache.
const BLOCK_ROWS: usize = 128;

#[derive(Default)]
pub(super) struct ColumnWriter {
    pub bytes: Vec<u8>,
    /// Where the compressor should start a new block, as the bytes change character.
    pub breaks: Vec<usize>,
    /// Of the columns being written. Each plane lacks the zeros at its end.
    planes: Vec<[Vec<u8>; 8]>,
}

impl ColumnWriter {
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.breaks.clear();
    }

    /// Writes N columns. `numbers` gets each row once, in order.
    #[inline(always)]
    pub fn push<T, const N: usize>(&mut self, rows: &[T], mut numbers: impl FnMut(&T) -> [u64; N]) {
        let Some((first, rest)) = rows.split_first() else { return };
        let firsts = numbers(first);
        self.planes.resize_with(self.planes.len().max(N), Default::default);
        let mut block = [[0; BLOCK_ROWS]; N];
        for (index, rows) in rest.chunks(BLOCK_ROWS).enumerate() {
            for (place, row) in (0..BLOCK_ROWS).zip(rows) {
                let numbers = numbers(row);
                for column in 0..N {
                    block[column][place] = numbers[column];
                }
            }
            for (numbers, planes) in block.iter_mut().zip(&mut self.planes) {
                numbers[rows.len()..].fill(0);
                split(numbers, index * BLOCK_ROWS, planes);
            }
        }
        self.join(&firsts, rest.len());
    }

    fn join(&mut self, firsts: &[u64], length: usize) {
        for (first, planes) in firsts.iter().zip(&mut self.planes) {
            let width = planes.iter().take_while(|plane| !plane.is_empty()).count();
            self.bytes.extend(first.to_le_bytes());
            self.bytes.push(width as u8);
            for (byte, plane) in planes[..width].iter_mut().enumerate() {
                let start = self.bytes.len();
                // The higher planes are nearly all zeros, which cost as little in any block.
                if length >= OWN_BLOCK_FROM && byte < 2 {
                    self.breaks.push(start);
                }
                self.bytes.append(plane);
                self.bytes.resize(start + length, 0);
            }
        }
    }
}

/// Puts the bytes of `numbers` into the planes that they reach, from row `start` on.
fn split(numbers: &[u64; BLOCK_ROWS], start: usize, planes: &mut [Vec<u8>; 8]) {
    let bits = numbers.iter().fold(0, |bits, number| bits | number);
    let width = (u64::BITS - bits.leading_zeros()).div_ceil(8) as usize;
    for (half, planes) in planes[..width].chunks_mut(4).enumerate() {
        // Twice as many of these fit in a vector register.
        let halves = numbers.map(|number| (number >> (32 * half)) as u32);
        for (byte, plane) in planes.iter_mut().enumerate() {
            plane.resize(start, 0);
            plane.extend(halves.iter().map(|half| (half >> (8 * byte)) as u8));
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
