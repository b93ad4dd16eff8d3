//! Folded stacks, which flame graphs are drawn from: `frame;frame;frame nanoseconds` on each line.

use std::io::{BufWriter, Write};

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap};
use trace_model::conventions::Meaning;
use trace_model::tree::Window;
use trace_model::{Detail, Dictionary, NameId, ProcessInfo, SpanKind, UNFINISHED, demangle};

use super::{Failure, Part};
use crate::analysis::process_label;

/// Deeper frames count as their ancestor, as each line repeats the whole stack.
const DEEPEST: u32 = 1000;
const ROOT: usize = usize::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weight {
    /// The length of each kernel, copy, memset and whole graph, under what launched it.
    Gpu,
    /// The time of each span and call, less that of its children.
    Host,
}

#[derive(Default)]
struct Stacks {
    frames: IndexSet<Box<str>, FxBuildHasher>,
    /// By parent and frame.
    nodes: IndexMap<(usize, usize), Node, FxBuildHasher>,
    /// For the dictionary with this identity. A name with a kind is a span's.
    known: (u64, FxHashMap<(NameId, Option<SpanKind>), usize>),
}

#[derive(Default)]
struct Node {
    depth: u32,
    gpu_ns: i128,
    /// It is below 0 until the window of its span has come.
    host_ns: i128,
}

pub(super) fn write(
    parts: &[Part],
    weight: Option<Weight>,
    out: &mut dyn Write,
) -> Result<(), Failure> {
    let mut stacks = Stacks::default();
    for part in parts {
        let root = match parts.len() {
            1 => ROOT,
            _ => stacks.named(ROOT, &process_label(part.info.rank, part.info.pid)),
        };
        part.play(|dictionary, window| {
            stacks.add(root, &part.info, dictionary, window);
            Ok(())
        })?;
    }
    let has_work = stacks.nodes.values().any(|node| node.gpu_ns > 0);
    let weight = weight.unwrap_or(if has_work { Weight::Gpu } else { Weight::Host });
    let mut out = BufWriter::new(out);
    for (index, node) in stacks.nodes.values().enumerate() {
        let nanoseconds = if weight == Weight::Gpu { node.gpu_ns } else { node.host_ns };
        if nanoseconds > 0 {
            writeln!(out, "{} {nanoseconds}", stacks.stack(index))?;
        }
    }
    Ok(out.flush()?)
}

impl Stacks {
    fn add(&mut self, root: usize, info: &ProcessInfo, dictionary: &Dictionary, window: &Window) {
        if self.known.0 != dictionary.identity() {
            self.known = (dictionary.identity(), FxHashMap::default());
        }
        let events = window.events();
        let mut threads = FxHashMap::default();
        let mut of_thread = |stacks: &mut Stacks, thread| {
            *threads.entry(thread).or_insert_with(|| {
                let name = info.thread_names.get(&thread).map(|name| format!(" ({name})"));
                stacks.named(root, &format!("thread {thread}{}", name.unwrap_or_default()))
            })
        };

        let mut of_span = vec![ROOT; window.span_count()];
        for row in window.span_rows() {
            let span = window.span(row);
            let parent = (window.span_parent(row))
                .map_or_else(|| of_thread(self, span.thread), |parent| of_span[parent]);
            of_span[row] = self.interned(parent, span.name, Some(span.kind), dictionary);
            if row < events.spans.len() {
                self.spend(of_span[row], parent, span.start, span.end);
            }
        }

        let mut of_call = Vec::with_capacity(events.calls.len());
        let mut outer: Option<(u64, u64, usize)> = None;
        for (row, call) in events.calls.iter().enumerate() {
            // The runtime calls the driver.
            outer.take_if(|(thread, end, _)| {
                *thread != call.thread || *end < call.end || *end == call.start
            });
            let parent = (outer.map(|(.., node)| node))
                .or_else(|| window.call_parent(row).map(|parent| of_span[parent]))
                .unwrap_or_else(|| of_thread(self, call.thread));
            let node = self.interned(parent, dictionary[call.api].name, None, dictionary);
            self.spend(node, parent, call.start, call.end);
            outer.get_or_insert((call.thread, call.end, node));
            of_call.push(node);
        }

        for (row, event) in events.device.iter().enumerate() {
            let work = &dictionary[event.work];
            if !matches!(work.detail, Detail::Wait(_)) {
                let parent = (window.launch_row(row))
                    .map_or_else(|| self.named(root, "(no launch)"), |call| of_call[call]);
                let node = self.interned(parent, work.name, None, dictionary);
                self.nodes[node].gpu_ns += i128::from(event.duration().unwrap_or(0));
            }
        }
    }

    fn spend(&mut self, node: usize, parent: usize, start: u64, end: u64) {
        if end != UNFINISHED {
            let length = i128::from(end.saturating_sub(start));
            self.nodes[node].host_ns += length;
            self.nodes[parent].host_ns -= length;
        }
    }

    fn interned(
        &mut self,
        parent: usize,
        name: NameId,
        kind: Option<SpanKind>,
        dictionary: &Dictionary,
    ) -> usize {
        let frame = *self.known.1.entry((name, kind)).or_insert_with(|| {
            let name = &dictionary[name];
            let name =
                kind.map_or_else(|| demangle(name), |kind| Meaning::of(name, kind).bare.into());
            self.frames.insert_full(frame(&name)).0
        });
        self.child(parent, frame)
    }

    fn named(&mut self, parent: usize, name: &str) -> usize {
        let frame = self.frames.insert_full(frame(name)).0;
        self.child(parent, frame)
    }

    fn child(&mut self, parent: usize, frame: usize) -> usize {
        let depth = self.nodes.get_index(parent).map_or(0, |(_, node)| node.depth) + 1;
        if depth > DEEPEST {
            return parent;
        }
        let entry = self.nodes.entry((parent, frame));
        let index = entry.index();
        entry.or_insert(Node { depth, ..Node::default() });
        index
    }

    fn stack(&self, node: usize) -> String {
        let key = |node| self.nodes.get_index(node).map(|(&key, _)| key);
        let upwards = std::iter::successors(key(node), |&(parent, _)| key(parent));
        let mut frames = Vec::from_iter(upwards.map(|(_, frame)| &*self.frames[frame]));
        frames.reverse();
        frames.join(";")
    }
}

/// The format has no escapes.
fn frame(name: &str) -> Box<str> {
    let name = name.replace(';', ":").replace(char::is_control, " ");
    if name.trim().is_empty() { "(no name)".into() } else { name.trim().into() }
}
