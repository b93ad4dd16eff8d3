//! A Chrome trace as serde_json sees it, so that tests do not lean on the product's own reader.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Trace {
    pub kerntape: Value,
    #[serde(rename = "ExtraInfo")]
    pub extra_info: Value,
    #[serde(default)]
    pub distributed_info: Value,
    pub device_properties: Vec<Value>,
    pub base_time_nanoseconds: u64,
    pub trace_events: Vec<Event>,
}

#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct Event {
    pub ph: String,
    pub cat: String,
    pub name: String,
    pub pid: u64,
    pub tid: u64,
    pub id: u64,
    /// In nanoseconds from the base time.
    #[serde(deserialize_with = "nanoseconds")]
    pub ts: i64,
    #[serde(deserialize_with = "nanoseconds")]
    pub dur: i64,
    pub args: Value,
}

impl Trace {
    pub fn read(path: &Path) -> Trace {
        serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
    }

    /// Finished or not. Steps that the writer inferred are left out.
    pub fn slices(&self) -> impl Iterator<Item = &Event> {
        let slices = self.trace_events.iter().filter(|event| event.ph == "X" || event.ph == "B");
        slices.filter(|event| event.args["inferred"].is_null())
    }

    pub fn count(&self, category: &str) -> usize {
        self.slices().filter(|event| event.cat == category).count()
    }
}

/// Microseconds have three decimals here, so the digits are the nanoseconds.
fn nanoseconds<'de, D: Deserializer<'de>>(deserializer: D) -> Result<i64, D::Error> {
    let digits = <&RawValue>::deserialize(deserializer)?.get().replace('.', "");
    digits.parse().map_err(serde::de::Error::custom)
}
