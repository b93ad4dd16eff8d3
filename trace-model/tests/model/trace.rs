//! Writes a Chrome trace and parses it back, with exact times.

use std::collections::BTreeMap;

use kerntape_trace_model::chrome::Writer;
use kerntape_trace_model::tree::Window;
use kerntape_trace_model::{Dictionary, ProcessInfo, UNFINISHED};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

pub struct Trace {
    pub top: Value,
    pub events: Vec<Event>,
}

#[derive(Debug)]
pub struct Event {
    pub start: u64,
    /// [`UNFINISHED`] without a `dur`.
    pub end: u64,
    pub json: Value,
}

pub fn text(process: &ProcessInfo, dictionary: &Dictionary, windows: &[Window]) -> String {
    let mut writer = Writer::new(Vec::new(), process).unwrap();
    windows.iter().for_each(|window| writer.window(dictionary, window).unwrap());
    String::from_utf8(writer.finish().unwrap()).unwrap()
}

impl Trace {
    pub fn of(process: &ProcessInfo, dictionary: &Dictionary, windows: &[Window]) -> Trace {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Digits<'a> {
            base_time_nanoseconds: u64,
            #[serde(borrow)]
            trace_events: Vec<BTreeMap<&'a str, &'a RawValue>>,
        }
        let text = text(process, dictionary, windows);
        let digits: Digits = serde_json::from_str(&text).unwrap();
        let top: Value = serde_json::from_str(&text).unwrap();
        let event = |(raw, json): (&BTreeMap<&str, &RawValue>, &Value)| {
            let start = i128::from(digits.base_time_nanoseconds) + nanoseconds(raw["ts"]);
            let end = raw.get("dur").map_or(UNFINISHED, |dur| (start + nanoseconds(dur)) as u64);
            Event { start: start as u64, end, json: json.clone() }
        };
        let values = top["traceEvents"].as_array().unwrap();
        Trace { events: digits.trace_events.iter().zip(values).map(event).collect(), top }
    }

    pub fn phase(&self, phases: &[&str]) -> impl Iterator<Item = &Event> + Clone {
        self.events.iter().filter(|event| phases.contains(&event.text("ph")))
    }

    pub fn slices(&self) -> impl Iterator<Item = &Event> + Clone {
        self.phase(&["X", "B"])
    }

    #[track_caller]
    pub fn only(&self, category: &str, name: &str) -> &Event {
        let is_it = |event: &&Event| event.json["cat"] == category && event.json["name"] == name;
        let found: Vec<&Event> = self.events.iter().filter(is_it).collect();
        assert_eq!(found.len(), 1, "{category} {name}");
        found[0]
    }

    /// The metadata event `name` of a track.
    pub fn metadata(&self, name: &str, track: (u64, u64)) -> &Value {
        let mut events = self.phase(&["M"]);
        &events.find(|e| e.json["name"] == name && e.track() == track).unwrap().json["args"]
    }

    /// The start and the finish of each flow.
    pub fn arrows(&self) -> Vec<(&Event, &Event)> {
        assert_eq!(self.phase(&["s"]).count(), self.phase(&["f"]).count());
        let arrows: Vec<_> = self.phase(&["s"]).zip(self.phase(&["f"])).collect();
        assert!(arrows.iter().all(|(from, to)| from.json["id"] == to.json["id"]));
        arrows
    }
}

impl Event {
    pub fn text(&self, key: &str) -> &str {
        self.json[key].as_str().unwrap()
    }

    pub fn track(&self) -> (u64, u64) {
        (self.json["pid"].as_u64().unwrap(), self.json["tid"].as_u64().unwrap())
    }

    pub fn begins_with(&self, other: &Event) -> bool {
        (self.track(), self.start) == (other.track(), other.start)
    }
}

fn nanoseconds(microseconds: &RawValue) -> i128 {
    let (whole, fraction) = microseconds.get().split_once('.').unwrap_or((microseconds.get(), ""));
    format!("{whole}{fraction:0<3}").parse().unwrap()
}
