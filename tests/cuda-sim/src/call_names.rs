//! The names and callback ids of runtime and driver calls, in each release.

use std::ffi::{CStr, CString};
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use rustc_hash::FxHashMap;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Domain {
    Driver,
    Runtime,
}

struct Entry {
    name: CString,
    releases: RangeInclusive<u32>,
}

#[derive(Default)]
struct Table {
    /// An id has several entries where a release renamed it.
    by_id: FxHashMap<(Domain, u32), Vec<Entry>>,
    by_name: FxHashMap<&'static str, (Domain, u32)>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let mut table = Table::default();
    for line in include_str!("bindings/callback_names.txt").lines().skip(1) {
        let words: Vec<&str> = line.split(' ').collect();
        let number = |index: usize| words[index].parse::<u32>().expect("a generated number");
        let domain = if words[0] == "driver" { Domain::Driver } else { Domain::Runtime };
        let (call, name) = ((domain, number(1)), words[2]);
        table.by_name.insert(name, call);
        if let Some((bare, _release)) = name.rsplit_once("_v") {
            table.by_name.entry(bare).or_insert(call);
        }
        table.by_id.entry(call).or_default().push(Entry {
            name: CString::new(name).expect("a generated name"),
            releases: number(3)..=number(4),
        });
    }
    table
});

/// The call named `name`, with or without its last `_v` suffix.
pub fn find(name: &str) -> Option<(Domain, u32)> {
    TABLE.by_name.get(name).copied()
}

pub fn name(release: u32, domain: Domain, cbid: u32) -> Option<&'static CStr> {
    let entries = TABLE.by_id.get(&(domain, cbid))?;
    let entry = entries.iter().find(|entry| entry.releases.contains(&release))?;
    Some(&entry.name)
}

/// Every id that `release` has in `domain`.
pub fn ids(release: u32, domain: Domain) -> impl Iterator<Item = u32> {
    let all = TABLE.by_id.keys().filter(move |call| call.0 == domain).map(|call| call.1);
    all.filter(move |&cbid| name(release, domain, cbid).is_some())
}
