//! GPU time down the event tree, over all processes and threads.

use std::cmp::Reverse;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::course::Course;
use super::slices::{Kind, Row};
use super::texts::Texts;
use crate::analysis::Job;
use crate::analysis::labels::Label;
use crate::analysis::noise::signed;
use crate::analysis::scene::Scene;
use crate::analysis::tally::{Merge, merging};

/// Past this many frames, the time of a new one counts as its parent's.
const KEPT_FRAMES: usize = 1 << 18;
const SHOWN_FRAMES: usize = 3000;
const DEEPEST: usize = 32;

/// A parent comes before its children. A frame goes by its family once it has had two names.
#[derive(Default)]
pub struct Flame(IndexMap<Frame, (Label, Work), FxBuildHasher>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Frame {
    parent: Option<usize>,
    kind: Kind,
    family: Label,
}

merging! {
    #[derive(Clone, Copy)]
    pub struct Work {
        pub time_ns: u64,
        pub count: u64,
    }
}

impl Flame {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn window(&mut self, scene: &Scene) {
        let window = scene.window;
        let mut has_work = vec![false; window.span_count()];
        scene
            .runs()
            .filter_map(|run| scene.launched_in(run.row))
            .for_each(|it| has_work[it] = true);
        for row in window.span_rows().rev() {
            if let Some(parent) = window.span_parent(row) {
                has_work[parent] |= has_work[row];
            }
        }
        let mut frames = vec![None; window.span_count()];
        for row in window.span_rows().filter(|&row| has_work[row]) {
            let (role, parent) = (&scene.roles[row], window.span_parent(row));
            frames[row] = self.frame(
                parent.and_then(|it| frames[it]),
                Kind::of_span(role),
                role.family,
                role.label,
            );
        }
        let no_launch = scene.job.labels.of("(no launch)");
        for run in scene.runs() {
            let mut parent = scene.launched_in(run.row).and_then(|row| frames[row]);
            let call = window.launch(run.row).map(|call| scene.function(call));
            // The usual launch would add a row that says nothing.
            if let Some(name) =
                call.map_or(Some(no_launch), |it| it.launches_graph.then_some(it.label))
            {
                parent = self.frame(parent, Kind::Call, name, name);
            }
            let (kind, name) = (Kind::of_work(run.task.activity), run.task.label);
            let frame = self.frame(parent, kind, name, name);
            self.spend(frame, Work { time_ns: run.length(), count: 1 });
        }
    }

    fn frame(
        &mut self,
        parent: Option<usize>,
        kind: Kind,
        family: Label,
        name: Label,
    ) -> Option<usize> {
        let frame = Frame { parent, kind, family };
        if let Some((index, _, (known, _))) = self.0.get_full_mut(&frame) {
            *known = if *known == name { name } else { family };
            return Some(index);
        }
        let has_room = self.0.len() < KEPT_FRAMES;
        has_room.then(|| self.0.insert_full(frame, (name, Work::default())).0).or(parent)
    }

    fn spend(&mut self, frame: Option<usize>, work: Work) {
        if let Some(frame) = frame {
            self.0[frame].1.merge(work);
        }
    }

    /// Leaves out the Python functions that only pass a call on, and joins a model's like modules.
    fn take_in(&mut self, other: &Flame, root: Option<usize>, job: &Job) {
        let mut children = vec![(0, false); other.0.len()];
        for frame in other.0.keys() {
            if let Some((count, is_python)) = frame.parent.map(|parent| &mut children[parent]) {
                (*count, *is_python) =
                    (*count + 1, matches!(frame.kind, Kind::Python | Kind::Range));
            }
        }
        let mut places = Vec::with_capacity(other.0.len());
        for ((frame, &(name, work)), children) in other.0.iter().zip(children) {
            let (parent, text) =
                (frame.parent.map_or(root, |it| places[it]), job.labels.text(name));
            let passes_on = children == (1, true) || text.starts_with("<built-in");
            let module = text.rsplit_once('_').filter(|_| text.starts_with("nn.Module: "));
            let family = module.map_or(frame.family, |(class, _)| job.labels.of(class));
            let place = match frame.kind {
                Kind::Python if passes_on => parent,
                kind => self.frame(parent, kind, family, name),
            };
            self.spend(place, work);
            places.push(place);
        }
    }
}

/// The first row is the whole. The widest of a frame's children comes first.
pub fn rows(course: &Course, job: &Job, texts: &mut Texts) -> Vec<Row> {
    let mut flame = Flame::default();
    let all = job.labels.of("all GPU work");
    let whole = flame.frame(None, Kind::Step, all, all);
    course.0.processes.iter().for_each(|process| flame.take_in(&process.found.flame, whole, job));
    for index in (0..flame.0.len()).rev() {
        let (frame, &(_, work)) = flame.0.get_index(index).expect("it is in range");
        flame.spend(frame.parent, work);
    }

    // The sort is stable, so a parent stays before a child that is as wide.
    let mut widest =
        Vec::from_iter(flame.0.iter().enumerate().filter(|(_, (_, (_, work)))| work.time_ns > 0));
    widest.sort_by_key(|(_, (_, (_, work)))| Reverse(work.time_ns));
    let mut next_child = vec![(0, 0); flame.0.len()];
    let mut rows = Vec::<Row>::new();
    for &(index, (frame, &(name, Work { time_ns, count }))) in widest.iter().take(SHOWN_FRAMES) {
        let (depth, start) = frame.parent.map_or((0, 0), |parent| next_child[parent]);
        if let Some(parent) = frame.parent {
            next_child[parent] = (depth, time_ns.saturating_add(start));
        }
        next_child[index] = (depth + 1, start);
        if depth < DEEPEST {
            rows.resize_with(rows.len().max(depth + 1), Row::default);
            let name = texts.name(job.labels.text(name));
            rows[depth].push(signed(start), time_ns, name, frame.kind, count);
        }
    }
    rows
}
