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
    pub fn set(&mut self, key: Value, value: Value) {
        let mut strict = String::new();
        value.write_compact(&mut strict);
        self.values.insert(key.text().into(), strict.into());
    }

    /// Whether our own writer made the file, and so has stated all about its processes.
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

    /// The processes, if our writer has merged several.
    pub fn merged(&self) -> Result<Option<Vec<ProcessInfo>>, Cause> {
        if !self.get("kerntape").0.starts_with(b"[") {
            return Ok(None);
        }
        let mut infos: Vec<ProcessInfo> = self.parse("kerntape")?.unwrap_or_default();
        infos.iter_mut().for_each(|info| info.complete &= !self.cut);
        Ok(Some(infos))
    }

    /// What the file's processes have in common.
    pub fn process(&self) -> Result<ProcessInfo, Cause> {
        let number = |value: Value| value.integer().and_then(|n| u32::try_from(n).ok());
        let mut info = match self.parse("kerntape")? {
            Some(own) => own,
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
        let index = [self.get("span_index"), self.get("span_indx")].into_iter().find_map(number);
        info.span_index = index.unwrap_or(0);
        info.extra = self.get("ExtraInfo").parse().unwrap_or_default();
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
    if let Some(paddles) = properties.remove("smCount") {
        properties.insert("numSms".to_owned(), paddles);
    }
    properties.retain(|key, value| {
        if key == "name" || key == "uuid" {
            return value.is_string();
        }
        let figure = Value(value.to_string().as_bytes()).integer();
        figure.and_then(|n| u64::try_from(n).ok()).map(|n| *value = n.into()).is_some()
    });
    serde_json::from_value(properties.into()).ok()
}
