//! The events of a stretch of time, in rows. Where there are too many, short neighbours are joined.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use trace_model::{Call, ProcessInfo, UNFINISHED};

use crate::analysis::Job;
use crate::analysis::labels::Label;
use crate::analysis::scene::Scene;
use crate::report::slices::{Kind, Row};
use crate::report::texts::Texts;
use crate::wording::{count, duration};

const MOST_THREADS: usize = 3;
const MOST_STREAMS: usize = 12;
const DEEPEST: u32 = 10;
/// While reading, slices are joined down to this many whenever there are twice as many.
const KEPT_SLICES: usize = 1 << 17;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Lane {
    Thread(u64),
    /// A device and a stream.
    Stream(u32, u32),
}

/// One event, or several under the name of the longest.
struct Slice {
    start: u64,
    end: u64,
    name: Label,
    kind: Kind,
    count: u64,
    longest_ns: u64,
}

pub struct Sketch {
    times: RangeInclusive<u64>,
    own: Option<Range<u64>>,
    /// By lane and depth.
    rows: BTreeMap<(Lane, u32), Vec<Slice>>,
    slices: usize,
    /// Events shorter than this are joined with those that start in the same stretch of this length.
    grain_ns: u64,
    /// How much GPU work each lane launched or ran, and how many events it has. That of the
    /// step's own span outweighs all.
    weights: BTreeMap<Lane, (u64, u64)>,
    is_too_deep: bool,
}

pub struct Drawn {
    pub rows: Vec<Row>,
    pub length_ns: u64,
    pub notes: Vec<String>,
}

impl Sketch {
    pub fn new(times: RangeInclusive<u64>, own: Option<Range<u64>>) -> Sketch {
        let (rows, weights) = Default::default();
        Sketch { times, own, rows, slices: 0, grain_ns: 0, weights, is_too_deep: false }
    }

    pub fn window(&mut self, scene: &Scene) {
        let (window, events) = (scene.window, scene.events);
        // Python's stacks are too deep to read here.
        let mut depths_below = vec![0; window.span_count()];
        for row in window.span_rows() {
            let (span, role) = (window.span(row), &scene.roles[row]);
            let depth = window.span_parent(row).map_or(0, |parent| depths_below[parent]);
            let kind = Kind::of_span(role);
            let is_shown = kind != Kind::Python;
            depths_below[row] = depth + u32::from(is_shown);
            if is_shown && row < events.spans.len() && scene.wants_host(span.thread, span.start) {
                let place = (Lane::Thread(span.thread), depth);
                self.add(
                    place,
                    span.start..span.end,
                    role.label,
                    self.if_not_later(kind, span.start),
                );
            }
        }

        let mut outer: Option<&Call> = None;
        for (row, call) in events.calls.iter().enumerate() {
            // The runtime calls the driver.
            let is_inner = outer.is_some_and(|it| it.thread == call.thread && it.end >= call.end);
            if !is_inner && scene.wants_host(call.thread, call.start) {
                outer = Some(call);
                let depth = window.call_parent(row).map_or(0, |parent| depths_below[parent]);
                let (name, kind) =
                    (scene.function(call).label, self.if_not_later(Kind::Call, call.start));
                self.add((Lane::Thread(call.thread), depth), call.start..call.end, name, kind);
            }
        }

        for (row, event) in events.device.iter().enumerate() {
            let Some(task) = scene.task(event).filter(|_| scene.wants_work(row)) else { continue };
            let (lane, launch) = (Lane::Stream(task.device, task.stream), window.launch(row));
            // The launch of an earlier step's work lies outside what is read.
            let launched =
                launch.map_or(if events.calls.is_empty() { event.start } else { 0 }, |it| it.start);
            let is_own = self.own.as_ref().is_none_or(|own| own.contains(&launched));
            let kind = if is_own { Kind::of_work(task.activity) } else { Kind::OtherStep };
            if self.add((lane, 0), event.start..event.end, task.label, kind) {
                for lane in launch.map(|call| Lane::Thread(call.thread)).into_iter().chain([lane]) {
                    let (work_ns, _) = self.weights.entry(lane).or_default();
                    *work_ns = work_ns.saturating_add(event.duration().unwrap_or(0));
                }
            }
        }
    }

    fn if_not_later(&self, kind: Kind, start: u64) -> Kind {
        if self.own.as_ref().is_some_and(|own| start >= own.end) { Kind::OtherStep } else { kind }
    }

    /// Returns whether the event lies in the stretch.
    fn add(&mut self, place: (Lane, u32), times: Range<u64>, name: Label, kind: Kind) -> bool {
        let Range { start, end } = times;
        let (from, to) = (*self.times.start(), *self.times.end());
        if start >= to || start < from && end <= from {
            return false;
        }
        if place.1 >= DEEPEST {
            self.is_too_deep = true;
            return true;
        }
        let (end, kind) =
            if end == UNFINISHED { (start, Kind::Unfinished) } else { (end.max(start), kind) };
        let slice = Slice { start, end, name, kind, count: 1, longest_ns: end - start };
        self.rows.entry(place).or_default().push(slice);
        let (work_ns, events) = self.weights.entry(place.0).or_default();
        (*work_ns, *events) = (if kind == Kind::Step { u64::MAX } else { *work_ns }, *events + 1);
        self.slices += 1;
        if self.slices > 2 * (KEPT_SLICES + self.rows.len()) {
            self.coarsen(KEPT_SLICES);
        }
        true
    }

    /// Leaves at most `room` slices, and one more for each row.
    fn coarsen(&mut self, room: usize) {
        self.rows.values_mut().for_each(|row| row.sort_by_key(|slice| slice.start));
        loop {
            let grain = self.grain_ns;
            self.rows
                .values_mut()
                .for_each(|row| row.dedup_by(|next, kept| kept.join(next, grain)));
            self.slices = self.rows.values().map(Vec::len).sum();
            if self.slices <= room + self.rows.len() || grain == u64::MAX {
                return;
            }
            self.grain_ns = grain.saturating_add(grain / 2).max(1000);
        }
    }

    pub fn finish(
        mut self,
        room: usize,
        info: &ProcessInfo,
        job: &Job,
        texts: &mut Texts,
    ) -> Drawn {
        let mut notes = self.keep_busiest_lanes();
        self.coarsen(room);
        if self.rows.values().flatten().any(|slice| slice.count > 1) {
            notes.push(format!("Neighbours shorter than {} are joined.", duration(self.grain_ns)));
        }
        if self.is_too_deep {
            notes.push(format!("The host is shown {DEEPEST} levels deep."));
        }

        let all = || self.rows.values().flatten();
        let (mut from, mut to) = self.times.clone().into_inner();
        if self.own.is_none() {
            from = all().map(|slice| slice.start).min().unwrap_or(0).max(from);
            to = all().map(|slice| slice.end).max().unwrap_or(0).min(to);
        }
        let (mut rows, mut last_lane) = (Vec::new(), None);
        for (&(lane, _), slices) in &self.rows {
            let mut row = Row::default();
            if last_lane.replace(lane) != Some(lane) {
                row.label = Some(texts.sentence(&lane.label(info)));
            }
            for slice in slices {
                let end = if slice.kind == Kind::Unfinished { to } else { slice.end };
                let start = slice.start.checked_signed_diff(from).unwrap_or(0);
                let name = texts.name(job.labels.text(slice.name));
                row.push(start, end.saturating_sub(slice.start), name, slice.kind, slice.count);
            }
            rows.push(row);
        }
        Drawn { rows, length_ns: to.saturating_sub(from), notes }
    }

    /// Returns notes on what it has left out.
    fn keep_busiest_lanes(&mut self) -> Vec<String> {
        let mut lanes = Vec::from_iter(self.weights.keys().copied());
        lanes.sort_by_key(|lane| Reverse(self.weights[lane]));
        let (mut threads, mut streams): (Vec<_>, Vec<_>) =
            lanes.into_iter().partition(|lane| matches!(lane, Lane::Thread(_)));
        let left_out = |lanes: &mut Vec<_>, most: usize, one, many| {
            let more = lanes.drain(most.min(lanes.len())..).count() as u64;
            (more > 0).then(|| format!("It leaves out {}.", count(more, one, many)))
        };
        let notes = [
            left_out(&mut threads, MOST_THREADS, "quieter thread", "quieter threads"),
            left_out(&mut streams, MOST_STREAMS, "quieter stream", "quieter streams"),
        ];
        self.rows.retain(|(lane, _), _| threads.contains(lane) || streams.contains(lane));
        notes.into_iter().flatten().collect()
    }
}

impl Slice {
    /// Returns whether it has taken `next` in.
    fn join(&mut self, next: &Slice, grain_ns: u64) -> bool {
        let are_short = self.longest_ns.max(next.longest_ns) < grain_ns;
        let joins = are_short && self.start / grain_ns == next.start / grain_ns;
        if joins {
            if next.longest_ns > self.longest_ns {
                (self.name, self.kind, self.longest_ns) = (next.name, next.kind, next.longest_ns);
            }
            (self.end, self.count) = (self.end.max(next.end), self.count + next.count);
        }
        joins
    }
}

impl Lane {
    fn label(self, info: &ProcessInfo) -> String {
        let (lane, name) = match self {
            Lane::Thread(id) => (format!("thread {id}"), info.thread_names.get(&id)),
            Lane::Stream(device, stream) => {
                let names = info.stream_names.get(&device);
                (format!("GPU {device}, stream {stream}"), names.and_then(|it| it.get(&stream)))
            }
        };
        name.map(|name| format!("{lane} ({name})")).unwrap_or(lane)
    }
}
