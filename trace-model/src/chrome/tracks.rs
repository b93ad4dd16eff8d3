//! The `pid` and `tid` of each track, and the metadata events that name it.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashSet};
use serde_json::{Value, json};

use super::PIDS_PER_PROCESS;
use super::text::Text;
use crate::tree::Track;
use crate::{ProcessInfo, Work};

/// Made-up ids start here: above any id of Linux's, and still positive in 32 bits.
const MADE_UP_IDS: u64 = 1 << 30;

pub(super) const STEPS_LANE: u32 = u32::MAX;
/// A stream's lanes from this one on have the ranges that launched its work.
const FIRST_RANGE_LANE: u32 = 1 << 31;

pub(super) struct Tracks<'a> {
    process: &'a ProcessInfo,
    /// In a merged trace, the first of the process's pids.
    merged_pid: Option<u64>,
    /// `,"pid":…,"tid":…` by track and lane.
    places: IndexMap<(Track, u32), Box<str>, FxBuildHasher>,
    /// The last thread's and the last stream's place.
    recent: [usize; 2],
    devices: FxHashSet<u32>,
}

impl<'a> Tracks<'a> {
    /// Writes the process's first event, with no comma before it.
    pub fn new(process: &'a ProcessInfo, merged_pid: Option<u64>, text: &mut Text) -> Self {
        let (name, pid) = (program_name(process), merged_pid.unwrap_or(process.pid));
        text.json(&metadata("process_name", pid, 0, json!({"name": name})));
        describe_process(text, pid, "CPU", merged_pid.unwrap_or(0));
        let places = IndexMap::default();
        Tracks { process, merged_pid, places, recent: [0; 2], devices: FxHashSet::default() }
    }

    /// Names the track in `text` when it is first used.
    #[inline]
    pub fn place(&mut self, track: Track, lane: u32, text: &mut Text) -> &str {
        let (key, side) = ((track, lane), usize::from(matches!(track, Track::Stream { .. })));
        if self.places.get_index(self.recent[side]).is_none_or(|(recent, _)| *recent != key) {
            self.recent[side] =
                self.places.get_index_of(&key).unwrap_or_else(|| self.add(track, lane, text));
        }
        &self.places[self.recent[side]]
    }

    pub fn place_of_ranges(
        &mut self,
        (device, stream): (u32, u32),
        lane: u32,
        text: &mut Text,
    ) -> &str {
        self.place(Track::Stream { device, stream, waits: false }, FIRST_RANGE_LANE + lane, text)
    }

    #[cold]
    fn add(&mut self, track: Track, lane: u32, text: &mut Text) -> usize {
        let (pid, own_tid, mut name, order) = match track {
            Track::Thread(thread) => {
                let name = format!(
                    "thread {thread}{}",
                    in_brackets(self.process.thread_names.get(&thread))
                );
                (self.merged_pid.unwrap_or(self.process.pid), Some(thread), name, thread)
            }
            Track::Stream { device, stream, waits } => {
                let given =
                    self.process.stream_names.get(&device).and_then(|names| names.get(&stream));
                let given = in_brackets(given);
                let name = match (stream, waits) {
                    (Work::NO_STREAM, true) => "waits".to_owned(),
                    (_, true) => format!("stream {stream}{given} waits"),
                    (_, false) => format!("stream {stream}{given}"),
                };
                let own_tid = (!waits).then_some(stream.into());
                (self.device_pid(device, text), own_tid, name, stream.into())
            }
        };
        let tid = (own_tid.filter(|_| lane == 0))
            .or_else(|| ordered_tid(track, lane))
            .unwrap_or(MADE_UP_IDS + self.places.len() as u64);
        if lane == STEPS_LANE {
            name += ", steps";
        } else if lane == FIRST_RANGE_LANE {
            name += " ranges";
        } else if lane > FIRST_RANGE_LANE {
            name += &format!(" ranges, overlap {}", lane - FIRST_RANGE_LANE);
        } else if lane > 0 {
            name += &format!(", overlap {lane}");
        }
        let order = order.min(i32::MAX as u64);
        append(text, metadata("thread_name", pid, tid, json!({"name": name})));
        append(text, metadata("thread_sort_index", pid, tid, json!({"sort_index": order})));
        self.places.insert_full((track, lane), format!(",\"pid\":{pid},\"tid\":{tid}").into()).0
    }

    fn device_pid(&mut self, device: u32, text: &mut Text) -> u64 {
        // In a container the job can be process 1, and use GPU 1.
        let clashes = u64::from(device) == self.process.pid;
        let order = u64::from(device) + 1;
        let (pid, order) =
            match self.merged_pid.map(|first| first + order.min(PIDS_PER_PROCESS - 1)) {
                Some(pid) => (pid, pid),
                None => (u64::from(device) + if clashes { MADE_UP_IDS } else { 0 }, order),
            };
        if self.devices.insert(device) {
            let label = format!("GPU {device}");
            let mut name =
                format!("{label}{}", in_brackets(self.process.device_names.get(&device)));
            if let Some(properties) = self.process.device(device) {
                name += &format!(": {}", properties.name);
            }
            match self.process.rank {
                _ if self.merged_pid.is_none() => {}
                Some(rank) => name += &format!(" (rank {rank})"),
                None => name += &format!(" (pid {})", self.process.pid),
            }
            append(text, metadata("process_name", pid, 0, json!({"name": name})));
            describe_process(text, pid, &label, order);
        }
        pid
    }
}

/// Perfetto orders tracks by `tid` alone. This puts extra lanes, and then waits, in stream order.
fn ordered_tid(track: Track, lane: u32) -> Option<u64> {
    const STREAMS: u32 = 1_000_000;
    const LANES: u32 = 100;
    let Track::Stream { stream, waits, .. } = track else { return None };
    let position = match stream {
        Work::NO_STREAM => STREAMS - 1,
        _ if stream < STREAMS - 1 => stream,
        _ => return None,
    };
    let first = if waits { 1_200_000_000 } else { 1_100_000_000 };
    (lane < LANES).then(|| (first + position * LANES + lane).into())
}

fn in_brackets(name: Option<&String>) -> String {
    name.map(|name| format!(" ({name})")).unwrap_or_default()
}

fn program_name(process: &ProcessInfo) -> String {
    let program = process.command.first().and_then(|path| path.rsplit('/').next());
    let program = program.unwrap_or("process");
    process.rank.map_or_else(|| program.to_owned(), |rank| format!("{program} (rank {rank})"))
}

fn describe_process(text: &mut Text, pid: u64, label: &str, order: u64) {
    append(text, metadata("process_labels", pid, 0, json!({"labels": label})));
    append(text, metadata("process_sort_index", pid, 0, json!({"sort_index": order})));
}

fn metadata(name: &str, pid: u64, tid: u64, args: Value) -> Value {
    json!({"ph": "M", "name": name, "pid": pid, "tid": tid, "ts": 0, "args": args})
}

fn append(text: &mut Text, event: Value) {
    text.push(b",\n");
    text.json(&event);
}
