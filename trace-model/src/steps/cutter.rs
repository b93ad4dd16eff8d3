//! Cuts a process into steps by a rule.

use super::signs::{Pattern, Range, Reader, Sense, Signs};
use super::{Beat, Rule, Step};
use crate::tree::Window;
use crate::{Dictionary, NameId, UNFINISHED};

/// Steps that have begun or ended, in order, each with the name of its span if it has one. A step
/// that was open comes again when it ends.
type News = Vec<(Step, Option<NameId>)>;

#[derive(Default)]
pub struct Cutter {
    rule: Rule,
    reader: Reader,
    last: Option<Step>,
    /// Of a cycle, all beats. Of a server, the launches since the last cut.
    beats: usize,
}

impl Cutter {
    pub fn new(rule: Rule) -> Cutter {
        Cutter { rule, ..Cutter::default() }
    }

    pub fn rule(&self) -> &Rule {
        &self.rule
    }

    /// [`Rule::Pattern`] takes a `pattern` that tells whether a name is a step's.
    pub fn window(
        &mut self,
        dictionary: &Dictionary,
        window: &Window,
        pattern: Option<Pattern>,
    ) -> News {
        let mut signs = Signs::default();
        let mut spans = |wanted: fn(&Sense) -> bool| {
            self.reader.spans(dictionary, window, pattern, wanted, &mut signs)
        };
        match self.rule {
            Rule::None | Rule::Recorded => {}
            Rule::Pattern | Rule::Marks => spans(|sense| sense.is_step),
            Rule::Ranges { .. } | Rule::RangeStarts { .. } => spans(|sense| sense.may_be_turn),
            Rule::Cycle { beat: Beat::OptimizerEnd, .. } => spans(|_| false),
            Rule::Cycle { .. } | Rule::Serving { .. } => {
                self.reader.calls(dictionary, window, &mut signs)
            }
        }
        self.cut(&signs)
    }

    pub(super) fn cut(&mut self, signs: &Signs) -> News {
        let mut news = News::new();
        let ids = &self.rule.family_ids();
        let of_families = |thread: u64| {
            signs
                .ranges
                .iter()
                .filter(move |it| it.thread == thread && ids.contains(&it.sense.family))
        };
        let mut spans: Vec<&Range> = Vec::new();
        match self.rule.clone() {
            Rule::None | Rule::Recorded => {}
            Rule::Pattern | Rule::Marks => {
                spans.extend(signs.ranges.iter().filter(|it| it.sense.is_step))
            }
            Rule::Ranges { thread, .. } => spans.extend(of_families(thread)),
            Rule::RangeStarts { thread, .. } => {
                let new = of_families(thread).filter(|range| range.is_new).collect::<Vec<_>>();
                new.into_iter().for_each(|range| self.turn(thread, range.start, &mut news));
            }
            Rule::Cycle { beat, thread, period, first, from_ns } => {
                if let (Some(time), None) = (from_ns, self.last) {
                    self.turn(thread, time, &mut news);
                }
                for &(time, ..) in signs.beats.iter().filter(|it| (it.1, it.2) == (beat, thread)) {
                    if self.beats % period == first {
                        self.turn(thread, time, &mut news);
                    }
                    self.beats += 1;
                }
            }
            Rule::Serving { thread, bulk } => {
                for &(time, beat, on) in &signs.beats {
                    if self.last.is_none() && beat != Beat::WaitEnd {
                        self.turn(thread, time, &mut news);
                    }
                    match beat {
                        Beat::GraphLaunch => self.beats += bulk,
                        Beat::KernelLaunch => self.beats += 1,
                        Beat::WaitEnd if on == thread && self.beats >= bulk => {
                            self.beats = 0;
                            self.turn(thread, time, &mut news);
                        }
                        Beat::WaitEnd | Beat::OptimizerEnd => {}
                    }
                }
            }
        }
        for range in spans {
            let step = Step {
                number: range.sense.number,
                thread: range.thread,
                start_ns: range.start,
                end_ns: range.end,
            };
            news.extend(self.note(step).map(|step| (step, Some(range.name))));
        }
        news
    }

    /// Takes a step that may be known already. One inside another is no step.
    fn note(&mut self, mut step: Step) -> Option<Step> {
        match self.last {
            Some(last) if (last.start_ns, last.thread) == (step.start_ns, step.thread) => {
                step.number = last.number;
                if last.end_ns != UNFINISHED || step.end_ns == UNFINISHED {
                    return None;
                }
            }
            Some(last) if step.start_ns <= last.start_ns || step.start_ns < last.end_ns => {
                return None;
            }
            Some(last) => step.number = step.number.max(last.number.saturating_add(1)),
            None => {}
        }
        self.last = Some(step);
        self.last
    }

    /// Ends the last step of a cycle, and begins the next.
    fn turn(&mut self, thread: u64, time: u64, news: &mut News) {
        let ended =
            self.last.filter(|last| last.start_ns < time).map(|last| Step { end_ns: time, ..last });
        let begun = Step { number: 0, thread, start_ns: time, end_ns: UNFINISHED };
        let steps = ended.into_iter().chain([begun]);
        news.extend(steps.filter_map(|step| Some((self.note(step)?, None))));
    }
}
