//! Opens and closes the windows in which the agent records. Any thread may work it.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use trace_model::{Gap, GapCause};

use crate::clock::{self, now_ns};
use crate::guest::{Actor, PerProcess};
use crate::options::Windows;
use crate::recorder::{CUPTI_LIMIT, Control, Shared};

/// How long a thread of the job's waits for CUPTI to stop.
const STOP_LIMIT: Duration = Duration::from_millis(80);
/// Spans come too soon after their ends to need older ones.
const KEPT_WINDOWS: usize = 64;
/// A tape's reader has the older ones from earlier statements.
const STATED_PAUSES: usize = 256;

static CURRENT: PerProcess<OnceLock<Weak<Shutter>>> = PerProcess::new();

pub struct Shutter {
    pub plan: Windows,
    shared: Arc<Shared>,
    control: OnceLock<Weak<Actor<Control>>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Oldest first. One that is open ends at `u64::MAX`.
    windows: VecDeque<Range<u64>>,
    /// Since when CUPTI has been on for the windows' sake.
    armed_ns: Option<u64>,
    opens_ns: Option<u64>,
    closes_ns: Option<u64>,
    /// Once `kerntape ctl` has started or stopped it, the plan opens no more windows.
    is_by_hand: bool,
    has_context: bool,
}

/// The agent's, once it has started.
pub fn current() -> Option<Arc<Shutter>> {
    CURRENT.get().get()?.upgrade()
}

/// Whether CUPTI is on from the start. It is for `--steps`, until steps can be counted without it.
pub fn begins_armed(plan: &Windows) -> bool {
    plan.steps.is_some() || !plan.waits_for_a_sign() && delay_left(plan).is_zero()
}

fn delay_left(plan: &Windows) -> Duration {
    plan.delay.unwrap_or_default().saturating_sub(clock::since_loading())
}

fn after(time: u64, length: Duration) -> u64 {
    time.saturating_add(length.as_nanos().try_into().unwrap_or(u64::MAX))
}

impl Shutter {
    pub fn new(plan: Windows, is_armed: bool, shared: Arc<Shared>) -> Arc<Shutter> {
        let start_ns = shared.process.lock().start_ns;
        let is_timed = !plan.waits_for_a_sign();
        let opens_ns = is_timed.then(|| after(now_ns(), delay_left(&plan)));
        let state = State { armed_ns: is_armed.then_some(start_ns), opens_ns, ..State::default() };
        let shutter =
            Arc::new(Shutter { plan, shared, control: OnceLock::new(), state: state.into() });
        if is_timed && is_armed {
            shutter.open_by_clock(&mut shutter.state.lock(), 0);
        } else {
            shutter.note_pause(start_ns);
        }
        shutter
    }

    pub fn connect(self: &Arc<Self>, control: Weak<Actor<Control>>) {
        self.control.get_or_init(|| control);
        CURRENT.get().get_or_init(|| Arc::downgrade(self));
    }

    pub fn windows(&self) -> Vec<Range<u64>> {
        self.state.lock().windows.iter().cloned().collect()
    }

    pub fn is_by_hand(&self) -> bool {
        self.state.lock().is_by_hand
    }

    /// A process uses a GPU from then on, though CUPTI may be off, or keep its first records for long.
    pub fn note_context(&self) {
        self.state.lock().has_context = true;
    }

    pub fn has_context(&self) -> bool {
        self.state.lock().has_context
    }

    /// Does what is due, and returns the time until more is.
    pub fn follow_clock(&self) -> Option<Duration> {
        let (now, state) = (now_ns(), &mut *self.state.lock());
        if state.closes_ns.is_some_and(|time| time <= now) {
            self.stop(state);
        }
        if state.opens_ns.is_some_and(|time| time <= now) {
            self.open_by_clock(state, now);
        }
        let next = state.opens_ns.into_iter().chain(state.closes_ns).min()?;
        Some(Duration::from_nanos(next.saturating_sub(now)))
    }

    /// For the job's own thread, which waits so that its next launch is on the right side.
    pub fn follow_job(&self, on: bool) {
        let mut state = self.state.lock();
        if state.is_by_hand || on == state.armed_ns.is_some() {
            return;
        }
        if on {
            self.start(&mut state, now_ns(), self.plan.duration)
        } else {
            self.stop(&mut state)
        }
        drop(state);
        let limit = if on { CUPTI_LIMIT } else { STOP_LIMIT };
        self.control().and_then(|control| control.ask(limit, |_| ()));
    }

    pub fn follow_order(&self, on: bool) {
        let state = &mut *self.state.lock();
        (state.is_by_hand, state.opens_ns) = (true, None);
        let duration = self.plan.duration.filter(|_| self.plan.starts_later);
        if on { self.start(state, now_ns(), duration) } else { self.stop(state) }
    }

    /// Switches CUPTI without opening or closing a window.
    pub fn arm(&self, on: bool) {
        self.set_gpu(&mut self.state.lock(), on);
    }

    /// For an edge that is only known afterwards. No window begins before CUPTI was on.
    pub fn mark_edge(&self, on: bool, time: u64) {
        let state = &mut *self.state.lock();
        if on {
            self.set_gpu(state, true);
            self.open(state, time.max(state.armed_ns.unwrap_or(0)));
        } else {
            self.close(state, time);
        }
    }

    /// Later windows begin at whole multiples of `--every`, so that all ranks record the same moments.
    fn open_by_clock(&self, state: &mut State, from_ns: u64) {
        self.start(state, from_ns, self.plan.duration);
        let next = |(end, every): (u64, Duration)| end.checked_next_multiple_of(after(0, every));
        state.opens_ns = state.closes_ns.zip(self.plan.every).and_then(next);
    }

    fn start(&self, state: &mut State, from_ns: u64, duration: Option<Duration>) {
        self.set_gpu(state, true);
        self.open(state, from_ns);
        state.closes_ns = duration.map(|duration| after(now_ns(), duration));
    }

    fn stop(&self, state: &mut State) {
        self.set_gpu(state, false);
        self.close(state, now_ns());
        state.closes_ns = None;
    }

    fn open(&self, state: &mut State, time: u64) {
        if state.windows.back().is_some_and(|last| last.end == u64::MAX) {
            return;
        }
        if state.windows.len() == KEPT_WINDOWS {
            state.windows.pop_front();
        }
        let time = time.max(state.windows.back().map_or(0, |last| last.end));
        state.windows.push_back(time..u64::MAX);
        if let Some(pause) = self.shared.process.lock().gaps.iter_mut().rfind(|gap| gap.is_pause())
        {
            pause.to_ns = Some(time.max(pause.from_ns));
        }
    }

    fn close(&self, state: &mut State, time: u64) {
        if let Some(open) = state.windows.back_mut().filter(|last| last.end == u64::MAX) {
            open.end = time.max(open.start);
            self.note_pause(open.end);
        }
    }

    fn note_pause(&self, from_ns: u64) {
        let gaps = &mut self.shared.process.lock().gaps;
        if gaps.iter().filter(|gap| gap.is_pause()).count() == STATED_PAUSES {
            gaps.iter().position(Gap::is_pause).map(|oldest| gaps.remove(oldest));
        }
        gaps.push(Gap { from_ns, to_ns: None, cause: GapCause::Paused });
    }

    fn set_gpu(&self, state: &mut State, on: bool) {
        if on != state.armed_ns.is_some() {
            state.armed_ns = on.then(now_ns);
            self.control()
                .map(|control| control.post(if on { Control::hold } else { Control::release }));
        }
    }

    fn control(&self) -> Option<Arc<Actor<Control>>> {
        self.control.get()?.upgrade()
    }
}
