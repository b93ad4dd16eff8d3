//! Chunks with any content under sound checksums cause no panic and no huge allocation.

#![no_main]

use kerntape_fuzz::{Edit, SAMPLE, as_chrome_trace, play};
use libfuzzer_sys::arbitrary::{self, Arbitrary};

const HEADER_BYTES: usize = 56;

#[derive(Arbitrary, Debug)]
enum Change {
    Payload(Edit),
    Header { at: u8, byte: u8 },
    CopyTo(u8),
    Drop,
}

#[derive(Clone)]
struct Chunk {
    header: [u8; HEADER_BYTES],
    /// Decompressed.
    payload: Vec<u8>,
}

/// The offsets are those of docs/tape-format.md.
fn chunks(mut bytes: &[u8]) -> Vec<Chunk> {
    let mut chunks = Vec::new();
    while let Some((header, rest)) = bytes.split_first_chunk::<HEADER_BYTES>() {
        let payload;
        (payload, bytes) = rest.split_at(u32::from_le_bytes(header[16..20].try_into().unwrap()) as _);
        chunks.push(Chunk { header: *header, payload: zstd::decode_all(payload).unwrap() });
    }
    chunks
}

fn sealed(Chunk { mut header, payload }: Chunk) -> Vec<u8> {
    let packed = zstd::bulk::compress(&payload, 1).unwrap();
    let fields = [packed.len() as u32, payload.len() as u32, crc32fast::hash(&packed)];
    header[16..28].copy_from_slice(fields.map(u32::to_le_bytes).as_flattened());
    let checksum = crc32fast::hash(&header[12..]);
    header[8..12].copy_from_slice(&checksum.to_le_bytes());
    [&header[..], &packed].concat()
}

libfuzzer_sys::fuzz_target!(|changes: Vec<(u8, Change)>| {
    static SOUND: std::sync::LazyLock<Vec<Chunk>> = std::sync::LazyLock::new(|| chunks(SAMPLE));
    let mut chunks = SOUND.clone();
    for (index, change) in changes {
        let Some(index) = usize::from(index).checked_rem(chunks.len()) else { return };
        match change {
            Change::Payload(edit) => edit.apply(&mut chunks[index].payload),
            Change::Header { at, byte } => chunks[index].header[at as usize % HEADER_BYTES] = byte,
            Change::CopyTo(to) => chunks.insert(to as usize % chunks.len(), chunks[index].clone()),
            Change::Drop => drop(chunks.remove(index)),
        }
    }
    let bytes = Vec::from_iter(chunks.into_iter().flat_map(sealed));
    let _ = play(&bytes, |info, dictionary, window| {
        let nodes = window.forest().roots().flat_map(|root| root.depth_first()).count();
        assert!(nodes >= window.events().spans.len());
        as_chrome_trace(info, dictionary, window);
    });
});
