//! Puts each table in tree order. Ties go by content, never by id or arrival.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::{Call, DeviceEvent, Dictionary, Events, MemoryEvent, Span, UNFINISHED};

pub(super) fn sort(events: &mut Events, dictionary: &Dictionary) {
    events.spans.sort_by(|a, b| {
        let key = |span: &Span| (span.thread, span.start, Reverse(span.end));
        let content = |span: &Span| (span.kind, &dictionary[span.name]);
        key(a).cmp(&key(b)).then_with(|| content(a).cmp(&content(b)))
    });

    sort_with_rare_ties(
        &mut events.calls,
        |call| u128::from(call.thread) << 64 | u128::from(call.start),
        |call: &Call| {
            let api = &dictionary[call.api];
            (
                Reverse(call.end),
                api.domain,
                call.correlation,
                &dictionary[api.name],
                api.callback_id,
            )
        },
    );

    sort_with_rare_ties(
        &mut events.device,
        |event| event.start,
        |event: &DeviceEvent| {
            let work = &dictionary[event.work];
            let place = (work.device, work.context, work.stream, work.graph, work.graph_node);
            let content = (&dictionary[work.name], &work.detail, event.cuda_event);
            (Reverse(event.end), event.correlation, place, content)
        },
    );

    events.memory.sort_by_key(|event: &MemoryEvent| {
        let current = (event.current_allocated, event.current_reserved);
        let peak = (event.peak_allocated, event.peak_reserved);
        let change = (event.kind, event.address, event.increase_bytes, &dictionary[event.place]);
        (event.thread, event.time, change, current, peak)
    });
    events.supplements.sort();
}

/// Keeps the dictionary out of the hot comparison.
fn sort_with_rare_ties<T, Key: Ord, Tie: Ord>(
    rows: &mut [T],
    key: impl Fn(&T) -> Key,
    tie: impl Fn(&T) -> Tie,
) {
    rows.sort_by_key(&key);
    for tied in rows.chunk_by_mut(|a, b| key(a) == key(b)).filter(|tied| tied.len() > 1) {
        tied.sort_by_key(&tie);
    }
}

/// Drops the notice of each open span that has since ended.
pub(super) fn close_spans(spans: &mut Vec<Span>) {
    let mut ended: FxHashMap<Span, usize> =
        spans.iter().filter(|span| span.end == UNFINISHED).map(|&span| (span, 0)).collect();
    if ended.is_empty() {
        return;
    }
    for span in spans.iter().filter(|span| span.end != UNFINISHED) {
        ended.entry(span.opened()).and_modify(|count| *count += 1);
    }
    spans.retain(|span| match ended.get_mut(span) {
        Some(count @ 1..) => {
            *count -= 1;
            false
        }
        _ => true,
    });
}
