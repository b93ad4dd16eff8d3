//! Finds a process's steps, whether or not a profiler marked them. docs/steps.md has the rules.
//!
//! A [`Survey`] of the start of a run picks a [`Rule`], and a [`Cutter`] applies it. A [`Finder`]
//! does both in one pass, for those who can wait for the answer, and a [`Tracker`] as the job runs.

mod cutter;
mod pace;
mod period;
mod rule;
mod signs;
mod survey;
mod tracker;

pub use self::cutter::Cutter;
pub use self::pace::{Pace, SlowStep, StepTotals, run_alike};
pub use self::rule::{Beat, Family, Rule};
pub use self::survey::Survey;
pub use self::tracker::{Tracker, Turn};
use crate::tree::Window;
use crate::{Dictionary, UNFINISHED};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    /// From its name, or else counted from 0. It rises from step to step.
    pub number: u64,
    pub thread: u64,
    pub start_ns: u64,
    /// Or [`UNFINISHED`].
    pub end_ns: u64,
}

/// Gives the finished steps of a process that has no marks for them.
pub struct Finder(State);

enum State {
    Surveying(Box<Survey>),
    Cutting(Box<Cutter>),
}

impl Default for Finder {
    fn default() -> Finder {
        Finder(State::Surveying(Box::default()))
    }
}

impl Finder {
    /// Returns those that have become known.
    pub fn window(&mut self, dictionary: &Dictionary, window: &Window) -> Vec<Step> {
        match &mut self.0 {
            State::Surveying(survey) => {
                let is_done = survey.window(dictionary, window) || window.times().end == u64::MAX;
                if is_done { self.settle() } else { Vec::new() }
            }
            State::Cutting(cutter) if *cutter.rule() == Rule::Marks => Vec::new(),
            State::Cutting(cutter) => finished(cutter.window(dictionary, window, None)),
        }
    }

    /// Picks the rule if that is still open, and returns the steps so far.
    pub fn settle(&mut self) -> Vec<Step> {
        let State::Surveying(survey) = &mut self.0 else { return Vec::new() };
        let mut cutter = Cutter::new(survey.rule());
        let is_marked = *cutter.rule() == Rule::Marks;
        let steps = if is_marked { Vec::new() } else { finished(cutter.cut(survey.signs())) };
        self.0 = State::Cutting(Box::new(cutter));
        steps
    }
}

fn finished<T>(steps: Vec<(Step, T)>) -> Vec<Step> {
    steps.into_iter().map(|(step, _)| step).filter(|step| step.end_ns != UNFINISHED).collect()
}
