//! Which collectives the processes wait in, and who else has to come to each.

use std::collections::{BTreeMap, BTreeSet};

use super::witness::{Entry, Progress, Witness};
use super::{Series, Unfinished};

/// Anything shorter may be no more than where a tape happens to end.
pub const PATIENCE_NS: u64 = 1_000_000_000;

/// One collective that does not end. Processes are positions among the witnesses.
pub struct Meeting<'a> {
    pub waiting: BTreeMap<usize, &'a Entry>,
    /// Those that have not come to it.
    pub absent: Vec<usize>,
    /// Whether it has members that left no tape.
    pub lacks_tapes: bool,
}

impl Meeting<'_> {
    pub fn first(&self) -> &Entry {
        self.waiting.values().min_by_key(|entry| entry.time_ns).expect("someone waits in it")
    }
}

impl Witness {
    fn has_waited_since(&self, time: u64) -> bool {
        self.process.last_sign_ns.saturating_sub(time) >= PATIENCE_NS
    }

    /// Work that is no collective, and that nothing older holds up.
    pub fn stuck_kernel(&self) -> Option<&Unfinished> {
        self.heads()
            .find(|work| work.collective.is_none() && self.has_waited_since(work.launched_ns))
    }

    pub fn entered(&self, series: &Series) -> u64 {
        self.series.get(series).map_or(0, |progress| progress.entered)
    }
}

pub fn meetings<'a>(witnesses: &'a [Witness]) -> Vec<Meeting<'a>> {
    let members = members(witnesses);
    // Of each series, the first collective that some member has not asked for.
    let reached = BTreeMap::from_iter(members.iter().filter_map(|(series, members)| {
        Some((series, members.iter().map(|&it| witnesses[it].entered(series)).min()?))
    }));
    let mut waiting = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (index, witness) in witnesses.iter().enumerate() {
        for entry in waits(witness, |series| reached.get(series).copied()) {
            let place = (&entry.collective.series, entry.collective.sequence);
            // A send is between two ranks, so others with the same peer are no part of it.
            waiting.entry((place, place.0.peer.map(|_| index))).or_default().insert(index, entry);
        }
    }
    let meeting =
        |(((series, sequence), _), waiting): (((&Series, u64), _), BTreeMap<usize, &'a Entry>)| {
            let whole = Series { peer: None, ..series.clone() };
            let members = members.get(&whole).map_or(&[][..], Vec::as_slice);
            let is_absent = |&index: &usize| match waiting.get(&index) {
                Some(entry) => is_partly_absent(&witnesses[index], entry),
                None => witnesses[index].series.get(series).is_none_or(|it| it.done <= sequence),
            };
            let (absent, lacks_tapes) = match series.peer {
                None => (
                    members.iter().copied().filter(is_absent).collect(),
                    lacks_tapes(witnesses, series, members),
                ),
                Some((peer, _)) => {
                    let is_peer = |&index: &usize| {
                        place(&witnesses[index], series).is_some_and(|it| it.rank == peer)
                    };
                    (members.iter().copied().filter(is_peer).collect(), false)
                }
            };
            Meeting { waiting, absent, lacks_tapes }
        };
    waiting.into_iter().map(meeting).collect()
}

fn place(witness: &Witness, series: &Series) -> Option<trace_model::Communicator> {
    witness.info.communicators.get(series.communicator.as_deref()?).copied()
}

/// Whether only some of the process's GPUs were asked for it.
fn is_partly_absent(witness: &Witness, entry: &Entry) -> bool {
    place(witness, &entry.collective.series)
        .is_some_and(|it| it.more_ranks > 0 && entry.callers <= it.more_ranks)
}

fn waits(witness: &Witness, reached: impl Fn(&Series) -> Option<u64>) -> Vec<&Entry> {
    let mut entries = Vec::new();
    if !witness.process.unfinished.is_empty() {
        let heads = witness.heads().filter_map(|work| work.collective.as_ref());
        entries.extend(
            heads.filter_map(|it| witness.series.get(&it.series)?.entries.get(&it.sequence)),
        );
    } else {
        // With no look at the GPU, the host tells what it asked for that others did not.
        for (series, Progress { entries: all, done, .. }) in &witness.series {
            let ahead = reached(series).and_then(|reached| all.get(&reached.max(*done)));
            let pending = ahead.filter(|entry| witness.info.whole_until_ns < entry.time_ns);
            entries.extend(pending.or_else(|| all.values().find(|entry| entry.is_open)));
        }
    }
    entries.retain(|entry| witness.has_waited_since(entry.time_ns));
    entries
}

/// The processes of each communicator.
fn members(witnesses: &[Witness]) -> BTreeMap<Series, Vec<usize>> {
    let mut members = BTreeMap::<_, Vec<_>>::new();
    let communicating = witnesses.iter().filter(|it| !it.series.is_empty());
    let ranks = BTreeSet::from_iter(communicating.map(|it| it.info.rank));
    for (index, witness) in witnesses.iter().enumerate() {
        let joined = witness.info.communicators.keys().map(|id| Some(id.as_str().into()));
        let used = witness.series.keys().map(|series| series.communicator.clone());
        // A worker that has only inherited its number does not stand for that rank.
        let stands_for_rank = witness.info.rank.is_some() && !ranks.contains(&witness.info.rank);
        for communicator in
            BTreeSet::from_iter(joined.chain(used).chain(stands_for_rank.then_some(None)))
        {
            members.entry(Series { communicator, peer: None }).or_default().push(index);
        }
    }
    members
}

fn lacks_tapes(witnesses: &[Witness], series: &Series, members: &[usize]) -> bool {
    let places = Vec::from_iter(members.iter().filter_map(|&it| place(&witnesses[it], series)));
    let present = places.iter().map(|it| it.more_ranks as usize).sum::<usize>() + members.len();
    let world = || witnesses.iter().filter_map(|it| it.info.world_size).max();
    let size = places
        .first()
        .map(|it| it.size)
        .or_else(|| world().filter(|_| series.communicator.is_none()));
    size.is_some_and(|size| present < size as usize)
}
