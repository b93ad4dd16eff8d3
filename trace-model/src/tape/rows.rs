//! The payload of an events chunk: which columns there are, and in what order.

use super::Error;
use super::columns::{ColumnReader, ColumnWriter, advance, difference};
use crate::{
    ApiId, Call, DeviceEvent, Dictionary, Events, MemoryEvent, NameId, Renumbering, Span, SpanKind,
    UNFINISHED, WorkId,
};

/// The most events in one chunk.
pub(super) const MAX_ROWS: usize = 1 << 16;

/// A segment's own dictionary, and the way into it.
#[derive(Default)]
pub(super) struct SegmentIds {
    pub dictionary: Dictionary,
    renumbering: Renumbering,
}

/// The ids to write in place of the events' own.
pub(super) trait Ids {
    fn name(&mut self, id: NameId) -> NameId {
        id
    }
    fn api(&mut self, id: ApiId) -> ApiId {
        id
    }
    fn work(&mut self, id: WorkId) -> WorkId {
        id
    }
}

pub(super) struct SameIds;

impl Ids for SameIds {}

/// With the dictionary that the events are from.
impl Ids for (&mut SegmentIds, &Dictionary) {
    #[inline]
    fn name(&mut self, id: NameId) -> NameId {
        self.0.renumbering.name(id, self.1, &mut self.0.dictionary)
    }

    #[inline]
    fn api(&mut self, id: ApiId) -> ApiId {
        self.0.renumbering.api(id, self.1, &mut self.0.dictionary)
    }

    #[inline]
    fn work(&mut self, id: WorkId) -> WorkId {
        self.0.renumbering.work(id, self.1, &mut self.0.dictionary)
    }
}

/// Shows `tally` each device event, and returns [`Events::time_range`], as further passes over the
/// rows would each wait for memory.
pub(super) fn write(
    events: &Events,
    ids: &mut impl Ids,
    mut tally: impl FnMut(&DeviceEvent),
    out: &mut ColumnWriter,
) -> Result<Option<(u64, u64)>, Error> {
    let Events { spans, calls, device, memory, supplements } = events;
    out.push(&[spans.len(), calls.len(), device.len()], |&rows| [rows as u64]);
    let mut times = Times { previous: 0, earliest: u64::MAX, latest: 0 };

    let mut thread = Steps(0);
    out.push(
        spans,
        #[inline(always)]
        |e| {
            let [gap, length] = times.next(e.start, e.end);
            let fields = e.fields.map_or(0, |id| u64::from(ids.name(id).0) + 1);
            [gap, length, thread.to(e.thread), ids.name(e.name).0.into(), e.kind as u64, fields]
        },
    );

    let (mut thread, mut correlation) = (Steps(0), Steps(0));
    times.previous = 0;
    out.push(
        calls,
        #[inline(always)]
        |e| {
            let [gap, length] = times.next(e.start, e.end);
            let correlation = correlation.to(e.correlation.into());
            [gap, length, thread.to(e.thread), correlation, ids.api(e.api).0.into()]
        },
    );

    let mut correlation = Steps(0);
    times.previous = 0;
    out.push(
        device,
        #[inline(always)]
        |e| {
            tally(e);
            let [gap, length] = times.next(e.start, e.end);
            let correlation = correlation.to(e.correlation.map_or(0, |id| u64::from(id) + 1));
            [gap, length, correlation, ids.work(e.work).0.into(), e.cuda_event.into()]
        },
    );

    for time in memory.iter().map(|e| e.time).chain(supplements.iter().map(|e| e.time)) {
        times.next(time, time);
    }
    let memory: Vec<MemoryEvent> = (memory.iter())
        .map(|&event| MemoryEvent { place: ids.name(event.place), ..event })
        .collect();
    postcard::to_extend(&(memory, supplements), &mut out.bytes)?;
    Ok((!events.is_empty()).then_some((times.earliest, times.latest)))
}

/// The value in the row before.
struct Steps(u64);

impl Steps {
    #[inline(always)]
    fn to(&mut self, value: u64) -> u64 {
        difference(std::mem::replace(&mut self.0, value), value)
    }
}

struct Times {
    /// The last known time of the row before.
    previous: u64,
    earliest: u64,
    latest: u64,
}

impl Times {
    /// The gap since the row before, and the length plus one, or 0 if unfinished.
    #[inline(always)]
    fn next(&mut self, start: u64, end: u64) -> [u64; 2] {
        (self.earliest, self.latest) = (self.earliest.min(start), self.latest.max(end));
        let gap = difference(self.previous, start);
        let is_finished = end != UNFINISHED;
        self.previous = if is_finished { end.max(start) } else { start };
        [gap, self.previous - start + u64::from(is_finished)]
    }
}

/// The events come back under the ids of `dictionary`, the segment's own.
pub(super) fn read(
    payload: &[u8],
    dictionary: &Dictionary,
    max_rows: usize,
) -> Result<Events, Error> {
    let mut columns = ColumnReader(payload);
    let counts = columns.next(3)?;
    if counts.iter().any(|&rows| rows > max_rows as u64) {
        return Err(Error::Malformed("it has too many events".into()));
    }
    let mut events = Events::default();

    let rows = counts[0] as usize;
    let times = read_times(&mut columns, rows)?;
    let threads = sums(columns.next(rows)?);
    let names = below(dictionary.names.len(), columns.next(rows)?)?;
    let kinds = below(SpanKind::ALL.len(), columns.next(rows)?)?;
    let fields = below(dictionary.names.len() + 1, columns.next(rows)?)?;
    events.spans.extend(times.enumerate().map(|(row, (start, end))| Span {
        start,
        end,
        thread: threads[row],
        name: NameId(names[row] as u32),
        fields: fields[row].checked_sub(1).map(|id| NameId(id as u32)),
        kind: SpanKind::ALL[kinds[row] as usize],
    }));

    let rows = counts[1] as usize;
    let times = read_times(&mut columns, rows)?;
    let threads = sums(columns.next(rows)?);
    let correlations = sums(columns.next(rows)?);
    let apis = below(dictionary.apis.len(), columns.next(rows)?)?;
    events.calls.extend(times.enumerate().map(|(row, (start, end))| Call {
        start,
        end,
        thread: threads[row],
        correlation: correlations[row] as u32,
        api: ApiId(apis[row] as u32),
    }));

    let rows = counts[2] as usize;
    let times = read_times(&mut columns, rows)?;
    let correlations = sums(columns.next(rows)?);
    let works = below(dictionary.works.len(), columns.next(rows)?)?;
    let cuda_events = columns.next(rows)?;
    events.device.extend(times.enumerate().map(|(row, (start, end))| DeviceEvent {
        start,
        end,
        correlation: correlations[row].checked_sub(1).map(|id| id as u32),
        work: WorkId(works[row] as u32),
        cuda_event: cuda_events[row] as u32,
    }));

    (events.memory, events.supplements) = postcard::from_bytes(columns.0)?;
    below(dictionary.names.len(), events.memory.iter().map(|e| e.place.0.into()).collect())?;
    Ok(events)
}

fn sums(mut differences: Vec<u64>) -> Vec<u64> {
    let mut previous = 0;
    for value in &mut differences {
        previous = advance(previous, *value);
        *value = previous;
    }
    differences
}

fn read_times(
    columns: &mut ColumnReader,
    rows: usize,
) -> Result<impl Iterator<Item = (u64, u64)> + use<>, Error> {
    let (gaps, lengths) = (columns.next(rows)?, columns.next(rows)?);
    let mut previous = 0;
    Ok(gaps.into_iter().zip(lengths).map(move |(gap, length)| {
        let start = advance(previous, gap);
        previous = start.saturating_add(length.saturating_sub(1));
        (start, if length == 0 { UNFINISHED } else { previous })
    }))
}

pub(super) fn below(limit: usize, ids: Vec<u64>) -> Result<Vec<u64>, Error> {
    match ids.iter().max() {
        Some(&id) if id >= limit as u64 => Err(Error::Malformed(format!("{id} is not defined"))),
        _ => Ok(ids),
    }
}
