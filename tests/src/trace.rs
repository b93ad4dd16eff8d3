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

    pub fn in_order(&self, category: &str) -> Vec<&Event> {
        let mut events = Vec::from_iter(self.trace_events.iter().filter(|it| it.cat == category));
        events.sort_by_key(|event| event.ts);
        events
    }

    /// There must be exactly one.
    #[track_caller]
    pub fn named(&self, category: &str, name: &str) -> &Event {
        let mut events = self.in_order(category);
        events.retain(|event| event.name == name);
        assert_eq!(events.len(), 1, "{name}: {events:?}");
        events[0]
    }

    /// The slices of these categories, each with its name after those that hold it, such as `a/b`.
    pub fn paths(&self, categories: &[&str]) -> Vec<(String, &Event)> {
        let mut slices = Vec::from_iter(self.slices().filter(|it| categories.contains(&&*it.cat)));
        slices.sort_by_key(|slice| (slice.tid, slice.ts, -slice.dur));
        let (mut open, mut paths) = (Vec::<&Event>::new(), Vec::new());
        for slice in slices {
            open.retain(|it| it.tid == slice.tid && it.ts + it.dur >= slice.ts + slice.dur);
            open.push(slice);
            paths.push((Vec::from_iter(open.iter().map(|it| &*it.name)).join("/"), slice));
        }
        paths
    }

    /// For each launch of one thread in turn, the spans that hold it.
    pub fn paths_of_kernels(&self) -> Vec<String> {
        let paths = self.paths(&["cpu_op", "user_annotation", "python_function", "cuda_driver"]);
        let above =
            |path: &str| Some(path.strip_suffix("cuLaunchKernel")?.trim_end_matches('/').into());
        paths.iter().filter_map(|(path, _)| above(path)).collect()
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
