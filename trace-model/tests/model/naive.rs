//! The rules of docs/event-trees.md, applied by comparing every pair of events.

use std::cmp::Reverse;

use kerntape_trace_model::*;

use crate::facts::{Edge, Fact, UNATTRIBUTED, as_parent, sorted};

pub fn edges(events: &Events, dictionary: &Dictionary) -> Vec<Edge> {
    let depth = |span: &Span| (span.start, Reverse(span.end), span.kind, &dictionary[span.name]);
    let holders = |thread: u64, start: u64, end: u64| {
        let holds = move |s: &&Span| s.thread == thread && s.start <= start && end <= s.end;
        events.spans.iter().filter(holds)
    };
    let holder_of_point = |thread, time| {
        let begun_before = holders(thread, time, time).filter(|span| span.start < time);
        let ending = begun_before.max_by_key(|span| depth(span)).filter(|span| span.end == time);
        ending.or_else(|| holders(thread, time, time).max_by_key(|span| depth(span)))
    };
    let under = |event: &dyn Fact, span: Option<&Span>| {
        (event.fact(dictionary), as_parent(span, dictionary))
    };

    let mut edges = Vec::new();
    for span in &events.spans {
        let outer = holders(span.thread, span.start, span.end).filter(|s| depth(s) < depth(span));
        edges.push(under(span, outer.max_by_key(|span| depth(span))));
    }
    for call in &events.calls {
        let holders = holders(call.thread, call.start, call.end);
        edges.push(under(call, holders.max_by_key(|span| depth(span))));
    }
    edges.extend(events.memory.iter().map(|e| under(e, holder_of_point(e.thread, e.time))));
    edges.extend(events.supplements.iter().map(|e| under(e, holder_of_point(e.thread, e.time))));
    for event in &events.device {
        let launch = launch(event, &events.calls, dictionary).map(|call| call.fact(dictionary));
        edges.push((event.fact(dictionary), launch.unwrap_or(UNATTRIBUTED.into())));
    }
    sorted(edges)
}

fn launch<'a>(event: &DeviceEvent, calls: &'a [Call], dictionary: &Dictionary) -> Option<&'a Call> {
    let same_id = || calls.iter().filter(|call| Some(call.correlation) == event.correlation);
    let depth = |call: &Call| (call.start, Reverse(call.end), dictionary[call.api].domain);
    let is_inner = |call: &Call| {
        same_id().any(|c| c.thread == call.thread && depth(c) < depth(call) && c.end >= call.end)
    };
    let outer = || same_id().filter(|call| !is_inner(call));
    let begun = outer().filter(|call| call.start <= event.start).max_by_key(|call| call.start);
    begun.or_else(|| outer().min_by_key(|call| call.start))
}
