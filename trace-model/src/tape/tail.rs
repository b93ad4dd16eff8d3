//! The end of a tape, kept in memory as it is written, and still compressed.

use std::collections::VecDeque;

use super::chunk::{self, Chunk, HEADER_BYTES};

/// How some bytes from the [`Encoder`](super::Encoder) begin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opening {
    Segment,
    /// With the open spans restated, so that they need no events from before.
    Restatement,
    Plain,
}

pub struct Tail {
    min_events: u64,
    max_bytes: usize,
    /// Oldest first.
    segments: VecDeque<Segment>,
    events: u64,
    bytes: usize,
    omitted: u64,
}

#[derive(Default)]
struct Segment {
    /// Its first info chunk and all its definitions.
    head: Vec<u8>,
    /// The chunks from each restatement to the next, and how many events they have.
    stretches: VecDeque<(Vec<u8>, u64)>,
}

impl Tail {
    /// It keeps the last `min_events` or a few more, unless they take over `max_bytes`.
    pub fn new(min_events: u64, max_bytes: usize) -> Tail {
        Tail { min_events, max_bytes, segments: VecDeque::new(), events: 0, bytes: 0, omitted: 0 }
    }

    pub fn push(&mut self, mut bytes: &[u8], opening: Opening) {
        if opening == Opening::Segment {
            self.segments.push_back(Segment::default());
        }
        let Some(Segment { head, stretches }) = self.segments.back_mut() else { return };
        if opening != Opening::Plain {
            stretches.push_back(Default::default());
        }
        let Some((chunks, events)) = stretches.back_mut() else { return };
        while let Ok(Chunk { header, payload }) = Chunk::read(bytes) {
            let whole;
            (whole, bytes) = bytes.split_at(HEADER_BYTES + payload.len());
            match header.kind {
                chunk::EVENTS | chunk::STEPS => chunks.extend_from_slice(whole),
                chunk::INFO if !head.is_empty() => continue,
                _ => head.extend_from_slice(whole),
            }
            *events += u64::from(header.events);
            self.events += u64::from(header.events);
            self.bytes += whole.len();
        }
        while self.drop_oldest().is_some() {}
    }

    /// Segments for [`Tape::open`](super::Tape::open), and how many events came before theirs.
    pub fn segments(&self) -> (Vec<Vec<u8>>, u64) {
        let join = |Segment { head, stretches }: &Segment| {
            let parts = std::iter::once(head).chain(stretches.iter().map(|(chunks, _)| chunks));
            Vec::from_iter(parts.map(Vec::as_slice)).concat()
        };
        (self.segments.iter().map(join).collect(), self.omitted)
    }

    fn drop_oldest(&mut self) -> Option<()> {
        let is_last_segment = self.segments.len() == 1;
        let segment = self.segments.front_mut()?;
        let is_spare = self.events - segment.stretches.front()?.1 >= self.min_events;
        if !is_spare && self.bytes <= self.max_bytes
            || is_last_segment && segment.stretches.len() == 1
        {
            return None;
        }
        let (chunks, events) = segment.stretches.pop_front()?;
        self.events -= events;
        self.omitted += events;
        self.bytes -= chunks.len();
        if segment.stretches.is_empty() {
            self.bytes -= self.segments.pop_front()?.head.len();
        }
        Some(())
    }
}
