//! Reading a tape's events, as a stream of windows in flat memory.

use std::ops::RangeInclusive;

use rustc_hash::FxHashSet;

use super::chunk::{self, Header};
use super::{Definitions, Error, Tape, entry_counts, rows};
use crate::tree::{Builder, Window};
use crate::{Dictionary, Events, Renumbering, UNFINISHED};

const WINDOW_EVENTS: usize = 1 << 16;
/// How many events may wait for a chunk that was written late, before sealing goes on without it.
const MAX_PENDING_EVENTS: usize = 1 << 22;

impl Tape<'_> {
    /// Gives `consume` the events that touch `times`, with the dictionary of each window.
    /// Chunks outside `times` are not decoded.
    pub fn windows<E: From<Error>>(
        &self,
        times: RangeInclusive<u64>,
        mut consume: impl FnMut(&Dictionary, &Window) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut cut = Cut { times, open_spans: FxHashSet::default() };
        // For each wanted chunk, last to first: the earliest start in the chunks after it.
        let mut valid_times: Vec<u64> = (self.event_chunks().rev())
            .filter(|chunk| cut.wants(&chunk.header))
            .scan(u64::MAX, |later, c| {
                Some(std::mem::replace(later, c.header.earliest.min(*later)))
            })
            .collect();

        let (mut builder, mut dictionary) = (Builder::default(), Dictionary::default());
        let (mut unsealed, mut sealed_at) = (0, 0);
        for chunks in &self.segments {
            if dictionary.bytes() > Dictionary::FULL_BYTES {
                let full = std::mem::take(&mut dictionary);
                builder.renumber(&mut Renumbering::default(), &full, &mut dictionary);
            }
            let (mut local, mut renumbering) = (Dictionary::default(), Renumbering::default());
            for chunk in chunks {
                if chunk.header.kind == chunk::DEFINITIONS {
                    let raw = chunk.decompress()?;
                    let definitions: Definitions =
                        postcard::from_bytes(&raw).map_err(Error::from)?;
                    definitions.add_to(&mut local)?;
                } else if cut.wants(&chunk.header) {
                    let mut events = rows::read(&chunk.decompress()?, &local)?;
                    cut.apply(&mut events);
                    renumbering.apply(&mut events, &local, &mut dictionary);
                    unsealed += events.len();
                    builder.push(events);

                    let mut time = valid_times.pop().unwrap_or(u64::MAX);
                    if unsealed >= WINDOW_EVENTS {
                        if builder.pending() > MAX_PENDING_EVENTS {
                            time = time.max(chunk.header.earliest);
                        }
                        if time > sealed_at && time != u64::MAX {
                            consume(&dictionary, &builder.seal(time, &dictionary))?;
                            sealed_at = time;
                        }
                        unsealed = 0;
                    }
                }
            }
        }
        consume(&dictionary, &builder.finish(&dictionary))
    }
}

/// Keeps what touches a range of time, and one notice for each open span.
struct Cut {
    times: RangeInclusive<u64>,
    open_spans: FxHashSet<(u64, u64)>,
}

impl Cut {
    fn wants(&self, header: &Header) -> bool {
        header.changes_open_spans || touches(&self.times, header.earliest, header.latest)
    }

    fn apply(&mut self, events: &mut Events) {
        let Cut { times, open_spans } = self;
        let mut spans = std::mem::take(&mut events.spans);
        events.retain(|start, end| touches(times, start, end));
        spans.retain(|span| {
            span.end != UNFINISHED
                || span.start <= *times.end() && open_spans.insert((span.thread, span.start))
        });
        // A span that was passed on as open must be closed, wherever it ended.
        spans.retain(|span| {
            span.end == UNFINISHED
                || !open_spans.is_empty() && open_spans.remove(&(span.thread, span.start))
                || touches(times, span.start, span.end)
        });
        events.spans = spans;
    }
}

fn touches(times: &RangeInclusive<u64>, start: u64, end: u64) -> bool {
    start <= *times.end() && end >= *times.start()
}

impl Definitions<'_> {
    /// Returns whether they came next in the dictionary; if not, it is left as it was.
    pub(super) fn add_to(self, dictionary: &mut Dictionary) -> Result<bool, Error> {
        if self.before != entry_counts(dictionary) {
            return Ok(false);
        }
        for name in self.names {
            dictionary.name(name);
        }
        let used = self.apis.iter().map(|api| api.name).chain(self.works.iter().map(|w| w.name));
        rows::below(dictionary.names.len(), used.map(|name| name.0.into()).collect())?;
        for api in self.apis {
            dictionary.api(api);
        }
        for work in self.works {
            dictionary.work(work);
        }
        Ok(true)
    }
}
