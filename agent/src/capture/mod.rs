//! Everything that talks to CUPTI and the driver.

mod buffer;
mod calls;
mod devices;
mod exchange;
mod lending;
pub mod search;

use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use cupti_sys::bindings::*;
use cupti_sys::{Cupti, Driver, Subscriber};
use trace_model::{ApiDomain, DeviceProperties};

use crate::labels;

pub use calls::ListedCall;
pub use exchange::Exchange;

/// Plain KERNEL would make the job's kernels run one at a time.
const DEVICE_KINDS: [CUpti_ActivityKind; 5] = [
    CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
    CUPTI_ACTIVITY_KIND_MEMCPY,
    CUPTI_ACTIVITY_KIND_MEMCPY2,
    CUPTI_ACTIVITY_KIND_MEMSET,
    CUPTI_ACTIVITY_KIND_SYNCHRONIZATION,
];

/// How long work that is still running at the end may take to finish.
const LAST_WORK: Duration = Duration::from_millis(200);

/// Why recording cannot start. Each message ends with the fix.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot load NVIDIA's driver ({0}). Check that nvidia-smi works")]
    NoDriver(cupti_sys::Error),
    #[error(
        "found no libcupti for CUDA {0} or older. Install it (pip install {package}), \
         or name one in KERNTAPE_CUPTI",
        package = if *.0 < 13 { format!("nvidia-cuda-cupti-cu{}", .0) } else { "nvidia-cuda-cupti".into() }
    )]
    NoCupti(u32),
    #[error("cannot use {0}: {1}. Name another libcupti in KERNTAPE_CUPTI")]
    BadCupti(PathBuf, cupti_sys::Error),
    #[error("another profiler is using CUPTI. Run the job without it")]
    Taken,
    #[error("{1}. Check that nvidia-smi shows a GPU, and that its driver is new enough for {0}")]
    Refused(PathBuf, cupti_sys::Error),
}

/// CUPTI, subscribed to and recording. Dropping it leaves CUPTI free for another client.
pub struct Capture {
    cupti: Cupti,
    driver: Driver,
    driver_version: u32,
    subscriber: Subscriber,
    exchange: &'static Exchange,
    calls: Vec<ListedCall>,
    enabled_kinds: Vec<CUpti_ActivityKind>,
    enabled_calls: Vec<ListedCall>,
    traces_whole_graphs: bool,
}

impl Capture {
    pub fn start(named: Option<&Path>) -> Result<Capture, Error> {
        let driver = Driver::load().map_err(Error::NoDriver)?;
        let driver_version = driver.version().map_err(Error::NoDriver)?;
        let (cupti, path) = load(named, driver_version / 1000)?;
        let refused = |error| match error {
            cupti_sys::Error::Call {
                code: CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED, ..
            } => Error::Taken,
            _ => Error::Refused(path.clone(), error),
        };
        // If this fails, further calls can crash.
        let subscriber = cupti.subscribe().map_err(refused)?;

        let mut capture = Capture {
            cupti,
            driver,
            driver_version,
            subscriber,
            exchange: Exchange::of(cupti),
            calls: calls::listed(&cupti),
            enabled_kinds: Vec::new(),
            enabled_calls: Vec::new(),
            traces_whole_graphs: false,
        };
        cupti.set_thread_id_type(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM).map_err(refused)?;
        capture.exchange.register().map_err(refused)?;
        capture.resume().map_err(refused)?;
        labels::set_cupti(Some(cupti));
        Ok(capture)
    }

    pub fn exchange(&self) -> &'static Exchange {
        self.exchange
    }

    pub fn calls(&self) -> &[ListedCall] {
        &self.calls
    }

    pub fn cupti_version(&self) -> u32 {
        self.cupti.version()
    }

    pub fn driver_version(&self) -> u32 {
        self.driver_version
    }

    /// Empty until `cuInit` has returned.
    pub fn devices(&self) -> Vec<DeviceProperties> {
        devices::describe_all(&self.driver).unwrap_or_default()
    }

    /// Whether the job has made a call that CUPTI recorded.
    pub fn is_active(&self) -> bool {
        self.exchange.was_used()
    }

    /// From now on a graph's replay is one record. CUPTI cannot go back to its kernels.
    pub fn trace_whole_graphs(&mut self) -> Result<(), cupti_sys::Error> {
        self.enable_kind(CUPTI_ACTIVITY_KIND_GRAPH_TRACE).map(|()| self.traces_whole_graphs = true)
    }

    /// Collects the buffers whose work has ended or, if `forced`, all. Returns how many records
    /// CUPTI has dropped since the last flush.
    pub fn flush(&self, forced: bool) -> u64 {
        if !self.is_active() {
            return 0;
        }
        // What a failed flush leaves with CUPTI is counted at the end, by its bytes.
        drop(self.exchange.flush(forced));
        self.cupti.take_dropped_records().unwrap_or(0)
    }

    /// Collects every record. Returns as [`Self::flush`].
    pub fn stop(mut self) -> u64 {
        let deadline = Instant::now() + LAST_WORK;
        let mut dropped = self.flush(false);
        while self.exchange.lent_bytes() > 0 && Instant::now() < deadline {
            thread::sleep(LAST_WORK / 40);
            dropped += self.flush(false);
        }
        self.pause();
        dropped + self.flush(true)
    }

    pub fn resume(&mut self) -> Result<(), cupti_sys::Error> {
        if self.traces_whole_graphs {
            self.trace_whole_graphs()?;
        }
        DEVICE_KINDS.into_iter().try_for_each(|kind| self.enable_kind(kind))?;
        self.enable_calls(ApiDomain::Runtime, CUPTI_ACTIVITY_KIND_RUNTIME)?;
        self.enable_calls(ApiDomain::Driver, CUPTI_ACTIVITY_KIND_DRIVER)
    }

    fn enable_kind(&mut self, kind: CUpti_ActivityKind) -> Result<(), cupti_sys::Error> {
        self.cupti.set_kind(kind, true)?;
        self.enabled_kinds.push(kind);
        Ok(())
    }

    /// Where CUPTI cannot record single functions it records all, and the pipeline filters.
    fn enable_calls(
        &mut self,
        domain: ApiDomain,
        kind: CUpti_ActivityKind,
    ) -> Result<(), cupti_sys::Error> {
        for &call in self.calls.iter().filter(|call| call.domain == domain) {
            if self.cupti.set_call(calls::cupti_domain(domain), call.id, true).is_err() {
                return self.enable_kind(kind);
            }
            self.enabled_calls.push(call);
        }
        Ok(())
    }

    /// CUPTI makes no records until [`Self::resume`].
    pub fn pause(&mut self) {
        for call in self.enabled_calls.drain(..) {
            drop(self.cupti.set_call(calls::cupti_domain(call.domain), call.id, false));
        }
        for kind in self.enabled_kinds.drain(..) {
            drop(self.cupti.set_kind(kind, false));
        }
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        labels::set_cupti(None);
        self.pause();
        drop(self.cupti.set_thread_id_type(CUPTI_ACTIVITY_THREAD_ID_TYPE_DEFAULT));
        drop(self.cupti.unsubscribe(&self.subscriber));
    }
}

fn load(named: Option<&Path>, driver_major: u32) -> Result<(Cupti, PathBuf), Error> {
    let candidates = named.map_or_else(|| search::candidates(driver_major), |p| vec![p.into()]);
    let mut first_failure = None;
    for path in candidates {
        match Cupti::load(path.as_os_str()) {
            Ok(cupti) => return Ok((cupti, path)),
            Err(error) if path.is_file() => {
                first_failure.get_or_insert(Error::BadCupti(path, error));
            }
            Err(_) => {}
        }
    }
    Err(first_failure.unwrap_or(Error::NoCupti(driver_major)))
}
