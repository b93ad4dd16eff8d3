//! Collectives and communicators, from the ranges in NCCL's domain.
//!
//! Values are found by their names in NCCL's schemas, which hold while the structs change.

use std::cell::RefCell;
use std::collections::BTreeSet;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde_json::Value;
use trace_model::Communicator;

use super::payload::Values;
use crate::guest::PerProcess;
use crate::{identity, labels};

pub const DOMAIN: &str = "NCCL";
const MAX_LOCAL_RANKS: u32 = 1024;
const COMMUNICATOR: &str = "NCCL communicator ID";

struct Collective {
    name: String,
    bytes: u64,
    calls: u64,
    /// Its communicator, sequence number and peer or root.
    identity: Values,
}

/// The calls since the outermost `ncclGroupStart`. Their kernels are launched at the group's end.
#[derive(Default)]
struct Group {
    depth: usize,
    gathered: Option<Collective>,
}

/// A communicator, a peer with whether this receives from it, and a thread.
type Series = (u64, Option<(u64, bool)>, Option<u64>);

#[derive(Default)]
struct Known {
    /// By communicator, those in this process.
    ranks: FxHashMap<u64, BTreeSet<u32>>,
    calls: FxHashMap<Series, u64>,
}

static KNOWN: PerProcess<Mutex<Known>> = PerProcess::new();

thread_local! {
    static GROUP: RefCell<Group> = RefCell::default();
}

/// What to record for the range `name`, which begins with `values`.
pub fn describe(name: &[u8], values: Values) -> Values {
    note_communicator(&values);
    let call = Collective::of(name, &values);
    let described = call.as_ref().map(Collective::values);
    let follow = |group: &mut Group| {
        match (name, call, &mut group.gathered) {
            (b"ncclGroupStart", ..) => group.depth += 1,
            (b"ncclGroupEnd", ..) => group.depth = group.depth.saturating_sub(1),
            (_, Some(call), Some(gathered)) => gathered.add(call),
            (_, call @ Some(_), gathered) if group.depth > 0 => *gathered = call,
            _ => {}
        }
        group.gathered.take_if(|_| group.depth == 0).as_ref().map(Collective::values)
    };
    let group = GROUP.try_with(|group| follow(&mut group.borrow_mut())).ok().flatten();
    described.or(group).unwrap_or(values)
}

/// NCCL states a new communicator as the range that made it ends.
pub fn note_communicator(values: &Values) {
    let number = |name| u32::try_from(find(values, name)?).ok();
    let place = match (number("Rank").zip(number("No. of ranks")), number("No. of devices")) {
        (Some((rank, size)), _) => Some((rank..rank.saturating_add(1), size)),
        // ncclCommInitAll makes all the ranks at once.
        (_, size) => size.map(|size| (0..size.min(MAX_LOCAL_RANKS), size)),
    };
    if let Some((id, (ranks, size))) = find(values, COMMUNICATOR).zip(place) {
        let mut known = KNOWN.get().lock();
        let local = known.ranks.entry(id).or_default();
        local.extend(ranks);
        let Some(&rank) = local.first() else { return };
        let more_ranks = local.len() as u32 - 1;
        drop(known);
        labels::add_communicator(hexadecimal(id), Communicator { rank, size, more_ranks });
    }
}

impl Collective {
    fn of(range: &[u8], values: &Values) -> Option<Collective> {
        let bytes = find(values, "Message size [bytes]")?;
        let name =
            str::from_utf8(range).ok()?.trim_start_matches("nccl").trim_end_matches("Config");
        let peer = find(values, "Peer rank");
        let mut identity = Values::new();
        if let Some(id) = find(values, COMMUNICATOR) {
            let is_grouped = GROUP.try_with(|group| group.borrow().depth > 0) == Ok(true);
            let sequence =
                next_in_sequence(id, peer.map(|peer| (peer, name == "Recv")), is_grouped);
            identity =
                vec![("communicator", hexadecimal(id).into()), ("sequence", sequence.into())];
        }
        let others = [("peer", peer), ("root", find(values, "Root"))];
        identity.extend(others.into_iter().filter_map(|(key, rank)| Some((key, rank?.into()))));
        Some(Collective { name: name.into(), bytes, calls: 1, identity })
    }

    fn add(&mut self, call: Collective) {
        if !self.name.split('+').any(|name| name == call.name) {
            self.name = format!("{}+{}", self.name, call.name);
        }
        self.bytes = self.bytes.saturating_add(call.bytes);
        self.calls += 1;
    }

    fn values(&self) -> Values {
        let mut values =
            vec![("collective", Value::from(&*self.name)), ("bytes", self.bytes.into())];
        values.extend(self.identity.iter().cloned());
        values.extend((self.calls > 1).then(|| ("calls", self.calls.into())));
        values
    }
}

/// Every rank makes a communicator's collectives in one order. Sends and receives only have an order
/// for each peer and direction.
fn next_in_sequence(communicator: u64, peer: Option<(u64, bool)>, is_grouped: bool) -> u64 {
    let mut known = KNOWN.get().lock();
    let ranks = known.ranks.get(&communicator).map_or(1, |ranks| ranks.len().max(1) as u64);
    // Several GPUs of one process each have a thread, or else take turns within a group.
    let thread = (ranks > 1 && !is_grouped).then(identity::this_thread);
    let count = known.calls.entry((communicator, peer, thread)).or_default();
    std::mem::replace(count, *count + 1) / if is_grouped && peer.is_none() { ranks } else { 1 }
}

fn find(values: &Values, name: &str) -> Option<u64> {
    values.iter().find(|(key, _)| *key == name)?.1.as_u64()
}

/// As NCCL's logs have it. JSON's readers would round a number.
fn hexadecimal(id: u64) -> String {
    format!("{id:#x}")
}
