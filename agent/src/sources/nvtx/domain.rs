//! What a job registers. NVTX's handles can be used at any later time, so none of it is freed.

use std::ffi::{CStr, CString};
use std::sync::LazyLock;

use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use serde_json::json;

use super::payload::Schemas;
use crate::guest::PerProcess;

/// Its lists are read without a lock.
#[derive(Default)]
pub struct Domain {
    pub name: Option<String>,
    /// The fields of a range that has only this domain.
    pub fields: String,
    categories: boxcar::Vec<(u32, String)>,
    pub schemas: Schemas,
}

impl Domain {
    /// For the null handle.
    pub fn unnamed() -> &'static Domain {
        static UNNAMED: LazyLock<Domain> = LazyLock::new(Domain::default);
        &UNNAMED
    }

    pub fn named(name: String) -> &'static Domain {
        static NAMED: boxcar::Vec<Domain> = boxcar::Vec::new();
        let known = NAMED.iter().find(|(_, domain)| domain.name.as_ref() == Some(&name));
        let add = || {
            let fields = json!({"domain": name}).to_string();
            NAMED.push(Domain { name: Some(name), fields, ..Domain::default() })
        };
        &NAMED[known.map_or_else(add, |(index, _)| index)]
    }

    pub fn category(&self, number: u32) -> Option<&str> {
        let names = self.categories.iter().filter(|(_, category)| category.0 == number);
        names.last().map(|(_, (_, name))| name.as_str())
    }

    pub fn name_category(&self, number: u32, name: String) {
        if self.category(number) != Some(&name) {
            self.categories.push((number, name));
        }
    }
}

pub fn register_string(text: &[u8]) -> &'static CStr {
    static STRINGS: PerProcess<Mutex<FxHashSet<&'static CStr>>> = PerProcess::new();
    let (text, mut strings) = (CString::new(text).unwrap_or_default(), STRINGS.get().lock());
    let kept = strings.get(&*text).copied().unwrap_or_else(|| Box::leak(text.into()));
    strings.insert(kept);
    kept
}
