//! A profile's events, kept in memory until a trace is cut from them.

use std::collections::VecDeque;
use std::ops::Range;

use trace_model::tape::{Packed, Packer};
use trace_model::{Call, Dictionary, Events, Renumbering, Span, SpanKind};

use super::choice::Choice;

/// A supplement owns strings and maps, whose size this guesses.
const SUPPLEMENT_BYTES: usize = 1024;

pub struct Store {
    /// Sizes are those of the events in a trace. Here they take less.
    max_bytes: usize,
    bytes: usize,
    packer: Packer,
    /// Oldest first.
    batches: VecDeque<Batch>,
    /// The pipeline's earlier dictionaries, from the one of era `first_era` on.
    retired: VecDeque<Dictionary>,
    first_era: usize,
    /// How many events went to stay within the limit, and the latest time among them.
    forgotten: (u64, u64),
}

struct Batch {
    events: Packed,
    count: u64,
    spans: usize,
    has_calls: bool,
    has_steps: bool,
    latest: u64,
    era: usize,
    bytes: usize,
}

/// Events with a dictionary of their own.
#[derive(Default)]
pub struct Cut {
    pub dictionary: Dictionary,
    pub events: Events,
    /// Of those that belong here, how many were forgotten.
    pub omitted: u64,
}

impl Store {
    pub fn new(max_bytes: u64) -> Store {
        Store {
            max_bytes: max_bytes.try_into().unwrap_or(usize::MAX),
            bytes: 0,
            packer: Packer::default(),
            batches: VecDeque::new(),
            retired: VecDeque::new(),
            first_era: 0,
            forgotten: (0, 0),
        }
    }

    /// They have no notices of open spans.
    pub fn push(&mut self, events: &Events) {
        if events.is_empty() {
            return;
        }
        let (packed, latest) = self.packer.pack(events).expect("events always go into a vector");
        let bytes = size_of::<Batch>()
            + size_of_val(&events.spans[..])
            + size_of_val(&events.calls[..])
            + size_of_val(&events.device[..])
            + size_of_val(&events.memory[..])
            + events.supplements.len() * SUPPLEMENT_BYTES;
        self.bytes += bytes;
        self.batches.push_back(Batch {
            events: packed,
            count: events.len() as u64,
            spans: events.spans.len(),
            has_calls: !events.calls.is_empty(),
            has_steps: events.spans.iter().any(|span| span.kind == SpanKind::ProfileStep),
            latest,
            era: self.first_era + self.retired.len(),
            bytes,
        });
        while self.bytes > self.max_bytes && self.batches.len() > 1 {
            let oldest = self.batches.pop_front().expect("there are two");
            self.bytes -= oldest.bytes;
            let (count, latest) = self.forgotten;
            self.forgotten = (count + oldest.count, latest.max(oldest.latest));
            self.drop_unused_dictionaries();
        }
    }

    /// Takes over the dictionary of all batches so far.
    pub fn retire(&mut self, dictionary: Dictionary) {
        self.bytes += dictionary.bytes();
        self.retired.push_back(dictionary);
        self.drop_unused_dictionaries();
    }

    /// When the step called `name` ended, if that was not long before `about`.
    pub fn end_of_step(&self, name: &str, about: u64, current: &Dictionary) -> Option<u64> {
        let from = about.saturating_sub(1_000_000);
        self.since(from).filter(|batch| batch.has_steps).find_map(|batch| {
            let name = self.dictionary(batch, current).find_name(name)?;
            let is_it = |span: &Span| (span.name, span.kind) == (name, SpanKind::ProfileStep);
            let spans = self.unpack(batch, current).spans;
            spans.into_iter().filter(is_it).map(|span| span.end).find(|&end| end >= from)
        })
    }

    /// The host events of `stretches`, which are in order, and the work that they launched, whenever
    /// it ran. `held` has the spans that are in no batch yet.
    pub fn cut(&self, stretches: &[Range<u64>], held: Vec<Span>, current: &Dictionary) -> Cut {
        let mut cut = Cut::default();
        let Some(from) = stretches.first().map(|times| times.start) else { return cut };
        let with_calls = self.since(from).filter(|batch| batch.has_calls);
        let calls: Vec<Vec<Call>> =
            with_calls.map(|batch| self.unpack(batch, current).calls).collect();
        let choice = Choice::new(stretches, calls.iter().flatten());
        drop(calls);

        cut.events
            .spans
            .reserve(held.len() + self.since(from).map(|batch| batch.spans).sum::<usize>());
        let unpacked = |batch| (self.unpack(batch, current), self.dictionary(batch, current));
        let held = (Events { spans: held, ..Events::default() }, current);
        let (mut by, mut source) = (Renumbering::default(), 0);
        for (mut events, dictionary) in self.since(from).map(unpacked).chain([held]) {
            if source != dictionary.identity() {
                (by, source) = (Renumbering::default(), dictionary.identity());
            }
            choice.apply(&mut events);
            by.apply(&mut events, dictionary, &mut cut.dictionary);
            cut.events.append(events);
        }
        if self.forgotten.1 >= from {
            cut.omitted = self.forgotten.0;
        }
        cut
    }

    /// Frees what no trace from `time` on can need.
    pub fn discard_before(&mut self, time: u64) {
        self.batches.retain(|batch| {
            self.bytes -= if batch.latest < time { batch.bytes } else { 0 };
            batch.latest >= time
        });
        self.drop_unused_dictionaries();
        if self.forgotten.1 < time {
            self.forgotten = (0, 0);
        }
    }

    fn since(&self, time: u64) -> impl Iterator<Item = &Batch> {
        self.batches.iter().filter(move |batch| batch.latest >= time)
    }

    fn unpack(&self, batch: &Batch, current: &Dictionary) -> Events {
        batch.events.unpack(self.dictionary(batch, current)).expect("it was packed here")
    }

    fn dictionary<'a>(&'a self, batch: &Batch, current: &'a Dictionary) -> &'a Dictionary {
        self.retired.get(batch.era - self.first_era).unwrap_or(current)
    }

    fn drop_unused_dictionaries(&mut self) {
        while self.batches.front().is_none_or(|oldest| oldest.era > self.first_era)
            && let Some(unused) = self.retired.pop_front()
        {
            self.bytes -= unused.bytes();
            self.first_era += 1;
        }
    }
}
