//! The reader of Nsight Systems' SQLite exports.
//!
//! An export holds the job's environment, keys and all. Its tables are never queried, and of
//! `StringIds` only the strings that events name go any further.

mod database;
mod details;
mod device;
mod host;

use std::borrow::Cow;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use trace_model::{NameId, Producer, UNFINISHED};

use self::database::{Database, Row};
use crate::source::Source;
use crate::{Cause, Keep, Process};

pub(crate) fn read(source: Source, keep: Keep) -> Result<Vec<Process>, Cause> {
    let database = Database::open(source)?;
    let mut session = Session::default();
    database.each_row("StringIds", "id value", |row| {
        session.strings.0.extend(row.integer(0).zip(row.text(1).map(Into::into)));
    })?;
    database.each_row("TARGET_INFO_SESSION_START_TIME", "utcEpochNs", |row| {
        session.start_ns = row.wide_number(0);
    })?;
    device::read(&database, &mut session, keep)?;
    if !database.has_tables() {
        return Err(match database.is_cut() {
            true => Cause::NotATrace(
                "it is an SQLite database that ends before any table of Nsight Systems".into(),
            ),
            false => Cause::OtherContent("an SQLite database that Nsight Systems did not export"),
        });
    }
    if keep > Keep::DeviceWork {
        host::read(&database, &mut session)?;
    }
    details::read(&database, &mut session)?;

    if session.processes.is_empty() {
        session.processes.insert(0, Recorded::default());
    }
    let finish = |(id, Recorded { mut process, .. })| {
        (process.info.pid, process.info.complete) = (low_half(id), !database.is_cut());
        process.recorded_by(Producer::Nsys)
    };
    Ok(session.processes.into_iter().map(finish).collect())
}

#[derive(Default)]
struct Session {
    /// What the times in the tables count from.
    start_ns: u64,
    strings: Strings,
    /// Those given through NVTX, by global id.
    thread_names: FxHashMap<u64, String>,
    /// By the global id without its thread.
    processes: BTreeMap<u64, Recorded>,
}

#[derive(Default)]
struct Strings(FxHashMap<i64, Box<str>>);

#[derive(Default)]
struct Recorded {
    process: Process,
    /// By string id.
    names: FxHashMap<Option<i64>, NameId>,
}

/// The start, the end and the thread of an event.
type Place = (u64, u64, u64);

impl Session {
    /// Of a row that begins with its start, its end and its global id. With no start it is lost.
    #[inline]
    fn locate(&mut self, row: &Row) -> Option<(Place, &mut Recorded, &Strings)> {
        let time = |column| self.start_ns.checked_add_signed(row.integer(column)?);
        let (start, end, id) = (time(0), time(1).unwrap_or(UNFINISHED), row.wide_number(2));
        let recorded = self.processes.entry(process_of(id)).or_default();
        recorded.process.info.losses.no_timestamp += u64::from(start.is_none());
        Some(((start?, end, low_half(id)), recorded, &self.strings))
    }
}

impl Strings {
    /// A cut file can lack a string.
    fn get(&self, id: Option<i64>) -> Cow<'_, str> {
        let Some(id) = id else { return "".into() };
        self.0.get(&id).map_or_else(|| format!("(name {id})").into(), |text| Cow::from(&**text))
    }
}

impl Recorded {
    #[inline]
    fn name(&mut self, id: Option<i64>, strings: &Strings) -> NameId {
        *self.names.entry(id).or_insert_with(|| self.process.dictionary.name(&strings.get(id)))
    }
}

/// A global id has 16 bits for the machine, 24 for the process and 24 for the thread.
fn process_of(global_id: u64) -> u64 {
    global_id >> 24
}

fn low_half(id: u64) -> u64 {
    id & 0xff_ffff
}
