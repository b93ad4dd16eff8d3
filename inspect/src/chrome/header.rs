//! The top-level keys beside `traceEvents`.

use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;
use trace_model::{DeviceProperties, ProcessInfo};

use super::value::Value;
use crate::Cause;

type Properties = serde_json::Map<String, serde_json::Value>;

#[derive(Default)]
pub(super) struct Header {
    values: FxHashMap<String, Vec<u8>>,
    /// The file stops before its end.
    pub cut: bool,
}

impl Header {
    pub fn set(&mut self, key: Value, value: Vec<u8>) {
        self.values.insert(key.text().into(), value);
    }

    /// Paddle's categories look like old Kineto's, but its schema version is like `"1.0.2"`.
    pub fn is_paddles(&self) -> bool {
        !self.get("span_index").is_null() && self.get("schemaVersion").bare().starts_with(b"1.0.")
    }

    /// Whether our own writer made the file, and so has stated all about its one process.
    pub fn is_ours(&self) -> bool {
        !self.get("kerntape").is_null()
    }

    pub fn base_time(&self) -> Result<u64, Cause> {
        const KEY: &str = "baseTimeNanoseconds";
        let value = self.get(KEY);
        let base = if value.is_null() { Some(0) } else { value.integer() };
        base.and_then(|base| base.try_into().ok())
            .ok_or_else(|| Cause::BadKey { key: KEY, reason: "it is no time".to_owned() })
    }

    /// What the file's processes have in common.
    pub fn process(&self) -> Result<ProcessInfo, Cause> {
        let number = |value: Value| value.integer().and_then(|n| u32::try_from(n).ok());
        let mut info = match self.parse("kerntape")? {
            Some(own) => ProcessInfo {
                span_index: number(self.get("span_index")).unwrap_or(0),
                extra: self.parse("ExtraInfo")?.unwrap_or_default(),
                ..own
            },
            None => {
                let job: serde_json::Value = self.parse("distributedInfo")?.unwrap_or_default();
                let of_job = |key: &str| number(Value(job[key].to_string().as_bytes()));
                ProcessInfo {
                    host: self.get("host_name").parse().unwrap_or_default(),
                    rank: of_job("rank"),
                    world_size: of_job("world_size"),
                    cupti_version: number(self.get("cupti_version")),
                    driver_version: number(self.get("cuda_driver_version")),
                    complete: true,
                    ..ProcessInfo::default()
                }
            }
        };
        // A GPU that is described in some other way only goes without its name and limits.
        let devices: Vec<Properties> = self.get("deviceProperties").parse().unwrap_or_default();
        info.devices = devices.into_iter().filter_map(device).collect();
        info.complete &= !self.cut;
        Ok(info)
    }

    fn get(&self, key: &str) -> Value<'_> {
        self.values.get(key).map_or(Value::default(), |text| Value(text))
    }

    fn parse<T: DeserializeOwned>(&self, key: &'static str) -> Result<Option<T>, Cause> {
        let parsed = self.values.get(key).map_or(Ok(None), |text| Value(text).parse());
        parsed.map_err(|error| Cause::BadKey { key, reason: error.to_string() })
    }
}

/// Its figures may be spelled as those of events are. One that is no count is unknown.
fn device(mut properties: Properties) -> Option<DeviceProperties> {
    properties.retain(|key, value| {
        if key == "name" || key == "uuid" {
            return value.is_string();
        }
        let figure = Value(value.to_string().as_bytes()).integer();
        figure.and_then(|n| u64::try_from(n).ok()).map(|n| *value = n.into()).is_some()
    });
    serde_json::from_value(properties.into()).ok()
}
