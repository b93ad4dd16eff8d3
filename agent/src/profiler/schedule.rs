use std::fmt;
use std::ops::Range;

/// Which steps to record. After `skip_first` steps come cycles of `closed`, `ready` and `record`
/// steps, and each cycle gives one trace.
///
/// ```
/// use kerntape::{Phase, Schedule};
///
/// let schedule = Schedule { skip_first: 10, closed: 96, ready: 1, record: 3, repeat: 2 };
/// assert_eq!(schedule.phase(106), Phase::Ready);
/// assert_eq!(schedule.phase(109), Phase::RecordAndReturn);
/// assert_eq!(schedule.phase(309), Phase::Closed);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Schedule {
    /// Closed steps before the first cycle.
    pub skip_first: u64,
    /// Steps in which nothing is recorded, and CUPTI makes no records.
    pub closed: u64,
    /// Steps that are recorded and thrown away, so that the trace shows none of the warming up.
    pub ready: u64,
    /// Steps in the trace. At least 1.
    pub record: u64,
    /// How many cycles there are. 0 for no end.
    pub repeat: u64,
}

/// What a profiler does in one step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// It records nothing.
    Closed,
    /// It records, and throws that away.
    Ready,
    /// It records.
    Record,
    /// It records, and this step ends a trace.
    RecordAndReturn,
}

impl Schedule {
    /// Records these steps once, after one step of warming up if there is room. Steps count from 0.
    ///
    /// ```
    /// use kerntape::{Phase, Schedule};
    ///
    /// let phases = [3, 4, 5, 6, 7].map(|step| Schedule::steps(5..7).phase(step));
    /// use Phase::*;
    /// assert_eq!(phases, [Closed, Ready, Record, RecordAndReturn, Closed]);
    /// ```
    pub fn steps(steps: Range<u64>) -> Schedule {
        let (ready, record) = (steps.start.min(1), steps.end.saturating_sub(steps.start));
        Schedule { skip_first: 0, closed: steps.start - ready, ready, record, repeat: 1 }
    }

    /// The phase of a step, counted from 0.
    pub fn phase(&self, step: u64) -> Phase {
        let Some(step) = step.checked_sub(self.skip_first) else { return Phase::Closed };
        let [step, closed, ready, record] =
            [step, self.closed, self.ready, self.record].map(u128::from);
        let cycle = (closed + ready + record).max(1);
        match step % cycle {
            _ if self.repeat > 0 && step / cycle >= self.repeat.into() => Phase::Closed,
            place if place < closed => Phase::Closed,
            place if place < closed + ready => Phase::Ready,
            place if place + 1 < cycle => Phase::Record,
            _ => Phase::RecordAndReturn,
        }
    }
}

/// Each step is a trace of its own.
impl Default for Schedule {
    fn default() -> Self {
        Schedule { skip_first: 0, closed: 0, ready: 0, record: 1, repeat: 0 }
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Schedule { skip_first, closed, ready, record, repeat } = self;
        write!(f, "skip_first {skip_first}, closed {closed}, ready {ready}, record {record}, ")?;
        if *repeat == 0 { write!(f, "repeat for ever") } else { write!(f, "repeat {repeat}") }
    }
}
