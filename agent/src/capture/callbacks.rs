//! The few calls that CUPTI is asked to stop for. Only with Python lines is any of them a launch.

use std::ffi::c_void;

use cupti_sys::bindings::{
    CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CB_DOMAIN_RUNTIME_API,
};

use super::{ListedCall, calls};
use crate::options::CaptureRange;
use crate::sources::Sources;
use crate::sources::python::lines;
use crate::{Options, guest, shutter};

/// A domain, and an id in it.
type Callback = (u32, u32);

const CONTEXT_CREATED: Callback = (CUPTI_CB_DOMAIN_RESOURCE, 1);
/// `cuProfilerStart` and `cudaProfilerStart`.
const PROFILER_STARTS: [Callback; 2] =
    [(CUPTI_CB_DOMAIN_DRIVER_API, 308), (CUPTI_CB_DOMAIN_RUNTIME_API, 171)];
const PROFILER_STOPS: [Callback; 2] =
    [(CUPTI_CB_DOMAIN_DRIVER_API, 309), (CUPTI_CB_DOMAIN_RUNTIME_API, 172)];

pub fn wanted(calls: &[ListedCall], options: &Options, sources: Sources) -> Vec<Callback> {
    let mut wanted = vec![CONTEXT_CREATED];
    if options.windows.capture_range == Some(CaptureRange::ProfilerApi) {
        wanted.extend([PROFILER_STARTS, PROFILER_STOPS].concat());
    }
    if sources.contains(Sources::PYTHON) {
        let launches = calls.iter().filter(|call| call.name.contains("Launch"));
        wanted.extend(launches.map(|call| (calls::cupti_domain(call.domain), call.id)));
    }
    wanted
}

pub unsafe extern "C" fn on_callback(_: *mut c_void, domain: u32, id: u32, details: *const c_void) {
    guest::contain(|| {
        if (domain, id) == CONTEXT_CREATED {
            return shutter::current().map(|shutter| shutter.note_context());
        }
        // SAFETY: the others are API calls, whose details begin with this.
        let has_returned = unsafe { details.cast::<u32>().read() } != 0;
        let starts = PROFILER_STARTS.contains(&(domain, id));
        if starts || PROFILER_STOPS.contains(&(domain, id)) {
            return shutter::current()
                .filter(|_| has_returned == starts)
                .map(|it| it.follow_job(starts));
        }
        if has_returned {
            lines::leave()
        } else {
            _ = lines::enter()
        }
        None
    });
}
