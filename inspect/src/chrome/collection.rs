//! The events of a file, or of a piece of one, before they are shared out among its processes.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use trace_model::{
    Api, Call, DeviceEvent, Dictionary, Events, MemoryEvent, MemoryEventKind, Span, Supplement,
    UNFINISHED, Work,
};

use super::args::with_serial_numbers;
use super::class::Phase;
use super::edges::{Edge, Track};
use super::figures::{Figure, Figures};
use super::json::Fault;
use super::shape::{Body, Label, Shape};
use crate::Keep;

#[derive(Default)]
pub(super) struct Collection {
    /// By `pid`, which for device events is their GPU's and not their process's.
    pub groups: BTreeMap<u64, Group>,
    /// Events that have no `ts`.
    pub untimed: u64,
    /// Whether anything has a `ph`, as trace events do.
    pub has_phases: bool,
}

#[derive(Default)]
pub(super) struct Group {
    pub events: Events,
    pub name: Option<String>,
    pub thread_names: BTreeMap<u64, String>,
    /// Whether it has host events of Kineto's or Paddle's categories.
    pub is_host: bool,
    /// What is not yet an event: the spans are ends, and the device events are xprof's.
    pub aside: Events,
    pub edges: Vec<Edge>,
    /// For each of the device events aside, the row of the span that it also is.
    pub doubles: Vec<Row>,
    /// Paddle's events in the file's order, each slice with its time since the first.
    pub offsets: Vec<(Row, Option<i64>)>,
}

#[derive(Clone, Copy)]
pub(super) struct Row(pub Table, pub usize);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Table {
    Spans,
    Calls,
    Device,
    Memory,
    Supplements,
    Ends,
}

impl Collection {
    #[inline]
    pub fn add(
        &mut self,
        shape: &Shape,
        figures: &Figures,
        keep: Keep,
        dictionary: &mut Dictionary,
    ) -> Result<(), Fault> {
        self.has_phases |= !matches!(shape.body, Body::Unknown);
        if matches!(shape.body, Body::Unknown | Body::Ignored) {
            return Ok(());
        }
        // Calls stay, as they tell whose work it is.
        let is_host_slice =
            shape.is_on_host && matches!(shape.body, Body::Span(_)) && shape.phase == Phase::Whole;
        if keep == Keep::DeviceWork && is_host_slice && !figures.get(Figure::Time).is_null() {
            self.groups.entry(shape.pid).or_default().is_host = true;
            return Ok(());
        }
        self.add_row(shape, figures, keep, dictionary).map(drop)
    }

    /// Returns where the event went, if it is one.
    #[inline]
    pub fn add_row(
        &mut self,
        shape: &Shape,
        figures: &Figures,
        keep: Keep,
        dictionary: &mut Dictionary,
    ) -> Result<Option<Row>, Fault> {
        let group = self.groups.entry(shape.pid).or_default();
        match &shape.body {
            Body::ProcessName(name) => group.name = Some(name.clone()),
            Body::ThreadName(name) if name.is_empty() => {}
            Body::ThreadName(name) => _ = group.thread_names.insert(shape.tid, name.clone()),
            _ => match figures.start()? {
                Some(start) => return group.add(shape, start, figures, keep, dictionary),
                None => self.untimed += 1,
            },
        }
        Ok(None)
    }

    /// Adds the piece of the file that comes next, whose ids `renumber` makes ours.
    pub fn append(&mut self, next: Collection, mut renumber: impl FnMut(&mut Events)) {
        for (pid, mut more) in next.groups {
            let group = self.groups.entry(pid).or_default();
            (more.edges.iter_mut().map(|edge| &mut edge.row))
                .chain(&mut more.doubles)
                .chain(more.offsets.iter_mut().map(|(row, _)| row))
                .for_each(|Row(table, index)| *index += group.rows(*table));
            renumber(&mut more.events);
            renumber(&mut more.aside);
            group.events.append(more.events);
            group.aside.append(more.aside);
            group.edges.append(&mut more.edges);
            group.doubles.append(&mut more.doubles);
            group.offsets.append(&mut more.offsets);
            group.name = more.name.or(group.name.take());
            group.thread_names.extend(more.thread_names);
            group.is_host |= more.is_host;
        }
        self.untimed += next.untimed;
        self.has_phases |= next.has_phases;
    }
}

impl Group {
    #[inline]
    fn add(
        &mut self,
        shape: &Shape,
        start: u64,
        figures: &Figures,
        keep: Keep,
        dictionary: &mut Dictionary,
    ) -> Result<Option<Row>, Fault> {
        let end = match shape.phase {
            Phase::Whole => figures.end(start)?,
            Phase::Begin => UNFINISHED,
            Phase::Instant => start,
        };
        let (thread, events, has_all) = (shape.thread, &mut self.events, keep == Keep::AllArgs);
        let mut span = |&Label { name, fields, kind }| {
            let fields =
                if has_all { with_serial_numbers(fields, figures, dictionary) } else { fields };
            Span { start, end, thread, name, fields, kind }
        };
        let device = |work| DeviceEvent {
            start,
            end,
            correlation: figures.get(Figure::Correlation).integer().map(|id| id as u32),
            work,
            cuda_event: figures.number(Figure::CudaEvent) as u32,
        };
        let row = match &shape.body {
            Body::Span(label) => push(Table::Spans, &mut events.spans, span(label)),
            Body::SpanOrWork(label, work) => {
                let row = push(Table::Spans, &mut events.spans, span(label));
                self.aside.device.push(device(*work));
                self.doubles.push(row);
                row
            }
            Body::End(label) => push(Table::Ends, &mut self.aside.spans, span(label)),
            Body::Counters(samples) => {
                events.spans.extend(samples.iter().map(span));
                self.is_host |= shape.is_on_host;
                return Ok(None);
            }
            &Body::Call(mut api) => {
                if has_all {
                    let args = with_serial_numbers(dictionary[api].args, figures, dictionary);
                    api = dictionary.api(Api { args, ..dictionary[api] });
                }
                let correlation = figures.number(Figure::Correlation) as u32;
                push(Table::Calls, &mut events.calls, Call { start, end, thread, correlation, api })
            }
            &Body::Device(mut work) => {
                if has_all {
                    let args = with_serial_numbers(dictionary[work].args, figures, dictionary);
                    work = dictionary.work(Work { args, ..dictionary[work] });
                }
                push(Table::Device, &mut events.device, device(work))
            }
            &Body::Memory(place, kind) => {
                let increase_bytes = figures.number(Figure::Increase) as i64;
                let by_sign = [MemoryEventKind::Allocate, MemoryEventKind::Free];
                let event = MemoryEvent {
                    time: start,
                    thread,
                    kind: kind.unwrap_or(by_sign[usize::from(increase_bytes < 0)]),
                    address: figures.number(Figure::Address),
                    increase_bytes,
                    place,
                    current_allocated: figures.number(Figure::Allocated),
                    current_reserved: figures.number(Figure::Reserved),
                    peak_allocated: figures.number(Figure::PeakAllocated),
                    peak_reserved: figures.number(Figure::PeakReserved),
                };
                push(Table::Memory, &mut events.memory, event)
            }
            Body::Supplement(supplement) => {
                let supplement = Supplement { thread, time: start, ..(**supplement).clone() };
                push(Table::Supplements, &mut events.supplements, supplement)
            }
            Body::Unknown | Body::Ignored | Body::ProcessName(_) | Body::ThreadName(_) => {
                return Ok(None);
            }
        };
        self.is_host |= shape.is_on_host;
        if let Some(scope) = shape.async_scope {
            let track =
                Track::Async(FxBuildHasher.hash_one((scope, figures.get(Figure::Id).bare())));
            self.edges.push(Edge { track, time: start, row });
        } else if shape.phase == Phase::Begin || row.0 == Table::Ends {
            self.edges.push(Edge { track: Track::Thread(shape.tid), time: start, row });
        }
        if let Some(name) = &shape.thread_name {
            self.thread_names.entry(shape.tid).or_insert_with(|| name.clone());
        }
        Ok(Some(row))
    }

    fn rows(&self, table: Table) -> usize {
        match table {
            Table::Spans => self.events.spans.len(),
            Table::Calls => self.events.calls.len(),
            Table::Device => self.events.device.len(),
            Table::Memory => self.events.memory.len(),
            Table::Supplements => self.events.supplements.len(),
            Table::Ends => self.aside.spans.len(),
        }
    }

    /// An event's start, and its end if it is a slice.
    pub fn times(&mut self, Row(table, index): Row) -> (&mut u64, Option<&mut u64>) {
        macro_rules! slice {
            ($rows:expr) => {{
                let row = &mut $rows[index];
                (&mut row.start, Some(&mut row.end))
            }};
        }
        match table {
            Table::Spans => slice!(self.events.spans),
            Table::Calls => slice!(self.events.calls),
            Table::Device => slice!(self.events.device),
            Table::Ends => slice!(self.aside.spans),
            Table::Memory => (&mut self.events.memory[index].time, None),
            Table::Supplements => (&mut self.events.supplements[index].time, None),
        }
    }
}

#[inline]
fn push<T>(table: Table, rows: &mut Vec<T>, row: T) -> Row {
    rows.push(row);
    Row(table, rows.len() - 1)
}
