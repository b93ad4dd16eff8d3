//! The end of a tape, taken without reading the rest.

use super::chunk::{self, Chunk, HEADER_BYTES, Header};
use super::{Error, Info};
use crate::ProcessInfo;

/// Events reach the tape in the order of their times, give or take this.
const DISORDER_NS: u64 = 1_000_000_000;

/// The last segments of a tape, of which only the headers of the chunks have been read.
pub struct Ending<'a> {
    segments: Vec<Vec<(Header, &'a [u8])>>,
    is_cut: bool,
    info: Info,
}

impl<'a> Ending<'a> {
    /// Takes them oldest first.
    pub fn of(segments: impl IntoIterator<Item = &'a [u8]>) -> Result<Ending<'a>, Error> {
        let mut is_cut = false;
        let chunks = |mut bytes: &'a [u8]| {
            let mut chunks = Vec::new();
            while let Ok((Chunk { header, payload }, _)) = Chunk::read_unchecked(bytes) {
                let whole;
                (whole, bytes) = bytes.split_at(HEADER_BYTES + payload.len());
                chunks.push((header, whole));
            }
            is_cut = !bytes.is_empty();
            chunks
        };
        let segments = Vec::from_iter(segments.into_iter().map(chunks));
        let mut infos = segments.iter().flatten().filter(|it| it.0.kind == chunk::INFO);
        let last = infos.by_ref().rev().find_map(|it| Chunk::read(it.1).ok());
        let info = serde_json::from_slice(&last.ok_or(Error::NoHeader)?.decompress()?)?;
        Ok(Ending { segments, is_cut, info: Info { earlier: None, ..info } })
    }

    /// As last stated. Of its threads' names it may lack any.
    pub fn process(&mut self) -> &mut ProcessInfo {
        &mut self.info.process
    }

    /// A tape of its own, as segments: the events from `time` on, and a few earlier ones.
    pub fn since(&self, time: u64) -> Result<Vec<Vec<u8>>, Error> {
        let headers = || self.segments.iter().flatten().map(|it| it.0).filter(|it| it.events > 0);
        let is_early = |it: &Header| {
            it.kind == chunk::EVENTS && it.earliest.saturating_add(DISORDER_NS) < time
        };
        // A chunk can span any time, so the two before the first that is late enough are kept too.
        let early = headers().take_while(is_early).count();
        let first =
            headers().nth(early.saturating_sub(2)).map_or(self.events(), |it| it.events_before);

        let (mut excerpt, mut events_before) = (Vec::new(), first);
        for chunks in
            self.segments.iter().filter(|it| it.last().is_some_and(|it| after(&it.0) >= first))
        {
            let mut bytes = Vec::new();
            self.info.write(events_before, &mut bytes)?;
            for &(header, whole) in chunks {
                match (header.kind, Chunk::read(whole)) {
                    (chunk::DEFINITIONS, Ok(Chunk { payload, .. })) => {
                        Chunk { header: Header { events_before, ..header }, payload }
                            .write(&mut bytes);
                    }
                    (chunk::EVENTS | chunk::STEPS, _) if header.events_before >= first => {
                        bytes.extend_from_slice(whole);
                        events_before = after(&header);
                    }
                    _ => {}
                }
            }
            excerpt.push(bytes);
        }
        Ok(excerpt)
    }

    /// What to append to state the process anew. `None` if the tape ends within a chunk.
    pub fn restatement(&self) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        self.info.write(self.events(), &mut bytes).ok().filter(|()| !self.is_cut)?;
        Some(bytes)
    }

    fn events(&self) -> u64 {
        self.segments.iter().flatten().map(|it| after(&it.0)).max().unwrap_or(0)
    }
}

fn after(header: &Header) -> u64 {
    header.events_before.saturating_add(header.events.into())
}
