use std::fmt;
use std::time::Duration;

use serde_json::{Map, Value};

use super::{GpuWork, Trace};
use crate::tree::Node;
use crate::{MemoryEvent, Span, SpanKind, Supplement, UNFINISHED};

/// A span, mark or counter sample, in its place in a [`Trace`].
#[derive(Clone, Copy)]
pub struct SpanNode<'a> {
    trace: &'a Trace,
    row: usize,
}

impl<'a> SpanNode<'a> {
    pub(super) fn new(trace: &'a Trace, row: usize) -> Self {
        SpanNode { trace, row }
    }

    /// Its position in [`Trace::nodes`].
    pub fn index(self) -> usize {
        self.row
    }

    /// What it is called.
    pub fn name(self) -> &'a str {
        &self.trace.dictionary()[self.event().name]
    }

    /// Its type.
    pub fn kind(self) -> SpanKind {
        self.event().kind
    }

    /// The system's id of the thread that began it.
    pub fn thread(self) -> u64 {
        self.event().thread
    }

    /// When it began, in nanoseconds since 1970.
    pub fn start_ns(self) -> u64 {
        self.event().start
    }

    /// How long it lasted on the host. `None` if it was still open when the trace ended.
    pub fn duration(self) -> Option<Duration> {
        let &Span { start, end, .. } = self.event();
        (end != UNFINISHED).then(|| Duration::from_nanos(end.saturating_sub(start)))
    }

    /// The values that it was given, by key.
    pub fn fields(self) -> Map<String, Value> {
        self.trace.dictionary().args(self.event().fields)
    }

    /// One of its [`fields`](Self::fields).
    pub fn field(self, key: &str) -> Option<Value> {
        self.fields().remove(key)
    }

    /// The deepest span that wholly holds it.
    pub fn parent(self) -> Option<SpanNode<'a>> {
        self.node().parent_row().map(|row| SpanNode { row, ..self })
    }

    /// The spans directly below it, by start.
    pub fn children(self) -> impl Iterator<Item = SpanNode<'a>> {
        self.spans_of(self.node().children())
    }

    /// All spans below it, each before its own children.
    pub fn descendants(self) -> impl Iterator<Item = SpanNode<'a>> {
        self.spans_of(self.node().depth_first().skip(1))
    }

    /// The work that its thread launched while it was open, whenever that work ran.
    pub fn gpu(self) -> GpuWork<'a> {
        let &Span { thread, start, end, .. } = self.event();
        let calls = self.trace.forest().calls_within(thread, start, end);
        GpuWork::new(self.trace.dictionary(), calls.flat_map(|call| call.device_events()))
    }

    /// The allocations and frees directly in it.
    pub fn memory_events(self) -> impl Iterator<Item = &'a MemoryEvent> {
        self.node().memory_events()
    }

    /// The operator supplements directly in it.
    pub fn supplements(self) -> impl Iterator<Item = &'a Supplement> {
        self.node().supplements()
    }

    /// The event itself, with the ids of [`Trace::dictionary`].
    pub fn event(self) -> &'a Span {
        &self.trace.window().events().spans[self.row]
    }

    fn node(self) -> Node<'a> {
        self.trace.forest().node(self.row)
    }

    fn spans_of(self, nodes: impl Iterator<Item = Node<'a>>) -> impl Iterator<Item = SpanNode<'a>> {
        let spans = nodes.map(move |node| SpanNode { row: node.row(), ..self });
        spans.filter(|span| !span.kind().is_instant())
    }
}

/// One line: its name, its time on the host, and its work on the GPU.
impl fmt::Display for SpanNode<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (name, gpu) = (self.name().escape_debug(), self.gpu());
        match self.duration() {
            Some(duration) => write!(f, "{name}: {duration:.1?}")?,
            None => write!(f, "{name}: still open")?,
        }
        if gpu.is_empty() { Ok(()) } else { write!(f, "; {gpu}") }
    }
}

impl fmt::Debug for SpanNode<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "SpanNode({self})")
    }
}
