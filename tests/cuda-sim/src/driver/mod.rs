//! The driver API. Each call is traced as CUPTI would trace it.

/// Defines entry points. `as "cudaName"` gives the runtime call that would have made this one.
macro_rules! driver_calls {
    ($(
        fn $name:ident($call:pat $(, $argument:ident: $type:ty)* $(,)?) $(as $runtime:literal)?
        $body:block
    )*) => {$(
        #[allow(non_snake_case)]
        #[cfg_attr(feature = "exports", unsafe(no_mangle))]
        extern "C" fn $name($($argument: $type),*) -> CUresult {
            use $crate::record::Activity;
            static RECORDS: std::sync::LazyLock<[Option<Activity>; 2]> =
                std::sync::LazyLock::new(|| [
                    Activity::call(stringify!($name)),
                    None$(.or(Some(Activity::call($runtime).expect("a runtime call"))))?,
                ]);
            $crate::driver::trace(stringify!($name), &RECORDS, |$call| $body)
        }
    )*};
}

mod context;
mod device;
mod gpu;
mod graph;
mod init;
mod kernel;
mod memory;
mod replay;
mod stream;

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock};

use crate::config::Config;
use crate::constants::*;
use crate::cupti;
use crate::process::{self, Process, now};
use crate::record::{Activity, Record};
use crate::replay::Device;
use gpu::Gpu;

type Outcome<T = ()> = Result<T, CUresult>;

pub struct Driver {
    /// Set when `cuInit` has run the injection library.
    started: OnceLock<()>,
    next_correlation: AtomicU32,
    gpu: Mutex<Gpu>,
}

impl Driver {
    /// A null `stream` is the context's default one.
    pub fn stream_id(&self, context: gpu::Handle, stream: gpu::Handle) -> Option<u32> {
        let mut gpu = self.gpu.lock().unwrap();
        let stream = if stream == 0 { gpu.context(context).ok()?.default_stream } else { stream };
        let owner = gpu.streams.get(stream).ok()?.context;
        (context == 0 || context == owner).then(|| gpu::id(stream))
    }

    pub fn has_context(&self) -> bool {
        !self.gpu.lock().unwrap().contexts.objects.is_empty()
    }

    pub fn new(config: &Config) -> Self {
        Self {
            started: OnceLock::new(),
            next_correlation: AtomicU32::new(config.first_correlation),
            gpu: Mutex::new(Gpu::new(vec![Device::default(); config.devices])),
        }
    }
}

/// One call into the driver.
struct Call {
    process: &'static Process,
    correlation: u32,
}

impl Call {
    fn gpu(&self) -> Outcome<MutexGuard<'static, Gpu>> {
        let driver = &self.process.driver;
        let gpu = driver.gpu.lock().unwrap();
        if driver.started.get().is_none() || gpu.devices.is_empty() {
            return Err(CUDA_ERROR_NOT_INITIALIZED);
        }
        Ok(gpu)
    }

    /// `done_at` is zero for what has already ended.
    fn emit(&self, activity: Activity, start: u64, end: u64, done_at: u64) {
        let (correlation, thread) = (self.correlation, process::thread_id());
        let record = Record { start, end, correlation, thread, activity };
        // SAFETY: the call has no preconditions.
        let pthread = unsafe { libc::pthread_self() } as u32;
        self.process.cupti.emit(&self.process.config, record, pthread, done_at);
    }

    /// Records an API call that began at `start` and returns now.
    fn emit_return(&self, activity: Option<Activity>, start: u64, result: CUresult) {
        let Some(mut activity) = activity else { return };
        if let Activity::Driver(call) | Activity::Runtime(call) = &mut activity {
            call.result = result;
        }
        self.emit(activity, start, now(), 0);
    }
}

fn trace(
    name: &str,
    &[driver, runtime]: &[Option<Activity>; 2],
    body: impl FnOnce(&Call) -> Outcome,
) -> CUresult {
    cupti::forbid_in_buffer_callback(name);
    let process = process::get();
    process.cupti.call_back(driver, false);
    let runtime_start = process.config.runtime_api.then(now);
    let correlation = process.driver.next_correlation.fetch_add(1, Ordering::Relaxed);
    let call = Call { process, correlation };
    let start = now();
    let outcome = process.config.inject_faults(name).and_then(|()| body(&call));
    let result = outcome.err().unwrap_or(CUDA_SUCCESS);
    call.emit_return(driver, start, result);
    if let Some(start) = runtime_start {
        call.emit_return(runtime, start, result);
    }
    process.cupti.call_back(driver, true);
    result
}
