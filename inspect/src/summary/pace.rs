//! Findings on steps and ranks that are slower than their like.

use super::findings::FindingKind::*;
use super::findings::Note;
use super::slowdowns::{COST_SHARE, SHORTEST_SPAN_NS};
use super::{Process, StepTimes};
use crate::analysis::verdict::{Verdict, VerdictKind};
use crate::wording::{duration, share, short_name};

const SLOW_STEPS_SHARE: f64 = 0.03;

pub fn of_verdict(verdict: Verdict, process: &Process) -> Option<Note> {
    let span_ns = process.devices.iter().find(|device| device.id == verdict.seat.1)?.span_ns;
    let matters =
        span_ns >= SHORTEST_SPAN_NS && share(verdict.waited_for_ns, span_ns) >= COST_SHARE;
    let (kind, advice) = match verdict.kind {
        VerdictKind::Straggler => (
            Straggler,
            "`kerntape stats ranks` shows whether its kernels are slow (check its GPU's clocks and \
             its share of the data) or its GPU is idle (check its host)",
        ),
        VerdictKind::Undecided if matters => (WaitedFor, "record 10 steps or more"),
        _ => return None,
    };
    Some(Note::new(kind, verdict.waited_for_ns, verdict.text).advising(advice))
}

pub fn of_steps(steps: &StepTimes) -> Option<Note> {
    let (number, time) = steps.slowest_step.zip(steps.slowest_ns)?;
    let text = format!(
        "{} of {} steps{} took far longer than the median of {}, by {} in all; the worst is step {number}, at {}",
        steps.slow_count,
        steps.count,
        steps.kind.as_ref().map(|kind| format!(" of {}", short_name(kind, 50))).unwrap_or_default(),
        duration(steps.median_ns),
        duration(steps.slow_excess_ns),
        duration(time),
    );
    let advice = "run `kerntape summary --steps N` on that step, to see what it waited for";
    let matters = steps.slow_excess_ns >= SHORTEST_SPAN_NS
        && share(steps.slow_excess_ns, steps.total_ns) >= SLOW_STEPS_SHARE;
    matters.then(|| Note::new(SlowSteps, steps.slow_excess_ns, text).advising(advice))
}
