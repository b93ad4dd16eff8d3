//! Device work and the host's waits, in the order of time across windows.

use trace_model::Call;

use super::labels::Label;
use super::meaning::{Blocks, Function, Task};
use super::scene::{Run, Scene};
use super::steps::StepId;
use super::tally::{By, Part};

/// Finished work, with all that outlives its window.
#[derive(Clone, Copy)]
pub struct Launched {
    pub start: u64,
    pub end: u64,
    pub task: Task,
    pub call: Option<HostCall>,
    /// Whether it is the first work of its call.
    pub is_first: bool,
    pub step: Option<StepId>,
    pub is_wanted: bool,
}

#[derive(Clone, Copy)]
pub struct HostCall {
    pub start: u64,
    pub end: u64,
    pub thread: u64,
    pub function: Function,
}

/// A call that can hold its thread up.
#[derive(Clone, Copy)]
pub struct Blocked {
    pub call: HostCall,
    pub reason: Blocks,
    /// The outermost operator around it, or else the span that it is in.
    pub site: Option<Label>,
}

pub enum Moment<'a> {
    /// At the work's start.
    Work(&'a Launched),
    /// At the call's end.
    Released(&'a Blocked),
}

impl Launched {
    /// `has_work` tells which of the window's calls have had some.
    #[inline]
    fn of(scene: &Scene, run: Run, has_work: &mut [bool]) -> Launched {
        let launch = scene.window.launch_row(run.row);
        Launched {
            start: run.start,
            end: run.end,
            task: *run.task,
            call: launch.map(|row| HostCall::of(scene, &scene.events.calls[row])),
            is_first: launch.is_some_and(|row| !std::mem::replace(&mut has_work[row], true)),
            step: scene.step_of(run.row),
            is_wanted: scene.wants_work(run.row),
        }
    }

    pub fn part(&self, scene: &Scene, by: By) -> Part {
        match by {
            By::Name => Part::Name(self.task.label),
            By::Device => Part::Number(self.task.device.into()),
            By::Stream => Part::Number(self.task.stream.into()),
            By::Thread => self.call.map(|call| call.thread).into(),
            By::Call => self.call.map(|call| call.function.label).into(),
            _ => scene.step_part(by, self.step),
        }
    }
}

impl HostCall {
    pub fn of(scene: &Scene, call: &Call) -> HostCall {
        let &Call { start, end, thread, .. } = call;
        HostCall { start, end: end.max(start), thread, function: scene.function(call) }
    }
}

/// The window's calls that can block, by thread and start. Those inside another are left out.
pub fn blocked_calls(scene: &Scene) -> Vec<Blocked> {
    let mut pageable: Vec<(usize, Blocks)> = (scene.all_runs())
        .filter_map(|run| {
            run.task.pageable.and_then(|reason| Some((scene.window.launch_row(run.row)?, reason)))
        })
        .collect();
    pageable.sort_by_key(|&(row, _)| row);
    let mut blocked = Vec::new();
    let mut reached = (0, 0);
    for (row, call) in scene.events.calls.iter().enumerate() {
        if row > 0 && (call.thread, call.end) <= reached {
            continue;
        }
        reached = (call.thread, call.end);
        let copy = pageable.binary_search_by_key(&row, |&(row, _)| row).ok();
        let reason = copy.map(|index| pageable[index].1).or(scene.function(call).blocks);
        if let Some(reason) = reason.filter(|_| call.end != trace_model::UNFINISHED) {
            blocked.push(Blocked {
                call: HostCall::of(scene, call),
                reason,
                site: site(scene, row),
            });
        }
    }
    blocked
}

fn site(scene: &Scene, call_row: usize) -> Option<Label> {
    /// Operators do not nest deeper, and the walk must stay short in any tree.
    const REACH: usize = 32;
    let window = scene.window;
    let around = || {
        let rows =
            std::iter::successors(window.call_parent(call_row), |&row| window.span_parent(row));
        rows.take(REACH).map(|row| scene.roles[row])
    };
    let operators =
        around().skip_while(|role| !role.is_operator).take_while(|role| role.is_operator);
    operators.last().or_else(|| around().next()).map(|role| role.label)
}

/// Holds back whatever a later window may still put something in front of.
#[derive(Default)]
pub struct Timeline {
    work: Vec<Launched>,
    blocked: Vec<Blocked>,
}

impl Timeline {
    pub fn window(&mut self, scene: &Scene, blocked: &[Blocked], mut visit: impl FnMut(Moment)) {
        let horizon = scene.window.device_horizon();
        self.blocked.extend(blocked);
        self.blocked.sort_by_key(|blocked| blocked.call.end);
        let mut released = 0;
        let mut release_to = |time: u64, visit: &mut dyn FnMut(Moment)| {
            while let Some(next) = self.blocked.get(released).filter(|next| next.call.end < time) {
                visit(Moment::Released(next));
                released += 1;
            }
        };

        let mut earlier = std::mem::take(&mut self.work).into_iter().peekable();
        let mut has_work = vec![false; scene.events.calls.len()];
        let mut fresh =
            scene.all_runs().map(|run| Launched::of(scene, run, &mut has_work)).peekable();
        let order = |work: &Launched| (work.start, std::cmp::Reverse(work.end));
        while let Some(work) = (earlier
            .next_if(|old| fresh.peek().is_none_or(|new| order(old) <= order(new))))
        .or_else(|| fresh.next())
        {
            if work.start < horizon {
                release_to(work.start, &mut visit);
                visit(Moment::Work(&work));
            } else {
                self.work.push(work);
            }
        }
        release_to(horizon, &mut visit);
        self.blocked.drain(..released);
    }
}
