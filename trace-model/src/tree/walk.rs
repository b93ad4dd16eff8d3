//! Walks a window's trees from the top. Nothing here recurses, so any depth is safe.

use std::cmp::Reverse;
use std::collections::VecDeque;

use super::{NONE, Window};
use crate::{Call, DeviceEvent, Dictionary, MemoryEvent, Span, Supplement};

/// Rows grouped by parent, in their own order.
struct Groups {
    starts: Vec<u32>,
    rows: Vec<u32>,
}

impl Groups {
    fn new(groups: usize, rows: usize, group_of: impl Fn(usize) -> usize) -> Groups {
        if rows == 0 {
            return Groups { starts: Vec::new(), rows: Vec::new() };
        }
        let mut starts = vec![0; groups + 1];
        (0..rows).for_each(|row| starts[group_of(row)] += 1);
        for group in 1..=groups {
            starts[group] += starts[group - 1];
        }
        let mut grouped = vec![0; rows];
        for row in (0..rows).rev() {
            let start = &mut starts[group_of(row)];
            *start -= 1;
            grouped[*start as usize] = row as u32;
        }
        Groups { starts, rows: grouped }
    }

    fn range(&self, group: usize) -> std::ops::Range<usize> {
        self.starts.get(group..=group + 1).map_or(0..0, |ends| ends[0] as usize..ends[1] as usize)
    }

    fn get(&self, group: usize) -> impl DoubleEndedIterator<Item = usize> + ExactSizeIterator {
        self.rows[self.range(group)].iter().map(|&row| row as usize)
    }
}

/// The trees of one [`Window`]. Its nodes are the spans, then one root for each thread.
pub struct Forest<'a> {
    window: &'a Window,
    spans: usize,
    threads: Vec<u64>,
    children: Groups,
    calls: Groups,
    memory: Groups,
    supplements: Groups,
    /// By call, with the unattributed last.
    device: Groups,
}

impl<'a> Forest<'a> {
    pub(super) fn new(window: &'a Window) -> Self {
        let (events, links) = (&window.events, &window.links);
        let spans = links.spans.len();
        let mut threads = Vec::new();
        // Each table is in order of thread, so this notes few.
        ((0..spans).map(|row| window.span(row).thread))
            .chain(events.calls.iter().map(|event| event.thread))
            .chain(events.memory.iter().map(|event| event.thread))
            .chain(events.supplements.iter().map(|event| event.thread))
            .for_each(|thread| threads.extend((threads.last() != Some(&thread)).then_some(thread)));
        threads.sort();
        threads.dedup();

        let nodes = spans + threads.len();
        let by_node = |parents: &[u32], thread_of: &dyn Fn(usize) -> u64| {
            Groups::new(nodes, parents.len(), |row| match parents[row] {
                NONE => spans + threads.partition_point(|&thread| thread < thread_of(row)),
                parent => parent as usize,
            })
        };
        let mut children = by_node(&links.spans, &|row| window.span(row).thread);
        if !window.continuing.is_empty() {
            for node in 0..nodes {
                let range = children.range(node);
                children.rows[range].sort_by_key(|&row| {
                    let span = window.span(row as usize);
                    (span.start, Reverse(span.end))
                });
            }
        }
        Forest {
            children,
            calls: by_node(&links.calls, &|row| events.calls[row].thread),
            memory: by_node(&links.memory, &|row| events.memory[row].thread),
            supplements: by_node(&links.supplements, &|row| events.supplements[row].thread),
            device: Groups::new(events.calls.len() + 1, events.device.len(), |row| {
                window.launch_row(row).unwrap_or(events.calls.len())
            }),
            window,
            spans,
            threads,
        }
    }

    /// The root of each thread's tree, by ascending thread id.
    pub fn roots(&self) -> impl ExactSizeIterator<Item = Node<'_>> {
        (self.spans..self.spans + self.threads.len()).map(|index| Node { forest: self, index })
    }

    /// The node of the span in this row of [`Window::events`].
    pub(crate) fn node(&self, row: usize) -> Node<'_> {
        Node { forest: self, index: row }
    }

    /// The calls of `thread` that lie wholly in `start..=end`, whichever spans they are under.
    pub(crate) fn calls_within(
        &self,
        thread: u64,
        start: u64,
        end: u64,
    ) -> impl Iterator<Item = CallNode<'_>> {
        let calls = &self.window.events.calls;
        let first = calls.partition_point(|call| (call.thread, call.start) < (thread, start));
        let past = calls.partition_point(|call| (call.thread, call.start) <= (thread, end));
        (first..past)
            .filter(move |&row| calls[row].end <= end)
            .map(|row| CallNode { forest: self, row })
    }

    /// Device events whose call is not known.
    pub fn unattributed(&self) -> impl ExactSizeIterator<Item = &DeviceEvent> {
        self.work_of(self.window.events.calls.len())
    }

    /// Shows the visitor each of the window's events once: thread by thread and breadth first, a
    /// node's span, each call followed by its work, its memory events and its supplements; and at
    /// last the unattributed work.
    pub fn visit(&self, visitor: &mut impl Visitor) {
        for node in self.roots().flat_map(Node::breadth_first) {
            if let Some(span) = node.span().filter(|_| !node.continues()) {
                visitor.span(span);
            }
            for call in node.calls() {
                visitor.call(call.call());
                call.device_events().for_each(|event| visitor.device(event, Some(call.call())));
            }
            node.memory_events().for_each(|event| visitor.memory(event));
            node.supplements().for_each(|event| visitor.supplement(event));
        }
        self.unattributed().for_each(|event| visitor.device(event, None));
    }

    fn work_of(&self, call: usize) -> impl ExactSizeIterator<Item = &DeviceEvent> {
        self.device.get(call).map(|row| &self.window.events.device[row])
    }
}

/// What [`Forest::visit`] calls.
#[allow(unused_variables)]
pub trait Visitor {
    fn span(&mut self, span: &Span) {}
    fn call(&mut self, call: &Call) {}
    fn device(&mut self, event: &DeviceEvent, launch: Option<&Call>) {}
    fn memory(&mut self, event: &MemoryEvent) {}
    fn supplement(&mut self, supplement: &Supplement) {}
}

/// A span, or the root of a thread, which holds all time.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    forest: &'a Forest<'a>,
    index: usize,
}

impl<'a> Node<'a> {
    /// `None` for a root.
    pub fn span(self) -> Option<&'a Span> {
        (self.index < self.forest.spans).then(|| self.forest.window.span(self.index))
    }

    pub(crate) fn row(self) -> usize {
        self.index
    }

    pub(crate) fn parent_row(self) -> Option<usize> {
        let parent = *self.forest.window.links.spans.get(self.index)?;
        (parent != NONE).then_some(parent as usize)
    }

    pub fn name(self, dictionary: &Dictionary) -> &str {
        self.span().map_or("root node", |span| &dictionary[span.name])
    }

    pub fn thread(self) -> u64 {
        let root_thread = || self.forest.threads[self.index - self.forest.spans];
        self.span().map_or_else(root_thread, |span| span.thread)
    }

    /// Whether the span belongs to a later window, and is here only as an ancestor.
    pub fn continues(self) -> bool {
        (self.forest.window.events.spans.len()..self.forest.spans).contains(&self.index)
    }

    pub fn children(self) -> impl DoubleEndedIterator<Item = Node<'a>> + ExactSizeIterator {
        self.forest.children.get(self.index).map(move |index| Node { index, ..self })
    }

    pub fn calls(self) -> impl ExactSizeIterator<Item = CallNode<'a>> {
        self.forest.calls.get(self.index).map(move |row| CallNode { forest: self.forest, row })
    }

    pub fn memory_events(self) -> impl ExactSizeIterator<Item = &'a MemoryEvent> {
        let table = &self.forest.window.events.memory;
        self.forest.memory.get(self.index).map(|row| &table[row])
    }

    pub fn supplements(self) -> impl ExactSizeIterator<Item = &'a Supplement> {
        let table = &self.forest.window.events.supplements;
        self.forest.supplements.get(self.index).map(|row| &table[row])
    }

    /// This node and all below it, level by level.
    pub fn breadth_first(self) -> impl Iterator<Item = Node<'a>> {
        let mut queue = VecDeque::from([self]);
        std::iter::from_fn(move || queue.pop_front().inspect(|node| queue.extend(node.children())))
    }

    /// This node and all below it, each before its children.
    pub fn depth_first(self) -> impl Iterator<Item = Node<'a>> {
        let mut stack = vec![self];
        std::iter::from_fn(move || stack.pop().inspect(|node| stack.extend(node.children().rev())))
    }
}

/// A call with the work that it launched.
#[derive(Clone, Copy)]
pub struct CallNode<'a> {
    forest: &'a Forest<'a>,
    row: usize,
}

impl<'a> CallNode<'a> {
    pub fn call(self) -> &'a Call {
        &self.forest.window.events.calls[self.row]
    }

    pub fn device_events(self) -> impl ExactSizeIterator<Item = &'a DeviceEvent> {
        self.forest.work_of(self.row)
    }
}
