//! Reading a tape's events, as a stream of windows in flat memory.

use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

use super::chunk::{self, Header};
use super::definitions::add_definitions;
use super::{Error, Tape, rows};
use crate::tree::{Builder, Window};
use crate::{Dictionary, Events, Renumbering, Span, UNFINISHED};

const WINDOW_EVENTS: usize = 1 << 16;
/// Windows grow from this size, as many a reader only looks at the first.
const FIRST_WINDOW_EVENTS: usize = 1 << 13;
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
        self.owned_windows(times, Builder::default(), |dictionary, window| {
            consume(dictionary, &window)
        })
    }

    /// [`Tape::windows`], for a consumer that keeps them. `builder` must be new.
    pub fn owned_windows<E: From<Error>>(
        &self,
        times: RangeInclusive<u64>,
        mut builder: Builder,
        mut consume: impl FnMut(&Dictionary, Window) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut cut = Cut { times, open_spans: FxHashMap::default() };
        // For each wanted chunk, last to first: the earliest start in the chunks after it.
        let mut valid_times: Vec<u64> = (self.event_chunks().rev())
            .filter(|chunk| cut.wants(&chunk.header))
            .scan(u64::MAX, |later, c| {
                Some(std::mem::replace(later, c.header.earliest.min(*later)))
            })
            .collect();

        let mut dictionary = Dictionary::default();
        // Nothing that is kept ends before the range, so sealing there would yield nothing.
        let (mut unsealed, mut sealed_at) = (0, *cut.times.start());
        let mut window_events = FIRST_WINDOW_EVENTS;
        for chunks in &self.segments {
            if dictionary.bytes() > Dictionary::FULL_BYTES {
                let full = std::mem::take(&mut dictionary);
                let mut by = Renumbering::default();
                builder.renumber(&mut by, &full, &mut dictionary);
                cut.renumber(&mut by, &full, &mut dictionary);
            }
            let (mut local, mut renumbering) = (Dictionary::default(), Renumbering::default());
            for chunk in chunks {
                if chunk.header.kind == chunk::DEFINITIONS {
                    add_definitions(chunk, &mut local)?;
                } else if cut.wants(&chunk.header) {
                    let mut events = rows::read(&chunk.decompress()?, &local, rows::MAX_ROWS)?;
                    renumbering.apply(&mut events, &local, &mut dictionary);
                    self.process().resumed.remove_from(&mut events, &dictionary);
                    cut.apply(&mut events);
                    unsealed += events.len();
                    builder.push(events);

                    let mut time = valid_times.pop().unwrap_or(u64::MAX);
                    if unsealed >= window_events {
                        if builder.pending() > MAX_PENDING_EVENTS {
                            time = time.max(chunk.header.earliest);
                        }
                        if time > sealed_at && time != u64::MAX {
                            builder.push(cut.new_notices());
                            consume(&dictionary, builder.seal(time, &dictionary))?;
                            sealed_at = time;
                        }
                        (unsealed, window_events) = (0, WINDOW_EVENTS.min(2 * window_events));
                    }
                }
            }
        }
        builder.push(cut.new_notices());
        consume(&dictionary, builder.finish(&dictionary))
    }
}

/// Keeps what touches a range of time, and one notice for each open span.
struct Cut {
    times: RangeInclusive<u64>,
    /// Each with whether the builder has it. Until a sealing, one may yet end before the range.
    open_spans: FxHashMap<Span, bool>,
}

impl Cut {
    fn wants(&self, header: &Header) -> bool {
        header.changes_open_spans || touches(&self.times, header.earliest, header.latest)
    }

    fn apply(&mut self, events: &mut Events) {
        let Cut { times, open_spans } = self;
        let mut spans = std::mem::take(&mut events.spans);
        events.retain(|start, end| touches(times, start, end));
        for notice in spans.extract_if(.., |span| span.end == UNFINISHED) {
            if notice.start <= *times.end() {
                open_spans.entry(notice).or_default();
            }
        }
        // A span that was passed on as open must be closed, wherever it ended.
        spans.retain(|span| {
            !open_spans.is_empty() && open_spans.remove(&span.opened()) == Some(true)
                || touches(times, span.start, span.end)
        });
        events.spans = spans;
    }

    fn new_notices(&mut self) -> Events {
        let mut notices = Events::default();
        for (&notice, passed_on) in &mut self.open_spans {
            if !std::mem::replace(passed_on, true) {
                notices.spans.push(notice);
            }
        }
        notices
    }

    fn renumber(&mut self, by: &mut Renumbering, from: &Dictionary, to: &mut Dictionary) {
        self.open_spans = (self.open_spans.iter())
            .map(|(&span, &passed_on)| (by.span(span, from, to), passed_on))
            .collect();
    }
}

fn touches(times: &RangeInclusive<u64>, start: u64, end: u64) -> bool {
    start <= *times.end() && end >= *times.start()
}
