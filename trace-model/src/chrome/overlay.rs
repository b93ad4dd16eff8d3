//! What the GPU's lanes show of the host: the ranges, and the collectives, that launched the work.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::tree::Window;
use crate::{Detail, Dictionary, NameId, SpanKind, UNFINISHED};

/// A device and a stream.
type Stream = (u32, u32);

/// A range, from the first start to the last end of its work on one stream.
pub(super) struct GpuRange {
    pub name: NameId,
    pub stream: Stream,
    pub lane: u32,
    pub start: u64,
    pub end: u64,
}

/// Of a span and those above it, the nearest of each sort.
#[derive(Clone, Copy, Default)]
pub(super) struct Above {
    range: Option<usize>,
    /// The fields of one of NCCL's calls.
    pub collective: Option<NameId>,
}

/// Keeps ranges that partly overlap on different lanes, from window to window.
#[derive(Default)]
pub(super) struct Overlay {
    lanes: FxHashMap<Stream, Vec<Lane>>,
}

#[derive(Default)]
struct Lane {
    last_start: u64,
    open_ends: Vec<u64>,
}

/// By the row of each span. Empty for a window with no device work.
pub(super) fn above_spans(window: &Window, dictionary: &Dictionary) -> Vec<Above> {
    if window.events().device.is_empty() {
        return Vec::new();
    }
    let mut above = vec![Above::default(); window.span_count()];
    for row in window.span_rows() {
        use SpanKind::*;
        let span = window.span(row);
        above[row] = window.span_parent(row).map(|parent| above[parent]).unwrap_or_default();
        if !matches!(span.kind, Operator | OperatorInner | PythonOp | PythonFunction) {
            let own = span.fields.filter(|&fields| dictionary[fields].contains(r#""collective":"#));
            above[row] = Above { range: Some(row), collective: own.or(above[row].collective) };
        }
    }
    above
}

impl Overlay {
    /// A range whose work lies in several windows is drawn in as many pieces.
    pub fn ranges(
        &mut self,
        window: &Window,
        above: &[Above],
        dictionary: &Dictionary,
    ) -> Vec<GpuRange> {
        let mut extents = FxHashMap::<usize, FxHashMap<Stream, (u64, u64)>>::default();
        let widen =
            |streams: &mut FxHashMap<Stream, (u64, u64)>, stream, (start, end): (u64, u64)| {
                let extent = streams.entry(stream).or_insert((start, end));
                *extent = (extent.0.min(start), extent.1.max(end));
            };
        for (row, event) in window.events().device.iter().enumerate() {
            let span = window.launch_row(row).and_then(|call| window.call_parent(call));
            if let Some(range) = span.and_then(|span| above[span].range)
                && let work = &dictionary[event.work]
                && event.end != UNFINISHED
                && !matches!(work.detail, Detail::Wait(_))
            {
                let stream = (work.device, work.stream);
                widen(extents.entry(range).or_default(), stream, (event.start, event.end));
            }
        }

        let mut ranges = Vec::new();
        for row in window.span_rows().rev() {
            if extents.is_empty() {
                break;
            }
            let outer = window.span_parent(row).and_then(|parent| above[parent].range);
            for (stream, (start, end)) in extents.remove(&row).into_iter().flatten() {
                ranges.push(GpuRange { name: window.span(row).name, stream, lane: 0, start, end });
                if let Some(outer) = outer {
                    widen(extents.entry(outer).or_default(), stream, (start, end));
                }
            }
        }
        // Of ranges with the same work, viewers put the first that they read outside.
        ranges.reverse();
        ranges.sort_by_key(|range| (range.start, Reverse(range.end), range.stream));
        ranges.iter_mut().for_each(|range| range.lane = self.place(range));
        ranges
    }

    fn place(&mut self, range: &GpuRange) -> u32 {
        let lanes = self.lanes.entry(range.stream).or_default();
        let fits = |lane: &Lane| {
            let holder = lane.open_ends.iter().rfind(|&&end| end > range.start);
            lane.last_start <= range.start && holder.is_none_or(|&end| range.end <= end)
        };
        let number = lanes.iter().position(fits).unwrap_or(lanes.len());
        if number == lanes.len() {
            lanes.push(Lane::default());
        }
        let lane = &mut lanes[number];
        while lane.open_ends.pop_if(|end| *end <= range.start).is_some() {}
        lane.open_ends.push(range.end);
        lane.last_start = range.start;
        number as u32
    }
}
