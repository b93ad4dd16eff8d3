//! What a job registers. NVTX's handles can be used at any later time, so none of it is freed.

use std::ffi::{CStr, CString};

use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use serde_json::json;

use super::payload::Schemas;
use crate::guest::PerProcess;

/// Its lists are read without a lock.
pub struct Domain {
    pub name: Option<String>,
    pub is_nccl: bool,
    /// The fields of a range that has only this domain.
    pub fields: String,
    categories: boxcar::Vec<(u32, String)>,
    pub schemas: Schemas,
}

impl Domain {
    const fn new() -> Domain {
        let categories = boxcar::Vec::new();
        let schemas = Schemas::new();
        Domain { name: None, is_nccl: false, fields: String::new(), categories, schemas }
    }

    /// For the null handle.
    #[inline]
    pub fn unnamed() -> &'static Domain {
        static UNNAMED: Domain = Domain::new();
        &UNNAMED
    }

    pub fn named(name: String) -> &'static Domain {
        static NAMED: boxcar::Vec<Domain> = boxcar::Vec::new();
        let known = NAMED.iter().find(|(_, domain)| domain.name.as_ref() == Some(&name));
        let add = || {
            let fields = json!({"domain": name}).to_string();
            NAMED.push(Domain {
                is_nccl: name == super::nccl::DOMAIN,
                name: Some(name),
                fields,
                ..Domain::new()
            })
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
