//! Puts each table in tree order. Ties go by content, never by id or arrival.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::{Call, DeviceEvent, Dictionary, Events, MemoryEvent, Span, UNFINISHED};

pub(super) fn sort(events: &mut Events, dictionary: &Dictionary) {
    if !events.spans.is_sorted_by_key(|span| (span.thread, span.start)) {
        events.spans = by_start_if_by_end(&events.spans);
    }
    events.spans.sort_by(|a, b| {
        let key = |span: &Span| (span.thread, span.start, Reverse(span.end));
        let content = |span: &Span| {
            (span.kind, &dictionary[span.name], span.fields.map(|fields| &dictionary[fields]))
        };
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

/// A recorder gives each thread's spans as they end. This puts those in order of thread and start in
/// linear time, which leaves the sort nothing to do. Any other order it only changes.
fn by_start_if_by_end(spans: &[Span]) -> Vec<Span> {
    let runs = || spans.chunk_by(|a, b| a.thread == b.thread);
    // For each thread: where its part of the result ends, and the spans that may yet hold others.
    let mut threads = BTreeMap::<u64, (usize, Vec<Span>)>::new();
    runs().for_each(|run| threads.entry(run[0].thread).or_default().0 += run.len());
    threads.values_mut().fold(0, |before, (end, _)| {
        *end += before;
        *end
    });

    let mut ordered = spans.to_vec();
    let mut place = |end: &mut usize, span| {
        *end -= 1;
        ordered[*end] = span;
    };
    for run in runs().rev() {
        let (end, holders) = threads.entry(run[0].thread).or_default();
        for &span in run.iter().rev() {
            while let Some(later) = holders.pop_if(|holder| holder.start > span.start) {
                place(end, later);
            }
            holders.push(span);
        }
    }
    for (end, holders) in threads.values_mut() {
        holders.drain(..).rev().for_each(|span| place(end, span));
    }
    ordered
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
