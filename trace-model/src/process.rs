//! What is known about a recorded process, apart from its events.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::steps::Pace;
use crate::{Gap, Resumed};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProcessInfo {
    /// The process id of every event.
    pub pid: u64,
    pub host: String,
    /// The tool that recorded it, unless that is kerntape.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub producer: Option<Producer>,
    /// The command line, with secret-looking values masked.
    pub command: Vec<String>,
    /// The few variables that place the process in its job.
    pub environment: BTreeMap<String, String>,
    pub rank: Option<u32>,
    pub world_size: Option<u32>,
    pub restart_count: Option<u32>,
    /// When recording began.
    pub start_ns: u64,
    pub cupti_version: Option<u32>,
    pub driver_version: Option<u32>,
    pub devices: Vec<DeviceProperties>,
    pub thread_names: BTreeMap<u64, String>,
    /// The names that the program gave its devices, and each device's streams.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub device_names: BTreeMap<u32, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub stream_names: BTreeMap<u32, BTreeMap<u32, String>>,
    /// By NCCL's id, which all of a communicator's ranks share.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub communicators: BTreeMap<String, Communicator>,
    /// Which of the process's successive traces this is.
    pub span_index: u32,
    /// Free-form notes, such as CPU utilisation.
    pub extra: BTreeMap<String, String>,
    pub losses: Losses,
    /// Every record that the trace lacks lies in one of these, or before its first event.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<Gap>,
    #[serde(skip_serializing_if = "Resumed::is_empty")]
    pub resumed: Resumed,
    /// When these details were written to the tape, or 0.
    pub stated_ns: u64,
    /// By then it had every record from before this time, but for the gaps.
    pub whole_until_ns: u64,
    /// Records of API calls that explain no time, left out on purpose.
    pub filtered_records: u64,
    /// Events of the run that came before the ones at hand, and were deleted or cut off.
    pub omitted_events: u64,
    /// Whether the process exited normally, and its file is whole.
    pub complete: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pace: Option<Pace>,
    /// The last request of `kerntape ctl` that it has carried out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answered: Option<u64>,
    /// What `kerntape run` saw of a process that did not close its tape.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub death: Option<Death>,
    /// Whether its tape was made by an export, and so may repeat another file.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_export: bool,
    /// What an export has added to all its times, to line it up with other processes.
    #[serde(skip_serializing_if = "is_zero")]
    pub clock_shift_ns: i64,
}

fn is_zero<T: Default + PartialEq>(number: &T) -> bool {
    *number == T::default()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Death {
    pub time_ns: u64,
    /// As `wait` gives it, if it could be had.
    pub status: Option<i32>,
}

impl ProcessInfo {
    /// Whether steps could not be counted from its events, as it lacks whole parts of the run.
    pub fn is_partial(&self) -> bool {
        self.omitted_events > 0 || self.gaps.iter().any(Gap::is_pause)
    }

    /// Whether it is outside any window now.
    pub fn is_paused(&self) -> bool {
        self.gaps.iter().any(|gap| gap.is_pause() && gap.to_ns.is_none())
    }

    /// How long a live recorder leaves its tape alone, once it has had no event for `idle_ns`. This
    /// grows, so that signs of life never crowd out what the process did before.
    pub fn longest_silence_ns(idle_ns: u64) -> u64 {
        (idle_ns / 4).max(1_000_000_000)
    }

    pub fn device(&self, id: u32) -> Option<&DeviceProperties> {
        self.devices.iter().find(|device| device.id == id)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Producer {
    Kineto,
    Xprof,
    Paddle,
    Nsys,
    /// Any other writer of Chrome traces.
    #[serde(other)]
    Other,
}

/// A process's place in one of NCCL's communicators.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Communicator {
    pub rank: u32,
    pub size: u32,
    /// How many more of its ranks are in this process, each on a GPU of its own.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub more_ranks: u32,
}

/// Records that CUPTI made or should have made, and that the trace lacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Losses {
    pub cupti_dropped: u64,
    pub pipeline_behind: u64,
    pub no_timestamp: u64,
    /// Not written, or found damaged.
    pub disk: u64,
    /// Bytes that could not be read as records. If not 0, the counts are lower bounds.
    pub unreadable_bytes: u64,
}

impl Losses {
    pub fn records(&self) -> u64 {
        (self.by_cause().into_iter()).fold(0, |sum, (_, count)| sum.saturating_add(count))
    }

    /// What has been added to `earlier`.
    pub fn since(&self, earlier: &Losses) -> Losses {
        Losses {
            cupti_dropped: self.cupti_dropped - earlier.cupti_dropped,
            pipeline_behind: self.pipeline_behind - earlier.pipeline_behind,
            no_timestamp: self.no_timestamp - earlier.no_timestamp,
            disk: self.disk - earlier.disk,
            unreadable_bytes: self.unreadable_bytes - earlier.unreadable_bytes,
        }
    }

    fn by_cause(&self) -> [(&'static str, u64); 4] {
        [
            ("dropped by CUPTI", self.cupti_dropped),
            ("dropped while the recorder was behind", self.pipeline_behind),
            ("without a timestamp", self.no_timestamp),
            ("not written or damaged on disk", self.disk),
        ]
    }

    /// One line for people, or `None` if nothing was lost.
    pub fn describe(&self) -> Option<String> {
        let mut causes: Vec<String> = (self.by_cause().into_iter())
            .filter(|&(_, count)| count > 0)
            .map(|(cause, count)| format!("{count} {cause}"))
            .collect();
        let mut bound = "";
        if self.unreadable_bytes > 0 {
            causes.push(format!("{} unreadable bytes", self.unreadable_bytes));
            bound = "at least ";
        }
        (!causes.is_empty())
            .then(|| format!("{bound}{} records lost ({})", self.records(), causes.join(", ")))
    }
}

/// A GPU, under the keys of Kineto's `deviceProperties`. Unknown figures are 0.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeviceProperties {
    pub id: u32,
    pub name: String,
    pub uuid: String,
    pub total_global_mem: u64,
    pub compute_major: u32,
    pub compute_minor: u32,
    pub max_threads_per_block: u32,
    pub max_threads_per_multiprocessor: u32,
    pub max_blocks_per_multiprocessor: u32,
    pub regs_per_block: u32,
    pub regs_per_multiprocessor: u32,
    pub warp_size: u32,
    pub shared_mem_per_block: u32,
    pub shared_mem_per_block_optin: u32,
    pub shared_mem_per_multiprocessor: u32,
    pub num_sms: u32,
}
