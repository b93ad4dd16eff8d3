//! The runtime and driver calls that explain time. No others are recorded.

use cupti_sys::Cupti;
use cupti_sys::bindings::{CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_CB_DOMAIN_RUNTIME_API};
use rustc_hash::FxHashSet;
use trace_model::ApiDomain;

/// CUPTI 13.5 has fewer than 1,000 ids in each domain.
const ID_LIMIT: u32 = 2048;

/// How the names begin, after `cuda` or `cu`.
const STARTS: &[&str] = &[
    // Work
    "Launch",
    "GraphLaunch",
    "Memcpy",
    "Memset",
    "MemPrefetch",
    // Waits
    "StreamWait",
    "CtxWaitEvent",
    "WaitExternalSemaphores",
    // Memory
    "Malloc",
    "Free",
    "HostAlloc",
    "HostRegister",
    "HostUnregister",
    "MemAlloc",
    "MemFree",
    "MemHostAlloc",
    "MemHostRegister",
    "MemHostUnregister",
    "MemCreate",
    "MemRelease",
    "MemMap",
    "MemUnmap",
    "MemSetAccess",
    // Loading code
    "ModuleLoad",
    "LibraryLoad",
    "GraphInstantiate",
];

#[derive(Clone, Copy)]
pub struct ListedCall {
    pub domain: ApiDomain,
    pub id: u32,
    /// Without its version, such as `cudaLaunchKernel`.
    pub name: &'static str,
}

/// A call that changes nothing. Its records are asked for, and then filtered.
pub const PING: ListedCall =
    ListedCall { domain: ApiDomain::Driver, id: 5, name: "cuDeviceGetName" };

/// Goes by name, so that a newer CUPTI's new launch functions are listed too.
pub fn listed(cupti: &Cupti) -> Vec<ListedCall> {
    let in_domain = |domain| {
        (1..ID_LIMIT).filter_map(move |id| {
            let name = cupti.callback_name(cupti_domain(domain), id)?.split('_').next()?;
            explains_time(name).then_some(ListedCall { domain, id, name })
        })
    };
    in_domain(ApiDomain::Runtime).chain(in_domain(ApiDomain::Driver)).collect()
}

/// The ids of the domain's other functions, apart from [`PING`].
pub fn unlisted(
    cupti: &Cupti,
    domain: ApiDomain,
    listed: &[ListedCall],
) -> impl Iterator<Item = u32> {
    let wanted = listed.iter().chain([&PING]).filter(|call| call.domain == domain);
    let wanted: FxHashSet<u32> = wanted.map(|call| call.id).collect();
    let exists = move |&id: &u32| cupti.callback_name(cupti_domain(domain), id).is_some();
    (1..ID_LIMIT).filter(move |id| !wanted.contains(id)).filter(exists)
}

pub fn has_launches(calls: &[ListedCall]) -> bool {
    ["cudaLaunchKernel", "cuLaunchKernel"].iter().all(|&name| calls.iter().any(|c| c.name == name))
}

pub fn cupti_domain(domain: ApiDomain) -> u32 {
    match domain {
        ApiDomain::Runtime => CUPTI_CB_DOMAIN_RUNTIME_API,
        ApiDomain::Driver => CUPTI_CB_DOMAIN_DRIVER_API,
    }
}

fn explains_time(function: &str) -> bool {
    let name = function.strip_prefix("cuda").or(function.strip_prefix("cu")).unwrap_or_default();
    name.ends_with("Synchronize") || STARTS.iter().any(|start| name.starts_with(start))
}
