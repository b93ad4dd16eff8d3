//! The little of a window that steps are found from.

use crate::conventions::{Meaning, Phase, launches_graph, waits_for_device};
use crate::dictionary::slot;
use crate::steps::{Beat, Family};
use crate::tree::Window;
use crate::{Call, Dictionary, Enqueues, NameId, Span, SpanKind, UNFINISHED};

pub type Pattern<'a> = &'a dyn Fn(&str) -> bool;

#[derive(Default)]
pub struct Signs {
    /// By time, with their threads. Each comes in one window only.
    pub beats: Vec<(u64, Beat, u64)>,
    /// By start. One that goes on comes again in the next window.
    pub ranges: Vec<Range>,
}

#[derive(Clone, Copy)]
pub struct Range {
    pub thread: u64,
    pub start: u64,
    pub end: u64,
    pub name: NameId,
    pub sense: Sense,
    /// How many ranges lie around it.
    pub depth: u32,
    /// Whether it comes for the first time, and whether for the last.
    pub is_new: bool,
    pub is_last: bool,
}

#[derive(Clone, Copy)]
pub struct Sense {
    /// By a profiler's mark, or else by the pattern if there is one.
    pub is_step: bool,
    pub is_operator: bool,
    /// A range that could be a turn of the program's loop, or a part of one.
    pub may_be_turn: bool,
    pub phase: Option<Phase>,
    pub family: u64,
    /// The one that its name ends with, or 0.
    pub number: u64,
    kind: SpanKind,
    pub is_optimizer_step: bool,
}

impl Sense {
    fn of(name: &str, kind: SpanKind, pattern: Option<Pattern>) -> Sense {
        use SpanKind::*;
        let meaning = Meaning::of(name, kind);
        let Meaning { is_operator, phase, pause, kind: meant, .. } = meaning;
        let is_step = pattern.map_or(meant == ProfileStep, |matches| matches(name));
        let is_programs = matches!(
            meant,
            UserDefined
                | PythonUserDefined
                | ProfileStep
                | Dataloader
                | Forward
                | Backward
                | Optimization
        );
        let may_be_turn =
            is_programs && !is_operator && pause.is_none() && phase != Some(Phase::Communication);
        let digits = meaning.name.rsplit(|letter: char| !letter.is_ascii_digit()).next();
        Sense {
            is_step: is_step && !kind.is_instant(),
            is_operator,
            may_be_turn,
            phase,
            family: if may_be_turn { Family::of(&meaning).id() } else { 0 },
            number: digits.and_then(|digits| digits.parse().ok()).unwrap_or(0),
            kind,
            is_optimizer_step: meant == Optimization,
        }
    }
}

/// Remembers what the names of one dictionary mean.
#[derive(Default)]
pub struct Reader {
    dictionary: u64,
    spans: Vec<Option<Sense>>,
    calls: Vec<Option<Option<Beat>>>,
}

impl Reader {
    #[inline]
    fn follow(&mut self, dictionary: &Dictionary) {
        if self.dictionary != dictionary.identity() {
            *self = Reader { dictionary: dictionary.identity(), ..Reader::default() };
        }
    }

    #[inline]
    pub fn sense(
        &mut self,
        dictionary: &Dictionary,
        span: &Span,
        pattern: Option<Pattern>,
    ) -> &Sense {
        self.follow(dictionary);
        let known = slot(&mut self.spans, span.name.index());
        known.take_if(|sense| sense.kind != span.kind);
        known.get_or_insert_with(|| Sense::of(&dictionary[span.name], span.kind, pattern))
    }

    /// With its time and its thread.
    #[inline(always)]
    pub fn beat(&mut self, dictionary: &Dictionary, call: &Call) -> Option<(u64, Beat, u64)> {
        let beat = match self.calls.get(call.api.index()) {
            Some(&Some(beat)) if self.dictionary == dictionary.identity() => beat,
            _ => self.learn(dictionary, call),
        }?;
        let time = if beat == Beat::WaitEnd { call.end } else { call.start };
        (time != UNFINISHED).then_some((time, beat, call.thread))
    }

    #[cold]
    fn learn(&mut self, dictionary: &Dictionary, call: &Call) -> Option<Beat> {
        self.follow(dictionary);
        let beat = match &dictionary[dictionary[call.api].name] {
            name if launches_graph(name) => Some(Beat::GraphLaunch),
            name if waits_for_device(name) => Some(Beat::WaitEnd),
            name if Enqueues::of(name) == Enqueues::Nothing => None,
            name => name.contains("Launch").then_some(Beat::KernelLaunch),
        };
        *slot(&mut self.calls, call.api.index()).insert(beat)
    }

    /// Adds the window's optimizer steps, and the ranges that are `wanted`.
    pub fn spans(
        &mut self,
        dictionary: &Dictionary,
        window: &Window,
        pattern: Option<Pattern>,
        wanted: impl Fn(&Sense) -> bool,
        signs: &mut Signs,
    ) {
        /// A wrapper and what it wraps are close, and the walk must stay short in any tree.
        const REACH: usize = 8;
        let (times, known) = (window.times(), signs.ranges.len());
        let mut depths = Vec::new();
        for row in window.span_rows() {
            let span = window.span(row);
            let sense = self.sense(dictionary, span, pattern);
            let is_wanted = wanted(sense);
            if depths.is_empty() && !is_wanted && !sense.is_optimizer_step {
                continue;
            }
            depths.resize(window.span_count(), 0);
            let depth = window.span_parent(row).map_or(0, |parent| depths[parent]);
            depths[row] = depth + u32::from(is_wanted);
            if !is_wanted && !sense.is_optimizer_step {
                continue;
            }
            let sense = *sense;
            let around = || {
                let rows =
                    std::iter::successors(window.span_parent(row), |&row| window.span_parent(row));
                rows.take(REACH).filter_map(|row| self.spans[window.span(row).name.index()])
            };
            if sense.is_optimizer_step
                && times.contains(&span.end)
                && !around().any(|it| it.is_optimizer_step)
            {
                signs.beats.push((span.end, Beat::OptimizerEnd, span.thread));
            }
            if is_wanted && (sense.is_step || !around().any(|it| it.family == sense.family)) {
                signs.ranges.push(Range {
                    thread: span.thread,
                    start: span.start,
                    end: span.end,
                    name: span.name,
                    sense,
                    depth,
                    is_new: times.contains(&span.start),
                    is_last: row < window.events().spans.len(),
                });
            }
        }
        signs.ranges[known..].sort_by_key(|range| (range.start, std::cmp::Reverse(range.end)));
        signs.beats.sort();
    }

    /// Adds the beats that are calls.
    pub fn calls(&mut self, dictionary: &Dictionary, window: &Window, signs: &mut Signs) {
        signs.beats.extend(window.begun_calls().filter_map(|call| self.beat(dictionary, call)));
        signs.beats.sort();
    }

    /// Of the spans of a window that has been read.
    pub fn is_operator(&self, name: NameId) -> bool {
        self.spans[name.index()].is_some_and(|sense| sense.is_operator)
    }
}
