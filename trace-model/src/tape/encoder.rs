use std::collections::BTreeMap;
use std::io;

use indexmap::IndexSet;
use zstd::zstd_safe::zstd_sys::ZSTD_EndDirective;
use zstd::zstd_safe::{self, CCtx, CParameter, InBuffer, OutBuffer, ParamSwitch, ResetDirective};

use super::chunk::{self, Chunk, Header, checked_length};
use super::columns::ColumnWriter;
use super::counted::{KernelTotal, KernelTotals, StepRows};
use super::definitions::{Definitions, entry_counts};
use super::rows::{self, MAX_ROWS, SegmentIds};
use super::{Error, Info};
use crate::steps::Step;
use crate::totals::WorkTally;
use crate::{Dictionary, Events, ProcessInfo, Renumbering, Span, Totals, UNFINISHED};

/// Turns one process's events into the bytes of a tape.
///
/// Call [`Encoder::start_segment`] first, and again for each new file.
#[derive(Default)]
pub struct Encoder {
    segment: Segment,
    open_spans: IndexSet<Span, rustc_hash::FxBuildHasher>,
    totals: Totals,
    kernels: KernelTotals,
    events_before: u64,
    raw: ColumnWriter,
    is_hurried: bool,
    compressor: Compressor,
}

/// What the current segment has stated.
#[derive(Default)]
struct Segment {
    ids: SegmentIds,
    thread_names: BTreeMap<u64, String>,
}

impl Encoder {
    /// Begins a segment that opens alone. Up to the next one, all events must be from `dictionary`.
    pub fn start_segment(
        &mut self,
        process: &ProcessInfo,
        dictionary: &Dictionary,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        self.segment = Segment::default();
        let earlier = (self.events_before > 0).then_some(self.kernels.restate());
        self.state(process, earlier, out)?;
        self.restate_open_spans(dictionary, out)
    }

    /// After this a reader needs none of the earlier events.
    pub fn restate_open_spans(
        &mut self,
        dictionary: &Dictionary,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        let open = Events { spans: self.open_spans.iter().copied().collect(), ..Events::default() };
        self.events(&open, dictionary, out)
    }

    /// Brings the process's details up to date. With `complete` set, this is the end mark.
    pub fn info(&mut self, process: &ProcessInfo, out: &mut Vec<u8>) -> Result<(), Error> {
        self.state(process, None, out)
    }

    /// As [`Encoder::info`], for bytes that are not the tape's own.
    pub fn restate(&self, process: &ProcessInfo, out: &mut Vec<u8>) -> Result<(), Error> {
        Info { process: process.clone(), totals: self.totals, earlier: None }
            .write(self.events_before, out)
    }

    /// Lists finished steps, in order. Those of a later `epoch` replace all earlier ones.
    pub fn steps(&mut self, epoch: u32, steps: &[Step], out: &mut Vec<u8>) -> Result<(), Error> {
        steps.chunks(MAX_ROWS).try_for_each(|steps| {
            let rows = postcard::to_vec(&StepRows::of(epoch, steps))?;
            chunk::write(chunk::STEPS, &rows, self.events_before, out)
        })
    }

    fn state(
        &mut self,
        process: &ProcessInfo,
        earlier: Option<Vec<KernelTotal>>,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        let mut process = process.clone();
        let stated = &mut self.segment.thread_names;
        process
            .thread_names
            .retain(|id, name| stated.insert(*id, name.clone()).as_ref() != Some(name));
        Info { process, totals: self.totals, earlier }.write(self.events_before, out)
    }

    /// The notice of an open span must come no later than the span with its end.
    pub fn events(
        &mut self,
        events: &Events,
        dictionary: &Dictionary,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        if events.len() > MAX_ROWS {
            return self.in_halves(events, dictionary, out);
        }
        let before = entry_counts(&self.segment.ids.dictionary);
        self.raw.clear();
        let (mut work, mut ids) = (WorkTally::default(), (&mut self.segment.ids, dictionary));
        let times = rows::write(events, &mut ids, |e| work.add(e, dictionary), &mut self.raw)?;
        self.define(before, out)?;
        if self.raw.bytes.len() > chunk::MAX_RAW_BYTES && events.supplements.len() > 1 {
            return self.in_halves(events, dictionary, out);
        }

        let Some(times) = times else { return Ok(()) };
        let header = self.header_for(events, times);
        let breaks = if self.is_hurried { &[][..] } else { &self.raw.breaks };
        self.compressor.write(header, &self.raw.bytes, breaks, out)?;
        self.events_before += u64::from(header.events);
        self.totals.add_tallied(events, &work);
        self.kernels.add(&events.device, dictionary);
        Ok(())
    }

    /// In a hurry it leaves out entropy coding, which halves its work and makes the tape 40% larger.
    pub fn hurry(&mut self, hurry: bool) {
        let coding = if hurry { ParamSwitch::Disable } else { ParamSwitch::Enable };
        let step = CParameter::TargetLength(if hurry { 24 } else { 8 });
        for parameter in [CParameter::LiteralCompressionMode(coding), step] {
            let _ = self.compressor.context.set_parameter(parameter);
        }
        self.is_hurried = hurry;
    }

    /// Moves to another dictionary. A new segment must follow.
    pub fn renumber(&mut self, by: &mut Renumbering, from: &Dictionary, to: &mut Dictionary) {
        self.open_spans = (self.open_spans.iter()).map(|&span| by.span(span, from, to)).collect();
    }

    fn in_halves(
        &mut self,
        events: &Events,
        dictionary: &Dictionary,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        halves(events).iter().try_for_each(|half| self.events(half, dictionary, out))
    }

    /// States the entries that the segment's dictionary has gained since it had `before`.
    fn define(&mut self, mut before: [usize; 3], out: &mut Vec<u8>) -> Result<(), Error> {
        while before != entry_counts(&self.segment.ids.dictionary) {
            let definitions = Definitions::next(&self.segment.ids.dictionary, before);
            before[0] += definitions.names.len();
            before[1] += definitions.apis.len();
            before[2] += definitions.works.len();
            chunk::write(
                chunk::DEFINITIONS,
                &postcard::to_vec(&definitions)?,
                self.events_before,
                out,
            )?;
        }
        Ok(())
    }

    /// Also keeps track of the open spans.
    fn header_for(&mut self, events: &Events, (mut earliest, latest): (u64, u64)) -> Header {
        let notices = events.spans.iter().filter(|span| span.end == UNFINISHED);
        let notice_count = notices.clone().count();
        let is_known = |span: &Span| self.open_spans.contains(&span.opened());
        let has_known = !self.open_spans.is_empty() && events.spans.iter().any(is_known);
        if has_known {
            // A reader has been told of these, so it may seal up to their ends.
            let mut news = events.clone();
            for span in news.spans.iter_mut().filter(|span| is_known(span)) {
                span.start = span.end;
            }
            earliest = news.time_range().map_or(earliest, |(earliest, _)| earliest);
        }
        self.open_spans.extend(notices);
        if !self.open_spans.is_empty() {
            for span in events.spans.iter().filter(|span| span.end != UNFINISHED) {
                self.open_spans.swap_remove(&span.opened());
            }
        }
        Header {
            kind: chunk::EVENTS,
            changes_open_spans: has_known || notice_count > 0,
            raw_bytes: 0,
            events: (events.len() - notice_count) as u32,
            events_before: self.events_before,
            earliest,
            latest,
        }
    }
}

fn halves(events: &Events) -> [Events; 2] {
    let mut first = events.clone();
    // A notice must not come after the span that it stood for.
    first.spans.sort_by_key(|span| span.end != UNFINISHED);
    fn later_half<T>(rows: &mut Vec<T>) -> Vec<T> {
        rows.split_off(rows.len() / 2)
    }
    let second = Events {
        spans: later_half(&mut first.spans),
        calls: later_half(&mut first.calls),
        device: later_half(&mut first.device),
        memory: later_half(&mut first.memory),
        supplements: later_half(&mut first.supplements),
    };
    [first, second]
}

/// More than the header of one of zstd's blocks.
const BYTES_PER_BREAK: usize = 16;

/// For columns of numbers.
struct Compressor {
    context: CCtx<'static>,
    frame: Vec<u8>,
}

impl Default for Compressor {
    fn default() -> Self {
        let mut context = CCtx::create();
        // Nearly all the gain is from entropy coding and long repeats, so the search skips ahead.
        for parameter in [
            CParameter::CompressionLevel(1),
            CParameter::MinMatch(7),
            CParameter::TargetLength(8),
            CParameter::HashLog(11),
            CParameter::StableInBuffer(true),
            CParameter::LiteralCompressionMode(ParamSwitch::Enable),
        ] {
            // Any parameters give a valid tape.
            let _ = context.set_parameter(parameter);
        }
        Compressor { context, frame: Vec::new() }
    }
}

impl Compressor {
    fn write(
        &mut self,
        header: Header,
        raw: &[u8],
        breaks: &[usize],
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        let header = Header { raw_bytes: checked_length(raw)?, ..header };
        self.frame.clear();
        self.frame.reserve(zstd_safe::compress_bound(raw.len()) + breaks.len() * BYTES_PER_BREAK);
        let failed = |code| io::Error::other(zstd_safe::get_error_name(code));
        self.context.reset(ResetDirective::SessionOnly).map_err(failed)?;
        self.context.set_pledged_src_size(Some(raw.len() as u64)).map_err(failed)?;
        let (mut frame, mut start) = (OutBuffer::around(&mut self.frame), 0);
        let blocks = breaks.iter().map(|&end| (end, ZSTD_EndDirective::ZSTD_e_flush));
        for (end, ending) in blocks.chain([(raw.len(), ZSTD_EndDirective::ZSTD_e_end)]) {
            // One growing input lets zstd read it in place.
            let mut input = InBuffer { src: &raw[..end], pos: start };
            let left = self.context.compress_stream2(&mut frame, &mut input, ending);
            if left.map_err(failed)? > 0 {
                return Err(Error::ChunkTooLarge(raw.len()));
            }
            start = end;
        }
        Chunk { header, payload: &self.frame }.write(out);
        Ok(())
    }
}
