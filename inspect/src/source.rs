//! The bytes of a file or a pipe, unpacked if they are gzipped.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use flate2::bufread::MultiGzDecoder;
use memmap2::{Mmap, UncheckedAdvice};

use crate::Cause;
use crate::format::{Format, GZIP, HEAD_BYTES};

/// The name of the standard input.
pub const STDIN: &str = "-";

/// Any gzip file may unpack to this much.
const FREE_BYTES: u64 = 1 << 30;
/// Past that, to this many times its size. Real traces shrink by 4 to 25 times.
const MOST_EXPANSION: u64 = 200;

type Bytes<'a> = Box<dyn Read + Send + 'a>;

/// Reading gives all of its content. A gzip stream that was cut ends in `UnexpectedEof`.
pub(crate) struct Source<'a> {
    pub format: Format,
    /// Set if the content lies there as it is.
    pub plain_file: Option<PathBuf>,
    bytes: Bytes<'a>,
}

impl<'a> Source<'a> {
    pub fn open(path: &Path) -> Result<Source<'a>, Cause> {
        if path == Path::new(STDIN) {
            return Source::new(File::from(io::stdin().as_fd().try_clone_to_owned()?));
        }
        Source::of(Box::new(File::open(path)?), path.is_file().then(|| path.to_owned()))
    }

    pub fn new(bytes: impl Read + Send + 'a) -> Result<Source<'a>, Cause> {
        Source::of(Box::new(bytes), None)
    }

    fn of(mut rest: Bytes<'a>, mut plain_file: Option<PathBuf>) -> Result<Source<'a>, Cause> {
        let mut start = head(&mut rest)?;
        if start.starts_with(GZIP) {
            let packed = BufReader::with_capacity(HEAD_BYTES, Cursor::new(start).chain(rest));
            let decoder = MultiGzDecoder::new(packed.take(u64::MAX));
            (rest, plain_file) = (Box::new(Unpacking { decoder, unpacked: 0 }), None);
            start = head(&mut rest)?;
        }
        let format = Format::of(&start)?;
        Ok(Source { format, plain_file, bytes: Box::new(Cursor::new(start).chain(rest)) })
    }

    /// The content in place, if it lies in a file that can be mapped.
    pub fn map(&self) -> Option<Mmap> {
        File::open(self.plain_file.as_ref()?).and_then(|file| map(&file)).ok()
    }

    /// Copies the content, and returns whether it was whole.
    pub fn copy_to(mut self, out: &mut impl io::Write) -> io::Result<bool> {
        match io::copy(&mut BufReader::with_capacity(1 << 20, &mut self), out) {
            Err(error) if is_cut(&error) => Ok(false),
            copied => copied.map(|_| true),
        }
    }
}

impl Read for Source<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.bytes.read(buffer)
    }
}

pub(crate) fn map(file: &File) -> io::Result<Mmap> {
    // SAFETY: recorders and profilers only append to a file, rename it or unlink it, so these bytes
    // do not change.
    unsafe { Mmap::map(file) }
}

/// Gives back the pages read so far, which would otherwise count as our memory.
pub(crate) fn release(file: &Mmap) {
    // SAFETY: the mapping is shared and read-only, so its pages come back with the same content.
    let _ = unsafe { file.unchecked_advise(UncheckedAdvice::DontNeed) };
}

pub(crate) fn is_cut(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::UnexpectedEof
}

fn head(source: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(HEAD_BYTES);
    match source.take(HEAD_BYTES as u64).read_to_end(&mut bytes) {
        // It says so again on the next read.
        Err(error) if is_cut(&error) => Ok(bytes),
        result => result.map(|_| bytes),
    }
}

struct Unpacking<R> {
    /// Its limit counts the packed bytes down.
    decoder: MultiGzDecoder<io::Take<R>>,
    unpacked: u64,
}

impl<R: io::BufRead> Read for Unpacking<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let outcome = self.decoder.read(buffer);
        let packed = u64::MAX - self.decoder.get_ref().limit();
        let length = outcome.map_err(|error| {
            io::Error::new(error.kind(), format!("as gzip it fails near byte {packed}: {error}"))
        })?;
        self.unpacked += length as u64;
        if self.unpacked > FREE_BYTES.max(packed.saturating_mul(MOST_EXPANSION)) {
            return Err(io::Error::other(format!(
                "it unpacks to over {} GiB and over {MOST_EXPANSION} times its size, which is the \
                 limit; if it is a trace, unpack it first",
                FREE_BYTES >> 30
            )));
        }
        Ok(length)
    }
}
