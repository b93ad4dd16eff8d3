//! Collectives and communicators, from the ranges in NCCL's domain.
//!
//! Values are found by their names in NCCL's schemas, which hold while the structs change.

use std::cell::RefCell;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde_json::Value;
use trace_model::Communicator;

use super::payload::Values;
use crate::guest::PerProcess;
use crate::labels;

pub const DOMAIN: &str = "NCCL";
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
    if let (Some(id), Some(rank), Some(size)) =
        (find(values, COMMUNICATOR), number("Rank"), number("No. of ranks"))
    {
        labels::add_communicator(hexadecimal(id), Communicator { rank, size });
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
            let sequence = next_in_sequence(id, peer.map(|peer| (peer, name == "Recv")));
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
fn next_in_sequence(communicator: u64, peer: Option<(u64, bool)>) -> u64 {
    type Counts = FxHashMap<(u64, Option<(u64, bool)>), u64>;
    static COUNTS: PerProcess<Mutex<Counts>> = PerProcess::new();
    let mut counts = COUNTS.get().lock();
    let count = counts.entry((communicator, peer)).or_default();
    std::mem::replace(count, *count + 1)
}

fn find(values: &Values, name: &str) -> Option<u64> {
    values.iter().find(|(key, _)| *key == name)?.1.as_u64()
}

/// As NCCL's logs have it. JSON's readers would round a number.
fn hexadecimal(id: u64) -> String {
    format!("{id:#x}")
}
