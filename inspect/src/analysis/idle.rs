//! Why a device, or a stream, had nothing to run.

use std::ops::Range;

use rustc_hash::FxHashMap;
use serde::Serialize;
use trace_model::ProcessInfo;

use super::host::Host;
use super::labels::Label;
use super::meaning::Blocks;
use super::scene::Scene;
use super::timeline::{Blocked, Launched, Moment, Timeline, blocked_calls};

/// Work that is queued starts within this time, unless it waits for something.
pub const TURNAROUND_NS: u64 = 30_000;
/// A host that takes longer than this between launches is doing more than launching.
pub const LONG_GAP_NS: u64 = 1_000_000;
/// A host can run about this many launches ahead of the device.
const QUEUE_LENGTH: u64 = 1024;
/// A wait looks at all lanes up to this many. Past that it passes over those that have run dry.
const WATCHED_LANES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(into = "&str")]
pub enum Cause {
    DataLoading,
    GarbageCollection,
    Compilation,
    Sync,
    PageableCopy,
    Allocation,
    Launch,
    Host,
    Turnaround,
    Dependency,
    Unknown,
    /// Records are missing, so the device may have been busy.
    NotRecorded,
}

impl From<Cause> for &'static str {
    fn from(cause: Cause) -> Self {
        match cause {
            Cause::DataLoading => "data_loading",
            Cause::GarbageCollection => "garbage_collection",
            Cause::Compilation => "compilation",
            Cause::Sync => "sync",
            Cause::PageableCopy => "pageable_copy",
            Cause::Allocation => "allocation",
            Cause::Launch => "launch",
            Cause::Host => "host",
            Cause::Turnaround => "turnaround",
            Cause::Dependency => "dependency",
            Cause::Unknown => "unknown",
            Cause::NotRecorded => "not_recorded",
        }
    }
}

/// The part of a gap that has one cause.
#[derive(Clone, Copy, Debug)]
pub struct Piece {
    pub cause: Cause,
    pub length: u64,
    pub span: Option<Label>,
    pub call: Option<Label>,
}

pub struct Gap<'a> {
    pub times: Range<u64>,
    /// The work that ended it.
    pub next: &'a Launched,
    /// They add up to the gap, and no cause comes twice.
    pub pieces: &'a [Piece],
    host: &'a Host,
}

impl Gap<'_> {
    /// How much of it lies under data loading, be that its cause or not.
    pub fn loading_ns(&self) -> u64 {
        let blamed = self.pieces.iter().find(|piece| piece.cause == Cause::DataLoading);
        blamed.map_or(0, |piece| piece.length).max(self.host.loading_ns(&self.times))
    }
}

/// A device, or one of its streams.
struct Lane {
    busy_until: u64,
    /// Of the last work.
    thread: Option<u64>,
    launched_at: u64,
    was_wanted: bool,
    launches: u64,
    lost_lead: Option<LostLead>,
    is_watched: bool,
}

/// How far ahead the host would be had it not waited. Idle time up to that is the wait's doing.
struct LostLead {
    wait: Blocked,
    left_ns: u64,
    at_launch: u64,
}

pub struct Idle {
    by_stream: bool,
    /// Shorter gaps are not looked up among the spans.
    named_from_ns: u64,
    /// When records may be missing, by start. Each ends no sooner than those before it.
    unrecorded: Vec<Range<u64>>,
    timeline: Timeline,
    host: Host,
    lanes: FxHashMap<(u32, u32), Lane>,
    watched: Vec<(u32, u32)>,
    pieces: Vec<Piece>,
}

impl Idle {
    pub fn new(info: &ProcessInfo, by_stream: bool, named_from_ns: u64) -> Idle {
        let (timeline, host) = Default::default();
        let mut unrecorded = Vec::from_iter(info.gaps.iter().map(|gap| gap.from_ns..gap.end_ns()));
        unrecorded.sort_by_key(|times| times.start);
        for index in 1..unrecorded.len() {
            unrecorded[index].end = unrecorded[index].end.max(unrecorded[index - 1].end);
        }
        Idle {
            by_stream,
            named_from_ns,
            unrecorded,
            timeline,
            host,
            lanes: FxHashMap::default(),
            watched: Vec::new(),
            pieces: Vec::new(),
        }
    }

    /// Shows `visit` every moment, with the gap that ends at it if there is one.
    pub fn window(&mut self, scene: &Scene, mut visit: impl FnMut(Moment, Option<Gap>)) {
        let blocked = blocked_calls(scene);
        self.host.window(scene, &blocked, self.named_from_ns / 2);
        let mut timeline = std::mem::take(&mut self.timeline);
        timeline.window(scene, &blocked, |moment| match moment {
            Moment::Work(work) => {
                let gap = self.start(work).map(|times| Gap {
                    times,
                    next: work,
                    pieces: &self.pieces,
                    host: &self.host,
                });
                visit(moment, gap);
            }
            Moment::Released(wait) => {
                self.release(wait);
                visit(moment, None);
            }
        });
        self.timeline = timeline;
        let reach = self.lanes.values().map(|lane| lane.busy_until).min();
        self.host.forget(reach.unwrap_or(u64::MAX).min(scene.window.device_horizon()));
    }

    fn release(&mut self, wait: &Blocked) {
        let are_few = self.watched.len() <= WATCHED_LANES;
        self.watched.retain(|key| {
            let lane = self.lanes.get_mut(key).expect("no lane is dropped");
            let waited = wait.call.end.min(lane.busy_until).saturating_sub(wait.call.start);
            // An allocation or an upload that ends while the device is busy has not waited for it.
            let drained =
                wait.reason == Blocks::Sync || lane.busy_until <= wait.call.end + TURNAROUND_NS;
            let left = lane.lost_lead.as_ref().map_or(0, |lead| lead.left_ns);
            if drained && waited > left {
                lane.lost_lead =
                    Some(LostLead { wait: *wait, left_ns: waited, at_launch: lane.launches });
            }
            lane.is_watched = are_few || waited > 0;
            lane.is_watched
        });
    }

    /// Returns the gap before `work`, and leaves its pieces in `self.pieces`.
    #[inline]
    fn start(&mut self, work: &Launched) -> Option<Range<u64>> {
        let stream = if self.by_stream { work.task.stream } else { 0 };
        let lane = self.lanes.entry((work.task.device, stream)).or_insert(Lane {
            busy_until: work.start,
            thread: None,
            launched_at: work.start,
            was_wanted: false,
            launches: 0,
            lost_lead: None,
            is_watched: false,
        });
        if !std::mem::replace(&mut lane.is_watched, true) {
            self.watched.push((work.task.device, stream));
        }
        lane.launches += 1;
        lane.lost_lead.take_if(|lead| lane.launches - lead.at_launch > QUEUE_LENGTH);
        let gap = lane.busy_until..work.start;
        let counts = !gap.is_empty() && work.is_wanted && lane.was_wanted;
        if counts {
            self.pieces.clear();
            let is_named = gap.end - gap.start >= self.named_from_ns;
            // Work that would have filled the gap was launched between the work on either side.
            let begun =
                &self.unrecorded[..self.unrecorded.partition_point(|lost| lost.start < gap.end)];
            if begun.last().is_some_and(|lost| lost.end > lane.launched_at) {
                let length = gap.end - gap.start;
                self.pieces.push(Piece {
                    cause: Cause::NotRecorded,
                    length,
                    span: None,
                    call: None,
                });
            } else {
                Explanation { host: &self.host, lane, is_named, pieces: &mut self.pieces }
                    .of(&gap, work);
            }
        }
        lane.busy_until = lane.busy_until.max(work.end);
        lane.thread = work.call.map(|call| call.thread);
        lane.launched_at = work.call.map_or(work.start, |call| call.start);
        lane.was_wanted = work.is_wanted;
        counts.then_some(gap)
    }
}

struct Explanation<'a> {
    host: &'a Host,
    lane: &'a mut Lane,
    is_named: bool,
    pieces: &'a mut Vec<Piece>,
}

impl Explanation<'_> {
    fn of(&mut self, gap: &Range<u64>, next: &Launched) {
        let is_short = |from: u64, to: u64| to - from < TURNAROUND_NS;
        let Some(call) = next.call else {
            let cause =
                if is_short(gap.start, gap.end) { Cause::Turnaround } else { Cause::Unknown };
            return self.rest(cause, gap.end - gap.start, self.lane.thread, gap);
        };
        let thread = Some(call.thread);
        let mut queued = call.end.clamp(gap.start, gap.end);
        if call.start <= gap.start && is_short(gap.start, queued) {
            let cause =
                if is_short(gap.start, gap.end) { Cause::Turnaround } else { Cause::Dependency };
            return self.rest(cause, gap.end - gap.start, thread, gap);
        }
        if is_short(queued, gap.end) {
            queued = gap.end;
        }
        self.late_host(call.thread, &(gap.start..queued));
        self.rest(Cause::Dependency, gap.end - queued, thread, &(queued..gap.end));
    }

    /// Shares out the time before the next work was launched.
    fn late_host(&mut self, thread: u64, during: &Range<u64>) {
        let (host, earlier_thread) = (self.host, self.lane.thread.filter(|&other| other != thread));
        let mut left = during.end - during.start;
        let piece = |cause, length, span| Piece { cause, length, span: Some(span), call: None };
        for (length, collection) in host.holdups(Cause::GarbageCollection, thread, during) {
            self.take(&mut left, piece(Cause::GarbageCollection, length, collection.what));
        }
        for cause in [Cause::Compilation, Cause::DataLoading] {
            for thread in std::iter::once(thread).chain(earlier_thread) {
                for (length, span) in host.holdups(cause, thread, during) {
                    let part = span.start.max(during.start)..span.end.min(during.end);
                    let collecting: u64 =
                        host.holdups(Cause::GarbageCollection, thread, &part).map(|it| it.0).sum();
                    self.take(&mut left, piece(cause, length - collecting, span.what));
                }
            }
        }
        for (length, blocked) in host.blocked(thread, during) {
            self.take(&mut left, piece_of(&blocked.what, length));
        }
        let is_ours = |lead: &&mut LostLead| {
            [Some(thread), earlier_thread].contains(&Some(lead.wait.call.thread))
        };
        if let Some(lead) = self.lane.lost_lead.as_mut().filter(is_ours) {
            let piece = piece_of(&lead.wait, lead.left_ns.min(left));
            lead.left_ns -= piece.length;
            self.take(&mut left, piece);
        }
        let cause =
            if during.end - during.start < LONG_GAP_NS { Cause::Launch } else { Cause::Host };
        self.rest(cause, left, Some(thread), during);
    }

    /// Where a cause comes again, the longer piece names it.
    fn take(&mut self, left: &mut u64, mut piece: Piece) {
        piece.length = piece.length.min(*left);
        *left -= piece.length;
        match self.pieces.iter_mut().find(|known| known.cause == piece.cause) {
            Some(known) => {
                let length = known.length + piece.length;
                *known =
                    Piece { length, ..if piece.length > known.length { piece } else { *known } };
            }
            None => self.pieces.extend((piece.length > 0).then_some(piece)),
        }
    }

    #[inline]
    fn rest(&mut self, cause: Cause, length: u64, thread: Option<u64>, during: &Range<u64>) {
        if length == 0 {
            return;
        }
        let thread = thread.filter(|_| self.is_named);
        let span = thread.and_then(|thread| {
            self.host.span(thread, during).or_else(|| self.host.span(self.lane.thread?, during))
        });
        let call = thread.and_then(|thread| self.host.call(thread, during));
        self.pieces.push(Piece { cause, length, span, call });
    }
}

fn piece_of(blocked: &Blocked, length: u64) -> Piece {
    let cause = match blocked.reason {
        Blocks::Sync => Cause::Sync,
        Blocks::Copy => Cause::PageableCopy,
        Blocks::Allocation => Cause::Allocation,
        Blocks::Loading => Cause::Compilation,
    };
    Piece { cause, length, span: blocked.site, call: Some(blocked.call.function.label) }
}
