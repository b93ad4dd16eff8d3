//! What launches cost, and how long their work then waits.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::Answer;
use super::grouped::Query;
use crate::analysis::Refusal;
use crate::analysis::distribution::{Distribution, Precision};
use crate::analysis::scene::Needs;
use crate::analysis::tally::{Merge, Tally, merging};
use crate::analysis::timeline::{Moment, Timeline};
use crate::cells;
use crate::wording::share;

/// HTA's limits for a slow call and a long delay.
const SLOW_CALL_NS: u64 = 50_000;
const LONG_DELAY_NS: u64 = 100_000;
/// No driver's queue is deeper.
const DEEPEST_QUEUE: usize = 1 << 16;

merging! {
    pub struct Launches {
        pub calls: Distribution,
        pub delays: Distribution,
        pub depths: Distribution,
        pub gpu_ns: u64,
        pub short: u64,
        pub slow_calls: u64,
        pub long_delays: u64,
    }
}

pub fn launches(query: &Query) -> Result<Answer, Refusal> {
    let grouped = query.tally(|scan, tally: &mut Tally<Launches>| {
        let mut timeline = Timeline::default();
        // For each stream, when the work of its latest launches started.
        let mut queues = FxHashMap::<(u32, u32), VecDeque<u64>>::default();
        scan.run(query.needs(Needs::Work), |scene| {
            timeline.window(scene, &[], |moment| {
                let Moment::Work(work) = moment else { return };
                let Some(call) = work.call else { return };
                let queue = queues.entry((work.task.device, work.task.stream)).or_default();
                if work.is_first {
                    let started = queue.partition_point(|&start| start <= call.start);
                    queue.drain(..started.max(queue.len().saturating_sub(DEEPEST_QUEUE)));
                    queue.push_back(work.start);
                }
                let row = work.is_wanted.then(|| tally.row(scene.job, |by| work.part(scene, by)));
                let Some(row) = row.flatten() else { return };
                row.gpu_ns.merge(work.end - work.start);
                if work.is_first {
                    let (call_ns, delay_ns) =
                        (call.end - call.start, work.start.saturating_sub(call.end));
                    row.calls.add(call_ns, scene.precision);
                    row.delays.add(delay_ns, scene.precision);
                    row.depths.add(queue.len() as u64, Precision::Nothing);
                    let is_short = work.end - work.start < call_ns && !call.function.launches_graph;
                    row.short += u64::from(is_short && call_ns <= SLOW_CALL_NS);
                    row.slow_calls += u64::from(call_ns > SLOW_CALL_NS);
                    row.long_delays += u64::from(delay_ns > LONG_DELAY_NS);
                }
            });
        })
    })?;
    let columns = "total_ns count mean_ns gpu_ns delay_median_ns queue_mean? queue_max? short? slow_calls? long_delays? \
                   delay_p99_ns? delay_max_ns? delay_mean_ns? delay_total_ns? median_ns? p99_ns? max_ns? min_ns?";
    Ok(grouped.answer(query, columns, |_, mut row| {
        let (call, delay, depth) =
            (row.calls.figures(), row.delays.figures(), row.depths.figures());
        let mut cells = Vec::from(cells![
            row.calls.total,
            row.calls.count,
            call.mean,
            row.gpu_ns,
            delay.median
        ]);
        cells.extend(cells![share(row.depths.total, row.depths.count), depth.max]);
        cells.extend(cells![row.short, row.slow_calls, row.long_delays]);
        cells.extend(cells![delay.p99, delay.max, delay.mean, row.delays.total]);
        cells.extend(cells![call.median, call.p99, call.max, call.min]);
        cells
    }))
}
