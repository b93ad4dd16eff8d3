//! A stream of text, seen a block at a time.

use std::io::{self, Read};

use crate::Cause;
use crate::source::is_cut;

const BLOCK_BYTES: usize = 4 << 20;
/// Room in front of a block for what was left of the one before, so that the block need not move.
const HEADROOM: usize = 64 << 10;
/// The most that one event, or one top-level value beside the events, may take.
const LONGEST_VALUE: usize = 64 << 20;

pub(super) struct Blocks<R> {
    current: Vec<u8>,
    position: usize,
    /// Of `position`, in the whole text.
    offset: u64,
    ahead: Ahead<R>,
}

/// The source and its next block.
struct Ahead<R> {
    source: R,
    block: Vec<u8>,
    filled: bool,
    ended: bool,
    cut: bool,
}

impl<R: Read> Ahead<R> {
    fn fill(&mut self) -> io::Result<()> {
        if std::mem::replace(&mut self.filled, true) {
            return Ok(());
        }
        let mut length = HEADROOM;
        while !self.ended && length < HEADROOM + BLOCK_BYTES {
            // A block keeps its length from use to use, so that it is zeroed only once.
            if self.block.len() <= length {
                self.block.resize((2 * length).min(HEADROOM + BLOCK_BYTES), 0);
            }
            match self.source.read(&mut self.block[length..]) {
                Ok(0) => self.ended = true,
                Ok(more) => length += more,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) if is_cut(&error) => (self.ended, self.cut) = (true, true),
                Err(error) => return Err(error),
            }
        }
        self.block.resize(length, 0);
        Ok(())
    }
}

impl<R: Read + Send> Blocks<R> {
    pub fn new(source: R) -> Self {
        let ahead = Ahead { source, block: Vec::new(), filled: false, ended: false, cut: false };
        Blocks { current: Vec::new(), position: 0, offset: 0, ahead }
    }

    /// What has been read and not yet consumed.
    pub fn text(&self) -> &[u8] {
        &self.current[self.position..]
    }

    pub fn consume(&mut self, length: usize) {
        self.position += length;
        self.offset += length as u64;
    }

    /// Whether a compressed source stopped short of its end mark.
    pub fn was_cut(&self) -> bool {
        self.ahead.cut
    }

    /// `offset` is in [`Blocks::text`].
    pub fn malformed(&self, offset: usize, reason: impl ToString) -> Cause {
        Cause::Malformed { offset: self.offset + offset as u64, reason: reason.to_string() }
    }

    /// Runs `work` on the text while the next block is being read.
    pub fn with_text<T: Send>(&mut self, work: impl FnOnce(&[u8]) -> T + Send) -> io::Result<T> {
        let text = &self.current[self.position..];
        let (filled, result) = rayon::join(|| self.ahead.fill(), || work(text));
        filled.map(|()| result)
    }

    /// Adds a block to the text. Returns false at the end of the source.
    pub fn extend(&mut self) -> Result<bool, Cause> {
        let left = self.text().len();
        if left > LONGEST_VALUE {
            let limit = LONGEST_VALUE >> 20;
            return Err(self.malformed(
                0,
                format!("one value is longer than {limit} MiB, which is the limit"),
            ));
        }
        self.ahead.fill()?;
        self.ahead.filled = false;
        let block = &mut self.ahead.block;
        let grew = block.len() > HEADROOM;
        if let Some(start) = HEADROOM.checked_sub(left) {
            block[start..HEADROOM].copy_from_slice(&self.current[self.position..]);
            std::mem::swap(block, &mut self.current);
            self.position = start;
        } else {
            self.current.drain(..std::mem::take(&mut self.position));
            self.current.extend_from_slice(&block[HEADROOM..]);
        }
        Ok(grew)
    }

    /// Skips white space, and gives the byte after it.
    pub fn peek(&mut self) -> Result<Option<u8>, Cause> {
        loop {
            self.consume(self.text().len() - self.text().trim_ascii_start().len());
            if !self.text().is_empty() || !self.extend()? {
                return Ok(self.text().first().copied());
            }
        }
    }
}
