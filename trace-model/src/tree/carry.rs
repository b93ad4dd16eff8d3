//! Decides what a sealing holds back for a later window, and takes it out.

use super::{NONE, Window};
use crate::{Dictionary, Enqueues, Events, UNFINISHED};

/// How long the builder waits for the other half of a launch. What comes later is unattributed.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// From a launch to the start of its work.
    pub queued_ns: u64,
    /// Between the pieces of one graph launch or copy, and from work to a call that is still missing.
    pub gap_ns: u64,
    /// Events that wait at one time. The oldest give up first.
    pub waiting_events: usize,
}

impl Default for Bounds {
    fn default() -> Self {
        Bounds { queued_ns: 600_000_000_000, gap_ns: 1_000_000_000, waiting_events: 1 << 16 }
    }
}

/// A call with its work, or one unattributed device event.
#[derive(Clone, Copy)]
struct Unit {
    /// The latest time at which any of it was seen.
    seen: u64,
    events: u32,
    held: bool,
}

/// Takes out of `window` what cannot be yielded at `time`.
pub(super) fn take_unsettled(
    window: &mut Window,
    inner_calls: &[u32],
    time: u64,
    bounds: Bounds,
    dictionary: &Dictionary,
) -> Events {
    let (units, unit_of_device) = units(window, inner_calls, time, bounds, dictionary);
    let Window { events, links, continuing, .. } = window;

    let mut span_held: Vec<bool> = events.spans.iter().map(|span| span.end >= time).collect();
    let held_parents = links.calls.iter().zip(&units).filter(|(_, unit)| unit.held);
    for (&parent, _) in held_parents.filter(|&(&parent, _)| parent != NONE) {
        span_held[parent as usize] = true;
    }
    for row in (0..span_held.len()).rev() {
        if span_held[row] && links.spans[row] != NONE {
            span_held[links.spans[row] as usize] = true;
        }
    }

    // Held spans that have begun stay visible as ancestors, after the window's own.
    let continues = |row: usize| span_held[row] && events.spans[row].start < time;
    let rows = 0..span_held.len();
    let order: Vec<usize> = (rows.clone().filter(|&row| !span_held[row]))
        .chain(rows.filter(|&row| continues(row)))
        .collect();
    let mut span_rows = vec![NONE; span_held.len()];
    for (new, &old) in (0..).zip(&order) {
        span_rows[old] = new;
    }
    let moved = |rows: &[u32], row: u32| rows.get(row as usize).copied().unwrap_or(NONE);
    links.spans = order.iter().map(|&old| moved(&span_rows, links.spans[old])).collect();
    let mut row = 0..;
    let spans: Vec<_> =
        events.spans.extract_if(.., |_| row.next().is_some_and(|row| span_held[row])).collect();
    continuing.extend(spans.iter().filter(|span| span.start < time));

    let mut kept = 0;
    let call_rows: Vec<u32> = (units[..events.calls.len()].iter())
        .map(|unit| {
            kept += u32::from(!unit.held);
            kept.wrapping_sub(1)
        })
        .collect();
    let to_span = |row| moved(&span_rows, row);
    Events {
        spans,
        calls: take(&mut events.calls, &mut links.calls, |row, _| units[row].held, to_span),
        device: take(
            &mut events.device,
            &mut links.device,
            |row, _| units[unit_of_device[row] as usize].held,
            |row| moved(&call_rows, row),
        ),
        memory: take(&mut events.memory, &mut links.memory, |_, e| e.time >= time, to_span),
        supplements: take(
            &mut events.supplements,
            &mut links.supplements,
            |_, e| e.time >= time,
            to_span,
        ),
    }
}

/// One unit for each call, then one for each unattributed event; and each device event's unit.
fn units(
    window: &Window,
    inner_calls: &[u32],
    time: u64,
    bounds: Bounds,
    dictionary: &Dictionary,
) -> (Vec<Unit>, Vec<u32>) {
    let Events { calls, device, .. } = &window.events;
    let recent = |seen: u64, patience: u64| seen.saturating_add(patience) >= time;
    let mut units: Vec<Unit> =
        calls.iter().map(|call| Unit { seen: call.end, events: 1, held: false }).collect();
    let mut unit_of_device = window.links.device.clone();
    for (event, unit) in device.iter().zip(&mut unit_of_device) {
        let seen = if event.end == UNFINISHED { event.start } else { event.end };
        if *unit == NONE {
            *unit = units.len() as u32;
            let patience = if event.correlation.is_some() { bounds.gap_ns } else { 0 };
            units.push(Unit { seen, events: 1, held: recent(seen, patience) });
        } else {
            let unit = &mut units[*unit as usize];
            unit.seen = unit.seen.max(seen);
            unit.events += 1;
        }
    }
    for (call, unit) in calls.iter().zip(&mut units) {
        let patience = match (dictionary.enqueues(call.api), unit.events > 1) {
            (Enqueues::Nothing, _) | (Enqueues::One, true) => 0,
            (Enqueues::Many, true) => bounds.gap_ns,
            (_, false) => bounds.queued_ns,
        };
        unit.held = recent(unit.seen, patience);
    }
    for &row in inner_calls {
        units[row as usize].held = recent(units[row as usize].seen, 0);
    }
    release_oldest(&mut units, time, bounds.waiting_events);
    (units, unit_of_device)
}

/// Of the units that are over and only wait, keeps the newest `limit` events.
fn release_oldest(units: &mut [Unit], time: u64, limit: usize) {
    let mut waiting: Vec<&mut Unit> =
        units.iter_mut().filter(|unit| unit.held && unit.seen < time).collect();
    let mut events: usize = waiting.iter().map(|unit| unit.events as usize).sum();
    if events > limit {
        // One that lacks its other half altogether has the better claim to stay.
        waiting.sort_by_key(|unit| (unit.events == 1, unit.seen));
        for unit in waiting {
            if events <= limit {
                break;
            }
            unit.held = false;
            events -= unit.events as usize;
        }
    }
}

/// Takes the held rows out of a table, and renumbers the parents of the rest.
fn take<T>(
    rows: &mut Vec<T>,
    parents: &mut Vec<u32>,
    held: impl Fn(usize, &T) -> bool,
    renumber: impl Fn(u32) -> u32,
) -> Vec<T> {
    let (mut row, mut kept) = (0, 0);
    let taken = rows
        .extract_if(.., |event| {
            let is_held = held(row, event);
            parents[kept] = renumber(parents[row]);
            kept += usize::from(!is_held);
            row += 1;
            is_held
        })
        .collect();
    parents.truncate(kept);
    // A recorder keeps many windows, so spare capacity adds up.
    rows.shrink_to_fit();
    parents.shrink_to_fit();
    taken
}
