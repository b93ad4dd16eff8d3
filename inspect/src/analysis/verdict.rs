//! What the waiting in collectives says about the ranks, in words.

use std::collections::BTreeMap;

use super::Digests;
use super::standing::{FEWEST_ROUNDS, Seat, Standing};
use crate::wording::{count, duration, percent};

pub struct Verdict {
    pub seat: Seat,
    pub kind: VerdictKind,
    /// How long it kept a typical peer waiting.
    pub waited_for_ns: u64,
    /// To follow the rank's name.
    pub text: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum VerdictKind {
    Straggler,
    /// The most waited for, in too short a run to say more.
    Undecided,
    /// The most waited for, but not step after step.
    NoStraggler,
}

/// The stragglers, or else the rank that is most waited for.
pub fn verdicts(standings: &BTreeMap<Seat, Standing>) -> Vec<Verdict> {
    let straggler = |(&seat, standing): (&Seat, &Standing)| {
        let slow = standing.straggles?;
        let text = format!(
            "the others wait for it in {} of {} {}, for {} each time ({} of one)",
            slow.slow_rounds,
            standing.rounds - 1,
            if standing.rounds_are_steps { "steps" } else { "stretches of the run" },
            duration(slow.delay_ns),
            percent(slow.delay_ns, slow.round_ns),
        );
        let waited_for_ns = slow.delay_ns.saturating_mul(standing.rounds as u64 - 1);
        Some(Verdict { seat, kind: VerdictKind::Straggler, waited_for_ns, text })
    };
    let stragglers: Vec<_> = standings.iter().filter_map(straggler).collect();
    if stragglers.is_empty() {
        most_waited_for(standings).into_iter().collect()
    } else {
        stragglers
    }
}

/// The verdicts as notes under a table.
pub fn sentences<T>(digests: &Digests<T>, standings: &BTreeMap<Seat, Standing>) -> Vec<String> {
    if standings.is_empty() {
        let text =
            "No collective was found on two ranks, so waiting is not told apart from transfer.";
        return vec![text.to_owned()];
    }
    let sentence = |verdict: Verdict| {
        let name = digests.processes[verdict.seat.0].label();
        let role = if verdict.kind == VerdictKind::Straggler { " is a straggler" } else { "" };
        format!("{name}, GPU {}{role}: {}.", verdict.seat.1, verdict.text)
    };
    verdicts(standings).into_iter().map(sentence).collect()
}

fn most_waited_for(standings: &BTreeMap<Seat, Standing>) -> Option<Verdict> {
    let waited_for = standings.iter().filter(|(_, standing)| standing.waited_for_ns > 0);
    let (&seat, standing) = waited_for.max_by_key(|(_, standing)| standing.waited_for_ns)?;
    let (kind, caveat) = match standing.rounds {
        FEWEST_ROUNDS.. => (
            VerdictKind::NoStraggler,
            "it is not late step after step, so it is no straggler".to_owned(),
        ),
        rounds => {
            let run = match rounds {
                _ if !standing.rounds_are_steps => "so few collectives".to_owned(),
                0 | 1 => "one step".to_owned(),
                _ => format!("{rounds} steps"),
            };
            (
                VerdictKind::Undecided,
                format!("{run} cannot show a slow rank: it may only have started late"),
            )
        }
    };
    let text = format!(
        "it is the most waited for: it came last to {} of {}, and kept the others waiting for {}. But {caveat}",
        standing.last,
        count(standing.matched, "collective", "collectives"),
        duration(standing.waited_for_ns),
    );
    Some(Verdict { seat, kind, waited_for_ns: standing.waited_for_ns, text })
}
