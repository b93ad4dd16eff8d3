//! The events of a file, or of a piece of one, before they are shared out among its processes.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use trace_model::{Dictionary, Events, Renumbering, SpanKind, UNFINISHED};

use super::convert::{self, Category, Place};
use super::json::{Event, Fault};
use super::value::Value;

/// The file's base time may come last. Until then times are offset by this, as `ts` can be negative.
pub(super) const TIME_ZERO: u64 = 1 << 62;

#[derive(Default)]
pub(super) struct Collection {
    pub dictionary: Dictionary,
    /// By `pid`, which for device events is their GPU's and not their process's.
    pub groups: BTreeMap<u64, Group>,
    /// Events that have no `ts`.
    pub untimed: u64,
    /// Whether anything has a `ph`, as trace events do.
    pub has_phases: bool,
    pub is_xprofs: bool,
}

#[derive(Default)]
pub(super) struct Group {
    pub events: Events,
    pub thread_names: BTreeMap<u64, String>,
    /// Whether it has host events of Kineto's categories.
    pub is_kineto_host: bool,
    edges: Vec<Edge>,
}

/// A `B` event with its row, or an `E` event.
struct Edge {
    tid: u64,
    time: u64,
    begun: Option<(Table, usize)>,
}

#[derive(Clone, Copy)]
enum Table {
    Spans,
    Calls,
    Device,
}

impl Table {
    fn len(self, events: &Events) -> usize {
        match self {
            Table::Spans => events.spans.len(),
            Table::Calls => events.calls.len(),
            Table::Device => events.device.len(),
        }
    }
}

impl Collection {
    #[inline]
    pub fn add(&mut self, event: &Event) -> Result<(), Fault> {
        self.has_phases |= !event.ph.is_null();
        match event.ph.bare() {
            b"X" | b"B" => return self.add_slice(event),
            b"i" | b"I" | b"C" => return self.add_instant(event),
            b"E" => {
                if let Some(time) = time(event)? {
                    let edge = Edge { tid: convert::id(event.tid), time, begun: None };
                    self.groups.entry(convert::id(event.pid)).or_default().edges.push(edge);
                }
            }
            b"M" => self.add_metadata(event),
            _ => {}
        }
        Ok(())
    }

    fn add_slice(&mut self, event: &Event) -> Result<(), Fault> {
        let Some(category) = Category::of(event.cat.bare()) else { return Ok(()) };
        let Some(start) = time(event)? else {
            self.untimed += 1;
            return Ok(());
        };
        let begins = event.ph.bare() == b"B";
        // Writers mark a slice that they did not see end by a negative or absurd length, or by none.
        let length = nanoseconds("dur", event.dur)?.and_then(|ns| u64::try_from(ns).ok());
        let end = length.map_or(UNFINISHED, |length| start.saturating_add(length));
        let tid = convert::id(event.tid);
        let at = Place { start, end, thread: convert::thread(event, tid) };

        let group = self.groups.entry(convert::id(event.pid)).or_default();
        let (events, dictionary) = (&mut group.events, &mut self.dictionary);
        let table = match category {
            Category::Span(kind) => {
                events.spans.push(convert::span(event, kind, at, dictionary));
                Table::Spans
            }
            Category::Other => {
                self.is_xprofs |= !event.arg("kernel_details").is_null();
                events.spans.push(convert::span(event, SpanKind::UserDefined, at, dictionary));
                Table::Spans
            }
            Category::Call(domain) => {
                events.calls.push(convert::call(event, domain, at, dictionary));
                Table::Calls
            }
            Category::Device(detail) => {
                events.device.push(convert::device(event, detail, (start, end), dictionary));
                Table::Device
            }
        };
        group.is_kineto_host |= matches!(category, Category::Span(_) | Category::Call(_));
        if begins {
            let begun = Some((table, table.len(events) - 1));
            group.edges.push(Edge { tid, time: start, begun });
        }
        if event.tid.0.starts_with(b"\"") && event.tid.integer().is_none() {
            group.thread_names.entry(tid).or_insert_with(|| event.tid.text().into());
        }
        Ok(())
    }

    fn add_instant(&mut self, event: &Event) -> Result<(), Fault> {
        let is_supplement = event.cat.bare() == b"op_supplement";
        let kind = match (event.ph.bare(), event.cat.bare()) {
            (b"C", b"counter") if !event.arg("value").is_null() => Some(SpanKind::Counter),
            (b"C", _) => return Ok(()),
            (_, b"mark") => Some(SpanKind::Mark),
            _ => None,
        };
        if kind.is_none() && !is_supplement && event.name.bare() != b"[memory]" {
            return Ok(());
        }
        let Some(time) = time(event)? else {
            self.untimed += 1;
            return Ok(());
        };
        let at = Place { start: time, end: time, thread: convert::id(event.tid) };
        let group = self.groups.entry(convert::id(event.pid)).or_default();
        group.is_kineto_host = true;
        if let Some(kind) = kind {
            group.events.spans.push(convert::span(event, kind, at, &mut self.dictionary));
        } else if is_supplement {
            group.events.supplements.push(convert::supplement(event, at));
        } else {
            group.events.memory.push(convert::memory(event, at, &mut self.dictionary));
        }
        Ok(())
    }

    fn add_metadata(&mut self, event: &Event) {
        let name = event.arg("name").text();
        match event.name.bare() {
            b"process_name" => {
                self.is_xprofs |= name.contains("/device:") || name.contains("/host:")
            }
            b"thread_name" => {
                let group = self.groups.entry(convert::id(event.pid)).or_default();
                if let Some(name) = thread_name(&name) {
                    group.thread_names.insert(convert::id(event.tid), name.to_owned());
                }
            }
            _ => {}
        }
    }

    /// Adds the piece of the file that comes next.
    pub fn append(&mut self, next: Collection) {
        let mut renumbering = Renumbering::default();
        for (pid, mut more) in next.groups {
            let group = self.groups.entry(pid).or_default();
            for (table, row) in more.edges.iter_mut().filter_map(|edge| edge.begun.as_mut()) {
                *row += table.len(&group.events);
            }
            renumbering.apply(&mut more.events, &next.dictionary, &mut self.dictionary);
            group.events.append(more.events);
            group.edges.append(&mut more.edges);
            group.thread_names.extend(more.thread_names);
            group.is_kineto_host |= more.is_kineto_host;
        }
        self.untimed += next.untimed;
        self.has_phases |= next.has_phases;
        self.is_xprofs |= next.is_xprofs;
    }
}

impl Group {
    /// Ends each `B` event at its `E`. One that has none stays unfinished.
    pub fn pair_edges(&mut self) {
        let mut edges = std::mem::take(&mut self.edges);
        edges.sort_by_key(|edge| edge.time);
        let mut open: FxHashMap<u64, Vec<(Table, usize)>> = FxHashMap::default();
        for Edge { tid, time, begun } in edges {
            let stack = open.entry(tid).or_default();
            match begun {
                Some(begun) => stack.push(begun),
                None => match stack.pop() {
                    Some((Table::Spans, row)) => self.events.spans[row].end = time,
                    Some((Table::Calls, row)) => self.events.calls[row].end = time,
                    Some((Table::Device, row)) => self.events.device[row].end = time,
                    None => {}
                },
            }
        }
    }
}

/// Kineto labels a thread `thread 12 (name)`, or `thread 12` if it has no name.
fn thread_name(label: &str) -> Option<&str> {
    let numbered =
        label.strip_prefix("thread ").map(|rest| rest.split_once(' ').unwrap_or((rest, "")));
    let name = match numbered {
        Some((id, rest)) if id.parse::<i128>().is_ok() => {
            rest.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).unwrap_or(rest)
        }
        _ => label,
    };
    Some(name).filter(|name| !name.is_empty())
}

#[inline]
fn time(event: &Event) -> Result<Option<u64>, Fault> {
    let Some(time) = nanoseconds("ts", event.ts)? else { return Ok(None) };
    match u64::try_from(time + i128::from(TIME_ZERO)) {
        Ok(time) if time != UNFINISHED => Ok(Some(time)),
        _ => Err(no_time("ts", event.ts)),
    }
}

#[inline]
fn nanoseconds(key: &str, value: Value) -> Result<Option<i128>, Fault> {
    match value.nanoseconds() {
        None if !value.is_null() => Err(no_time(key, value)),
        found => Ok(found),
    }
}

#[cold]
fn no_time(key: &str, value: Value) -> Fault {
    let text = value.text();
    Fault::malformed(0, format!("the event's `{key}`, {text:.40}, is no time in microseconds"))
}
