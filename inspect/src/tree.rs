//! The event tree, with the time of each branch on the host and on the GPU.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use trace_model::UNFINISHED;

use crate::analysis::labels::Label;
use crate::analysis::rollup::length;
use crate::analysis::scene::{Needs, Scene};
use crate::analysis::tally::{MOST_ROWS, Merge, WantedNames};
use crate::analysis::{Digest, Input, Job, Refusal, Scope};
use crate::cells;
use crate::stats::Answer;
use crate::table::Table;

/// How much of the tree to give.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pruning {
    /// Keeps events apart that have the same name and place in the tree.
    pub each_event: bool,
    /// A thread is at depth 0.
    pub depth: Option<u32>,
    /// A branch must have this share of its process's host time, or of its GPU time.
    pub min_share: f64,
}

/// A row for each node, after that of its parent.
pub fn of(input: Input, scope: &Scope, pruning: Pruning) -> Result<Answer, Refusal> {
    let job = Job::new(scope);
    let mut digests = job.answer(input, |scan| {
        let mut tree = Tree { each_event: pruning.each_event, nodes: IndexMap::default() };
        scan.run(Needs::Spans, |scene| tree.window(scene)).map(|()| tree)
    })?;
    digests.warn_of_lacks();
    let mut table = Table::new("depth start_ns? cpu_ns self_ns? gpu_ns count kind? name");
    for process in &digests.processes {
        write(process, &job, pruning, digests.start_ns, &mut table);
    }
    let notes =
        Vec::from_iter(table.rows.is_empty().then(|| "No events are left to show.".to_owned()));
    Ok(Answer { table, notes, warnings: digests.warnings })
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum What {
    Thread(u64),
    /// The root of the work whose launch is not known.
    NoLaunch,
    /// With a word for its kind.
    Event(&'static str, Label),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    parent: Option<usize>,
    what: What,
    /// Only if events are kept apart.
    start: Option<u64>,
}

#[derive(Clone, Copy, Default)]
struct Node {
    count: u64,
    cpu_ns: u64,
    gpu_ns: u64,
    first_start: Option<u64>,
}

/// A parent comes before its children.
struct Tree {
    each_event: bool,
    nodes: IndexMap<Key, Node, FxBuildHasher>,
}

impl Tree {
    fn node(&mut self, parent: Option<usize>, what: What, start: u64) -> usize {
        let start = (self.each_event && parent.is_some()).then_some(start);
        let entry = self.nodes.entry(Key { parent, what, start });
        let index = entry.index();
        entry.or_default();
        index
    }

    fn count(&mut self, index: usize, start: u64, cpu_ns: u64, gpu_ns: u64) {
        let node = &mut self.nodes[index];
        node.count += 1;
        node.cpu_ns.merge(cpu_ns);
        node.gpu_ns.merge(gpu_ns);
        node.first_start = Some(node.first_start.map_or(start, |first| first.min(start)));
    }

    fn window(&mut self, scene: &Scene) {
        let (window, events) = (scene.window, scene.events);
        let mut spans = vec![None; window.span_count()];
        for (row, span) in events.spans.iter().enumerate() {
            if scene.wants_host(span.thread, span.start) {
                let node = self.place(scene, &mut spans, Some(row), span.thread);
                self.count(node, span.start, length(span).unwrap_or(0), 0);
            }
        }
        let mut of_call = |tree: &mut Tree, row: usize| {
            let call = &events.calls[row];
            let parent = tree.place(scene, &mut spans, window.call_parent(row), call.thread);
            tree.node(Some(parent), What::Event("call", scene.function(call).label), call.start)
        };
        for (row, call) in events.calls.iter().enumerate() {
            if scene.wants_host(call.thread, call.start) {
                let node = of_call(self, row);
                let length =
                    if call.end == UNFINISHED { 0 } else { call.end.saturating_sub(call.start) };
                self.count(node, call.start, length, 0);
            }
        }
        for (row, event) in events.device.iter().enumerate() {
            let Some(task) = scene.task(event).filter(|_| scene.wants_work(row)) else { continue };
            let parent = match window.launch_row(row) {
                Some(call) => of_call(self, call),
                None => self.node(None, What::NoLaunch, 0),
            };
            let kind = if event.end == UNFINISHED { "unfinished" } else { task.activity.key() };
            let node = self.node(Some(parent), What::Event(kind, task.label), event.start);
            self.count(node, event.start, 0, event.duration().unwrap_or(0));
        }
        if self.nodes.len() > MOST_ROWS {
            scene.job.has_too_many_rows.store(true, Ordering::Relaxed);
        }
    }

    /// The node of the span in `row`, or else of the thread. `known` has those of the window's spans.
    fn place(
        &mut self,
        scene: &Scene,
        known: &mut [Option<usize>],
        row: Option<usize>,
        thread: u64,
    ) -> usize {
        let around = std::iter::successors(row, |&row| scene.window.span_parent(row));
        let new = Vec::from_iter(around.take_while(|&row| known[row].is_none()));
        let outer = new.last().map_or(row, |&outermost| scene.window.span_parent(outermost));
        let mut node = outer
            .and_then(|row| known[row])
            .unwrap_or_else(|| self.node(None, What::Thread(thread), 0));
        for row in new.into_iter().rev() {
            let role = scene.roles[row];
            let kind = match role {
                _ if role.is_step => "step",
                _ if role.is_operator => "operator",
                _ if role.is_range => "range",
                _ if scene.window.span(row).kind.is_instant() => "mark",
                _ => "python",
            };
            node =
                self.node(Some(node), What::Event(kind, role.label), scene.window.span(row).start);
            known[row] = Some(node);
        }
        node
    }
}

/// A node with all that is below it.
#[derive(Clone, Default)]
struct Branch {
    node: Node,
    nested_ns: u64,
    /// Whether the filter for names lets it, or something below it, through.
    has_match: bool,
    is_match: bool,
    children: Vec<usize>,
}

/// The last is the parent of the roots.
fn branches(tree: &Tree, job: &Job) -> Vec<Branch> {
    let top = tree.nodes.len();
    let mut branches =
        Vec::from_iter(tree.nodes.values().map(|&node| Branch { node, ..Branch::default() }));
    branches.push(Branch::default());
    let mut wanted = WantedNames::default();
    for (index, key) in tree.nodes.keys().enumerate().rev() {
        let branch = &mut branches[index];
        branch.is_match = matches!(key.what, What::Event(_, name) if wanted.has(job, name));
        branch.has_match |= branch.is_match;
        if branch.node.count == 0 {
            branch.node.cpu_ns = branch.nested_ns;
        }
        let (node, has_match) = (branch.node, branch.has_match);
        let parent = &mut branches[key.parent.unwrap_or(top)];
        parent.nested_ns.merge(node.cpu_ns);
        parent.node.gpu_ns.merge(node.gpu_ns);
        parent.node.first_start = parent.node.first_start.into_iter().chain(node.first_start).min();
        parent.has_match |= has_match;
        parent.children.push(index);
    }
    branches
}

fn write(process: &Digest<Tree>, job: &Job, pruning: Pruning, start_ns: u64, table: &mut Table) {
    let (tree, branches) = (&process.found, branches(&process.found, job));
    let top = &branches[tree.nodes.len()];
    let reaches =
        |part: u64, whole: u64| whole > 0 && part as f64 >= pruning.min_share * whole as f64;
    let is_large = |node: Node| {
        pruning.min_share == 0.0
            || reaches(node.cpu_ns, top.nested_ns)
            || reaches(node.gpu_ns, top.node.gpu_ns)
    };
    // Children in the order of time, the first on top.
    let push = |stack: &mut Vec<_>, parent: &Branch, depth: u32, is_in_match: bool| {
        let is_shown = |&&index: &&usize| {
            (is_in_match || branches[index].has_match) && is_large(branches[index].node)
        };
        let mut children = Vec::from_iter(parent.children.iter().filter(is_shown).copied());
        children.sort_by_key(|&index| Reverse(branches[index].node.first_start));
        stack.extend(children.into_iter().map(|index| (index, depth, is_in_match)));
    };
    let mut stack = Vec::new();
    push(&mut stack, top, 0, false);
    while let Some((index, depth, is_in_match)) = stack.pop() {
        let (branch, (key, _)) =
            (&branches[index], tree.nodes.get_index(index).expect("each branch has a node"));
        let (kind, name): (_, Arc<str>) = match key.what {
            What::Thread(id) => {
                let name = process.info.thread_names.get(&id).map(|name| format!(" ({name})"));
                (
                    "thread",
                    format!("{}, thread {id}{}", process.label(), name.unwrap_or_default()).into(),
                )
            }
            What::NoLaunch => {
                ("no_launch", format!("{}, work with no launch", process.label()).into())
            }
            What::Event(kind, name) => (kind, job.labels.text(name)),
        };
        let Node { count, cpu_ns, gpu_ns, .. } = branch.node;
        let [cpu, own, gpu, count] =
            [cpu_ns, cpu_ns.saturating_sub(branch.nested_ns), gpu_ns, count]
                .map(|figure| (figure > 0).then_some(figure));
        table.push(cells![
            depth,
            key.start.map(|start| start.saturating_sub(start_ns)),
            cpu,
            own,
            gpu,
            count,
            kind,
            name
        ]);
        if pruning.depth.is_none_or(|deepest| depth < deepest) {
            push(&mut stack, branch, depth + 1, is_in_match || branch.is_match);
        }
    }
}
