//! The frame around every chunk (docs/tape-format.md).

use super::{Error, VERSION};

const MAGIC: &[u8; 8] = b"KERNTAPE";
const CHECKED_FROM: usize = 12;
pub(super) const HEADER_BYTES: usize = 56;
pub(super) const MAX_RAW_BYTES: usize = 64 << 20;

pub(super) const INFO: u8 = 1;
pub(super) const DEFINITIONS: u8 = 2;
pub(super) const EVENTS: u8 = 3;
pub(super) const STEPS: u8 = 4;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Header {
    pub kind: u8,
    pub changes_open_spans: bool,
    pub raw_bytes: u32,
    pub events: u32,
    pub events_before: u64,
    /// A span that an earlier chunk has given as open counts from its end.
    pub earliest: u64,
    pub latest: u64,
}

pub(super) struct Chunk<'a> {
    pub header: Header,
    pub payload: &'a [u8],
}

/// Why there is no chunk at a position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    Cut,
    Corrupt,
    TooNew(u16),
}

/// Whether a file that begins with these bytes is a tape, if perhaps one with a damaged start.
pub fn is_tape(start: &[u8]) -> bool {
    const SEARCHED: usize = 64 << 10;
    let start = &start[..start.len().min(SEARCHED)];
    start.starts_with(MAGIC) || next_chunk(start, 0).is_some()
}

/// The position of the first sound header at or after `from`.
pub(super) fn next_chunk(bytes: &[u8], from: usize) -> Option<usize> {
    let mut candidates = memchr::memmem::find_iter(bytes.get(from..)?, MAGIC).map(|at| from + at);
    candidates.find(|&at| sound_header(&bytes[at..]).is_ok())
}

fn sound_header(bytes: &[u8]) -> Result<&[u8; HEADER_BYTES], Fault> {
    let header: &[u8; HEADER_BYTES] = bytes.first_chunk().ok_or(Fault::Cut)?;
    let checksum = crc32fast::hash(&header[CHECKED_FROM..]).to_le_bytes();
    let sound = header.starts_with(MAGIC) && header[MAGIC.len()..CHECKED_FROM] == checksum;
    if sound { Ok(header) } else { Err(Fault::Corrupt) }
}

pub(super) fn checked_length(raw: &[u8]) -> Result<u32, Error> {
    (raw.len() <= MAX_RAW_BYTES).then_some(raw.len() as u32).ok_or(Error::ChunkTooLarge(raw.len()))
}

/// Writes a chunk that is not of events.
pub(super) fn write(
    kind: u8,
    raw: &[u8],
    events_before: u64,
    out: &mut Vec<u8>,
) -> Result<(), Error> {
    let start = out.len();
    let header =
        Header { kind, raw_bytes: checked_length(raw)?, events_before, ..Header::default() };
    Chunk { header, payload: &zstd::bulk::compress(raw, 1)? }.write(out);
    // Later chunks depend on the others, so damage to one copy must cost nothing.
    if kind != STEPS {
        out.extend_from_within(start..);
    }
    Ok(())
}

impl<'a> Chunk<'a> {
    pub fn write(&self, out: &mut Vec<u8>) {
        let header = &self.header;
        let fields = [
            &VERSION.to_le_bytes()[..],
            &[header.kind, header.changes_open_spans.into()],
            &(self.payload.len() as u32).to_le_bytes(),
            &header.raw_bytes.to_le_bytes(),
            &crc32fast::hash(self.payload).to_le_bytes(),
            &header.events.to_le_bytes(),
            &header.events_before.to_le_bytes(),
            &header.earliest.to_le_bytes(),
            &header.latest.to_le_bytes(),
        ]
        .concat();
        for part in [MAGIC, &crc32fast::hash(&fields).to_le_bytes()[..], &fields, self.payload] {
            out.extend_from_slice(part);
        }
    }

    /// The chunk at the start of `bytes`.
    pub fn read(bytes: &'a [u8]) -> Result<Chunk<'a>, Fault> {
        let (chunk, checksum) = Chunk::read_unchecked(bytes)?;
        let sound = crc32fast::hash(chunk.payload) == checksum
            && chunk.header.raw_bytes as usize <= MAX_RAW_BYTES;
        if sound { Ok(chunk) } else { Err(Fault::Corrupt) }
    }

    /// Touches only its header, and also gives the checksum that its payload should have.
    pub fn read_unchecked(bytes: &'a [u8]) -> Result<(Chunk<'a>, u32), Fault> {
        let fields = sound_header(bytes)?;
        let number = |offset: usize, width: usize| {
            fields[offset..offset + width].iter().rfold(0, |n, &byte| n << 8 | u64::from(byte))
        };
        let version = number(12, 2) as u16;
        if version > VERSION {
            return Err(Fault::TooNew(version));
        }
        let payload = bytes[HEADER_BYTES..].get(..number(16, 4) as usize).ok_or(Fault::Cut)?;
        let header = Header {
            kind: fields[14],
            changes_open_spans: fields[15] != 0,
            raw_bytes: number(20, 4) as u32,
            events: number(28, 4) as u32,
            events_before: number(32, 8),
            earliest: number(40, 8),
            latest: number(48, 8),
        };
        Ok((Chunk { header, payload }, number(24, 4) as u32))
    }

    pub fn decompress(&self) -> Result<Vec<u8>, Error> {
        zstd::bulk::decompress(self.payload, self.header.raw_bytes as usize)
            .map_err(|error| Error::Malformed(error.to_string()))
    }
}
