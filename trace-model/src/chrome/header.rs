//! The keys before `traceEvents`. They come first so that a cut file still has them.

use serde_json::{Value, json};

use crate::ProcessInfo;

/// Kineto's rule, so that the ranks of a job share one base: HTA ignores the base.
pub(super) fn base_time(process: &ProcessInfo) -> u64 {
    const QUARTER_YEAR_NS: u64 = 7_889_238 * 1_000_000_000;
    process.start_ns - process.start_ns % QUARTER_YEAR_NS
}

pub(super) fn opening(process: &ProcessInfo, base: u64) -> String {
    let mut distributed = json!({"rank": process.rank});
    if let Some(world_size) = process.world_size {
        distributed["world_size"] = world_size.into();
    }
    let mut own = json!(process);
    if let Some(own) = own.as_object_mut() {
        own.retain(|key, _| !["devices", "extra", "span_index"].contains(&key.as_str()));
    }
    let keys = [
        ("schemaVersion", Some(json!(1))),
        ("distributedInfo", process.rank.map(|_| distributed)),
        ("deviceProperties", Some(json!(process.devices))),
        ("cupti_version", process.cupti_version.map(Into::into)),
        ("cuda_driver_version", process.driver_version.map(Into::into)),
        ("host_name", Some(json!(process.host))),
        ("displayTimeUnit", Some(json!("ms"))),
        ("baseTimeNanoseconds", Some(json!(base))),
        ("span_index", Some(json!(process.span_index.to_string()))),
        ("ExtraInfo", Some(json!(process.extra))),
        ("kerntape", Some(own)),
    ];
    text(keys)
}

/// Of a trace with several processes, which have no rank or devices in common.
pub(super) fn merged_opening(processes: &[ProcessInfo], base: u64) -> String {
    text([
        ("schemaVersion", Some(json!(1))),
        ("displayTimeUnit", Some(json!("ms"))),
        ("baseTimeNanoseconds", Some(json!(base))),
        ("kerntape", Some(json!(processes))),
    ])
}

fn text<const N: usize>(keys: [(&str, Option<Value>); N]) -> String {
    let mut text = "{\n".to_owned();
    for (key, value) in keys {
        match value {
            // HTA finds the rank by a pattern that needs a space after the colon.
            Some(value) if key == "distributedInfo" => text += &format!("\"{key}\": {value:#},\n"),
            Some(value) => text += &format!("\"{key}\": {value},\n"),
            None => {}
        }
    }
    text + "\"traceEvents\": [\n"
}
