//! Follows the steps of a process while it runs. Once it has a rule, it builds trees of only the
//! few events that the rule needs.

use std::hash::BuildHasher;
use std::mem;

use rustc_hash::FxBuildHasher;

use super::pace::{Kinds, Pace, SlowStep, Traits};
use super::signs::{Reader, Signs};
use super::{Beat, Cutter, Family, Rule, Step, Survey};
use crate::conventions::{Meaning, without_numbers};
use crate::tree::{Bounds, Builder, Window};
use crate::{
    Detail, DeviceEvent, Dictionary, Events, NameId, Renumbering, SpanKind, UNFINISHED, slot,
};

/// A rule is taken once it has cut so many steps and, if start-up could fit it too, held so long.
const PROVING_STEPS: usize = 6;
const PROVING_NS: u64 = 3_000_000_000;
/// Trying the rules takes a sort, so the pauses grow to this share of the search so far.
const SEARCH_PER_PAUSE: u64 = 8;
/// How long a rule that needs only the host waits for the records of a busy GPU.
const GPU_PATIENCE_NS: u64 = 2_000_000_000;
/// Past so many events it no longer waits for records that are late.
const MOST_WAITING: usize = 1 << 17;
const MOST_WAITING_IN_A_HURRY: usize = 1 << 15;
/// A survey ends here, as ranges take much more memory than its other signs.
const MOST_RANGES: usize = 1 << 15;
const MOST_DOINGS: usize = 1 << 19;
/// So many steps in so short a time are too short to be steps, and would cost more than all else.
const FLOOD_STEPS: usize = 2048;
const FLOOD_NS: u64 = 50_000_000;

/// A step that has begun, or ended.
#[derive(Clone, Copy, Debug)]
pub struct Turn {
    pub step: Step,
    /// For a finished one whose kind has a running median.
    pub timed: Option<SlowStep>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Doing {
    /// The first after a wait.
    Launch,
    Graph,
    /// With a hash of its name.
    Kernel(u64),
}

/// Goes on for as long as a better rule may turn up.
#[derive(Default)]
struct Search {
    survey: Survey,
    began_ns: Option<u64>,
    due_ns: u64,
    /// The best so far, and since when.
    candidate: (Rule, u64),
}

pub struct Tracker {
    tells_kernels_apart: bool,
    is_hurried: bool,
    /// Whether the surest rule has been given up, so that no other need be looked for.
    is_over: bool,
    builder: Builder,
    /// The calls that wait for a sealing. They are many, and need no tree.
    beats: Vec<(u64, Beat, u64)>,
    last_beat: Beat,
    /// The latest start of a call, and of a span.
    latest_ns: [u64; 2],
    sealed_ns: u64,
    search: Option<Search>,
    cutter: Cutter,
    reader: Reader,
    /// By name, for the dictionary at hand.
    kernel_hashes: Vec<Option<u64>>,
    /// By the time of the launch.
    doings: Vec<(u64, Doing)>,
    kinds: Kinds,
    epoch: u32,
    last: Option<Step>,
    /// A step that ends after the last sealing, with its family.
    straddling: Option<(Step, Option<String>)>,
    news: Vec<Turn>,
}

impl Tracker {
    /// Unless it `tells_kernels_apart`, kinds of step differ only by their ranges and graphs.
    pub fn new(tells_kernels_apart: bool) -> Tracker {
        Tracker {
            tells_kernels_apart,
            is_hurried: false,
            is_over: false,
            builder: new_builder(),
            beats: Vec::new(),
            last_beat: Beat::WaitEnd,
            latest_ns: [0; 2],
            sealed_ns: 0,
            search: Some(Search::default()),
            cutter: Cutter::default(),
            reader: Reader::default(),
            kernel_hashes: Vec::new(),
            doings: Vec::new(),
            kinds: Kinds::default(),
            epoch: 0,
            last: None,
            straddling: None,
            news: Vec::new(),
        }
    }

    pub fn rule(&self) -> &Rule {
        self.cutter.rule()
    }

    /// It rises when a better rule replaces one, and steps are counted afresh.
    pub fn epoch(&self) -> u32 {
        self.epoch
    }

    /// Each step that began or ended before this time has been told of.
    pub fn known_until_ns(&self) -> u64 {
        if self.search.is_some() && *self.rule() == Rule::None { 0 } else { self.sealed_ns }
    }

    /// In a hurry it picks a rule from few events, and seals what it has without waiting.
    pub fn hurry(&mut self, hurry: bool) {
        self.is_hurried = hurry;
    }

    pub fn push(&mut self, batch: &Events, dictionary: &Dictionary) {
        if self.is_over {
            return;
        }
        let wanted = self.select(batch, dictionary);
        let [call, span] = &mut self.latest_ns;
        *call = self.beats.last().map_or(0, |it| it.0).max(*call);
        *span = wanted.spans.iter().map(|it| it.start).fold(*span, u64::max);
        self.builder.push(wanted);
        let most = if self.is_hurried { MOST_WAITING_IN_A_HURRY } else { MOST_WAITING };
        // Spans come sooner than calls, so their time is the last resort.
        for time in self.latest_ns {
            if self.builder.pending().max(self.beats.len()) > most {
                self.seal(time, self.is_hurried, dictionary);
            }
        }
    }

    /// Takes the times up to which it has had all of the host's events, and all of the GPU's.
    pub fn advance(&mut self, host_ns: u64, gpu_ns: u64, dictionary: &Dictionary) {
        let patient_ns = host_ns.saturating_sub(GPU_PATIENCE_NS);
        let floor = if self.rule().needs_only_spans() { patient_ns } else { 0 };
        let time = host_ns.min(gpu_ns).max(floor);
        if time > self.sealed_ns {
            self.seal(time, time == u64::MAX, dictionary);
        }
    }

    pub fn take_news(&mut self) -> Vec<Turn> {
        mem::take(&mut self.news)
    }

    /// `None` until a step has begun.
    pub fn pace(&mut self) -> Option<Pace> {
        let (rule, step) = (self.rule().key().into(), self.last?.number);
        Some(Pace { rule, step, kinds: self.kinds.totals(), saved: Vec::new() })
    }

    pub fn renumber(&mut self, by: &mut Renumbering, from: &Dictionary, to: &mut Dictionary) {
        // Its signs have the old dictionary's names.
        self.choose_rule(true, from);
        self.builder.renumber(by, from, to);
        self.kernel_hashes.clear();
    }

    fn select(&mut self, batch: &Events, dictionary: &Dictionary) -> Events {
        let Tracker { reader, cutter, search, beats, .. } = self;
        let (rule, families) = (cutter.rule(), cutter.rule().family_ids());
        let mut wanted = Events::default();
        for span in &batch.spans {
            let sense = reader.sense(dictionary, span, None);
            let is_sure_sign = sense.is_step || sense.is_optimizer_step;
            if is_sure_sign && rule.may_be_of_start_up() {
                search.get_or_insert_default();
            }
            if search.as_ref().is_some_and(|it| !sense.is_operator || it.survey.needs_operators())
                || is_sure_sign
                || sense.may_be_turn && families.contains(&sense.family)
            {
                wanted.spans.push(*span);
            }
        }
        if search.is_none() && *rule == Rule::None {
            return wanted;
        }
        let wants_kernels = search.is_some() || self.tells_kernels_apart;
        let wants_launches = wants_kernels || matches!(rule, Rule::Serving { .. });
        let wants_waits = search.is_some() || !rule.needs_only_spans();
        for call in &batch.calls {
            let Some(beat @ (_, sort, _)) = reader.beat(dictionary, call) else { continue };
            let is_wanted = match sort {
                Beat::KernelLaunch => wants_launches,
                Beat::WaitEnd => wants_waits,
                _ => true,
            };
            if is_wanted {
                beats.push(beat);
            }
        }
        if wants_kernels {
            wanted
                .calls
                .extend(batch.calls.iter().filter(|call| reader.beat(dictionary, call).is_some()));
            // With no time of its own, a kernel comes out of the builder as soon as its launch does.
            let is_kernel =
                |it: &&DeviceEvent| matches!(dictionary[it.work].detail, Detail::Kernel(_));
            let kernels = batch.device.iter().filter(is_kernel);
            wanted.device.extend(kernels.map(|&kernel| DeviceEvent { start: 0, end: 0, ..kernel }));
        }
        wanted
    }

    fn seal(&mut self, time: u64, must_choose: bool, dictionary: &Dictionary) {
        let times = self.sealed_ns..self.sealed_ns.max(time);
        self.sealed_ns = times.end;
        self.beats.sort_by_key(|it| it.0);
        let [late, due] =
            [times.start, times.end].map(|time| self.beats.partition_point(|it| it.0 < time));
        let signs = Signs { beats: self.beats[late..due].to_vec(), ranges: Vec::new() };
        self.beats.drain(..due);
        let window = match time {
            u64::MAX => mem::replace(&mut self.builder, new_builder()).finish(dictionary),
            _ => self.builder.seal(self.sealed_ns, dictionary),
        };
        self.note_doings(&signs, &window, dictionary);
        if let Some((step, family)) = self.straddling.take() {
            self.note(step, family);
        }
        let news = match self.rule().needs_only_spans() {
            true => self.cutter.window(dictionary, &window, None),
            false => self.cutter.cut(&signs),
        };
        self.follow(news, dictionary);
        let has_seen_enough = self.search.as_mut().is_some_and(|Search { survey, .. }| {
            survey.window(dictionary, &window) || survey.signs().ranges.len() > MOST_RANGES
        });
        self.choose_rule(must_choose || has_seen_enough, dictionary);

        let open_from =
            self.last.filter(|step| step.end_ns == UNFINISHED).map(|step| step.start_ns);
        let past = self.doings.partition_point(|it| it.0 < open_from.unwrap_or(self.sealed_ns));
        let excess = self.doings.len().saturating_sub(MOST_DOINGS);
        self.doings.drain(..if self.search.is_some() { excess } else { past.max(excess) });
    }

    fn note_doings(&mut self, signs: &Signs, window: &Window, dictionary: &Dictionary) {
        for &(time, beat, _) in &signs.beats {
            match (mem::replace(&mut self.last_beat, beat), beat) {
                (_, Beat::GraphLaunch) => self.doings.push((time, Doing::Graph)),
                (Beat::WaitEnd, Beat::KernelLaunch) => self.doings.push((time, Doing::Launch)),
                _ => {}
            }
        }
        let kernels =
            window.events().device.iter().enumerate().filter(|_| self.tells_kernels_apart);
        for (kernel, call) in kernels.filter_map(|(row, it)| Some((it, window.launch(row)?))) {
            let name = dictionary[kernel.work].name;
            let hash = slot(&mut self.kernel_hashes, name.index())
                .get_or_insert_with(|| FxBuildHasher.hash_one(without_numbers(&dictionary[name])));
            self.doings.push((call.start, Doing::Kernel(*hash)));
        }
        self.doings.sort_by_key(|it| it.0);
    }

    fn choose_rule(&mut self, is_last_chance: bool, dictionary: &Dictionary) {
        let now = self.sealed_ns;
        let Some(search) = self.search.as_mut().filter(|it| is_last_chance || now >= it.due_ns)
        else {
            return;
        };
        search.due_ns =
            now.saturating_add((now - *search.began_ns.get_or_insert(now)) / SEARCH_PER_PAUSE);
        let rule = search.survey.rule();
        if rule != search.candidate.0 {
            search.candidate = (rule.clone(), now);
        }
        let is_sure = !rule.may_be_of_start_up();
        let has_held = is_sure || now - search.candidate.1 >= PROVING_NS;
        if rule != *self.cutter.rule() && rule != Rule::None && (has_held || is_last_chance) {
            let mut cutter = Cutter::new(rule);
            let news = cutter.cut(search.survey.signs());
            let finished = news.iter().filter(|(step, _)| step.end_ns != UNFINISHED);
            if is_last_chance || finished.count() >= PROVING_STEPS {
                self.count_afresh(cutter);
                self.follow(news, dictionary);
            }
        }
        if is_last_chance || !self.rule().may_be_of_start_up() {
            self.search = None;
        }
    }

    fn count_afresh(&mut self, cutter: Cutter) {
        (self.kinds, self.last, self.news, self.straddling) = Default::default();
        (self.cutter, self.epoch) = (cutter, self.epoch + 1);
    }

    fn follow(&mut self, news: Vec<(Step, Option<NameId>)>, dictionary: &Dictionary) {
        let finished =
            Vec::from_iter(news.iter().map(|it| it.0.end_ns).filter(|&it| it != UNFINISHED));
        if finished
            .windows(FLOOD_STEPS)
            .any(|ends| ends[FLOOD_STEPS - 1].saturating_sub(ends[0]) < FLOOD_NS)
        {
            (self.is_over, self.search) = (!self.rule().may_be_of_start_up(), None);
            return self.count_afresh(Cutter::default());
        }
        for (step, name) in news {
            let range = name.filter(|_| *self.rule() != Rule::Marks).map(|name| &dictionary[name]);
            self.note(
                step,
                range.map(|name| Family::of(&Meaning::of(name, SpanKind::UserDefined)).0),
            );
        }
    }

    fn note(&mut self, mut step: Step, family: Option<String>) {
        let mut timed = None;
        if step.end_ns < self.sealed_ns {
            timed = self.time(step, family);
        } else if step.end_ns != UNFINISHED {
            self.straddling = Some((step, family));
            step.end_ns = UNFINISHED;
        }
        self.last = Some(step);
        self.news.push(Turn { step, timed });
    }

    fn time(&mut self, step: Step, family: Option<String>) -> Option<SlowStep> {
        let mut traits = Traits { family, ..Traits::default() };
        let before = |time| self.doings.partition_point(|it| it.0 < time);
        let doings = &self.doings[before(step.start_ns)..before(step.end_ns.max(step.start_ns))];
        for &(_, doing) in doings {
            match doing {
                Doing::Graph => traits.has_graph = true,
                Doing::Kernel(hash) => *traits.kernels.entry(hash).or_default() += 1,
                Doing::Launch => {}
            }
        }
        // A server's step runs from one wait to the next, and so begins with any time that it was idle.
        let is_server = match self.rule() {
            Rule::Cycle { beat: Beat::WaitEnd, .. } => self.kinds.are_several(),
            rule => matches!(rule, Rule::Serving { .. }),
        };
        let began = doings.first().filter(|_| is_server).map_or(step.start_ns, |it| it.0);
        let [span_ns, time_ns] =
            [step.start_ns, began].map(|from| step.end_ns.saturating_sub(from));
        let usual_ns = self.kinds.add(traits, step.number, span_ns, time_ns)?;
        Some(SlowStep { number: step.number, time_ns, usual_ns })
    }
}

fn new_builder() -> Builder {
    Builder::without_lanes().bounded_by(Bounds { queued_ns: 0, gap_ns: 0, waiting_events: 0 })
}
