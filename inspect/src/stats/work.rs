//! Kernels, and copies.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use trace_model::Detail;

use super::Answer;
use super::grouped::{Query, TIMES, gb_per_s, times};
use crate::analysis::distribution::{Distribution, Figures};
use crate::analysis::meaning::Activity;
use crate::analysis::scene::Needs;
use crate::analysis::tally::{Most, Part, Tally, merging};
use crate::analysis::{By, Refusal};
use crate::wording::share;
use crate::{Keep, cells};

/// Leaves the host's events unread if nothing asks about them.
fn read_little(query: &Query) {
    let scope = query.job.scope;
    let is_about_host =
        query.by.iter().any(|by| matches!(by, By::Thread | By::Step | By::Call | By::Parent))
            || !scope.filter.threads.is_empty()
            || !scope.filter.steps.is_empty()
            || scope.step.is_some();
    if !is_about_host {
        query.job.keep_only(Keep::DeviceWork);
    }
}

pub fn kernels(query: &Query) -> Result<Answer, Refusal> {
    read_little(query);
    let is_by_name = query.by.iter().all(|by| matches!(by, By::Rank | By::Name));
    let has_earlier = AtomicBool::new(false);
    let grouped = query.tally(|scan, tally: &mut Tally<Distribution>| {
        for (name, total) in scan.earlier_kernels().filter(|_| is_by_name).into_iter().flatten() {
            has_earlier.store(true, Relaxed);
            let part = |by| if by == By::Name { Part::Name(name) } else { Part::None };
            if let Some(row) = tally.row(scan.job, part) {
                row.merge(total.times.clone());
            }
        }
        scan.run(query.needs(Needs::Work), |scene| {
            for run in scene.runs().filter(|run| run.task.activity != Activity::Transfer) {
                if let Some(row) = tally.row(scene.job, |by| scene.work_part(by, &run)) {
                    row.add(run.length(), scene.precision);
                }
            }
        })
    })?;
    let whole_ns = grouped.sum(|row| row.total);
    let mut answer = grouped.answer(query, TIMES, |_, row| times(row, whole_ns));
    let note =
        "The figures include the part of the run that was deleted, but for the median and p99.";
    answer.notes.extend(has_earlier.into_inner().then(|| note.to_owned()));
    Ok(answer)
}

merging! {
    pub struct Copies {
        pub times: Distribution,
        pub sizes: Distribution,
        pub bytes_per_ms: Most,
    }
}

pub fn copies(query: &Query) -> Result<Answer, Refusal> {
    read_little(query);
    let grouped = query.tally(|scan, tally: &mut Tally<Copies>| {
        scan.run(query.needs(Needs::Work), |scene| {
            for run in scene.runs() {
                let (kind, bytes) = match scene.dictionary[scene.events.device[run.row].work].detail
                {
                    Detail::Memcpy(copy) => (copy.kind.label(), copy.bytes),
                    Detail::Memset(memset) => ("memset", memset.bytes),
                    _ => continue,
                };
                let part = |by| match by {
                    By::Kind => Part::Word(kind),
                    By::Size => Part::Number(bytes),
                    _ => scene.work_part(by, &run),
                };
                let Some(row) = tally.row(scene.job, part) else { continue };
                row.times.add(run.length(), scene.precision);
                row.sizes.add(bytes, scene.precision);
                row.bytes_per_ms
                    .note(bytes.saturating_mul(1_000_000).checked_div(run.length()).unwrap_or(0));
            }
        })
    })?;
    let whole_ns = grouped.sum(|row| row.times.total);
    let columns = "total_ns share count bytes gb_per_s mean_ns? median_ns? p99_ns? max_ns? min_ns? stddev_ns? \
                   mean_bytes? median_bytes? max_bytes? min_bytes? max_gb_per_s?";
    Ok(grouped.answer(query, columns, |_, Copies { times: lengths, mut sizes, bytes_per_ms }| {
        let Figures { mean, median, max, min, .. } = sizes.figures();
        let volume = cells![sizes.total, gb_per_s(sizes.total, lengths.total)];
        let mut row = times(lengths, whole_ns);
        row.splice(3..3, volume);
        row.extend(cells![mean, median, max, min, share(bytes_per_ms.0, 1_000_000)]);
        row
    }))
}
