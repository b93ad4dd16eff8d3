//! Pairs the events that begin a slice with those that end it.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use trace_model::{Dictionary, Span, SpanKind};

use super::collection::{Group, Row, Table};
use super::ids::ASYNC_LANES;

/// How far below the innermost open one an async event's end looks for its name.
const SEARCHED: usize = 64;

/// A beginning, an end, or an async instant.
pub(super) struct Edge {
    pub track: Track,
    pub time: u64,
    pub row: Row,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Track {
    Thread(u64),
    /// A hash of the id and its scope.
    Async(u64),
}

/// Async events are on no thread, and must not pass for the parents of a thread's events, or of one
/// another's. So each id has a lane to itself while it is open.
#[derive(Default)]
struct Lanes {
    free: BTreeSet<u64>,
    count: u64,
}

impl Lanes {
    fn take(&mut self) -> u64 {
        self.free.pop_first().unwrap_or_else(|| {
            self.count += 1;
            self.count - 1
        })
    }
}

/// A slice that has no end stays unfinished, and an end that has no slice is dropped.
pub(super) fn pair(group: &mut Group, dictionary: &mut Dictionary) {
    let mut edges = std::mem::take(&mut group.edges);
    edges.sort_by_key(|edge| edge.time);
    let mut open = FxHashMap::<Track, (Vec<Row>, Option<u64>)>::default();
    let mut lanes = Lanes::default();
    for Edge { track, time, row } in edges {
        let (stack, lane) = open.entry(track).or_default();
        let is_async = matches!(track, Track::Async(_));
        if row.0 == Table::Ends {
            let end = group.aside.spans[row.1];
            let has_name = |begun: &Row| is_async && group.events.spans[begun.1].name == end.name;
            let depth = stack.iter().rev().take(SEARCHED).position(has_name).unwrap_or(0);
            if let Some(position) = stack.len().checked_sub(depth + 1) {
                close(group, stack.remove(position), time, end, dictionary);
            }
        } else if is_async {
            let span = &mut group.events.spans[row.1];
            span.thread = ASYNC_LANES + *lane.get_or_insert_with(|| lanes.take());
            stack.extend((span.kind != SpanKind::Mark).then_some(row));
        } else {
            stack.push(row);
        }
        if is_async && stack.is_empty() {
            lanes.free.extend(*lane);
            open.remove(&track);
        }
    }
    let names = (0..lanes.count).map(|lane| (ASYNC_LANES + lane, format!("async {lane}")));
    group.thread_names.extend(names);
}

/// The args of a span's end add to those of its beginning.
fn close(group: &mut Group, begun: Row, time: u64, end: Span, dictionary: &mut Dictionary) {
    if let (_, Some(own)) = group.times(begun) {
        *own = time;
    }
    if let (Row(Table::Spans, row), Some(_)) = (begun, end.fields) {
        let span = &mut group.events.spans[row];
        let mut fields = dictionary.args(span.fields);
        fields.extend(dictionary.args(end.fields));
        span.fields = Some(dictionary.name(&serde_json::Value::from(fields).to_string()));
    }
}
