//! A process as a tape, with its events in the order of their starts, so that it reads in flat memory.

use std::io::Write;

use trace_model::tape::Encoder;
use trace_model::tree::Window;
use trace_model::{Dictionary, Events, ProcessInfo, Renumbering};

use super::{Failure, Part};
use crate::analysis::Step;

/// Enough to compress well, and few enough for a reader to skip to a time.
const BATCH_EVENTS: usize = 1 << 14;

/// A reader has one segment in memory while it opens a tape.
const SEGMENT_BYTES: usize = 32 << 20;

struct Sink<'a> {
    out: &'a mut dyn Write,
    /// As it is stated until the end mark.
    info: ProcessInfo,
    encoder: Encoder,
    dictionary: Dictionary,
    /// From the dictionary with this identity.
    renumbering: (u64, Renumbering),
    bytes: Vec<u8>,
    segment_bytes: usize,
}

pub(super) fn write(part: &Part, out: &mut dyn Write) -> Result<(), Failure> {
    let last = ProcessInfo { is_export: true, ..part.info.clone() };
    // Until its end the file promises nothing, as it may be cut anywhere.
    let info = ProcessInfo { complete: false, whole_until_ns: 0, ..last.clone() };
    let (encoder, dictionary, renumbering, bytes) = Default::default();
    let mut sink = Sink { out, info, encoder, dictionary, renumbering, bytes, segment_bytes: 0 };
    sink.encoder.start_segment(&sink.info, &sink.dictionary, &mut sink.bytes)?;
    part.play(|dictionary, window| {
        batches(window).into_iter().rev().try_for_each(|batch| sink.add(batch, dictionary))
    })?;
    if last.is_partial() {
        let steps = Vec::from_iter(part.steps()?.iter().filter_map(Step::inferred));
        sink.encoder.steps(0, &steps, &mut sink.bytes)?;
    }
    sink.encoder.info(&last, &mut sink.bytes)?;
    Ok(sink.out.write_all(&sink.bytes)?)
}

impl Sink<'_> {
    fn add(&mut self, mut batch: Events, from: &Dictionary) -> Result<(), Failure> {
        if self.dictionary.bytes() > Dictionary::FULL_BYTES || self.segment_bytes > SEGMENT_BYTES {
            let full = std::mem::take(&mut self.dictionary);
            self.encoder.renumber(&mut Renumbering::default(), &full, &mut self.dictionary);
            self.encoder.start_segment(&self.info, &self.dictionary, &mut self.bytes)?;
            (self.renumbering, self.segment_bytes) = Default::default();
        }
        if self.renumbering.0 != from.identity() {
            self.renumbering = (from.identity(), Renumbering::default());
        }
        self.renumbering.1.apply(&mut batch, from, &mut self.dictionary);
        self.encoder.events(&batch, &self.dictionary, &mut self.bytes)?;
        self.out.write_all(&self.bytes)?;
        self.segment_bytes += self.bytes.len();
        self.bytes.clear();
        Ok(())
    }
}

/// The window's events, and a notice of each span that goes on. The latest batch comes first.
fn batches(window: &Window) -> Vec<Events> {
    let mut rest = window.events().clone();
    let continuing = rest.spans.len()..window.span_count();
    rest.spans.extend(continuing.map(|row| window.span(row).opened()));
    rest.spans.sort_by_key(|span| span.start);
    rest.calls.sort_by_key(|call| call.start);
    rest.memory.sort_by_key(|event| event.time);
    rest.supplements.sort_by_key(|event| event.time);

    let mut starts: Vec<u64> = (rest.spans.iter().map(|span| span.start))
        .chain(rest.calls.iter().map(|call| call.start))
        .chain(rest.device.iter().map(|event| event.start))
        .chain(rest.memory.iter().map(|event| event.time))
        .chain(rest.supplements.iter().map(|event| event.time))
        .collect();
    starts.sort();
    let batch = |&from: &u64| {
        let mut batch = Events {
            spans: later(&mut rest.spans, |span| span.start < from),
            calls: later(&mut rest.calls, |call| call.start < from),
            device: later(&mut rest.device, |event| event.start < from),
            memory: later(&mut rest.memory, |event| event.time < from),
            supplements: later(&mut rest.supplements, |event| event.time < from),
        };
        // One thread's events repeat themselves more than all threads' do.
        batch.spans.sort_by_key(|span| span.thread);
        batch.calls.sort_by_key(|call| call.thread);
        batch
    };
    starts.iter().step_by(BATCH_EVENTS).rev().map(batch).collect()
}

fn later<T>(rows: &mut Vec<T>, is_earlier: impl Fn(&T) -> bool) -> Vec<T> {
    rows.split_off(rows.partition_point(is_earlier))
}
