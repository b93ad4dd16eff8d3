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
    /// Half of each number, which is twice as fast to split into planes, and nearly always enough.
    halves: Vec<u32>,
}

impl ColumnWriter {
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.breaks.clear();
    }

    /// Writes N columns in one pass over `rows`. `numbers` gets each row after the one before it, if
    /// there is one, and may be asked again.
    #[inline]
    pub fn push<T, const N: usize>(
        &mut self,
        rows: &[T],
        mut numbers: impl FnMut(Option<&T>, &T) -> [u64; N],
    ) {
        let Some((first, rest)) = rows.split_first() else { return };
        let firsts = numbers(None, first);
        let mut halves = std::mem::take(&mut self.halves);
        halves.resize(halves.len().max(N * rest.len()), 0);
        let mut unused = &mut halves[..];
        let mut columns = [(); N].map(|()| unused.split_off_mut(..rest.len()).unwrap_or_default());
        let mut bits = [0; N];
        // This lets the compiler drop the loop's bounds checks.
        assert!(columns.iter().all(|column| column.len() == rest.len()));
        for index in 0..rest.len() {
            let numbers = numbers(Some(&rows[index]), &rest[index]);
            for column in 0..N {
                bits[column] |= numbers[column];
                columns[column][index] = numbers[column] as u32;
            }
        }

        for (column, halves) in columns.iter_mut().enumerate() {
            let width = (u64::BITS - bits[column].leading_zeros()).div_ceil(8);
            self.bytes.extend(firsts[column].to_le_bytes());
            self.bytes.push(width as u8);
            self.push_planes(halves, width.min(4));
            if width > 4 {
                for (half, (before, row)) in halves.iter_mut().zip(rows.iter().zip(rest)) {
                    *half = (numbers(Some(before), row)[column] >> 32) as u32;
                }
                self.push_planes(halves, width - 4);
            }
        }
        self.halves = halves;
    }

    fn push_planes(&mut self, halves: &[u32], planes: u32) {
        for plane in 0..planes {
            // The higher planes are nearly all zeros, which cost as little in any block.
            if halves.len() >= OWN_BLOCK_FROM && plane < 2 {
                self.breaks.push(self.bytes.len());
            }
            self.bytes.extend(halves.iter().map(|half| (half >> (8 * plane)) as u8));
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
