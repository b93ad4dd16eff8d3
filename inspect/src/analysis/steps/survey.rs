//! Picks the rule for a process's steps, from a look at the start of its run.

use std::collections::BTreeMap;

use trace_model::UNFINISHED;

use super::rule::{Beat, Rule, beats};
use crate::analysis::labels::Label;
use crate::analysis::scene::Scene;

/// From so many events on, any rule that fits is taken.
const ENOUGH_EVENTS: usize = 1 << 19;
const MOST_EVENTS: usize = 1 << 22;
/// Anything less often is no loop.
const FEWEST_TURNS: usize = 3;
const MOST_OPTIMIZERS: usize = 8;
const LONGEST_PERIOD: usize = 256;
/// How many beats a period is judged on.
const COMPARED_BEATS: usize = 2048;
/// The share of beats that may differ from those a period earlier.
const WORST_MISFIT: f64 = 0.3;
const MOST_KINDS: usize = 8;

/// The ranges of one family on one thread.
#[derive(Clone, Copy)]
struct Family {
    count: usize,
    total_ns: u64,
    first_start: u64,
    /// How many ranges lie around the outermost of them.
    depth: u32,
    is_phase: bool,
}

#[derive(Default)]
pub struct Survey {
    events: usize,
    is_marked: bool,
    beats: BTreeMap<(Beat, u64), Vec<u64>>,
    families: BTreeMap<(u64, Label), Family>,
    /// When each launch began, on any thread.
    launches: Vec<u64>,
    /// The same for operators, which stand in where there is no launch.
    operators: Vec<u64>,
}

impl Survey {
    /// Returns whether it has seen enough.
    pub fn window(&mut self, scene: &Scene) -> bool {
        self.is_marked |= scene.roles.iter().any(|role| role.is_step);
        if self.is_marked {
            return true;
        }
        for beat in [Beat::OptimizerEnd, Beat::GraphLaunch, Beat::WaitEnd] {
            for (thread, time) in beats(scene, beat) {
                self.beats.entry((beat, thread)).or_default().push(time);
            }
        }
        let launches = scene.window.begun_calls().filter(|call| scene.function(call).launches);
        self.launches.extend(launches.map(|call| call.start));
        self.ranges(scene);

        let before = self.events;
        self.events += scene.events.len();
        let optimizer_steps = self.busiest(Beat::OptimizerEnd).map_or(0, |(_, times)| times.len());
        // Trying the rules takes a sort, so that is done only now and then.
        let is_due = self.events / ENOUGH_EVENTS > before / ENOUGH_EVENTS;
        self.events >= MOST_EVENTS
            || optimizer_steps > FEWEST_TURNS * MOST_OPTIMIZERS
            || is_due && self.rule() != Rule::None
    }

    fn ranges(&mut self, scene: &Scene) {
        let window = scene.window;
        // For each span, how many ranges lie around what is in it.
        let mut depths = vec![0; window.span_count()];
        for row in window.span_rows() {
            let (span, role) = (window.span(row), scene.roles[row]);
            let depth = window.span_parent(row).map_or(0, |parent| depths[parent]);
            let is_range = role.is_range && !role.is_operator;
            depths[row] = depth + u32::from(is_range);
            if row >= scene.events.spans.len() || span.end == UNFINISHED {
                continue;
            }
            if role.is_operator && self.launches.is_empty() {
                self.operators.push(span.start);
            }
            if is_range {
                let (first_start, is_phase) = (span.start, role.phase.is_some());
                let new = Family { count: 0, total_ns: 0, first_start, depth, is_phase };
                let family = self.families.entry((span.thread, role.family)).or_insert(new);
                if depth < family.depth {
                    *family = new;
                }
                if depth == family.depth {
                    family.count += 1;
                    family.total_ns =
                        family.total_ns.saturating_add(span.end.saturating_sub(span.start));
                    family.first_start = family.first_start.min(first_start);
                }
            }
        }
    }

    pub fn rule(&mut self) -> Rule {
        if self.is_marked {
            return Rule::Marks;
        }
        self.launches.sort();
        self.operators.sort();
        (self.cycle(Beat::OptimizerEnd))
            .or_else(|| self.repeating_range())
            .or_else(|| self.cycle(Beat::GraphLaunch))
            .or_else(|| self.cycle(Beat::WaitEnd))
            .unwrap_or_default()
    }

    /// The starts of what the host did.
    fn doings(&self) -> &[u64] {
        if self.launches.is_empty() { &self.operators } else { &self.launches }
    }

    /// The thread that has most of these beats, and their times.
    fn busiest(&self, beat: Beat) -> Option<(u64, &[u64])> {
        let threads = self.beats.range((beat, 0)..=(beat, u64::MAX));
        threads.map(|(&(_, thread), times)| (thread, &times[..])).max_by_key(|it| it.1.len())
    }

    fn cycle(&self, beat: Beat) -> Option<Rule> {
        let (thread, times) = self.busiest(beat)?;
        let done_by = |time: u64| self.doings().partition_point(|&start| start < time);
        // The last are compared, as a job begins by warming up.
        let skipped = times.len().saturating_sub(COMPARED_BEATS);
        let weights: Vec<_> = times[skipped..]
            .windows(2)
            .map(|pair| done_by(pair[1]).saturating_sub(done_by(pair[0])))
            .collect();
        let period = if beat == Beat::OptimizerEnd {
            period(&weights, MOST_OPTIMIZERS).or((times.len() > 1).then_some(1))?
        } else {
            let held = done_by(*times.last()?).saturating_sub(done_by(times[0]));
            period(&weights, LONGEST_PERIOD).filter(|_| 2 * held >= self.doings().len().max(1))?
        };
        // A turn begins with its longest stretch.
        let last_turn = weights.len() - period..weights.len();
        let longest = last_turn.rev().max_by_key(|&index| weights[index])?;
        Some(Rule::Cycle { beat, thread, period, first: (skipped + longest) % period })
    }

    fn repeating_range(&self) -> Option<Rule> {
        let repeating = || self.families.iter().filter(|(_, family)| family.count >= FEWEST_TURNS);
        let (&(thread, _), longest) = repeating().max_by_key(|(_, family)| family.total_ns)?;
        let mut outermost: Vec<(Label, Family)> = repeating()
            .filter(|((on, _), it)| *on == thread && it.depth == longest.depth)
            .filter(|(_, family)| family.total_ns >= longest.total_ns / 20)
            .map(|(&(_, label), &family)| (label, family))
            .collect();
        let total_ns = outermost.iter().fold(0, |sum: u64, it| sum.saturating_add(it.1.total_ns));
        let extent = self.doings().last().zip(self.doings().first()).map_or(0, |(a, b)| a - b);
        if total_ns < extent / 4 {
            return None;
        }
        outermost.sort_by_key(|(_, family)| family.first_start);
        // Ranges that come equally often are parts of one turn. Otherwise each is a kind of step.
        let as_often =
            |count: usize| outermost.iter().filter(move |it| it.1.count.abs_diff(count) <= 1);
        if outermost.iter().any(|(_, family)| family.is_phase)
            || as_often(longest.count).count() > 1
        {
            let rarest = outermost.iter().map(|(_, family)| family.count).min()?;
            let beat = Beat::RangeStart(as_often(rarest).next()?.0);
            return Some(Rule::Cycle { beat, thread, period: 1, first: 0 });
        }
        let families = outermost.iter().take(MOST_KINDS).map(|&(label, _)| label).collect();
        Some(Rule::Ranges { thread, families })
    }
}

/// The shortest period after which the weights repeat about as well as after any.
fn period(weights: &[usize], longest: usize) -> Option<usize> {
    let misfit = |period: usize| {
        let pairs = weights.iter().zip(&weights[period..]);
        let unlike = pairs.filter(|&(&a, &b)| a.abs_diff(b) > a.max(b) / 10).count();
        unlike as f64 / (weights.len() - period) as f64
    };
    let misfits: Vec<_> = (1..=longest.min(weights.len() / FEWEST_TURNS)).map(misfit).collect();
    let best = misfits.iter().copied().reduce(f64::min).filter(|&best| best <= WORST_MISFIT)?;
    // Something that the loop does only now and then, such as logging, should not make its period.
    Some(1 + misfits.iter().position(|&misfit| misfit <= 1.5 * best + 0.05)?)
}

#[cfg(test)]
mod tests {
    use super::period;

    #[test]
    fn a_period_is_the_shortest_that_fits() {
        assert_eq!(period(&[9; 12], 8), Some(1));
        assert_eq!(period(&[90, 2, 0].repeat(6), 8), Some(3));
        let logging: Vec<_> = (0..400).map(|n| if n % 100 == 0 { 0 } else { 50 }).collect();
        assert_eq!(period(&logging, 256), Some(1));
        assert_eq!(period(&[1, 40, 7, 300, 2, 90, 15, 800, 4], 8), None);
    }
}
