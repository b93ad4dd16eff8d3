//! What makes a step, and finding those of one window.

use std::cmp::Reverse;

use trace_model::{Call, UNFINISHED};

use super::{Step, Steps};
use crate::analysis::labels::{Label, Labels};
use crate::analysis::meaning::Blocks;
use crate::analysis::scene::Scene;
use crate::wording::short_name;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Rule {
    #[default]
    None,
    /// The spans that `--step` names.
    Pattern,
    /// The spans that a profiler marked as steps.
    Marks,
    /// The ranges of these families, each of which is a kind of step.
    Ranges { thread: u64, families: Vec<Label> },
    /// From one beat to the one `period` later. Beat number `first` begins the first step.
    Cycle { beat: Beat, thread: u64, period: usize, first: usize },
}

/// Something that a loop does at one point of each turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Beat {
    OptimizerEnd,
    RangeStart(Label),
    GraphLaunch,
    WaitEnd,
}

impl Rule {
    /// Its name in JSON.
    pub fn key(&self) -> &'static str {
        match self {
            Rule::None => "none",
            Rule::Pattern => "pattern",
            Rule::Marks => "marks",
            Rule::Ranges { .. } | Rule::Cycle { beat: Beat::RangeStart(_), .. } => "range",
            Rule::Cycle { beat: Beat::OptimizerEnd, .. } => "optimizer",
            Rule::Cycle { beat: Beat::GraphLaunch, .. } => "graph_launches",
            Rule::Cycle { beat: Beat::WaitEnd, .. } => "waits",
        }
    }

    /// For people, after "steps are".
    pub fn describe(&self, labels: &Labels) -> String {
        let named = |label| format!("`{}`", short_name(&labels.text(label), 40));
        match *self {
            Rule::None => "not found".to_owned(),
            Rule::Pattern => "the spans that --step names".to_owned(),
            Rule::Marks => "the profiler's marks".to_owned(),
            Rule::Ranges { ref families, .. } => {
                let names: Vec<_> = families.iter().copied().map(named).collect();
                format!("the repeating range {}", names.join(" or "))
            }
            Rule::Cycle { beat, period, .. } => {
                let beat = match beat {
                    Beat::OptimizerEnd => "optimizer step".to_owned(),
                    Beat::RangeStart(family) => format!("start of {}", named(family)),
                    Beat::GraphLaunch => "graph launch".to_owned(),
                    Beat::WaitEnd => "wait for the GPU".to_owned(),
                };
                match period {
                    1 => format!("cut at each {beat}"),
                    _ => format!("cut at one {beat} in {period}"),
                }
            }
        }
    }

    /// Whether steps are numbered by counting them, so that reading must begin at the run's start.
    pub fn counts_from_start(&self) -> bool {
        !matches!(self, Rule::None | Rule::Marks)
    }
}

/// What one window adds to the steps.
pub enum Found {
    /// They may be known already.
    Spans(Vec<Step>),
    Beats(Vec<u64>),
}

impl Found {
    pub fn in_scene(scene: &Scene, rule: &Rule) -> Found {
        let (window, roles) = (scene.window, &scene.roles);
        let is_step = |&row: &usize| match rule {
            Rule::Ranges { thread, families } => {
                window.span(row).thread == *thread && families.contains(&roles[row].family)
            }
            _ => roles[row].is_step,
        };
        let step = |row| {
            let span = window.span(row);
            let kind = (*rule != Rule::Marks).then_some(roles[row].family);
            let number = number_in(&scene.dictionary[span.name]).unwrap_or(0);
            Step { number, end_ns: span.end, kind, ..Step::open(span.thread, span.start) }
        };
        match *rule {
            Rule::None => Found::Spans(Vec::new()),
            Rule::Cycle { beat, thread, .. } => {
                let own = beats(scene, beat).into_iter().filter(|&(on, _)| on == thread);
                Found::Beats(own.map(|(_, time)| time).collect())
            }
            _ => Found::Spans(window.span_rows().filter(is_step).map(step).collect()),
        }
    }

    pub fn add_to(self, steps: &mut Steps) {
        match (self, &steps.rule) {
            (Found::Spans(mut spans), _) => {
                spans.sort_by_key(|step| (step.start_ns, Reverse(step.end_ns)));
                spans.into_iter().for_each(|step| steps.note(step));
            }
            (Found::Beats(times), &Rule::Cycle { thread, period, first, .. }) => {
                for time in times {
                    if steps.beats % period == first {
                        steps.turn(thread, time);
                    }
                    steps.beats += 1;
                }
            }
            (Found::Beats(_), _) => {}
        }
    }
}

/// The thread and time of the window's beats, in that order. No other window has them.
pub fn beats(scene: &Scene, beat: Beat) -> Vec<(u64, u64)> {
    let (window, times) = (scene.window, scene.window.times());
    let of_spans = |counts: &dyn Fn(usize) -> bool, at_end: bool| {
        let around = |row| std::iter::successors(Some(row), |&row| window.span_parent(row));
        // A wrapper and what it wraps are close, and the walk must stay short in any tree.
        let is_outermost = |&row: &usize| counts(row) && !around(row).skip(1).take(8).any(counts);
        let spans = window.span_rows().filter(is_outermost).map(|row| window.span(row));
        let beats = spans.map(|span| (span.thread, if at_end { span.end } else { span.start }));
        beats.filter(|(_, time)| times.contains(time)).collect()
    };
    let of_calls = |time: &dyn Fn(&Call) -> Option<u64>| {
        let beats = window.begun_calls().filter_map(|call| Some((call.thread, time(call)?)));
        beats.filter(|&(_, time)| time != UNFINISHED).collect()
    };
    let mut beats: Vec<_> = match beat {
        Beat::OptimizerEnd => of_spans(&|row| scene.roles[row].is_optimizer_step, true),
        Beat::RangeStart(family) => of_spans(&|row| scene.roles[row].family == family, false),
        Beat::GraphLaunch => {
            of_calls(&|call| scene.function(call).launches_graph.then_some(call.start))
        }
        Beat::WaitEnd => of_calls(&|call| {
            (scene.function(call).blocks == Some(Blocks::Sync)).then_some(call.end)
        }),
    };
    beats.sort_unstable();
    beats
}

/// The number that a name ends with.
fn number_in(name: &str) -> Option<u64> {
    let name = crate::conventions::nvtx_operator(name).unwrap_or(name);
    name.rsplit(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()
}
