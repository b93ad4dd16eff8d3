//! The chain of host code and device work that each step had to wait for.
//!
//! Every piece of work carries the chain that led to it, so one pass forward in time is enough.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};

use rustc_hash::{FxHashMap, FxHashSet};

use super::meaning::{Activity, Blocks};
use super::scene::Scene;
use super::steps::{Step, StepId, Steps};
use super::timeline::{Blocked, Launched, Moment, Timeline, blocked_calls};

/// Work that starts this soon after the last on its stream was waiting for nothing else.
const BACK_TO_BACK_NS: u64 = 10_000;
/// The device's clock may put an end this far after the wait for it.
const CLOCK_SLACK_NS: u64 = 5_000;
const KEPT_RELEASES: usize = 64;

#[derive(Clone, Copy)]
enum Link {
    /// Work of earlier steps.
    Backlog,
    Host,
    Launch,
    Compute,
    Communication,
    Copy,
}

/// The time in each kind of [`Link`], from the start of a step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Path(pub [u64; 6]);

impl Path {
    /// Goes on to `time` with one more link.
    fn reach(mut self, step: &Step, time: u64, link: Link) -> Path {
        let reached = step.start_ns + self.0.iter().sum::<u64>();
        self.0[link as usize] += time.saturating_sub(reached);
        self
    }
}

/// Work that has started, with the path to its end.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Done {
    end: u64,
    step: Option<StepId>,
    path: Path,
}

impl Done {
    fn path_in(&self, id: StepId, step: &Step) -> Path {
        if self.step == Some(id) {
            self.path
        } else {
            Path::default().reach(step, self.end, Link::Backlog)
        }
    }
}

#[derive(Default)]
struct Device {
    running: BinaryHeap<Reverse<Done>>,
    last_done: Option<Done>,
    last_on_stream: FxHashMap<u32, Done>,
}

impl Device {
    fn last_done_by(&mut self, time: u64) -> Option<Done> {
        while self.running.peek().is_some_and(|first| first.0.end <= time) {
            self.last_done = self.last_done.max(self.running.pop().map(|first| first.0));
        }
        self.last_done
    }
}

#[derive(Clone, Copy, Default)]
struct Ends {
    /// The path to where the host last stopped waiting.
    host: Path,
    last_work: Option<Done>,
}

#[derive(Default)]
pub struct CriticalPaths {
    timeline: Timeline,
    devices: FxHashMap<u32, Device>,
    launching_threads: FxHashSet<u64>,
    /// When the host stopped waiting lately, in which step, and by which path.
    releases: VecDeque<(u64, StepId, Path)>,
    steps: BTreeMap<StepId, Ends>,
}

impl CriticalPaths {
    pub fn window(&mut self, scene: &Scene) {
        let mut timeline = std::mem::take(&mut self.timeline);
        timeline.window(scene, &blocked_calls(scene), |moment| match moment {
            Moment::Work(work) => self.start(work, scene.steps()),
            Moment::Released(wait) => _ = self.release(wait, scene.steps()),
        });
        self.timeline = timeline;
        while let Some(oldest) =
            self.steps.first_entry().filter(|it| scene.steps().get(*it.key()).is_none())
        {
            oldest.remove();
        }
    }

    /// It adds up to the time from the step's start until both its span and its work have ended.
    pub fn of(&self, id: StepId, step: &Step) -> Path {
        let ends = self.steps.get(&id).copied().unwrap_or_default();
        match ends.last_work.filter(|work| work.end >= step.end_ns) {
            Some(work) => work.path,
            None => ends.host.reach(step, step.end_ns, Link::Host),
        }
    }

    fn start(&mut self, work: &Launched, steps: &Steps) {
        let device = self.devices.entry(work.task.device).or_default();
        let on_stream = (device.last_on_stream.get(&work.task.stream).copied()).filter(|last| {
            last.end.saturating_add(BACK_TO_BACK_NS) > work.start && last.end <= work.end
        });
        let before = on_stream.or(device.last_done_by(work.start));
        let launch = work.call.map_or(work.start, |call| call.start.min(work.start));
        self.launching_threads.extend(work.call.map(|call| call.thread));

        let mut done = Done { end: work.end, step: work.step, path: Path::default() };
        if let Some((id, step)) = work.step.and_then(|id| Some((id, steps.get(id)?))) {
            let was_queued = |before: &Done| work.call.is_none() || before.end > launch;
            let ready = before.filter(was_queued).map(|before| before.path_in(id, step));
            let ready = ready.unwrap_or_else(|| {
                let release = self.releases.iter().rfind(|it| it.0 <= launch && it.1 == id);
                release.map_or(Path::default(), |it| it.2).reach(step, launch, Link::Host)
            });
            let link = match work.task.activity {
                Activity::Compute | Activity::Graph => Link::Compute,
                Activity::Communication => Link::Communication,
                Activity::Transfer => Link::Copy,
            };
            done.path = ready.reach(step, work.start, Link::Launch).reach(step, work.end, link);
            let last = &mut self.steps.entry(id).or_default().last_work;
            *last = Some(done).max(*last);
        }
        device.running.push(Reverse(done));
        device.last_on_stream.insert(work.task.stream, done);
    }

    fn release(&mut self, wait: &Blocked, steps: &Steps) -> Option<()> {
        let call = wait.call;
        let id =
            steps.at(call.start).filter(|_| matches!(wait.reason, Blocks::Sync | Blocks::Copy))?;
        let step = steps.get(id)?;
        let time = call.end.saturating_add(CLOCK_SLACK_NS).min(step.end_ns);
        let awaited =
            self.devices.values_mut().filter_map(|device| device.last_done_by(time)).max()?;
        let matters = call.thread == step.thread || self.launching_threads.contains(&call.thread);
        if matters && (call.start + 1..=step.end_ns).contains(&awaited.end) {
            let path = awaited.path_in(id, step);
            self.steps.entry(id).or_default().host = path;
            self.releases.push_back((call.end, id, path));
            self.releases.drain(..self.releases.len().saturating_sub(KEPT_RELEASES));
        }
        Some(())
    }
}
