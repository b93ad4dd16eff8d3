//! Picks the rule for a process's steps, from a look at the start of its run.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use rustc_hash::FxHashMap;

use super::period::{Stretch, are_of_few_sorts, period};
use super::signs::{Reader, Signs};
use super::{Beat, Cutter, Family, Rule};
use crate::conventions::{Meaning, Phase};
use crate::tree::Window;
use crate::{Detail, Dictionary, SpanKind, UNFINISHED};

/// From so many signs on, any rule that fits is taken.
const ENOUGH_SIGNS: usize = 1 << 17;
const MOST_SIGNS: usize = 1 << 18;
const MOST_FAMILIES: usize = 4096;
/// Anything less often is no loop.
const FEWEST_TURNS: usize = 3;
const MOST_OPTIMIZERS: usize = 8;
const LONGEST_PERIOD: usize = 256;
/// How many beats a period is judged on.
const COMPARED_BEATS: usize = 2048;
const MOST_KINDS: usize = 8;
/// A turn can begin with what only follows a step, such as clearing gradients.
const LEADING_RANGES: usize = 4;

#[derive(Default)]
pub struct Survey {
    reader: Reader,
    signs: Signs,
    is_marked: bool,
    families: FxHashMap<u64, Family>,
    /// When each launch began, or each operator where there is no launch.
    doings: Vec<u64>,
    has_launches: bool,
    /// When each kernel was launched, and a hash of its name.
    kernels: Vec<(u64, u64)>,
}

/// The outermost ranges of one family on one thread.
#[derive(Clone, Copy)]
struct Repeats {
    count: usize,
    total_ns: u64,
    doings: usize,
    first_start: u64,
    depth: u32,
    phase: Option<Phase>,
}

impl Survey {
    /// Returns whether it has seen enough.
    pub fn window(&mut self, dictionary: &Dictionary, window: &Window) -> bool {
        let (before, known) = (self.size(), self.signs.ranges.len());
        self.reader.spans(
            dictionary,
            window,
            None,
            |it| it.is_step || it.may_be_turn,
            &mut self.signs,
        );
        self.is_marked |= self.signs.ranges[known..].iter().any(|range| range.sense.is_step);
        if self.is_marked {
            return true;
        }
        for range in &self.signs.ranges[known..] {
            if self.families.len() < MOST_FAMILIES {
                let named =
                    || Family::of(&Meaning::of(&dictionary[range.name], SpanKind::UserDefined));
                self.families.entry(range.sense.family).or_insert_with(named);
            }
        }
        self.reader.calls(dictionary, window, &mut self.signs);
        self.note_doings(dictionary, window);

        let optimizer_steps = self.busiest(Beat::OptimizerEnd).map_or(0, |(_, times)| times.len());
        // Trying the rules takes a sort, so that is done only once before the end.
        let is_due = (before..self.size()).contains(&ENOUGH_SIGNS);
        self.size() >= MOST_SIGNS
            || optimizer_steps > FEWEST_TURNS * MOST_OPTIMIZERS
            || is_due && self.rule() != Rule::None
    }

    fn size(&self) -> usize {
        self.signs.beats.len().max(self.doings.len()) + self.signs.ranges.len()
    }

    fn note_doings(&mut self, dictionary: &Dictionary, window: &Window) {
        self.has_launches =
            self.has_launches || self.signs.beats.iter().any(|it| it.1 >= Beat::GraphLaunch);
        let events = window.events();
        if !self.has_launches {
            let operators = events.spans.iter().filter(|span| self.reader.is_operator(span.name));
            self.doings.extend(operators.map(|span| span.start));
        }
        let mut hashes = FxHashMap::default();
        for (row, event) in
            events.device.iter().enumerate().take(MOST_SIGNS.saturating_sub(self.kernels.len()))
        {
            let work = &dictionary[event.work];
            if let (Detail::Kernel(_), Some(call)) = (work.detail, window.launch(row)) {
                let hash =
                    || BuildHasherDefault::<DefaultHasher>::new().hash_one(&dictionary[work.name]);
                self.kernels.push((call.start, *hashes.entry(work.name).or_insert_with(hash)));
            }
        }
    }

    /// They stand in for launches where there are none.
    pub(super) fn needs_operators(&self) -> bool {
        !self.has_launches
    }

    pub(super) fn signs(&self) -> &Signs {
        &self.signs
    }

    pub fn rule(&mut self) -> Rule {
        if self.is_marked {
            return Rule::Marks;
        }
        if self.has_launches {
            let launches = self.signs.beats.iter().filter(|it| it.1 >= Beat::GraphLaunch);
            self.doings = launches.map(|it| it.0).collect();
        }
        self.doings.sort();
        self.kernels.sort();
        (self.cycle(Beat::OptimizerEnd))
            .or_else(|| self.repeating_range())
            .or_else(|| self.graphs())
            .or_else(|| self.cycle(Beat::WaitEnd))
            .unwrap_or_default()
    }

    fn doings_in(&self, start: u64, end: u64) -> usize {
        let before = |time: u64| self.doings.partition_point(|&doing| doing < time);
        before(end).saturating_sub(before(start))
    }

    /// The thread that has most of these beats, and their times.
    fn busiest(&self, beat: Beat) -> Option<(u64, Vec<u64>)> {
        let mut threads = BTreeMap::<u64, Vec<u64>>::new();
        for &(time, _, thread) in self.signs.beats.iter().filter(|it| it.1 == beat) {
            threads.entry(thread).or_default().push(time);
        }
        threads.into_iter().max_by_key(|(_, times)| times.len())
    }

    /// Those between the last beats, as a job begins by warming up.
    fn stretches(&self, times: &[u64]) -> Vec<Stretch> {
        let before = |time: u64| self.kernels.partition_point(|kernel| kernel.0 < time);
        let stretch = |pair: &[u64]| Stretch {
            launches: self.doings_in(pair[0], pair[1]),
            names: self.kernels[before(pair[0])..before(pair[1])]
                .iter()
                .fold(0, |sum: u64, it| sum.wrapping_add(it.1)),
        };
        times[times.len().saturating_sub(COMPARED_BEATS)..].windows(2).map(stretch).collect()
    }

    fn cycle(&self, beat: Beat) -> Option<Rule> {
        let (thread, times) = self.busiest(beat)?;
        let stretches = self.stretches(&times);
        let period = if beat == Beat::OptimizerEnd {
            period(&stretches, MOST_OPTIMIZERS.min(stretches.len() / 2))
                .or((times.len() > 1).then_some(1))?
        } else if 2 * self.doings_in(times[0], *times.last()?) >= self.doings.len().max(1) {
            let period = period(&stretches, LONGEST_PERIOD.min(stretches.len() / FEWEST_TURNS));
            period.or_else(|| are_of_few_sorts(&stretches).then_some(1))?
        } else {
            return None;
        };
        // A turn begins with its longest stretch.
        let last_turn = stretches.len() - period..stretches.len();
        let longest = last_turn.rev().max_by_key(|&index| stretches[index].launches)?;
        let skipped = times.len() - 1 - stretches.len();
        let first = (skipped + longest) % period;
        let from_ns = times
            .get(first + period)
            .and_then(|&second_cut| self.first_turn(beat, times[first], second_cut));
        Some(Rule::Cycle { beat, thread, period, first, from_ns })
    }

    /// When the turn that ends at the first `cut` began, if all of it was recorded. No beat marks
    /// that, so it is where the host does what the second turn begins with.
    fn first_turn(&self, beat: Beat, cut: u64, second_cut: u64) -> Option<u64> {
        // Where each of the second turn's first few names came a turn earlier.
        let echoes = |signs: &[(u64, u64)], most: usize| {
            let (earlier, later) = signs.split_at(signs.partition_point(|it| it.0 < cut));
            let turn = &later[..later.partition_point(|it| it.0 < second_cut)];
            let echo = |&(_, name): &(u64, u64)| {
                let count = turn.iter().filter(|it| it.1 == name).count();
                Some(earlier.iter().rev().filter(|it| it.1 == name).nth(count - 1)?.0)
            };
            turn.iter().take(most).filter_map(echo).min()
        };
        let (before, usual) = (self.doings_in(0, cut), self.doings_in(cut, second_cut));
        if beat == Beat::GraphLaunch || usual == 0 || before < usual - usual / 10 {
            return None;
        }
        let ranges = self.signs.ranges.iter().filter(|it| it.is_new);
        let ranges = Vec::from_iter(ranges.map(|it| (it.start, it.sense.family)));
        let counted_back = self.doings[before.saturating_sub(usual)];
        let start = [echoes(&ranges, LEADING_RANGES), echoes(&self.kernels, 1)]
            .into_iter()
            .flatten()
            .fold(counted_back, u64::min);
        // Programs wait while they set up too, but they step no optimizer.
        let turns = self.stretches(&[start, cut, second_cut]);
        (beat == Beat::OptimizerEnd || turns[0].names == turns[1].names).then_some(start)
    }

    /// A server waits for each step's tokens, and runs some of its steps without graphs.
    fn graphs(&self) -> Option<Rule> {
        let (_, graphs) = self.busiest(Beat::GraphLaunch)?;
        let cycle = self.cycle(Beat::GraphLaunch);
        let Some((thread, waits)) = self.busiest(Beat::WaitEnd) else { return cycle };
        let middle = |mut counts: Vec<usize>| {
            counts.sort_unstable();
            counts.get(counts.len() / 2).copied().filter(|_| counts.len() >= FEWEST_TURNS)
        };
        let graphs_by = |time: u64| graphs.partition_point(|&launch| launch < time);
        let mut cuts = waits;
        cuts.dedup_by_key(|time| graphs_by(*time));
        let per_turn =
            middle(cuts.windows(2).map(|pair| graphs_by(pair[1]) - graphs_by(pair[0])).collect());
        let usual = middle(cuts.windows(2).map(|pair| self.doings_in(pair[0], pair[1])).collect());
        let Some((per_turn, usual)) = per_turn.zip(usual) else { return cycle };
        let serving = Rule::Serving { thread, bulk: 2 * (usual - per_turn.min(usual)) + 2 };
        let has_eager_steps = || {
            let news = Cutter::new(serving.clone()).cut(&self.signs);
            let mut steps =
                news.iter().map(|it| it.0).filter(|step| step.end_ns != UNFINISHED).skip(1);
            steps.any(|step| graphs_by(step.start_ns) == graphs_by(step.end_ns))
        };
        match cycle {
            Some(Rule::Cycle { period, .. })
                if per_turn > period || per_turn == period && !has_eager_steps() =>
            {
                cycle
            }
            _ => Some(serving),
        }
    }

    fn repeating_range(&self) -> Option<Rule> {
        let mut all = BTreeMap::<(u64, u64), Repeats>::new();
        let ranges = self.signs.ranges.iter().filter(|it| it.is_last && it.end != UNFINISHED);
        for range in ranges.filter(|it| self.families.contains_key(&it.sense.family)) {
            let (first_start, depth, phase) = (range.start, range.depth, range.sense.phase);
            let new = Repeats { count: 0, total_ns: 0, doings: 0, first_start, depth, phase };
            let known = all.entry((range.thread, range.sense.family)).or_insert(new);
            if depth < known.depth {
                *known = new;
            }
            if depth == known.depth {
                known.count += 1;
                known.total_ns =
                    known.total_ns.saturating_add(range.end.saturating_sub(range.start));
                known.doings += self.doings_in(range.start, range.end);
                known.first_start = known.first_start.min(first_start);
            }
        }
        all.retain(|_, it| it.count >= FEWEST_TURNS);
        let (&(thread, _), longest) =
            all.iter().max_by_key(|(_, it)| (it.total_ns, Reverse(it.depth)))?;
        let matters = |it: &Repeats| {
            it.total_ns >= longest.total_ns / 20 || it.doings > self.doings.len() / 20
        };
        let mut outermost: Vec<(&Family, &Repeats)> = (all.iter())
            .filter(|((on, _), it)| *on == thread && it.depth == longest.depth && matters(it))
            .map(|((_, family), it)| (&self.families[family], it))
            .collect();
        outermost.sort_by_key(|(_, it)| it.first_start);

        let total_ns = outermost.iter().fold(0, |sum: u64, it| sum.saturating_add(it.1.total_ns));
        let extent = self.doings.last().zip(self.doings.first()).map_or(0, |(a, b)| a - b);
        let doings: usize = outermost.iter().map(|it| it.1.doings).sum();
        let loads_data = outermost.iter().any(|it| it.1.phase == Some(Phase::DataLoading));
        if total_ns < extent / 4 && 2 * doings <= self.doings.len() && !loads_data {
            return None;
        }
        // Ranges that come equally often are parts of one turn. Otherwise each is a kind of step.
        let as_often =
            |count: usize| outermost.iter().filter(move |it| it.1.count.abs_diff(count) <= 1);
        if outermost.iter().any(|it| it.1.phase.is_some()) || as_often(longest.count).count() > 1 {
            let rarest = outermost.iter().map(|it| it.1.count).min()?;
            return Some(Rule::RangeStarts { thread, family: as_often(rarest).next()?.0.clone() });
        }
        let families = outermost.iter().take(MOST_KINDS).map(|it| it.0.clone()).collect();
        Some(Rule::Ranges { thread, families })
    }
}
