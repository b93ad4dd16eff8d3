//! Asking a trace questions.

use std::ffi::c_char;

use agent::injection::contain;
use agent::model::Detail;
use agent::{GpuWork, SpanNode};
use serde_json::json;

use super::{Outcome, Text, answer, answer_text, given};

/// In place of a span's index: there is none.
pub const NO_SPAN: u64 = 0xffff_ffff_ffff_ffff;
/// In place of a span's index: the whole trace.
pub const ALL_SPANS: u64 = 0xffff_ffff_ffff_fffe;
/// In place of a length of time that is not known.
pub const UNFINISHED: u64 = 0xffff_ffff_ffff_ffff;

/// The events of one process, with their trees. It never changes, and any thread may read it.
pub struct Trace(agent::Trace);

impl Trace {
    pub(super) fn boxed(trace: agent::Trace) -> Box<Trace> {
        Box::new(Trace(trace))
    }
}

fn node(trace: Option<&Trace>, index: u64) -> Outcome<SpanNode<'_>> {
    Ok(given(trace, "trace")?.0.node(index as usize).ok_or("the trace has no such span")?)
}

fn work(trace: Option<&Trace>, span: u64) -> Outcome<GpuWork<'_>> {
    Ok(if span == ALL_SPANS { given(trace, "trace")?.0.gpu() } else { node(trace, span)?.gpu() })
}

/// Writes a Chrome trace. A name that ends in ".gz" gets it compressed.
#[unsafe(no_mangle)]
pub extern "C" fn kerntape_trace_write_chrome(trace: Option<&Trace>, path: Text) -> bool {
    answer(|| {
        Ok(given(trace, "trace")?.0.write_chrome(given(path.path(), "path")?).map(|()| true)?)
    })
}

/// Writes a tape.
#[unsafe(no_mangle)]
pub extern "C" fn kerntape_trace_write_tape(trace: Option<&Trace>, path: Text) -> bool {
    answer(|| {
        Ok(given(trace, "trace")?.0.write_tape(given(path.path(), "path")?).map(|()| true)?)
    })
}

/// Why the GPU was not recorded, or null if it was.
#[unsafe(no_mangle)]
pub extern "C" fn kerntape_trace_why_no_gpu(trace: Option<&Trace>) -> *const c_char {
    answer_text(|| Ok(given(trace, "trace")?.0.why_no_gpu().ok_or("the GPU was recorded")?.into()))
}

/// The process's details as JSON: its devices, its `losses`, whether it is `complete`, and more.
#[unsafe(no_mangle)]
pub extern "C" fn kerntape_trace_process_json(trace: Option<&Trace>) -> *const c_char {
    answer_text(|| Ok(serde_json::to_string(given(trace, "trace")?.0.process())?))
}

/// The spans as an indented tree, each with its time on the host and on the GPU.
#[unsafe(no_mangle)]
pub extern "C" fn kerntape_trace_describe(trace: Option<&Trace>) -> *const c_char {
    answer_text(|| Ok(given(trace, "trace")?.0.to_string()))
}

/// How many spans, marks and counter samples it has. Their indexes go by thread and then by start.
#[unsafe(no_mangle)]
pub extern "C" fn kerntape_trace_span_count(trace: Option<&Trace>) -> u64 {
    answer(|| Ok(given(trace, "trace")?.0.nodes().len() as u64))
}

/// The index of the first span called `name`, or `KERNTAPE_NO_SPAN`.
#[unsafe(no_mangle)]
pub extern "C" fn kerntape_trace_find_span(trace: Option<&Trace>, name: Text) -> u64 {
    let find = || Some(trace?.0.span(&name.get()?)?.index() as u64);
    contain(find).flatten().unwrap_or(NO_SPAN)
}

/// A span, mark or counter sample. Its text is UTF-8 with no NUL after it, and lives as the trace does.
#[repr(C)]
pub struct SpanInfo {
    name: *const c_char,
    name_length: usize,
    /// A JSON object, or empty.
    fields: *const c_char,
    fields_length: usize,
    /// A `KerntapeSpanKind`.
    kind: u8,
    thread: u64,
    /// Since 1970.
    start_ns: u64,
    /// `KERNTAPE_UNFINISHED` if it was still open.
    duration_ns: u64,
    /// The index of the deepest span that wholly holds it, or `KERNTAPE_NO_SPAN`.
    parent: u64,
}

/// Fills `info`. It fails if there is no such span.
#[unsafe(no_mangle)]
pub extern "C" fn kerntape_trace_span(
    trace: Option<&Trace>,
    index: u64,
    info: *mut SpanInfo,
) -> bool {
    answer(|| {
        let span = node(trace, index)?;
        let dictionary = given(trace, "trace")?.0.dictionary();
        let (name, fields) = (span.name(), span.event().fields.map_or("", |id| &dictionary[id]));
        let filled = SpanInfo {
            name: name.as_ptr().cast(),
            name_length: name.len(),
            fields: if fields.is_empty() { c"".as_ptr() } else { fields.as_ptr().cast() },
            fields_length: fields.len(),
            kind: span.kind() as u8,
            thread: span.thread(),
            start_ns: span.start_ns(),
            duration_ns: span.duration().map_or(UNFINISHED, |time| time.as_nanos() as u64),
            parent: span.parent().map_or(NO_SPAN, |parent| parent.index() as u64),
        };
        let place = given(std::ptr::NonNull::new(info), "place for the answer")?;
        // SAFETY: the header asks for a place to write to, which need not be initialised.
        unsafe { place.write(filled) };
        Ok(true)
    })
}

/// Some work on the GPU.
#[repr(C)]
#[derive(Default)]
pub struct GpuTotals {
    kernels: u64,
    copies: u64,
    memsets: u64,
    /// What had not ended when the profiler stopped waiting.
    unfinished: u64,
    /// The sum of the lengths of all that finished.
    time_ns: u64,
    bytes_to_host: u64,
    bytes_to_device: u64,
}

/// The work that a span's thread launched while it was open or, for `KERNTAPE_ALL_SPANS`, all work.
#[unsafe(no_mangle)]
pub extern "C" fn kerntape_trace_gpu(trace: Option<&Trace>, span: u64) -> GpuTotals {
    answer(|| {
        let work = work(trace, span)?;
        Ok(GpuTotals {
            kernels: work.kernels().count() as u64,
            copies: work.copies().count() as u64,
            memsets: work.memsets().count() as u64,
            unfinished: work.unfinished().count() as u64,
            time_ns: work.time().as_nanos() as u64,
            bytes_to_host: work.bytes_to_host(),
            bytes_to_device: work.bytes_to_device(),
        })
    })
}

/// The same work piece by piece, as a JSON list. Each has `kind` ("kernel", "copy", "memset" or
/// "graph"), `name`, `device`, `stream`, `start_ns` and `duration_ns`, which is null if unfinished.
#[unsafe(no_mangle)]
pub extern "C" fn kerntape_trace_gpu_json(trace: Option<&Trace>, span: u64) -> *const c_char {
    let describe = |event: agent::GpuEvent| {
        let work = event.work();
        json!({
            "kind": match work.detail {
                Detail::Kernel(_) => "kernel",
                Detail::Memcpy(_) => "copy",
                Detail::Memset(_) => "memset",
                Detail::Graph | Detail::Wait(_) => "graph",
            },
            "name": event.name(),
            "device": work.device,
            "stream": work.stream,
            "start_ns": event.start_ns(),
            "duration_ns": event.duration().map(|time| time.as_nanos() as u64),
        })
    };
    answer_text(|| {
        Ok(serde_json::Value::from_iter(work(trace, span)?.events().map(describe)).to_string())
    })
}

/// Frees a trace.
#[unsafe(no_mangle)]
pub extern "C" fn kerntape_trace_free(trace: Option<Box<Trace>>) {
    contain(|| drop(trace));
}
