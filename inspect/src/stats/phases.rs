//! The parts of a training step.
//!
//! Ranges mark some phases. PyTorch marks no forward or backward pass, so those are inferred: a run
//! of autograd nodes is a backward pass, and the operators that lead up to one are a forward pass.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use trace_model::UNFINISHED;
use trace_model::conventions::Phase;

use super::Answer;
use super::grouped::Query;
use crate::analysis::distribution::{Distribution, Figures, Precision};
use crate::analysis::meaning::Activity;
use crate::analysis::rollup::length;
use crate::analysis::scene::{Needs, Scene};
use crate::analysis::tally::{Merge, Part, Tally, merging};
use crate::analysis::{By, Refusal, Scan};
use crate::cells;
use crate::wording::share;

/// How many passes are kept for the work that is still to come.
const KEPT_PASSES: usize = 1 << 16;
const ROWS: [&str; 7] =
    ["step", "data_loading", "forward", "backward", "optimizer", "communication", "other"];

merging! {
    pub struct Time {
        pub host: Distribution,
        /// Host time that is no span's.
        pub rest_ns: u64,
        pub gpu_ns: u64,
        /// Of the steps, for the shares.
        pub steps_ns: u64,
        pub steps_gpu_ns: u64,
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Slot {
    Marked(Phase),
    /// Operators that lead up to a backward pass.
    Lead,
    Other,
}

/// Outermost spans of one sort, one after another.
struct Pass {
    slot: Slot,
    step: Option<u64>,
    start: u64,
    end: u64,
    /// Of the kernels that no phase's span launched.
    gpu_ns: u64,
    /// Whether it only clears gradients, which loops do between forward and backward too.
    is_aside: bool,
    /// Whether a later pass goes on with it.
    goes_on: bool,
}

struct Phases {
    by_step: bool,
    times: FxHashMap<(Option<u64>, Slot), Time>,
    passes: VecDeque<Pass>,
    /// The time of settled passes that go on.
    begun_ns: u64,
}

pub fn phases(query: &Query) -> Result<Answer, Refusal> {
    let labels = ROWS.map(|name| query.job.labels.of(name));
    let grouped = query.tally(|scan, tally: &mut Tally<Time>| {
        let by_step = query.by.contains(&By::Step);
        let mut phases =
            Phases { by_step, times: FxHashMap::default(), passes: VecDeque::new(), begun_ns: 0 };
        scan.run(Needs::Steps, |scene| phases.window(scene))?;
        for (step, rows) in phases.finish(scan) {
            for (label, time) in labels
                .into_iter()
                .zip(rows)
                .filter(|(_, it)| (it.host.count, it.rest_ns, it.gpu_ns) != (0, 0, 0))
            {
                let part = |by| if by == By::Step { step.into() } else { Part::Name(label) };
                if let Some(row) = tally.row(scan.job, part) {
                    row.merge(time);
                }
            }
        }
        Ok(())
    })?;
    let rule = grouped.digests.step_rule();
    let columns =
        "total_ns share? count? gpu_ns gpu_share? mean_ns? median_ns? p99_ns? max_ns? min_ns?";
    let mut answer = grouped.answer(query, columns, |_, mut row| {
        let Figures { mean, min, median, p99, max, .. } = row.host.figures();
        let total_ns = row.host.total.saturating_add(row.rest_ns);
        let [host, gpu] = [(total_ns, row.steps_ns), (row.gpu_ns, row.steps_gpu_ns)]
            .map(|(part, whole)| (whole > 0).then(|| share(part, whole)));
        let count = (row.host.count > 0).then_some(row.host.count);
        cells![total_ns, host, count, row.gpu_ns, gpu, mean, median, p99, max, min].into()
    });
    answer.notes = Vec::from_iter(rule);
    Ok(answer)
}

impl Phases {
    fn time(&mut self, step: Option<u64>, slot: Slot) -> &mut Time {
        self.times.entry((step.filter(|_| self.by_step), slot)).or_default()
    }

    fn window(&mut self, scene: &Scene) {
        let (window, roles, steps) = (scene.window, &scene.roles, scene.steps());
        let phased = scene.outermost(|row| roles[row].phase.is_some());
        let outermost = scene.outermost(|row| roles[row].phase.is_some() || roles[row].is_operator);
        // Where there are steps, what lies outside all finished ones is left out.
        let step_at = |time| match steps.at(time) {
            step if scene.may_finish(step) => Some(steps.number(step)),
            _ => (!steps.are_expected()).then_some(None),
        };
        let mut spans = Vec::new();
        for row in window.span_rows() {
            let span = window.span(row);
            let [is_phase, is_outermost] =
                [&phased, &outermost].map(|rows| rows[row] == Some(row as u32));
            if !(is_phase || is_outermost) || !scene.wants_host(span.thread, span.start) {
                continue;
            }
            let Some(step) = step_at(span.start) else { continue };
            let slot = roles[row].phase.map_or(Slot::Other, Slot::Marked);
            let length = length(span).filter(|_| is_phase && row < scene.events.spans.len());
            if let Some(length) = length.filter(|_| slot != Slot::Marked(Phase::Autograd)) {
                self.time(step, slot).host.add(length, scene.precision);
            }
            // Helper threads, such as one that pins memory, do not interrupt a pass.
            let leads = steps
                .at(span.start)
                .and_then(|id| steps.get(id))
                .is_none_or(|step| step.thread == span.thread);
            let interrupts = leads && slot != Slot::Marked(Phase::Communication)
                || slot == Slot::Marked(Phase::Autograd);
            if is_outermost && interrupts {
                let is_aside =
                    slot == Slot::Marked(Phase::Optimizer) && !roles[row].is_optimizer_step;
                spans.push(Pass {
                    slot,
                    step,
                    start: span.start,
                    end: span.end,
                    gpu_ns: 0,
                    is_aside,
                    goes_on: false,
                });
            }
        }
        spans.sort_by_key(|span| span.start);
        spans.into_iter().for_each(|span| self.extend(span, scene));

        for run in scene.runs().filter(|run| run.task.activity != Activity::Transfer) {
            let launch = window.launch(run.row).map_or(run.start, |call| call.start);
            let Some(step) =
                step_at(launch).filter(|step| step.is_none() || scene.step_of(run.row).is_some())
            else {
                continue;
            };
            let phase =
                scene.launched_in(run.row).and_then(|row| roles[phased[row]? as usize].phase);
            let phase = if run.task.activity == Activity::Communication {
                Some(Phase::Communication)
            } else {
                phase
            };
            let pass = self.pass_at(launch).filter(|pass| phase.is_none() && launch <= pass.end);
            match pass {
                Some(pass) => pass.gpu_ns.merge(run.length()),
                None => self
                    .time(step, phase.map_or(Slot::Other, Slot::Marked))
                    .gpu_ns
                    .merge(run.length()),
            }
        }
        self.settle(self.passes.len().saturating_sub(KEPT_PASSES));
    }

    fn pass_at(&mut self, time: u64) -> Option<&mut Pass> {
        let index = self.passes.partition_point(|pass| pass.start <= time).checked_sub(1)?;
        self.passes.get_mut(index)
    }

    /// Takes outermost spans by their starts. One that goes on comes again in the next window.
    fn extend(&mut self, mut span: Pass, scene: &Scene) {
        let times = scene.window.times();
        if span.end == UNFINISHED {
            span.end = if times.end == u64::MAX { span.start } else { times.end };
        }
        let joins = |last: &&mut Pass| (last.slot, last.step) == (span.slot, span.step);
        if span.start < times.start {
            let pass = self.pass_at(span.start).filter(joins);
            pass.into_iter().for_each(|pass| pass.end = pass.end.max(span.end));
        } else if let Some(last) = self.passes.back_mut().filter(joins) {
            last.end = last.end.max(span.end);
            last.is_aside &= span.is_aside;
        } else {
            if matches!(span.slot, Slot::Marked(Phase::Autograd | Phase::Backward)) {
                let leads_up = |pass: &&mut Pass| {
                    pass.step == span.step && (pass.slot == Slot::Other || pass.is_aside)
                };
                let leads =
                    self.passes.iter_mut().rev().take_while(leads_up).filter(|pass| !pass.is_aside);
                for (index, pass) in leads.enumerate() {
                    (pass.slot, pass.goes_on) = (Slot::Lead, index > 0);
                }
            }
            self.passes.push_back(span);
        }
    }

    /// Adds up the oldest passes.
    fn settle(&mut self, count: usize) {
        for pass in Vec::from_iter(self.passes.drain(..count)) {
            self.time(pass.step, pass.slot).gpu_ns.merge(pass.gpu_ns);
            if matches!(pass.slot, Slot::Lead | Slot::Marked(Phase::Autograd)) {
                self.begun_ns.merge(pass.end.saturating_sub(pass.start));
                if !pass.goes_on {
                    let length = std::mem::take(&mut self.begun_ns);
                    self.time(pass.step, pass.slot).host.add(length, Precision::Exact);
                }
            }
        }
    }

    /// The [`ROWS`] of each step, or of all together.
    fn finish(mut self, scan: &Scan) -> Vec<(Option<u64>, [Time; 7])> {
        self.settle(self.passes.len());
        let mut rows = std::collections::BTreeMap::<Option<u64>, [Time; 7]>::new();
        for (_, step, _) in scan.steps().timed() {
            let whole = &mut rows.entry(self.by_step.then_some(step.number)).or_default()[0];
            whole.host.add(step.span_ns(), Precision::Exact);
            whole.gpu_ns.merge(step.kernel_ns);
        }
        let is_marked = |phase| {
            self.times.iter().any(|(key, time)| key.1 == Slot::Marked(phase) && time.host.count > 0)
        };
        let (has_forward, has_backward) = (is_marked(Phase::Forward), is_marked(Phase::Backward));
        for ((step, slot), mut time) in self.times {
            let (row, has_host_time) = match slot {
                Slot::Marked(Phase::DataLoading) => (1, true),
                Slot::Marked(Phase::Forward) => (2, true),
                Slot::Lead if !has_forward => (2, true),
                Slot::Marked(Phase::Backward) => (3, true),
                Slot::Marked(Phase::Autograd) => (3, !has_backward),
                Slot::Marked(Phase::Optimizer) => (4, true),
                Slot::Marked(Phase::Communication) => (5, true),
                Slot::Lead | Slot::Other => (6, false),
            };
            if !has_host_time {
                time.host = Distribution::default();
            }
            rows.entry(step).or_default()[row].merge(time);
        }
        for rows in rows.values_mut() {
            let (steps_ns, steps_gpu_ns) = (rows[0].host.total, rows[0].gpu_ns);
            rows[6].rest_ns =
                rows[1..6].iter().fold(steps_ns, |rest, row| rest.saturating_sub(row.host.total));
            rows.iter_mut()
                .for_each(|row| (row.steps_ns, row.steps_gpu_ns) = (steps_ns, steps_gpu_ns));
        }
        rows.into_iter().collect()
    }
}
