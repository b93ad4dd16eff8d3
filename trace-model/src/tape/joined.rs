//! Finds the segments in a file that holds several, one after another.

use serde::Deserialize;

use super::chunk::{self, Chunk, Fault, HEADER_BYTES};

/// The part of an info chunk that tells processes apart.
#[derive(Deserialize, PartialEq)]
struct Stated {
    process: Writer,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(default)]
struct Writer {
    host: String,
    pid: u64,
    rank: Option<u32>,
    start_ns: u64,
}

/// Where each segment begins. The first is at 0.
///
/// A segment begins with an info chunk. What shows that it is a new one is another process, or a
/// dictionary that starts afresh.
///
/// `passed` is called after each, when its bytes are no longer needed.
pub fn segment_starts(bytes: &[u8], passed: impl Fn()) -> Vec<usize> {
    let mut starts = vec![0];
    let mut begin = |position| {
        starts.push(position);
        passed();
    };
    let (mut writer, mut has_definitions) = (None, false);
    // Of the latest run of info chunks, unless other chunks have followed it.
    let mut infos = None;
    let (mut position, mut previous) = (0, &[][..]);
    while position < bytes.len() {
        let chunk = match Chunk::read(&bytes[position..]) {
            Ok(chunk) => chunk,
            Err(Fault::TooNew(_)) => break,
            Err(_) => {
                position = chunk::next_chunk(bytes, position + 1).unwrap_or(bytes.len());
                continue;
            }
        };
        let is_second_copy = std::mem::replace(&mut previous, chunk.payload) == chunk.payload;
        match chunk.header.kind {
            _ if is_second_copy => {}
            chunk::INFO => {
                infos = Some(position);
                let stated =
                    chunk.decompress().ok().and_then(|json| serde_json::from_slice(&json).ok());
                if let Some(stated @ Stated { .. }) = stated {
                    if writer.as_ref().is_some_and(|known| *known != stated) {
                        begin(position);
                        has_definitions = false;
                    }
                    writer = Some(stated);
                }
            }
            chunk::DEFINITIONS => {
                let may_begin = infos.take().filter(|_| has_definitions);
                may_begin.filter(|_| opens_a_dictionary(&chunk)).map(&mut begin);
                has_definitions = true;
            }
            _ => infos = None,
        }
        position += HEADER_BYTES + chunk.payload.len();
    }
    passed();
    starts
}

/// Its first three numbers count the entries that came before.
fn opens_a_dictionary(definitions: &Chunk) -> bool {
    definitions.decompress().is_ok_and(|raw| raw.starts_with(&[0; 3]))
}
