//! The time that each kind of event covers, on any thread or stream.

use std::collections::BTreeMap;

use trace_model::{Detail, SpanKind, UNFINISHED};

use super::Answer;
use super::grouped::Query;
use crate::analysis::meaning::Activity;
use crate::analysis::occupation::Union;
use crate::analysis::scene::{Needs, Scene};
use crate::analysis::tally::{Part, Tally, merging};
use crate::analysis::{By, Refusal};
use crate::cells;
use crate::wording::share;

merging! {
    pub struct Covered {
        pub count: u64,
        pub union_ns: u64,
        pub steps_ns: u64,
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Span(SpanKind),
    Other(&'static str),
}

/// The events of one kind. Those of one window may come in any order.
#[derive(Default)]
struct Coverage {
    count: u64,
    union: Union,
    pending: Vec<(u64, u64)>,
}

pub fn kinds(query: &Query) -> Result<Answer, Refusal> {
    let grouped = query.tally(|scan, tally: &mut Tally<Covered>| {
        let mut kinds = BTreeMap::<Kind, Coverage>::new();
        scan.run(Needs::Steps, |scene| window(scene, &mut kinds))?;
        for (kind, Coverage { count, union, .. }) in
            kinds.into_iter().filter(|(_, it)| it.count > 0)
        {
            let part = |by| match (by, kind) {
                (By::Kind, Kind::Span(kind)) => Part::Span(kind),
                (By::Kind, Kind::Other(word)) => Part::Word(word),
                _ => Part::None,
            };
            if let Some(row) = tally.row(scan.job, part) {
                row.count += count;
                row.union_ns = row.union_ns.saturating_add(union.length);
                row.steps_ns = scan.steps().spans_ns().unwrap_or(0);
            }
        }
        Ok(())
    })?;
    Ok(grouped.answer(query, "union_ns share? count", |_, row| {
        cells![
            row.union_ns,
            (row.steps_ns > 0).then(|| share(row.union_ns, row.steps_ns)),
            row.count
        ]
        .into()
    }))
}

fn window(scene: &Scene, kinds: &mut BTreeMap<Kind, Coverage>) {
    let (window, times) = (scene.window, scene.window.times());
    let mut add = |kind, is_new: bool, start: u64, end: u64| {
        let coverage = kinds.entry(kind).or_default();
        coverage.count += u64::from(is_new);
        coverage.pending.push((start, end));
    };
    for row in window.span_rows() {
        let span = window.span(row);
        let never_ends = span.end.min(times.end) == UNFINISHED;
        if !never_ends && scene.wants_host(span.thread, span.start) {
            add(
                Kind::Span(span.kind),
                row < scene.events.spans.len(),
                span.start.max(times.start),
                span.end.min(times.end),
            );
        }
    }
    for call in window.begun_calls().filter(|call| call.end != UNFINISHED) {
        if scene.wants_host(call.thread, call.start) {
            add(Kind::Other("API call"), true, call.start, call.end);
        }
    }
    for run in scene.runs() {
        let word = match scene.dictionary[scene.events.device[run.row].work].detail {
            Detail::Memcpy(_) => "GPU copy",
            Detail::Memset(_) => "GPU memset",
            Detail::Graph => "GPU graph",
            _ => "GPU kernel",
        };
        add(Kind::Other(word), true, run.start, run.end);
        if run.task.activity == Activity::Communication {
            add(Kind::Other("GPU communication"), true, run.start, run.end);
        }
    }
    for Coverage { union, pending, .. } in kinds.values_mut() {
        pending.sort();
        let settled = pending.partition_point(|&(start, _)| start < window.device_horizon());
        pending.drain(..settled).for_each(|(start, end)| union.add(start, end));
    }
}
