//! Makes the rows of the tables in schema.sql.

use serde_json::json;
use trace_model::tree::Window;
use trace_model::{Dictionary, ProcessInfo, UNFINISHED};

use super::span_ids::{Place, SpanIds};
use super::store::{Result, Store, Stored, row};
use super::texts::Texts;
use crate::analysis::Step;
use crate::export::{Failure, Part};

/// Its ids go on from one process to the next.
pub(super) struct Loader<S> {
    pub store: S,
    texts: Texts,
    span_ids: SpanIds,
    /// How many there have been, loaded or not.
    calls: i64,
    work: i64,
}

struct Process<'a> {
    id: i64,
    info: &'a ProcessInfo,
    epoch_ns: u64,
    steps: Vec<Step>,
}

/// One window of a process.
struct Batch<'a> {
    process: &'a Process<'a>,
    dictionary: &'a Dictionary,
    window: &'a Window,
    places: Vec<Place>,
}

impl Process<'_> {
    fn describe(&self, store: &mut impl Store) -> Result<()> {
        let Process { id, info, .. } = *self;
        let known = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
        store.add(
            Stored::Processes,
            row![
                id,
                info.rank,
                known(&info.host),
                info.pid as i64,
                json!(info.producer).as_str().unwrap_or("kerntape"),
                known(&info.command.join(" ")),
                self.time(info.start_ns),
                self.epoch_ns as i64,
                info.clock_shift_ns,
                info.complete,
                info.losses.records() as i64,
                info.omitted_events as i64,
            ],
        )?;
        for gpu in &info.devices {
            let (name, uuid) = (known(&gpu.name), known(&gpu.uuid));
            let [bytes, sms, major] =
                [gpu.total_global_mem as i64, gpu.num_sms.into(), gpu.compute_major.into()]
                    .map(|figure| (figure != 0).then_some(figure));
            let minor = major.and(Some(gpu.compute_minor));
            store.add(Stored::Devices, row![id, gpu.id, name, uuid, bytes, sms, major, minor])?;
        }
        for (&thread, name) in &info.thread_names {
            store.add(Stored::Threads, row![id, thread as i64, *name])?;
        }
        for &Step { number, thread, start_ns, end_ns, .. } in &self.steps {
            let (start, length) = (self.time(start_ns), length(start_ns, end_ns));
            let end = length.map(|length| start.saturating_add(length));
            store.add(
                Stored::Steps,
                row![id, info.rank, number as i64, thread as i64, start, end, length],
            )?;
        }
        Ok(())
    }

    fn time(&self, time: u64) -> i64 {
        time.wrapping_sub(self.epoch_ns) as i64
    }

    fn step(&self, time: u64) -> Option<i64> {
        let next = self.steps.get(self.steps.partition_point(|step| step.end_ns <= time));
        next.filter(|step| step.start_ns <= time).map(|step| step.number as i64)
    }
}

fn length(start: u64, end: u64) -> Option<i64> {
    (end != UNFINISHED).then(|| end.saturating_sub(start).try_into().unwrap_or(i64::MAX))
}

impl Batch<'_> {
    fn span_id(&self, row: Option<usize>) -> Option<i64> {
        row.map(|row| self.places[row].id)
    }
}

impl<S: Store> Loader<S> {
    pub fn new(store: S) -> Loader<S> {
        Loader { store, texts: Texts::default(), span_ids: SpanIds::default(), calls: 0, work: 0 }
    }

    /// Adds `part` as the process `id`, with its times counted from `epoch_ns`.
    pub fn process(&mut self, id: i64, part: &Part, epoch_ns: u64) -> Result<(), Failure> {
        let steps = if self.store.wants(Stored::Steps) { part.steps()? } else { Vec::new() };
        let process = Process { id, info: &part.info, epoch_ns, steps };
        process.describe(&mut self.store)?;
        self.span_ids.next_process();
        part.play(|dictionary, window| Ok(self.window(&process, dictionary, window)?))
    }

    fn window(
        &mut self,
        process: &Process,
        dictionary: &Dictionary,
        window: &Window,
    ) -> Result<()> {
        self.texts.use_dictionary(dictionary, &mut self.store);
        let batch = Batch { process, dictionary, window, places: self.span_ids.places(window) };
        for (table, add_rows) in [
            (Stored::Spans, Self::spans as fn(&mut Self, &Batch) -> Result<()>),
            (Stored::Calls, Self::calls),
            (Stored::Work, Self::work),
            (Stored::Memory, Self::memory),
            (Stored::Supplements, Self::supplements),
        ] {
            if self.store.wants(table) {
                add_rows(self, &batch)?;
            }
        }
        self.work += window.events().device.len() as i64;
        self.calls += window.events().calls.len() as i64;
        Ok(())
    }

    fn spans(&mut self, batch: &Batch) -> Result<()> {
        let &Batch { process, dictionary, window, .. } = batch;
        for (row, span) in window.events().spans.iter().enumerate() {
            let values = row![
                batch.places[row].id,
                process.id,
                process.step(span.start),
                span.thread as i64,
                process.time(span.start),
                length(span.start, span.end),
                self.texts.name(span.name, dictionary, &mut self.store)?,
                self.texts.label(span.kind, span.kind as u8, &mut self.store)?,
                batch.places[row].depth,
                batch.span_id(window.span_parent(row)),
                self.texts.args(span.fields, dictionary, &mut self.store)?,
            ];
            self.store.add(Stored::Spans, values)?;
        }
        Ok(())
    }

    fn calls(&mut self, batch: &Batch) -> Result<()> {
        let &Batch { process, dictionary, window, .. } = batch;
        for (row, call) in window.events().calls.iter().enumerate() {
            let api = &dictionary[call.api];
            let values = row![
                self.calls + row as i64 + 1,
                process.id,
                process.step(call.start),
                call.thread as i64,
                process.time(call.start),
                length(call.start, call.end),
                self.texts.name(api.name, dictionary, &mut self.store)?,
                self.texts.label(api.domain, api.domain as u8, &mut self.store)?,
                call.correlation,
                batch.span_id(window.call_parent(row)),
                self.texts.args(api.args, dictionary, &mut self.store)?,
            ];
            self.store.add(Stored::Calls, values)?;
        }
        Ok(())
    }

    fn work(&mut self, batch: &Batch) -> Result<()> {
        let &Batch { process, dictionary, window, .. } = batch;
        for (row, event) in window.events().device.iter().enumerate() {
            let launch = window.launch_row(row);
            let values = row![
                self.work + row as i64 + 1,
                process.id,
                process.step(window.launch(row).map_or(event.start, |call| call.start)),
                process.time(event.start),
                length(event.start, event.end),
                self.texts.shape(event.work, dictionary, process.info, &mut self.store)?,
                event.correlation,
                launch.map(|call| self.calls + call as i64 + 1),
                batch.span_id(launch.and_then(|call| window.call_parent(call))),
            ];
            self.store.add(Stored::Work, values)?;
        }
        Ok(())
    }

    fn memory(&mut self, batch: &Batch) -> Result<()> {
        let &Batch { process, dictionary, window, .. } = batch;
        for (row, event) in window.events().memory.iter().enumerate() {
            let values = row![
                process.id,
                process.step(event.time),
                event.thread as i64,
                process.time(event.time),
                self.texts.label(event.kind, event.kind as u8, &mut self.store)?,
                self.texts.name(event.place, dictionary, &mut self.store)?,
                event.address as i64,
                event.increase_bytes,
                event.current_allocated as i64,
                event.current_reserved as i64,
                batch.span_id(window.memory_parent(row)),
            ];
            self.store.add(Stored::Memory, values)?;
        }
        Ok(())
    }

    fn supplements(&mut self, batch: &Batch) -> Result<()> {
        for (row, supplement) in batch.window.events().supplements.iter().enumerate() {
            let values = row![
                batch.process.id,
                supplement.thread as i64,
                batch.process.time(supplement.time),
                supplement.op_type,
                json!(supplement.input_shapes).to_string(),
                json!(supplement.dtypes).to_string(),
                supplement.callstack,
                json!(supplement.attributes).to_string(),
                batch.span_id(batch.window.supplement_parent(row)),
            ];
            self.store.add(Stored::Supplements, values)?;
        }
        Ok(())
    }
}
