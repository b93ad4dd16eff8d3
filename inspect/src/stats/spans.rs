//! Operators, and ranges.

use super::Answer;
use super::grouped::Query;
use crate::analysis::distribution::{Distribution, Figures, Precision};
use crate::analysis::meaning::Role;
use crate::analysis::rollup::{Rollup, length};
use crate::analysis::scene::Needs;
use crate::analysis::tally::{Merge, Part, Tally, merging};
use crate::analysis::{By, Refusal};
use crate::cells;
use crate::wording::share;

merging! {
    pub struct Spans {
        pub times: Distribution,
        pub self_ns: u64,
        pub gpu: Distribution,
        pub self_gpu_ns: u64,
    }
}

/// Those that keep the GPU busiest come first.
pub fn operators(query: &Query) -> Result<Answer, Refusal> {
    let mut answer = spans(query, |role| role.is_operator)?;
    for key in ["self_ns", "self_gpu_ns"] {
        answer.table.sort(answer.table.position(key).expect("the table has it"), false);
    }
    Ok(answer)
}

pub fn ranges(query: &Query) -> Result<Answer, Refusal> {
    spans(query, |role| role.is_range)
}

fn spans(query: &Query, counts: fn(&Role) -> bool) -> Result<Answer, Refusal> {
    let grouped = query.tally(|scan, tally: &mut Tally<Spans>| {
        let mut rollup = Rollup::default();
        scan.run(query.needs(Needs::Spans), |scene| {
            let (window, roles) = (scene.window, &scene.roles);
            // Python functions lie between nearly all spans, and are nobody's parent.
            let parents = (query.by.contains(&By::Parent))
                .then(|| scene.nearest(|row| roles[row].is_operator || roles[row].is_range));
            rollup.window(
                scene,
                |row| counts(&roles[row]),
                |index, below| {
                    let span = window.span(index);
                    let Some(length) =
                        length(span).filter(|_| scene.wants_host(span.thread, span.start))
                    else {
                        return;
                    };
                    let parent = || {
                        Some(roles[parents.as_ref()?[window.span_parent(index)?]? as usize].label)
                    };
                    let part = |by| match by {
                        By::Name => Part::Name(roles[index].label),
                        By::Parent => parent().into(),
                        By::Kind => Part::Span(span.kind),
                        _ => scene.host_part(by, span.thread, span.start),
                    };
                    if let Some(row) = tally.row(scene.job, part) {
                        row.times.add(length, scene.precision);
                        row.self_ns.merge(length.saturating_sub(below.nested_ns));
                        row.gpu.add(below.gpu_ns, Precision::Nothing);
                        row.self_gpu_ns.merge(below.self_gpu_ns);
                    }
                },
            );
        })
    })?;
    let (whole_ns, whole_gpu_ns) =
        (grouped.sum(|row| row.self_ns), grouped.sum(|row| row.self_gpu_ns));
    let has_gpu = grouped.sum(|row| row.gpu.total) > 0;
    let columns = "total_ns self_ns count gpu_ns? self_gpu_ns? gpu_share? share? mean_ns? median_ns? p99_ns? max_ns? \
                   min_ns? stddev_ns? gpu_mean_ns? gpu_max_ns? gpu_min_ns?";
    Ok(grouped.answer(query, columns, |_, Spans { mut times, self_ns, mut gpu, self_gpu_ns }| {
        let Figures { mean, min, median, p99, max, stddev } = times.figures();
        let on_gpu = if has_gpu { gpu.figures() } else { Figures::default() };
        let mut row = Vec::from(cells![times.total, self_ns, times.count]);
        row.extend(cells![has_gpu.then_some(gpu.total), has_gpu.then_some(self_gpu_ns)]);
        row.extend(cells![
            has_gpu.then(|| share(self_gpu_ns, whole_gpu_ns)),
            share(self_ns, whole_ns)
        ]);
        row.extend(cells![
            mean,
            median,
            p99,
            max,
            min,
            stddev,
            on_gpu.mean,
            on_gpu.max,
            on_gpu.min
        ]);
        row
    }))
}
