//! The Chrome trace writer. Its output has Kineto's shape (docs/chrome-trace.md).
//!
//! All that repeats between events is rendered once, by serde_json, so that an event costs a few
//! copies and its own numbers.

mod args;
mod header;
mod overlay;
mod text;
mod tracks;

use std::io::{self, Write};

use serde_json::{Value, json};

use self::overlay::{GpuRange, Overlay};
use self::text::{Template, Text, fields_as_args};
use self::tracks::{STEPS_LANE, Tracks};
use crate::dictionary::slot;
use crate::steps::{Finder, Step};
use crate::tree::{Track, Window};
use crate::{
    Call, Detail, DeviceEvent, Dictionary, NameId, ProcessInfo, Span, SpanKind, UNFINISHED,
};

/// In a merged trace, process n, from 1, has the pid n times this, and its GPUs those after it.
pub const PIDS_PER_PROCESS: u64 = 1000;

/// The arg of a step that the program did not mark. It is there for other tools, and is not read back.
pub const INFERRED: &str = "inferred";

/// Small enough to stay in the cache between being filled and being written.
const FLUSH_BYTES: usize = 256 << 10;

/// Writes the trace of one process, or of several in turn, a window at a time.
pub struct Writer<'a, W> {
    out: W,
    process: &'a ProcessInfo,
    merged: Option<Merged<'a>>,
    text: Text,
    tracks: Tracks<'a>,
    templates: Templates,
    /// `None` once the process's steps have been given.
    steps: Option<Finder>,
    overlay: Overlay,
}

struct Merged<'a> {
    /// Those still to come.
    processes: std::slice::Iter<'a, ProcessInfo>,
    pid: u64,
    /// They are numbered through, as correlation ids repeat between processes.
    arrows: u64,
}

/// By id, for the dictionary with this identity.
#[derive(Default)]
struct Templates {
    dictionary: u64,
    spans: Vec<Option<(SpanKind, Template)>>,
    fields: Vec<Option<Box<str>>>,
    gpu_ranges: Vec<Option<Template>>,
    calls: Vec<Option<Template>>,
    works: Vec<Option<Template>>,
    demangled: Vec<Option<String>>,
    bytes: usize,
}

impl<'a, W: Write> Writer<'a, W> {
    /// Times are written as offsets from a base at or before `process.start_ns`.
    pub fn new(mut out: W, process: &'a ProcessInfo) -> io::Result<Self> {
        let base = header::base_time(process);
        out.write_all(header::opening(process, base).as_bytes())?;
        let mut text = Text::new(base);
        let tracks = Tracks::new(process, None, &mut text);
        Ok(Writer {
            out,
            process,
            merged: None,
            text,
            tracks,
            templates: Templates::default(),
            steps: Some(Finder::default()),
            overlay: Overlay::default(),
        })
    }

    /// One trace for all of `processes`. Windows are the first's until [`Writer::next_process`].
    pub fn merging(mut out: W, processes: &'a [ProcessInfo]) -> io::Result<Self> {
        let (process, rest) = match processes {
            [] => return Err(io::Error::other("a trace has at least one process")),
            [only] => return Writer::new(out, only),
            [first, rest @ ..] => (first, rest),
        };
        let base = rest.iter().map(header::base_time).fold(header::base_time(process), u64::min);
        out.write_all(header::merged_opening(processes, base).as_bytes())?;
        let mut text = Text::new(base);
        let tracks = Tracks::new(process, Some(PIDS_PER_PROCESS), &mut text);
        let merged = Some(Merged { processes: rest.iter(), pid: PIDS_PER_PROCESS, arrows: 0 });
        Ok(Writer {
            out,
            process,
            merged,
            text,
            tracks,
            templates: Templates::default(),
            steps: Some(Finder::default()),
            overlay: Overlay::default(),
        })
    }

    /// Does nothing after the last.
    pub fn next_process(&mut self) {
        self.settle_steps();
        self.steps = Some(Finder::default());
        let Some(merged) = &mut self.merged else { return };
        let Some(process) = merged.processes.next() else { return };
        merged.pid += PIDS_PER_PROCESS;
        self.text.push(b",\n");
        self.tracks = Tracks::new(process, Some(merged.pid), &mut self.text);
        (self.process, self.templates) = (process, Templates::default());
        self.overlay = Overlay::default();
    }

    pub fn window(&mut self, dictionary: &Dictionary, window: &Window) -> io::Result<()> {
        if self.templates.dictionary != dictionary.identity() {
            self.templates = Templates { dictionary: dictionary.identity(), ..Default::default() };
        }
        let found = self.steps.as_mut().map(|finder| finder.window(dictionary, window));
        found.iter().flatten().for_each(|step| self.step(step));
        let events = window.events();
        let mut supplements =
            vec![None; if events.supplements.is_empty() { 0 } else { events.spans.len() }];
        for (supplement, &span) in events.supplements.iter().zip(window.supplement_parents()) {
            if let Some(first) = supplements.get_mut(span as usize) {
                first.get_or_insert(supplement);
            }
            self.instant(supplement.thread, supplement.time, args::supplement(supplement))?;
        }
        for (row, span) in events.spans.iter().enumerate() {
            let operator = supplements.get(row).copied().flatten().map(args::operator);
            self.span(span, operator, dictionary, window);
            self.flush_if_full()?;
        }
        for call in &events.calls {
            self.call(call, dictionary, window);
            self.flush_if_full()?;
        }
        let above = overlay::above_spans(window, dictionary);
        let mut arrows = vec![0u32; events.calls.len()];
        for (row, event) in events.device.iter().enumerate() {
            let launch = window.launch_row(row).map(|call| {
                arrows[call] += 1;
                (&events.calls[call], arrows[call] - 1)
            });
            let span = window.launch_row(row).and_then(|call| window.call_parent(call));
            self.device(
                event,
                launch,
                span.and_then(|span| above[span].collective),
                dictionary,
                window,
            );
            self.flush_if_full()?;
        }
        for range in self.overlay.ranges(window, &above, dictionary) {
            self.gpu_range(&range, dictionary);
            self.flush_if_full()?;
        }
        for event in &events.memory {
            self.instant(event.thread, event.time, args::memory(event, dictionary))?;
            let place = self.tracks.place(Track::Thread(event.thread), 0, &mut self.text);
            self.text.counter(&args::memory_counter(event, dictionary), place, event.time, None);
        }
        Ok(())
    }

    /// Writes the steps of a process that has no marks for them, in place of those that the writer
    /// would find in its windows. A part of a run thus keeps its numbers.
    pub fn give_steps(&mut self, steps: impl IntoIterator<Item = Step>) {
        self.steps = None;
        steps.into_iter().for_each(|step| self.step(&step));
    }

    fn settle_steps(&mut self) {
        let found = self.steps.take().map(|mut finder| finder.settle());
        self.give_steps(found.unwrap_or_default());
    }

    /// On a lane of its own, as it may begin in the middle of a span.
    fn step(&mut self, step: &Step) {
        let template = Template::of_inferred_step(step.number);
        let place = self.tracks.place(Track::Thread(step.thread), STEPS_LANE, &mut self.text);
        self.text.slice(&template, place, step.start_ns, step.end_ns);
        self.text.end_host_slice(step.thread, STEPS_LANE);
    }

    /// Ends the file, and gives back what it was written to.
    pub fn finish(mut self) -> io::Result<W> {
        self.settle_steps();
        self.text.push(b"\n]}\n");
        self.text.flush(&mut self.out)?;
        Ok(self.out)
    }

    fn span(&mut self, span: &Span, more: Option<Value>, dictionary: &Dictionary, window: &Window) {
        let render = |more| args::span(span, more, dictionary);
        let one_off = more.is_some().then(|| render(more));
        let cached = slot(&mut self.templates.spans, span.name.index());
        if cached.as_ref().is_some_and(|(kind, _)| *kind != span.kind) {
            *cached = None;
        }
        let template = one_off.as_ref().unwrap_or_else(|| {
            let new = || (span.kind, render(None).counted(&mut self.templates.bytes));
            &cached.get_or_insert_with(new).1
        });
        let track = Track::Thread(span.thread);
        let lane = window.lane(track, span.start, span.end);
        let place = self.tracks.place(track, lane, &mut self.text);
        match span.kind {
            SpanKind::Counter => {
                let fields = span.fields.map(|fields| &dictionary[fields]);
                return self.text.counter(template, place, span.start, fields);
            }
            SpanKind::Mark => self.text.instant(template, place, span.start),
            _ => self.text.slice(template, place, span.start, span.end),
        }
        if let Some(fields) = span.fields {
            self.text.fields(slot(&mut self.templates.fields, fields.index()).get_or_insert_with(
                || {
                    self.templates.bytes += dictionary[fields].len();
                    fields_as_args(&dictionary[fields], self.process.producer.is_some())
                },
            ));
        }
        self.text.end_host_slice(span.thread, lane);
    }

    fn call(&mut self, call: &Call, dictionary: &Dictionary, window: &Window) {
        let template = slot(&mut self.templates.calls, call.api.index()).get_or_insert_with(|| {
            args::call(&dictionary[call.api], dictionary).counted(&mut self.templates.bytes)
        });
        let track = Track::Thread(call.thread);
        let lane = window.lane(track, call.start, call.end);
        let place = self.tracks.place(track, lane, &mut self.text);
        self.text.slice(template, place, call.start, call.end);
        self.text.number(b",\"correlation\":", call.correlation.into());
        self.text.end_host_slice(call.thread, lane);
    }

    /// `launch` has the call, and how many arrows have left it already.
    fn device(
        &mut self,
        event: &DeviceEvent,
        launch: Option<(&Call, u32)>,
        collective: Option<NameId>,
        dictionary: &Dictionary,
        window: &Window,
    ) {
        let work = &dictionary[event.work];
        // A viewer ends a flow at its first target, so each event of a graph needs an id of its own.
        let flow = launch.map(|(call, earlier)| {
            let id = match &mut self.merged {
                Some(Merged { arrows, .. }) => {
                    *arrows += 1;
                    *arrows
                }
                None => u64::from(earlier) << 32 | u64::from(call.correlation),
            };
            let track = Track::Thread(call.thread);
            let lane = window.lane(track, call.start, call.end);
            let place = self.tracks.place(track, lane, &mut self.text);
            self.text.flow(b",\n{\"ph\":\"s\"", id, place, call.start);
            id
        });

        let Templates { works, demangled, bytes, .. } = &mut self.templates;
        let template = slot(works, event.work.index()).get_or_insert_with(|| {
            let name = slot(demangled, work.name.index())
                .get_or_insert_with(|| crate::demangle(&dictionary[work.name]).into_owned());
            args::work(work, name, self.process, dictionary).counted(bytes)
        });
        let track = Track::of(work);
        let lane = window.lane(track, event.start, event.end);
        let place = self.tracks.place(track, lane, &mut self.text);
        self.text.slice(template, place, event.start, event.end);
        if let Some(correlation) = event.correlation {
            self.text.number(b",\"correlation\":", correlation.into());
        }
        // Work that was read back from a trace has it among its args already.
        if let Some(fields) = collective.filter(|_| work.args.is_none()) {
            self.text.push(b",\"collective\":");
            self.text.json(&dictionary.args(Some(fields)).into());
        }
        if event.cuda_event != 0 {
            self.text.number(b",\"wait_on_cuda_event_id\":", event.cuda_event.into());
        }
        let bytes = match work.detail {
            Detail::Memcpy(copy) => Some(copy.bytes),
            Detail::Memset(memset) => Some(memset.bytes),
            _ => None,
        };
        if let Some((bytes, duration)) = bytes.zip(event.duration()) {
            let bandwidth = if duration == 0 { 0.0 } else { bytes as f64 / duration as f64 };
            self.text.push(b",\"memory bandwidth (GB/s)\":");
            self.text.json(&json!(bandwidth));
        }
        self.text.push(if event.end == UNFINISHED { b",\"unfinished\":true}}" } else { b"}}" });
        if let Some(id) = flow {
            self.text.flow(b",\n{\"ph\":\"f\",\"bp\":\"e\"", id, place, event.start);
        }
    }

    fn gpu_range(&mut self, range: &GpuRange, dictionary: &Dictionary) {
        let Templates { gpu_ranges, bytes, .. } = &mut self.templates;
        let template = slot(gpu_ranges, range.name.index()).get_or_insert_with(|| {
            Template::new("gpu_user_annotation", &dictionary[range.name], &json!({})).counted(bytes)
        });
        let place = self.tracks.place_of_ranges(range.stream, range.lane, &mut self.text);
        self.text.slice(template, place, range.start, range.end);
        self.text.push(b"}}");
    }

    fn instant(&mut self, thread: u64, time: u64, template: Template) -> io::Result<()> {
        let place = self.tracks.place(Track::Thread(thread), 0, &mut self.text);
        self.text.instant(&template, place, time);
        self.text.push(b"}}");
        self.flush_if_full()
    }

    #[inline]
    fn flush_if_full(&mut self) -> io::Result<()> {
        if self.text.len() < FLUSH_BYTES {
            return Ok(());
        }
        if self.templates.bytes > Dictionary::FULL_BYTES {
            self.templates =
                Templates { dictionary: self.templates.dictionary, ..Default::default() };
        }
        self.text.flush(&mut self.out)
    }
}
