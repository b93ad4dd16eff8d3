//! Tells a file's format by its first bytes.

use std::io::{self, Cursor, Read};

use flate2::read::MultiGzDecoder;
use trace_model::tape;

use crate::Cause;

/// As far as a tape with a damaged start is searched.
pub(crate) const HEAD_BYTES: usize = 64 << 10;

const GZIP: &[u8] = b"\x1f\x8b";
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
const UNSUPPORTED: [(&[u8], &str); 8] = [
    (b"SQLite format 3\0", "an SQLite database, such as Nsight Systems exports"),
    (b"NVIDIA Tegra Profiler Report", "a Nsight Systems report"),
    (b"\xff\xfe", "UTF-16 text (save it as UTF-8)"),
    (b"\xfe\xff", "UTF-16 text (save it as UTF-8)"),
    (b"PK\x03\x04", "a zip archive (unpack it)"),
    (b"\x28\xb5\x2f\xfd", "a zstd archive (unpack it)"),
    (b"\xfd7zXZ\0", "an xz archive (unpack it)"),
    (b"BZh9", "a bzip2 archive (unpack it)"),
];

/// A tar archive of tapes would pass for one tape with a damaged start, and mix their events up.
pub(crate) fn is_tape(start: &[u8]) -> bool {
    tape::is_tape(start) && !is_tar(start)
}

fn is_tar(start: &[u8]) -> bool {
    matches!(start.get(257..265), Some(b"ustar\x0000" | b"ustar  \0"))
}

/// The text in a plain or gzipped file, unless it is of a format known not to be JSON.
pub(crate) fn json_text<'a>(
    mut file: impl Read + Send + 'a,
) -> Result<impl Read + Send + 'a, Cause> {
    let mut start = head(&mut file)?;
    let mut rest: Box<dyn Read + Send> = Box::new(file);
    if start.starts_with(GZIP) {
        rest = Box::new(MultiGzDecoder::new(Cursor::new(start).chain(rest)));
        start = head(&mut rest)?;
    }
    if start.is_empty() {
        return Err(Cause::Empty);
    }
    if is_tar(&start) {
        return Err(Cause::Unsupported("a tar archive (unpack it)"));
    }
    if is_tape(&start) {
        return Err(Cause::Unsupported("a tape in an archive or a pipe (make it a plain file)"));
    }
    if let Some((_, format)) = UNSUPPORTED.iter().find(|(magic, _)| start.starts_with(magic)) {
        return Err(Cause::Unsupported(format));
    }
    // Blanking it keeps the offsets in messages right.
    if start.starts_with(BYTE_ORDER_MARK) {
        start[..BYTE_ORDER_MARK.len()].fill(b' ');
    }
    Ok(Cursor::new(start).chain(rest))
}

pub(crate) fn head(source: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match source.take(HEAD_BYTES as u64).read_to_end(&mut bytes) {
        // A cut gzip stream, which says so again on the next read.
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(bytes),
        result => result.map(|_| bytes),
    }
}
