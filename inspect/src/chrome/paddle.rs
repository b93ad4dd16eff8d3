//! What is particular to Paddle's Chrome traces.
//!
//! Their `ts` is cut to whole microseconds, which would spoil the trees. A slice's `start_time`
//! has the nanoseconds, as far as an f32 holds them, and an instant follows the span that it is in.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use trace_model::{ApiDomain, Detail, Dictionary, Span, SpanKind, Supplement, UNFINISHED, Work};

use super::class::{Class, Phase};
use super::collection::{Collection, Group, Row, Table};
use super::figures::{Figure, Figures};
use super::json::{Event, Fault};
use super::shape::{self, Body, Context, Shape};
use super::value::Value;

/// Both `12(Python)` and `12(C++)` are thread 12.
pub(super) fn thread(event: &Event) -> Option<u64> {
    let tid = event.tid.bare();
    let number = tid.strip_suffix(b"(C++)").or_else(|| tid.strip_suffix(b"(Python)"))?;
    Value(number).integer().map(|id| id as u64)
}

pub(super) fn is_paddles(event: &Event) -> bool {
    let is_work = || matches!(event.cat.bare(), b"Kernel" | b"Memcpy" | b"Memset");
    thread(event).is_some() || is_work() && length_suffix(&event.name.text()).is_some()
}

/// Of a slice on a host thread.
pub(super) fn class(event: &Event) -> Class {
    match event.arg("correlation id").is_null() {
        true => Class::Span(event.cat.parse().unwrap_or(SpanKind::UserDefined)),
        false => Class::Call(ApiDomain::Runtime),
    }
}

/// Where `[5.458 us]` begins, in a name that ends like that.
fn length_suffix(name: &str) -> Option<usize> {
    let (name, length) =
        name.strip_suffix(" us]").or_else(|| name.strip_suffix(" ms]"))?.rsplit_once('[')?;
    Value(length.as_bytes()).integer().map(|_| name.len())
}

/// No two of Paddle's slices have the same text, so they get no patterns.
pub(super) fn add<'a>(
    event: &Event<'a>,
    mut context: Context<'a>,
    figures: &Figures,
    dictionary: &mut Dictionary,
    out: &mut Collection,
) -> Result<(), Fault> {
    if let Some(suffix) = length_suffix(&context.name) {
        context.name = Cow::Owned(context.name[..suffix].to_owned());
    }
    let offset = context.args.take("start_time").bare().strip_suffix(b" us");
    let offset = offset.and_then(|number| Value(number).nanoseconds()?.try_into().ok());
    context.args.take("end_time");
    let supplement = shape::supplement(&context.name, &context.args);
    let is_empty =
        supplement == Supplement { op_type: supplement.op_type.clone(), ..Supplement::default() };

    let keep = context.keep;
    let mut shape = Shape::of(event, context, dictionary);
    if let Some(thread) = thread(event) {
        (shape.tid, shape.thread, shape.thread_name) = (thread, thread, None);
    }
    match &mut shape.body {
        Body::Device(work) => *work = mend_work(dictionary[*work], figures, dictionary),
        Body::ThreadName(label) => {
            let name = label.split_once(':').and_then(|(_, name)| name.rsplit_once('('));
            *label = name.map_or("", |(name, _)| name).to_owned();
        }
        _ => {}
    }
    out.has_phases = true;
    let mut add = |shape: &Shape, offset| {
        let row = out.add_row(shape, figures, keep, dictionary)?;
        out.groups.entry(shape.pid).or_default().offsets.extend(row.map(|row| (row, offset)));
        Ok(())
    };
    add(&shape, offset)?;
    let body = Body::Supplement(Box::new(supplement));
    if is_empty { Ok(()) } else { add(&Shape { body, phase: Phase::Instant, ..shape }, None) }
}

/// Paddle prints a size as a signed 32-bit number, but works the bandwidth out from all of it.
fn mend_work(
    mut work: Work,
    figures: &Figures,
    dictionary: &mut Dictionary,
) -> trace_model::WorkId {
    let [per_us, ns] = [Figure::Bandwidth, Figure::Length].map(|figure| {
        figures.get(figure).nanoseconds().and_then(|n| u64::try_from(n).ok()).unwrap_or(0)
    });
    let mend = |bytes: &mut u64| {
        let low = u64::from(*bytes as u32);
        let missing = (per_us.saturating_mul(ns) / 1000).saturating_sub(low);
        *bytes = low + ((missing + (1 << 31)) >> 32 << 32);
    };
    match &mut work.detail {
        Detail::Memcpy(copy) => {
            mend(&mut copy.bytes);
            copy.kind = crate::paddle::copy_kind(&dictionary[work.name]);
        }
        Detail::Memset(memset) => mend(&mut memset.bytes),
        _ => {}
    }
    dictionary.work(work)
}

/// Moves each event within its microsecond, or a little past it. Lengths stay as they are.
pub(super) fn refine_times(groups: &mut BTreeMap<u64, Group>) {
    // An f32 of microseconds is exact to the nanosecond up to here.
    const EXACT_NS: i64 = 8_000_000;
    // What the offsets count from is no earlier than any of these, and close to the latest.
    let mut origin = None;
    for group in groups.values_mut() {
        for (row, offset) in group.offsets.clone() {
            let exact = offset.filter(|offset| (0..EXACT_NS).contains(offset));
            origin =
                origin.max(exact.map(|offset| group.times(row).0.saturating_sub(offset as u64)));
        }
    }
    for group in groups.values_mut().filter(|group| !group.offsets.is_empty()) {
        let offsets = std::mem::take(&mut group.offsets);
        for &(row, offset) in &offsets {
            let Some((origin, offset)) = origin.zip(offset) else { continue };
            let (start, end) = group.times(row);
            let later = origin.saturating_add_signed(offset).saturating_sub(*start).min(999);
            for time in [Some(start), end].into_iter().flatten() {
                *time = time.saturating_add(later);
            }
        }
        let children = nest(&mut group.events.spans);
        place_instants(group, &offsets, &children);
    }
}

/// Paddle's spans never partly overlap, so where they seem to, one is shifted. Gives each span's
/// children, by start.
fn nest(spans: &mut [Span]) -> FxHashMap<usize, Vec<usize>> {
    /// What `ts` and an f32 can be off by, in a trace of minutes.
    const ERROR_NS: u64 = 20_000;
    let mut order: Vec<_> = (0..spans.len()).filter(|&row| spans[row].end != UNFINISHED).collect();
    order.sort_by_key(|&row| (spans[row].thread, spans[row].start, Reverse(spans[row].end)));
    let (mut children, mut open) = (FxHashMap::<_, Vec<_>>::default(), Vec::<usize>::new());
    for row in order {
        let mut span = spans[row];
        let length = span.end.saturating_sub(span.start);
        while let Some(&outer) = open.last() {
            let Span { thread, start, end, .. } = spans[outer];
            if thread == span.thread && span.start < end {
                let (inside, outside) = (end - span.start, span.end.saturating_sub(end));
                if outside <= inside.min(ERROR_NS) {
                    span.start = span.start.saturating_sub(outside).max(start);
                    span.end = span.start.saturating_add(length).min(end);
                    children.entry(outer).or_default().push(row);
                    break;
                } else if inside <= ERROR_NS {
                    (span.start, span.end) = (end, end.saturating_add(length));
                }
            }
            open.pop();
        }
        spans[row] = span;
        open.push(row);
    }
    children
}

/// Puts each call, memory event and supplement inside the span before it in the file, and each of
/// the last two outside that span's children.
fn place_instants(
    group: &mut Group,
    rows: &[(Row, Option<i64>)],
    children: &FxHashMap<usize, Vec<usize>>,
) {
    let mut latest = None;
    for &(row, _) in rows {
        let thread = match row {
            Row(Table::Spans, index) => {
                latest = Some(index);
                continue;
            }
            Row(Table::Calls, index) => group.events.calls[index].thread,
            Row(Table::Memory, index) => group.events.memory[index].thread,
            Row(Table::Supplements, index) => group.events.supplements[index].thread,
            _ => continue,
        };
        let Some(index) = latest.filter(|&index| group.events.spans[index].thread == thread) else {
            continue;
        };
        let owner = group.events.spans[index];
        let mut time = *group.times(row).0;
        // A file whose events were put in another order says nothing of owners.
        if time.saturating_add(2000) < owner.start || time > owner.end.saturating_add(2000) {
            continue;
        }
        if let (start, Some(end)) = group.times(row) {
            let length = end.saturating_sub(*start);
            *start = time.min(owner.end.saturating_sub(length)).max(owner.start);
            *end = start.saturating_add(length);
            continue;
        }
        time = time.max(owner.start.saturating_add(1));
        let children = children.get(&index).map_or(&[][..], Vec::as_slice);
        let spans = &group.events.spans;
        for &child in &children[children.partition_point(|&child| spans[child].end < time)..] {
            if spans[child].start > time || spans[child].end > time.saturating_add(2000) {
                break;
            }
            time = spans[child].end.saturating_add(1);
        }
        *group.times(row).0 = time.min(owner.end);
    }
}
