//! Where each GPU's time went.

use serde::Serialize;

use super::course::evenly;
use super::heat_map::range_label;
use crate::summary::{Device, Process, Summary};

const MOST_BARS: usize = 256;

/// Of one GPU, or the mean over some neighbours. The parts do not overlap.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Split {
    label: String,
    compute: u64,
    communication: u64,
    copy: u64,
    graph: u64,
    idle: u64,
    not_recorded: u64,
}

pub fn splits(summary: &Summary) -> Vec<Split> {
    let label = |(process, device): &(&Process, &Device)| match process.devices.len() {
        1 => process.label(),
        _ => format!("{}, GPU {}", process.label(), device.id),
    };
    let split = |members: &[(&Process, &Device)]| {
        let mean = |time: fn(&Device) -> u64| {
            members.iter().map(|(_, it)| time(it)).fold(0, u64::saturating_add)
                / members.len() as u64
        };
        Split {
            label: range_label(members, label),
            compute: mean(|it| it.compute_ns),
            communication: mean(|it| it.exposed_comm_ns),
            copy: mean(|it| it.exposed_copy_ns),
            graph: mean(|it| it.graph_ns),
            idle: mean(|it| it.idle_ns),
            not_recorded: mean(|it| it.not_recorded_ns),
        }
    };
    evenly(&Vec::from_iter(summary.devices()), MOST_BARS).map(split).collect()
}
