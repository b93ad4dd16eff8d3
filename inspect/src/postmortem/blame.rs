//! Follows waiting from collective to collective, to the processes that wait for nobody.

use std::collections::{BTreeMap, BTreeSet};

use trace_model::GapCause;

use super::VerdictKind::{self, *};
use super::endings::first_to_end;
use super::waits::{Meeting, PATIENCE_NS, meetings};
use super::witness::Witness;
use super::{Verdict, Who, words};
use crate::wording::{duration, short_name};

const NAME_WIDTH: usize = 60;
const MOST_RANKS: u32 = 1 << 20;

struct Case<'a> {
    witnesses: &'a [Witness],
    meetings: Vec<Meeting<'a>>,
    /// For each process, the meetings that it waits in.
    waits_in: Vec<Vec<usize>>,
}

pub fn verdicts(witnesses: &[Witness]) -> Vec<Verdict> {
    let (meetings, mut waits_in) = (meetings(witnesses), vec![Vec::new(); witnesses.len()]);
    for (index, meeting) in meetings.iter().enumerate() {
        meeting.waiting.keys().for_each(|&process| waits_in[process].push(index));
    }
    let case = Case { witnesses, meetings, waits_in };
    let mut verdicts = case.causes();
    verdicts.extend(case.meetings.iter().filter_map(|meeting| case.mismatch(meeting)));
    if verdicts.is_empty() {
        verdicts.push(
            (case.no_tape())
                .or_else(|| case.deadlock())
                .or_else(|| case.early_end())
                .unwrap_or_else(|| case.no_one()),
        );
    }
    verdicts
}

impl Case<'_> {
    fn who(&self, processes: impl IntoIterator<Item = usize>) -> Vec<Who> {
        processes.into_iter().map(|it| self.witnesses[it].process.who.clone()).collect()
    }

    fn named(&self, processes: impl IntoIterator<Item = usize>) -> String {
        words::processes_in_words(&self.who(processes))
    }

    fn describe(&self, meeting: &Meeting) -> String {
        format!(
            "{} waited in {}",
            self.named(meeting.waiting.keys().copied()),
            words::entry(meeting.first())
        )
    }

    /// Why a process that waits for nobody is not at the meeting, if its record tells.
    fn reason(&self, process: usize, meeting: &Meeting) -> Option<VerdictKind> {
        let (witness, entry) = (&self.witnesses[process], meeting.first());
        if meeting.waiting.contains_key(&process) {
            return Some(NeverEntered);
        }
        if witness.stuck_kernel().is_some() {
            return Some(StuckInKernel);
        }
        self.waits_in[process].is_empty().then_some(())?;
        let waited_until =
            meeting.waiting.keys().map(|&it| self.witnesses[it].process.last_sign_ns).max()?;
        let alive_ns = witness.process.last_sign_ns.saturating_sub(entry.time_ns);
        let dead_ns = waited_until.saturating_sub(witness.ended_by_ns());
        // One that was long absent, and was then killed with the others, did not cause this by dying.
        if dead_ns > 0 && (alive_ns < PATIENCE_NS || dead_ns > alive_ns) {
            return Some(Died);
        }
        let hides_it = |gap: &trace_model::Gap| {
            gap.cause != GapCause::NotClosed
                && gap.end_ns().saturating_add(PATIENCE_NS) > entry.time_ns
        };
        let is_whole =
            witness.info.whole_until_ns >= entry.time_ns && !witness.info.gaps.iter().any(hides_it);
        let series = &entry.collective.series;
        let is_behind =
            series.peer.is_some() || witness.entered(series) <= entry.collective.sequence;
        (alive_ns >= PATIENCE_NS && is_whole && is_behind && witness.process.unfinished.is_empty())
            .then_some(NeverEntered)
    }

    /// One verdict for each kind of cause.
    fn causes(&self) -> Vec<Verdict> {
        let mut found = BTreeMap::<_, (BTreeSet<usize>, Option<&Meeting>)>::new();
        let mut meetings = Vec::from_iter(&self.meetings);
        // The others followed from the first.
        meetings.sort_by_key(|meeting| meeting.first().time_ns);
        for meeting in meetings {
            for &process in &meeting.absent {
                if let Some(kind) = self.reason(process, meeting) {
                    found.entry(kind).or_insert((BTreeSet::new(), Some(meeting))).0.insert(process);
                }
            }
        }
        for (process, _) in
            self.witnesses.iter().enumerate().filter(|(_, it)| it.stuck_kernel().is_some())
        {
            found.entry(StuckInKernel).or_default().0.insert(process);
        }
        found
            .into_iter()
            .filter_map(|(kind, (suspects, meeting))| self.cause(kind, suspects, meeting))
            .collect()
    }

    fn cause(
        &self,
        kind: VerdictKind,
        suspects: BTreeSet<usize>,
        meeting: Option<&Meeting>,
    ) -> Option<Verdict> {
        let first = &self.witnesses[*suspects.first()?];
        let mut message = self.named(suspects.iter().copied());
        message += &match (kind, first.stuck_kernel()) {
            (StuckInKernel, Some(work)) => {
                format!(
                    " did not get past {}, on GPU {}",
                    short_name(&work.name, NAME_WIDTH),
                    work.device
                )
            }
            (Died, _) => format!(" ended first ({})", first.process.ending),
            _ if meeting?.waiting.contains_key(suspects.first()?) => {
                " entered a collective on only some GPUs".to_owned()
            }
            _ => format!(" never entered a collective{}", words::whereabouts(&first.process)),
        };
        if let Some(meeting) = meeting {
            message += &format!(". For that, {}", self.describe(meeting));
            let others = (0..self.witnesses.len()).filter(|it| {
                !self.waits_in[*it].is_empty()
                    && !meeting.waiting.contains_key(it)
                    && !suspects.contains(it)
            });
            if others.clone().next().is_some() {
                message += &format!(", and {} in other collectives", self.named(others));
            }
        }
        let step = meeting.and_then(|it| it.first().step).or(first.process.last_step);
        Some(Verdict { kind, suspects: self.who(suspects), step, message })
    }

    /// Ranks that have come to one place in a communicator's order with different collectives.
    fn mismatch(&self, meeting: &Meeting) -> Option<Verdict> {
        let series = &meeting.first().collective.series;
        // Kernels alone do not tell who is in which group, so others may explain the wait.
        (series.communicator.is_some() || meeting.absent.is_empty() && !meeting.lacks_tapes)
            .then_some(())?;
        let mut sides = BTreeMap::<_, Vec<usize>>::new();
        for (&process, entry) in &meeting.waiting {
            sides
                .entry((&entry.collective.operation, entry.collective.bytes))
                .or_default()
                .push(process);
        }
        let side = |processes: Vec<usize>| {
            let entry = words::entry(meeting.waiting[&processes[0]]);
            (format!("{} entered {entry}", self.named(processes.iter().copied())), processes)
        };
        (sides.len() > 1).then(|| {
            self.disagreement(sides.into_values().map(side).collect(), meeting.first().step)
        })
    }

    /// Collectives that wait for each other in a ring.
    fn deadlock(&self) -> Option<Verdict> {
        let awaited = |index: usize| {
            self.meetings[index].absent.iter().flat_map(|&it| &self.waits_in[it]).copied()
        };
        let mut ring = BTreeSet::from_iter(0..self.meetings.len());
        loop {
            let is_awaited = BTreeSet::from_iter(ring.iter().flat_map(|&it| awaited(it)));
            let stays = |it: &usize| {
                is_awaited.contains(it) && awaited(*it).any(|next| ring.contains(&next))
            };
            let smaller = BTreeSet::from_iter(ring.iter().copied().filter(stays));
            if std::mem::replace(&mut ring, smaller).len() == ring.len() {
                break;
            }
        }
        let ring = Vec::from_iter(ring.into_iter().map(|it| &self.meetings[it]));
        // A send and its receive wait for each other by design.
        let first = ring.iter().find(|it| it.first().collective.series.peer.is_none())?;
        let sides = ring.iter().map(|it| (self.describe(it), it.waiting.keys().copied().collect()));
        Some(self.disagreement(sides.collect(), first.first().step))
    }

    /// Blames all sides but the largest, if one is the largest.
    fn disagreement(&self, mut sides: Vec<(String, Vec<usize>)>, step: Option<u64>) -> Verdict {
        const TOLD: usize = 4;
        sides.sort_by_key(|side| std::cmp::Reverse(side.1.len()));
        let most = sides[0].1.len();
        let odd =
            Vec::from_iter(sides.iter().filter(|it| it.1.len() < most).flat_map(|it| it.1.clone()));
        let told = Vec::from_iter(sides.iter().take(TOLD).map(|side| side.0.as_str())).join("; ");
        let caveat =
            if odd.is_empty() { ". No side is the smaller, so no rank is blamed" } else { "" };
        let message = format!("the ranks entered different collectives: {told}{caveat}");
        Verdict { kind: Mismatch, suspects: self.who(odd), step, message }
    }

    /// Unless so many have none that their tapes are more likely elsewhere, or were not asked for.
    fn no_tape(&self) -> Option<Verdict> {
        let infos = || self.witnesses.iter().map(|it| &it.info);
        let world = infos().filter_map(|it| it.world_size).max()?.min(MOST_RANKS);
        let present = BTreeSet::from_iter(infos().filter_map(|it| it.rank));
        let missing = (0..world).filter(|rank| !present.contains(rank));
        let suspects = Vec::from_iter(missing.map(|rank| Who {
            rank: Some(rank),
            pid: None,
            host: String::new(),
            needs_pid: false,
        }));
        let are_chosen = infos().any(|it| it.environment.contains_key("KERNTAPE_RANKS"));
        (!suspects.is_empty() && suspects.len() <= present.len() && !are_chosen).then_some(())?;
        let meeting = self.meetings.iter().find(|it| it.lacks_tapes && it.absent.is_empty())?;
        let message = format!(
            "{} left no tape, and {}",
            words::processes_in_words(&suspects),
            self.describe(meeting)
        );
        Some(Verdict { kind: NoTape, suspects, step: meeting.first().step, message })
    }

    /// If no rank was seen to wait. One that gave up waiting would have ended first too.
    fn early_end(&self) -> Option<Verdict> {
        let early = first_to_end(self.witnesses);
        let &(first, lead_ns) = early.first().filter(|_| self.meetings.is_empty())?;
        let (process, suspects) = (&self.witnesses[first].process, early.iter().map(|it| it.0));
        let named = self.named(suspects.clone());
        let message = format!(
            "{named} ended first ({}), {} before the others",
            process.ending,
            duration(lead_ns)
        );
        Some(Verdict { kind: Died, suspects: self.who(suspects), step: process.last_step, message })
    }

    fn no_one(&self) -> Verdict {
        let full = self.meetings.iter().find(|it| it.absent.is_empty() && !it.lacks_tapes);
        let root = self
            .meetings
            .iter()
            .find(|it| it.lacks_tapes || it.absent.iter().any(|&it| self.waits_in[it].is_empty()));
        let meeting = full.or(root).or(self.meetings.first());
        let (kind, message) = match meeting {
            Some(meeting) if full.is_some() => (
                StuckInCollective,
                format!("{}, which all its ranks had entered. Look at the network, and at NCCL's log", self.describe(meeting)),
            ),
            Some(meeting) => (
                NoEvidence,
                format!("{}, but the tapes do not show what kept the rest of its ranks", self.describe(meeting)),
            ),
            None if self.witnesses.iter().all(|it| it.info.complete) => (EndedNormally, "every process exited by itself".to_owned()),
            None => (
                NoEvidence,
                "no rank was seen to wait for another, or to end before the others. Unfinished kernels only reach a tape \
                 once the GPU has stood still for --hang-timeout".to_owned(),
            ),
        };
        Verdict {
            kind,
            suspects: Vec::new(),
            step: meeting.and_then(|it| it.first().step),
            message,
        }
    }
}
