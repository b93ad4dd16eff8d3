//! Fills the tables of schema.sql.

use rusqlite::{Connection, Result, Statement, params};
use serde_json::json;
use trace_model::tree::Window;
use trace_model::{Dictionary, ProcessInfo, UNFINISHED};

use super::Wanted;
use super::span_ids::{Place, SpanIds};
use super::texts::Texts;
use crate::analysis::Step;
use crate::export::{Failure, Part};

/// The columns that name a row of another table.
const LINKS: [(&str, &str); 4] =
    [("raw_spans", "parent"), ("raw_calls", "span"), ("raw_work", "call"), ("raw_work", "span")];

/// A table that is not wanted has no statement.
struct Loader<'a> {
    texts: Texts<'a>,
    span_ids: SpanIds,
    /// How many there have been, loaded or not.
    calls: i64,
    add_span: Option<Statement<'a>>,
    add_call: Option<Statement<'a>>,
    add_work: Option<Statement<'a>>,
    add_memory: Option<Statement<'a>>,
    add_supplement: Option<Statement<'a>>,
}

struct Process<'a> {
    id: usize,
    info: &'a ProcessInfo,
    run_start_ns: u64,
    steps: Vec<Step>,
}

/// One window of a process.
struct Batch<'a> {
    process: &'a Process<'a>,
    dictionary: &'a Dictionary,
    window: &'a Window,
    places: Vec<Place>,
}

pub(super) fn load(database: &Connection, parts: &[Part], wanted: &Wanted) -> Result<(), Failure> {
    let transaction = database.unchecked_transaction()?;
    let statement = |table, views: &[&str]| {
        views.iter().any(|view| wanted.table(view)).then(|| insertion(database, table)).transpose()
    };
    let mut loader = Loader {
        texts: Texts::new(database)?,
        span_ids: SpanIds::default(),
        calls: 0,
        add_span: statement("raw_spans", &["spans"])?,
        add_call: statement("raw_calls", &["calls"])?,
        add_work: statement("raw_work", &["work", "kernels", "copies"])?,
        add_memory: statement("raw_memory", &["memory"])?,
        add_supplement: statement("supplements", &["supplements"])?,
    };
    for (id, part) in parts.iter().enumerate() {
        let steps = if wanted.column("step") { part.steps()? } else { Vec::new() };
        let process = Process { id, info: &part.info, run_start_ns: part.run_start_ns, steps };
        process.describe(database)?;
        loader.span_ids.next_process();
        part.play(|dictionary, window| Ok(loader.window(&process, dictionary, window)?))?;
    }
    // Without them a subquery for each row's children takes quadratic time.
    for (table, column) in LINKS.into_iter().filter(|(_, column)| wanted.joins_on(column)) {
        database.execute(&format!("CREATE INDEX {table}_by_{column} ON {table} ({column})"), [])?;
    }
    Ok(transaction.commit()?)
}

pub(super) fn insertion<'a>(database: &'a Connection, table: &str) -> Result<Statement<'a>> {
    let columns = database.prepare(&format!("SELECT * FROM {table}"))?.column_count();
    database.prepare(&format!("INSERT INTO {table} VALUES ({})", vec!["?"; columns].join(", ")))
}

impl Process<'_> {
    fn describe(&self, database: &Connection) -> Result<()> {
        let Process { id, info, .. } = *self;
        let known = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
        insertion(database, "processes")?.execute(params![
            id,
            info.rank,
            known(&info.host),
            info.pid as i64,
            json!(info.producer).as_str().unwrap_or("kerntape"),
            known(&info.command.join(" ")),
            self.time(info.start_ns),
            self.run_start_ns as i64,
            info.clock_shift_ns,
            info.complete,
            info.losses.records() as i64,
            info.omitted_events as i64,
        ])?;
        let mut add = insertion(database, "devices")?;
        for gpu in &info.devices {
            let (name, uuid) = (known(&gpu.name), known(&gpu.uuid));
            let [bytes, sms, major] =
                [gpu.total_global_mem as i64, gpu.num_sms.into(), gpu.compute_major.into()]
                    .map(|figure| (figure != 0).then_some(figure));
            let minor = major.and(Some(gpu.compute_minor));
            add.execute(params![id, gpu.id, name, uuid, bytes, sms, major, minor])?;
        }
        let mut add = insertion(database, "threads")?;
        for (&thread, name) in &info.thread_names {
            add.execute(params![id, thread as i64, name])?;
        }
        let mut add = insertion(database, "steps")?;
        for &Step { number, thread, start_ns, end_ns, .. } in &self.steps {
            let (start, length) = (self.time(start_ns), length(start_ns, end_ns));
            let end = length.map(|length| start.saturating_add(length));
            add.execute(params![id, info.rank, number as i64, thread as i64, start, end, length])?;
        }
        Ok(())
    }

    fn time(&self, time: u64) -> i64 {
        time.wrapping_sub(self.run_start_ns) as i64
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

impl Loader<'_> {
    fn window(
        &mut self,
        process: &Process,
        dictionary: &Dictionary,
        window: &Window,
    ) -> Result<()> {
        self.texts.use_dictionary(dictionary);
        let batch = Batch { process, dictionary, window, places: self.span_ids.places(window) };
        self.spans(&batch)?;
        self.calls(&batch)?;
        self.work(&batch)?;
        self.memory(&batch)?;
        self.supplements(&batch)?;
        self.calls += window.events().calls.len() as i64;
        Ok(())
    }

    fn spans(&mut self, batch: &Batch) -> Result<()> {
        let (Some(add), &Batch { process, dictionary, window, .. }) = (&mut self.add_span, batch)
        else {
            return Ok(());
        };
        for (row, span) in window.events().spans.iter().enumerate() {
            add.execute(params![
                batch.places[row].id,
                process.id,
                process.step(span.start),
                span.thread as i64,
                process.time(span.start),
                length(span.start, span.end),
                self.texts.name(span.name, dictionary)?,
                self.texts.label(span.kind, span.kind as u8)?,
                batch.places[row].depth,
                batch.span_id(window.span_parent(row)),
                self.texts.args(span.fields, dictionary)?,
            ])?;
        }
        Ok(())
    }

    fn calls(&mut self, batch: &Batch) -> Result<()> {
        let (Some(add), &Batch { process, dictionary, window, .. }) = (&mut self.add_call, batch)
        else {
            return Ok(());
        };
        for (row, call) in window.events().calls.iter().enumerate() {
            let api = &dictionary[call.api];
            add.execute(params![
                self.calls + row as i64 + 1,
                process.id,
                process.step(call.start),
                call.thread as i64,
                process.time(call.start),
                length(call.start, call.end),
                self.texts.name(api.name, dictionary)?,
                self.texts.label(api.domain, api.domain as u8)?,
                call.correlation,
                batch.span_id(window.call_parent(row)),
                self.texts.args(api.args, dictionary)?,
            ])?;
        }
        Ok(())
    }

    fn work(&mut self, batch: &Batch) -> Result<()> {
        let (Some(add), &Batch { process, dictionary, window, .. }) = (&mut self.add_work, batch)
        else {
            return Ok(());
        };
        for (row, event) in window.events().device.iter().enumerate() {
            let launch = window.launch_row(row);
            add.execute(params![
                None::<i64>,
                process.id,
                process.step(window.launch(row).map_or(event.start, |call| call.start)),
                process.time(event.start),
                length(event.start, event.end),
                self.texts.shape(event.work, dictionary, process.info)?,
                event.correlation,
                launch.map(|call| self.calls + call as i64 + 1),
                batch.span_id(launch.and_then(|call| window.call_parent(call))),
            ])?;
        }
        Ok(())
    }

    fn memory(&mut self, batch: &Batch) -> Result<()> {
        let (Some(add), &Batch { process, dictionary, window, .. }) = (&mut self.add_memory, batch)
        else {
            return Ok(());
        };
        for (row, event) in window.events().memory.iter().enumerate() {
            add.execute(params![
                process.id,
                process.step(event.time),
                event.thread as i64,
                process.time(event.time),
                self.texts.label(event.kind, event.kind as u8)?,
                self.texts.name(event.place, dictionary)?,
                event.address as i64,
                event.increase_bytes,
                event.current_allocated as i64,
                event.current_reserved as i64,
                batch.span_id(window.memory_parent(row)),
            ])?;
        }
        Ok(())
    }

    fn supplements(&mut self, batch: &Batch) -> Result<()> {
        let Some(add) = &mut self.add_supplement else { return Ok(()) };
        for (row, supplement) in batch.window.events().supplements.iter().enumerate() {
            add.execute(params![
                batch.process.id,
                supplement.thread as i64,
                batch.process.time(supplement.time),
                supplement.op_type,
                json!(supplement.input_shapes).to_string(),
                json!(supplement.dtypes).to_string(),
                supplement.callstack,
                json!(supplement.attributes).to_string(),
                batch.span_id(batch.window.supplement_parent(row)),
            ])?;
        }
        Ok(())
    }
}
