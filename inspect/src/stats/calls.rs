//! Calls of the runtime and the driver.

use trace_model::UNFINISHED;

use super::Answer;
use super::grouped::{Query, TIMES, times};
use crate::analysis::distribution::Distribution;
use crate::analysis::scene::Needs;
use crate::analysis::tally::{Part, Tally};
use crate::analysis::{By, Refusal};

pub fn api(query: &Query) -> Result<Answer, Refusal> {
    let grouped = query.tally(|scan, tally: &mut Tally<Distribution>| {
        scan.run(query.needs(Needs::Work), |scene| {
            for (index, call) in scene.events.calls.iter().enumerate() {
                if call.end == UNFINISHED || !scene.wants_host(call.thread, call.start) {
                    continue;
                }
                let part = |by| match by {
                    By::Name => Part::Name(scene.function(call).label),
                    By::Parent => scene.owner(scene.window.call_parent(index)).into(),
                    _ => scene.host_part(by, call.thread, call.start),
                };
                if let Some(row) = tally.row(scene.job, part) {
                    row.add(call.end.saturating_sub(call.start), scene.precision);
                }
            }
        })
    })?;
    let whole_ns = grouped.sum(|row| row.total);
    Ok(grouped.answer(query, TIMES, |_, row| times(row, whole_ns)))
}
