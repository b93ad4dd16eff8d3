//! The reader of Paddle's protobuf dumps, and what it shares with the reading of Paddle's JSON.
//!
//! A dump is one message. Its outer two levels are walked here, so that a cut one keeps its nodes.

mod events;
mod messages;

use std::io::Read;

use prost::Message;
use trace_model::{CopyKind, ProcessInfo, Producer};

use crate::source::{Source, is_cut};
use crate::{Cause, Process};

/// Protobuf's own limit.
const MOST_BYTES: u64 = 2 << 30;

const SPAN_INDEX: u64 = 2;
const THREAD: u64 = 3;
const NOTE: u64 = 4;
const GPU: u64 = 5;
/// In a thread.
const NODE: u64 = 2;

pub(crate) fn read(source: Source) -> Result<Process, Cause> {
    let mut bytes = Vec::new();
    let is_whole = match source.take(MOST_BYTES + 1).read_to_end(&mut bytes) {
        Err(error) if is_cut(&error) => false,
        read => read.map(|_| true)?,
    };
    if bytes.len() as u64 > MOST_BYTES {
        return Err(Cause::Unsupported("a protobuf message of over 2 GiB"));
    }
    // No dump ends in so many zeros, but a crash of the machine leaves them.
    let zeros = bytes.iter().rev().take_while(|&&byte| byte == 0).count();
    let is_whole = is_whole && zeros < 8;
    bytes.truncate(bytes.len() - if zeros < 8 { 0 } else { zeros });
    let mut process = Process::default();
    let dump = Fields { dump: &bytes, position: 0, end: usize::MAX };
    process.info.complete = match top_level(dump, &mut process) {
        Ok(()) => is_whole,
        Err(Stop::Cut) => false,
        Err(Stop::Malformed(offset, reason)) => {
            return Err(Cause::Malformed { offset: offset as u64, reason });
        }
    };
    name_threads(&mut process.info);
    Ok(process.recorded_by(Producer::Paddle))
}

fn top_level(mut dump: Fields, process: &mut Process) -> Result<(), Stop> {
    while dump.position != dump.dump.len() {
        match dump.next()? {
            (SPAN_INDEX, Field::Number(index)) => process.info.span_index = index as u32,
            (THREAD, Field::Message(mut thread)) => {
                while thread.position < thread.end {
                    if let (NODE, Field::Message(node)) = thread.next()? {
                        events::add(node.decode()?, process);
                    }
                }
            }
            (NOTE, Field::Message(note)) => {
                let messages::Note { key, value } = note.decode()?;
                process.info.extra.insert(events::text(&key), events::text(&value));
            }
            (GPU, Field::Message(gpu)) => process.info.devices.push(events::gpu(gpu.decode()?)),
            _ => {}
        }
    }
    Ok(())
}

/// Paddle keeps the names of threads among its notes.
pub(crate) fn name_threads(info: &mut ProcessInfo) {
    info.extra.retain(|key, name| {
        key.parse().map(|thread| info.thread_names.insert(thread, name.clone())).is_err()
    });
}

/// Of a name like `MEMCPY_HtoD`. The kinds that Paddle records beside it are not to be trusted.
pub(crate) fn copy_kind(name: &str) -> CopyKind {
    CopyKind::from_label(name.strip_prefix("MEMCPY_").unwrap_or_default())
}

enum Stop {
    Cut,
    Malformed(usize, String),
}

/// The rest of a message, whose end may lie past that of the dump.
struct Fields<'a> {
    dump: &'a [u8],
    position: usize,
    end: usize,
}

enum Field<'a> {
    Number(u64),
    Message(Fields<'a>),
}

impl<'a> Fields<'a> {
    fn next(&mut self) -> Result<(u64, Field<'a>), Stop> {
        let (start, key) = (self.position, self.varint()?);
        let length = match key & 7 {
            0 => return Ok((key >> 3, Field::Number(self.varint()?))),
            1 => 8,
            2 => self.varint()? as usize,
            5 => 4,
            _ => return Err(Stop::Malformed(start, "no protobuf field begins like this".into())),
        };
        let content = Fields { end: self.position.saturating_add(length), ..*self };
        if content.end > self.end {
            return Err(Stop::Malformed(start, "a field is longer than its message".into()));
        }
        self.position = content.end;
        Ok((key >> 3, Field::Message(content)))
    }

    fn varint(&mut self) -> Result<u64, Stop> {
        const LONGEST: usize = 10;
        let mut rest = self.dump.get(self.position..).ok_or(Stop::Cut)?;
        let may_be_cut = rest.len() < LONGEST;
        let number =
            prost::decode_length_delimiter(&mut rest).map_err(|error| match may_be_cut {
                true => Stop::Cut,
                false => Stop::Malformed(self.position, error.to_string()),
            })?;
        self.position = self.dump.len() - rest.len();
        Ok(number as u64)
    }

    fn decode<M: Message + Default>(self) -> Result<M, Stop> {
        M::decode(self.dump.get(self.position..self.end).ok_or(Stop::Cut)?)
            .map_err(|error| Stop::Malformed(self.position, error.to_string()))
    }
}
