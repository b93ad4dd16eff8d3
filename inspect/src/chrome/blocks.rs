//! A stream of text, seen a block at a time.

use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use memmap2::Mmap;

use crate::Cause;
use crate::source::{Source, is_cut, release};

const BLOCK_BYTES: usize = 4 << 20;
/// Room in front of a block for what was left of the one before, so that the block need not move.
const HEADROOM: usize = 64 << 10;
/// The most that one event, or one top-level value beside the events, may take.
const LONGEST_VALUE: usize = 64 << 20;

pub(super) struct Blocks<'a> {
    text: Text<'a>,
    position: usize,
    /// Of `position`, in the whole text.
    offset: u64,
}

enum Text<'a> {
    Streamed {
        current: Vec<u8>,
        ahead: Ahead<'a>,
    },
    /// Copying a file out of the page cache would take a third of the time.
    Mapped {
        file: Mmap,
        end: usize,
    },
}

/// The source and its next block.
struct Ahead<'a> {
    source: Box<dyn Read + Send + 'a>,
    block: Vec<u8>,
    filled: bool,
    ended: bool,
    cut: bool,
}

impl Ahead<'_> {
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

impl<'a> Blocks<'a> {
    pub fn new(source: Source<'a>) -> Self {
        // Anything else may begin with a byte-order mark.
        let is_plain = |file: &Mmap| file.first().is_some_and(u8::is_ascii);
        let text = match source.map().filter(is_plain) {
            Some(file) => Text::Mapped { file, end: 0 },
            None => {
                let mut decoding = DecodeReaderBytesBuilder::new();
                let source = Box::new(decoding.utf8_passthru(true).strip_bom(true).build(source));
                let ahead =
                    Ahead { source, block: Vec::new(), filled: false, ended: false, cut: false };
                Text::Streamed { current: Vec::new(), ahead }
            }
        };
        Blocks { text, position: 0, offset: 0 }
    }

    /// What has been read and not yet consumed.
    pub fn text(&self) -> &[u8] {
        match &self.text {
            Text::Streamed { current, .. } => &current[self.position..],
            Text::Mapped { file, end } => &file[self.position..*end],
        }
    }

    pub fn consume(&mut self, length: usize) {
        self.position += length;
        self.offset += length as u64;
    }

    /// Whether a compressed source stopped short of its end mark.
    pub fn was_cut(&self) -> bool {
        matches!(&self.text, Text::Streamed { ahead, .. } if ahead.cut)
    }

    /// `offset` is in [`Blocks::text`].
    pub fn malformed(&self, offset: usize, reason: impl ToString) -> Cause {
        Cause::Malformed { offset: self.offset + offset as u64, reason: reason.to_string() }
    }

    /// Runs `work` on the text while the next block is being read.
    pub fn with_text<T: Send>(&mut self, work: impl FnOnce(&[u8]) -> T + Send) -> io::Result<T> {
        let Text::Streamed { current, ahead } = &mut self.text else {
            return Ok(work(self.text()));
        };
        let (filled, result) = rayon::join(|| ahead.fill(), || work(&current[self.position..]));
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
        let (current, ahead) = match &mut self.text {
            Text::Streamed { current, ahead } => (current, ahead),
            Text::Mapped { file, end } => {
                release(file);
                let before = std::mem::replace(end, file.len().min(*end + 2 * BLOCK_BYTES));
                return Ok(*end > before);
            }
        };
        ahead.fill()?;
        ahead.filled = false;
        let block = &mut ahead.block;
        let grew = block.len() > HEADROOM;
        if let Some(start) = HEADROOM.checked_sub(left) {
            block[start..HEADROOM].copy_from_slice(&current[self.position..]);
            std::mem::swap(block, current);
            self.position = start;
        } else {
            current.drain(..std::mem::take(&mut self.position));
            current.extend_from_slice(&block[HEADROOM..]);
        }
        Ok(grew)
    }

    /// Whether all the text from this `offset` in it is zeros, which a crash of the machine leaves
    /// in place of what was not yet on the disk.
    pub fn ends_in_zeros(&mut self, offset: u64) -> Result<bool, Cause> {
        self.consume(self.text().len().min(offset.saturating_sub(self.offset) as usize));
        let has_any = !self.text().is_empty();
        while self.text().iter().all(|&byte| byte == 0) {
            self.consume(self.text().len());
            if !self.extend()? {
                return Ok(has_any);
            }
        }
        Ok(false)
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
