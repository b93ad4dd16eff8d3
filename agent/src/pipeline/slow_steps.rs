//! Picks the slow steps to save, for `--on-slow-step`.

use std::collections::VecDeque;

use trace_model::UNFINISHED;
use trace_model::steps::{SlowStep, Turn};

const STEPS_BEFORE: usize = 3;
const STEPS_AFTER: u64 = 2;
/// It is saved without the later steps if those take longer than this, and than it did.
const PATIENCE_NS: u64 = 2_000_000_000;
const MAX_SAVED: usize = 10;
/// Once there are that many, a step must be this much worse than the mildest, and then replaces it.
const MARGIN: f64 = 1.25;

pub struct SlowSteps {
    factor: f64,
    /// Of the latest finished steps.
    starts: VecDeque<u64>,
    waiting: Vec<Waiting>,
    pub saved: Vec<SlowStep>,
}

struct Waiting {
    step: SlowStep,
    from_ns: u64,
    due_ns: u64,
}

pub struct Save {
    pub step: SlowStep,
    pub from_ns: u64,
    pub replaces: Option<u64>,
}

impl SlowSteps {
    pub fn new(factor: f64) -> SlowSteps {
        SlowSteps { factor, starts: VecDeque::new(), waiting: Vec::new(), saved: Vec::new() }
    }

    /// Takes a step that is on the tape.
    pub fn follow(&mut self, Turn { step, timed }: Turn) {
        if step.end_ns == UNFINISHED {
            return;
        }
        for waiting in &mut self.waiting {
            if step.number >= waiting.step.number.saturating_add(STEPS_AFTER) {
                waiting.due_ns = waiting.due_ns.min(step.end_ns);
            }
        }
        if let Some(slow) = timed.filter(|it| it.factor() >= self.factor) {
            let from_ns = self.starts.front().copied().unwrap_or(step.start_ns);
            let due_ns = step.end_ns.saturating_add(slow.time_ns.max(PATIENCE_NS));
            self.waiting.push(Waiting { step: slow, from_ns, due_ns });
            self.waiting.sort_by(|a, b| b.step.factor().total_cmp(&a.step.factor()));
            self.waiting.truncate(MAX_SAVED);
        }
        if self.starts.len() == STEPS_BEFORE {
            self.starts.pop_front();
        }
        self.starts.push_back(step.start_ns);
    }

    /// Takes the time up to which the tape has every event.
    pub fn take_due(&mut self, whole_until_ns: u64) -> Vec<Save> {
        let saved = &mut self.saved;
        let save = |Waiting { step, from_ns, .. }| {
            saved.sort_by(|a, b| b.factor().total_cmp(&a.factor()));
            let mildest = saved.get(MAX_SAVED - 1);
            let is_new = saved.iter().all(|it| it.number != step.number);
            (is_new && mildest.is_none_or(|it| step.factor() > MARGIN * it.factor()))
                .then_some(())?;
            let replaces = mildest.map(|it| it.number);
            saved.truncate(MAX_SAVED - 1);
            saved.push(step);
            Some(Save { step, from_ns, replaces })
        };
        self.waiting.extract_if(.., |it| it.due_ns <= whole_until_ns).filter_map(save).collect()
    }
}

#[cfg(test)]
mod tests {
    use trace_model::steps::Step;

    use super::*;

    #[test]
    fn a_job_that_is_often_slow_saves_few_steps_and_still_its_worst() {
        let (mut slow, mut saves) = (SlowSteps::new(2.0), Vec::new());
        for number in 0..10_000 {
            let time_ns = if number == 9000 { 90 } else { 10 + number % 7 * 3 };
            let step =
                Step { number, thread: 1, start_ns: 100 * number, end_ns: 100 * number + time_ns };
            slow.follow(Turn { step, timed: Some(SlowStep { number, time_ns, usual_ns: 10 }) });
            saves.extend(slow.take_due(step.end_ns));
        }
        assert!(saves.len() < 2 * MAX_SAVED && slow.saved.len() == MAX_SAVED);
        let worst = saves.last().unwrap();
        assert_eq!((worst.step.number, worst.from_ns), (9000, 899_700));
        assert!(worst.replaces.is_some_and(|gone| slow.saved.iter().all(|it| it.number != gone)));
    }
}
