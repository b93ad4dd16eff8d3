//! Which ranks wait in collectives, and for whom.
//!
//! All ranks leave a collective together, so the one that spent least time in it came last, and
//! what the others spent beyond that was waiting. No two clocks are compared.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use trace_model::ProcessInfo;

use super::collectives::{Collective, Collectives, Kind, Series};
use super::matching::pair;
use super::noise::{Sample, median, needed_errors, signed};
use super::scene::Needs;
use super::{Digests, Input, Job, Scope};
use crate::Error;

/// A straggler keeps the others waiting for this share of a round, or more.
const SLOW_SHARE: f64 = 0.03;
/// And does so in this share of the rounds.
const SLOW_ROUNDS: f64 = 0.6;
/// The first round is never judged, as a rank may only have started late.
pub const FEWEST_ROUNDS: usize = 4;
/// With no steps, the collectives are cut into rounds of at least 4, and into at most 40 rounds.
const ROUND_LENGTH: usize = 4;
const MOST_ROUNDS: usize = 40;

/// One device of one process.
#[derive(Clone, Debug, Default)]
pub struct Standing {
    /// How many of its collectives were found on another rank too.
    pub matched: u64,
    /// In how many of those it came last.
    pub last: u64,
    pub waiting_ns: u64,
    /// The mean of the others' waits, summed over the collectives in which it came last.
    pub waited_for_ns: u64,
    /// How far its clock is ahead of the first rank's.
    pub clock_offset_ns: Option<i64>,
    /// Steps, or stretches of collectives, in which it could be compared with its peers.
    pub rounds: usize,
    pub rounds_are_steps: bool,
    pub straggles: Option<Straggling>,
}

#[derive(Clone, Copy, Debug)]
pub struct Straggling {
    /// Of all rounds but the first.
    pub slow_rounds: usize,
    /// How much longer its peers waited than it did, in the median round.
    pub delay_ns: u64,
    pub round_ns: u64,
}

/// One collective, on all the ranks that have it.
#[derive(Clone, Copy)]
pub struct Meeting {
    pub members: u32,
    /// The time that the last to come spent in it.
    pub transfer_ns: u64,
    total_ns: u64,
    last: Seat,
}

/// A process, by its index, and one of its devices.
pub type Seat = (usize, u32);

/// The series of one kind that belong together.
pub struct Group<'a> {
    pub kind: Kind,
    /// The first is the reference.
    pub members: Vec<Member<'a>>,
    /// One for each collective of the reference.
    pub meetings: Vec<Meeting>,
}

pub struct Member<'a> {
    pub seat: Seat,
    pub series: &'a Series,
    /// For each of its collectives, the index of the meeting.
    meetings: Vec<Option<u32>>,
    clock_offset_ns: Option<i64>,
}

impl Group<'_> {
    /// The meeting that a member's collective was part of, if another rank has it too.
    pub fn meeting(&self, member: &Member, index: usize) -> Option<&Meeting> {
        Some(&self.meetings[member.meetings[index]? as usize]).filter(|it| it.members > 1)
    }
}

/// Puts every series in one group.
pub fn groups<'a, T>(
    digests: &'a Digests<T>,
    collectives: impl Fn(&'a T) -> &'a Collectives,
) -> Vec<Group<'a>> {
    let processes =
        &Vec::from_iter(digests.processes.iter().map(|it| (&it.info, collectives(&it.found))));
    let mut alike = IndexMap::<_, Vec<(Seat, &Series)>, FxBuildHasher>::default();
    for (process, (info, collectives)) in processes.iter().enumerate() {
        for (&(device, kind), series) in &collectives.series {
            alike.entry((info.world_size, kind)).or_default().push(((process, device), series));
        }
    }
    let mut groups = Vec::new();
    for ((_, kind), mut left) in alike {
        left.sort_by_key(|(_, series)| std::cmp::Reverse(series.kept.len()));
        let mut failures = 0;
        while !left.is_empty() {
            // Trying every pair of a thousand series that match nothing would take too long.
            let group = gather(kind, &mut left, kind.is_a_meeting && failures < 8, processes);
            failures += usize::from(group.members.len() == 1);
            groups.push(group);
        }
    }
    groups
}

/// Takes the first series out of `left`, with those that pair with it.
fn gather<'a>(
    kind: Kind,
    left: &mut Vec<(Seat, &'a Series)>,
    may_pair: bool,
    processes: &[(&ProcessInfo, &Collectives)],
) -> Group<'a> {
    let (seat, reference) = left.remove(0);
    let alone = |it: &Collective| Meeting {
        members: 1,
        transfer_ns: it.length,
        total_ns: it.length,
        last: seat,
    };
    let own = (0..reference.kept.len() as u32).map(Some).collect();
    let mut group = Group {
        kind,
        members: vec![Member { seat, series: reference, meetings: own, clock_offset_ns: Some(0) }],
        meetings: reference.kept.iter().map(alone).collect(),
    };
    let rank = |seat: Seat| processes[seat.0].0.rank;
    left.retain(|&(seat, series)| {
        let Some(pairs) = may_pair.then(|| pair(reference, series)).flatten() else { return true };
        // Two runs of one job look alike, but their ends do not agree.
        let repeats = |it: &Member| {
            it.seat.0 != seat.0 && rank(seat).is_some() && rank(it.seat) == rank(seat)
        };
        if !pairs.ends_agree && group.members.iter().any(repeats) {
            return true;
        }
        let mut meetings = vec![None; series.kept.len()];
        for &(ours, theirs) in &pairs.indices {
            let (meeting, length) = (&mut group.meetings[ours], series.kept[theirs].length);
            meetings[theirs] = Some(ours as u32);
            meeting.members += 1;
            meeting.total_ns = meeting.total_ns.saturating_add(length);
            if length < meeting.transfer_ns {
                (meeting.transfer_ns, meeting.last) = (length, seat);
            }
        }
        let offset = |&(i, j): &(usize, usize)| {
            series.kept[j].end.wrapping_sub(reference.kept[i].end) as i64
        };
        let clock_offset_ns = median(pairs.indices.iter().map(offset).collect());
        group.members.push(Member { seat, series, meetings, clock_offset_ns });
        false
    });
    group
}

pub fn standings(groups: &[Group]) -> BTreeMap<Seat, Standing> {
    let mut groups: Vec<&Group> = groups.iter().filter(|group| group.members.len() > 1).collect();
    let mut standings = BTreeMap::<Seat, Standing>::new();
    for group in &groups {
        for member in &group.members {
            let standing = standings.entry(member.seat).or_default();
            for (index, collective) in member.series.kept.iter().enumerate() {
                let Some(meeting) = group.meeting(member, index) else { continue };
                standing.matched += 1;
                standing.waiting_ns =
                    standing.waiting_ns.saturating_add(collective.length - meeting.transfer_ns);
                if meeting.last == member.seat {
                    let others =
                        (meeting.total_ns - meeting.transfer_ns) / u64::from(meeting.members - 1);
                    standing.last += 1;
                    standing.waited_for_ns = standing
                        .waited_for_ns
                        .saturating_add(others.saturating_sub(meeting.transfer_ns));
                }
            }
        }
    }
    // The widest and longest groups say most.
    groups.sort_by_key(|group| std::cmp::Reverse((group.members.len(), group.meetings.len())));
    align_clocks(&groups, &mut standings);
    find_stragglers(&groups, &mut standings);
    standings
}

/// Carries offsets from the first seat through groups that share a member.
fn align_clocks(groups: &[&Group], standings: &mut BTreeMap<Seat, Standing>) {
    if let Some(first) = standings.values_mut().next() {
        first.clock_offset_ns = Some(0);
    }
    let mut left = groups.to_vec();
    loop {
        let before = left.len();
        left.retain(|group| {
            let reference = group.members.iter().find_map(|member| {
                Some(standings[&member.seat].clock_offset_ns?.wrapping_sub(member.clock_offset_ns?))
            });
            for member in &group.members {
                let offset = reference.zip(member.clock_offset_ns).map(|(a, b)| a.wrapping_add(b));
                standings
                    .entry(member.seat)
                    .and_modify(|it| it.clock_offset_ns = it.clock_offset_ns.or(offset));
            }
            reference.is_none()
        });
        if left.len() == before {
            return;
        }
    }
}

/// A seat's waiting in one round, and when its last collective of the round ended.
type Rounds = BTreeMap<u32, (u64, u64)>;

/// Everyone waits for a straggler, directly or through another group, and it waits for no one.
fn find_stragglers(groups: &[&Group], standings: &mut BTreeMap<Seat, Standing>) {
    let references = || groups.iter().map(|group| &group.members[0].series.kept);
    let by_step = references().flatten().any(|collective| collective.step.is_some());
    let stretches =
        (references().map(Vec::len).max().unwrap_or(0) / ROUND_LENGTH).clamp(1, MOST_ROUNDS);
    let mut waits = BTreeMap::<Seat, Rounds>::new();
    for group in groups {
        for member in &group.members {
            let rounds = waits.entry(member.seat).or_default();
            for (collective, &index) in member.series.kept.iter().zip(&member.meetings) {
                let is_full =
                    |&index: &usize| group.meetings[index].members as usize == group.members.len();
                let Some(index) = index.map(|index| index as usize).filter(is_full) else {
                    continue;
                };
                let stretch = (index * stretches / group.meetings.len()) as u32;
                let round =
                    if by_step { group.members[0].series.kept[index].step } else { Some(stretch) };
                let Some(round) = round else { continue };
                let (waited, ended) = rounds.entry(round).or_default();
                *waited =
                    waited.saturating_add(collective.length - group.meetings[index].transfer_ns);
                *ended = collective.end.max(*ended);
            }
        }
    }

    // The more ranks there are, the more of them look slow by chance.
    let sigmas = (2.0 * (20.0 * standings.len() as f64).ln()).sqrt();
    let mut judged = std::collections::BTreeSet::new();
    for group in groups {
        if group.members.iter().all(|member| judged.contains(&member.seat)) {
            continue;
        }
        let mut peers = BTreeMap::<u32, Vec<u64>>::new();
        for (&round, &(waited, _)) in group.members.iter().flat_map(|member| &waits[&member.seat]) {
            peers.entry(round).or_default().push(waited);
        }
        peers.values_mut().for_each(|waits| waits.sort_unstable());
        for member in group.members.iter().filter(|member| judged.insert(member.seat)) {
            let own = &waits[&member.seat];
            standings.entry(member.seat).and_modify(|standing| {
                (standing.rounds, standing.rounds_are_steps) = (own.len(), by_step);
                standing.straggles = straggling(own, &peers, sigmas);
            });
        }
    }
}

/// `peers` has the sorted waits of each round, one's own among them.
fn straggling(own: &Rounds, peers: &BTreeMap<u32, Vec<u64>>, sigmas: f64) -> Option<Straggling> {
    let delays: Vec<i64> = (own.iter().skip(1))
        .filter_map(|(round, &(waited, _))| {
            let all = &peers[round];
            // The upper middle of the others.
            let middle = (all.len() - 1) / 2;
            let others = all.get(middle + usize::from(all[middle] >= waited))?;
            Some(signed(*others) - signed(waited))
        })
        .collect();
    let ends = || own.values().map(|&(_, ended)| ended);
    let round_ns = median(ends().zip(ends().skip(1)).map(|(a, b)| b.saturating_sub(a)).collect())?;
    let slow_rounds =
        delays.iter().filter(|&&delay| delay as f64 > SLOW_SHARE * round_ns as f64).count();
    let sample = Sample::of(delays).filter(|sample| sample.count + 1 >= FEWEST_ROUNDS)?;
    let is_steady = slow_rounds as f64 >= SLOW_ROUNDS * sample.count as f64;
    let is_sure = sample.median as f64 > sample.error() * needed_errors(sigmas, sample.count - 1);
    (is_steady && is_sure).then_some(Straggling {
        slow_rounds,
        delay_ns: sample.median as u64,
        round_ns,
    })
}

/// For each process, how far its clock is ahead of the first's that communicates. It is `None` for a
/// process that shares no collective with that one, directly or through others.
pub fn clock_offsets(input: Input) -> Result<Vec<Option<i64>>, Error> {
    let scope = Scope::default();
    let read = Job::new(&scope).each(input, |scan| {
        let mut collectives = Collectives::new(scan.source.info());
        scan.run(Needs::Steps, |scene| collectives.window(scene)).map(|()| collectives)
    })?;
    let standings = standings(&groups(&read, |collectives| collectives));
    let of_process = |process| {
        standings.range((process, 0)..=(process, u32::MAX)).find_map(|(_, it)| it.clock_offset_ns)
    };
    Ok((0..read.processes.len()).map(of_process).collect())
}
