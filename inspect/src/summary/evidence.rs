//! What findings on one device are made from.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::StepTimes;
use crate::analysis::idle::Gap;
use crate::analysis::labels::Label;
use crate::analysis::meaning::Activity;
use crate::analysis::occupation::Occupation;
use crate::analysis::tally::Merge;
use crate::analysis::timeline::Launched;
use crate::analysis::{DeviceTimes, IdleCause};

/// What comes before the second step is start-up if it takes longer than so many steps, and so many
/// steps follow.
const STARTUP_STEPS: u64 = 3;

/// The span and the call that the host was in.
pub type Site = (Option<Label>, Option<Label>);

#[derive(Default)]
pub struct Evidence {
    pub times: DeviceTimes,
    /// What the other figures leave out.
    pub startup_ns: u64,
    pub causes: BTreeMap<IdleCause, Blame>,
    pub loading_ns: u64,
    /// The part of the idle time for compilation that came after the first step.
    pub recompiling_ns: u64,
    pub compute_kernels: u64,
    pub graph_kernels: u64,
    pub pageable_copies: u64,
}

/// The idle time that has one cause.
#[derive(Default)]
pub struct Blame {
    pub idle_ns: u64,
    pub gaps: u64,
    pub sites: FxHashMap<Site, u64>,
    /// The longest first.
    pub longest: [Stall; 2],
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stall {
    pub length: u64,
    pub start: u64,
    pub site: Site,
}

impl Blame {
    /// Whether it comes again and again, rather than once or twice for long.
    pub fn recurs(&self) -> bool {
        self.idle_ns - self.longest[0].length - self.longest[1].length >= self.idle_ns / 4
    }

    #[inline]
    fn keep_if_long(&mut self, stall: Stall) {
        if stall.length > self.longest[1].length {
            self.longest = [stall.max(self.longest[0]), stall.min(self.longest[0])];
        }
    }
}

impl Evidence {
    #[inline]
    fn add(&mut self, work: &Launched, gap: Option<&Gap>) {
        self.compute_kernels += u64::from(work.task.activity == Activity::Compute);
        self.graph_kernels += u64::from(work.call.is_some_and(|call| call.function.launches_graph));
        self.pageable_copies += u64::from(work.task.pageable.is_some());
        let Some(gap) = gap else { return };
        self.loading_ns += gap.loading_ns();
        for piece in gap.pieces {
            let (blame, site) =
                (self.causes.entry(piece.cause).or_default(), (piece.span, piece.call));
            blame.idle_ns += piece.length;
            blame.gaps += 1;
            blame.keep_if_long(Stall { length: piece.length, start: gap.times.start, site });
            if site != (None, None) {
                *blame.sites.entry(site).or_default() += piece.length;
            }
        }
    }

    fn absorb(&mut self, other: Evidence) {
        self.loading_ns += other.loading_ns;
        self.compute_kernels += other.compute_kernels;
        self.graph_kernels += other.graph_kernels;
        self.pageable_copies += other.pageable_copies;
        for (cause, more) in other.causes {
            let blame = self.causes.entry(cause).or_default();
            blame.idle_ns += more.idle_ns;
            blame.gaps += more.gaps;
            more.longest.into_iter().for_each(|stall| blame.keep_if_long(stall));
            more.sites
                .into_iter()
                .for_each(|(site, time)| blame.sites.entry(site).or_default().merge(time));
        }
    }

    pub fn idle_ns(&self, cause: IdleCause) -> u64 {
        self.causes.get(&cause).map_or(0, |blame| blame.idle_ns)
    }
}

/// Follows one device, and keeps apart what came before the second step.
#[derive(Default)]
pub struct Witness {
    pub occupation: Occupation,
    early: Option<Evidence>,
    latest: Evidence,
}

impl Witness {
    #[inline]
    pub fn add(&mut self, work: &Launched, gap: Option<&Gap>) {
        if self.early.is_none() && work.step.is_some_and(|step| !step.is_first()) {
            self.early = Some(Evidence {
                times: self.occupation.times(),
                ..std::mem::take(&mut self.latest)
            });
        }
        self.occupation.add(work, gap);
        if work.is_wanted {
            self.latest.add(work, gap);
        }
    }

    /// Of the whole run.
    pub fn idle_causes(&self) -> BTreeMap<IdleCause, u64> {
        let mut causes = BTreeMap::new();
        for (&cause, blame) in self.early.iter().chain([&self.latest]).flat_map(|it| &it.causes) {
            *causes.entry(cause).or_default() += blame.idle_ns;
        }
        causes.remove(&IdleCause::NotRecorded);
        causes
    }

    /// Of the run after its start-up, as what is done once says nothing about the loop.
    pub fn evidence(self, steps: &[StepTimes]) -> Evidence {
        let mut evidence = Evidence { times: self.occupation.times(), ..self.latest };
        let Some(early) = self.early else { return evidence };
        evidence.recompiling_ns = evidence.idle_ns(IdleCause::Compilation);
        let is_startup = steps.first().is_some_and(|steps| {
            steps.count > STARTUP_STEPS && early.times.span_ns / STARTUP_STEPS > steps.median_ns
        });
        if is_startup {
            (evidence.startup_ns, evidence.times) =
                (early.times.span_ns, evidence.times.since(&early.times));
        } else {
            evidence.absorb(early);
        }
        evidence
    }
}
