//! The gaps of each device, by cause.

use super::Answer;
use super::grouped::{Query, TIMES, times};
use crate::analysis::distribution::Distribution;
use crate::analysis::idle::{Gap, Idle, TURNAROUND_NS};
use crate::analysis::scene::Needs;
use crate::analysis::tally::{Part, Tally};
use crate::analysis::{By, Refusal};

pub fn idle(query: &Query) -> Result<Answer, Refusal> {
    let grouped = query.tally(|scan, tally: &mut Tally<Distribution>| {
        let mut idle = Idle::new(scan.source.info(), query.by.contains(&By::Stream), 0);
        scan.run(query.needs(Needs::Spans), |scene| {
            idle.window(scene, |_, gap| {
                let Some(gap) = gap else { return };
                for piece in gap.pieces {
                    let part = |by| match by {
                        By::Gap => Part::Time(gap.times.start),
                        By::Cause => Part::Word(piece.cause.into()),
                        By::Wait => Part::Word(wait(&gap)),
                        By::Call => piece.call.into(),
                        By::Name => piece.span.into(),
                        _ => gap.next.part(scene, by),
                    };
                    if let Some(row) = tally.row(scene.job, part) {
                        row.add(piece.length, scene.precision);
                    }
                }
            });
        })
    })?;
    let whole_ns = grouped.sum(|row| row.total);
    Ok(grouped.answer(query, TIMES, |_, row| times(row, whole_ns)))
}

/// HTA's coarser class of a whole gap.
fn wait(gap: &Gap) -> &'static str {
    if gap.next.call.is_some_and(|call| call.start > gap.times.start) {
        "host_wait"
    } else if gap.times.end - gap.times.start < TURNAROUND_NS {
        "kernel_wait"
    } else {
        "other"
    }
}
