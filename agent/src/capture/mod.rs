//! Everything that talks to CUPTI and the driver.

mod buffer;
mod callbacks;
mod calls;
pub mod devices;
mod exchange;
mod loans;
pub mod search;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use cupti_sys::bindings::*;
use cupti_sys::{Cupti, Driver, Subscriber};
use trace_model::{ApiDomain, DeviceProperties};

use crate::sources::Sources;
use crate::{Options, labels};

pub use calls::{ListedCall, PING};
pub use exchange::Exchange;

/// Plain KERNEL would make the job's kernels run one at a time. Without the copies and memsets, a
/// graph that has any leaks GPU memory at each replay.
const DEVICE_KINDS: [CUpti_ActivityKind; 5] = [
    CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
    CUPTI_ACTIVITY_KIND_MEMCPY,
    CUPTI_ACTIVITY_KIND_MEMCPY2,
    CUPTI_ACTIVITY_KIND_MEMSET,
    CUPTI_ACTIVITY_KIND_SYNCHRONIZATION,
];

static ATTACHED: OnceLock<PathBuf> = OnceLock::new();

/// The copy of libcupti that has been made to attach to the driver, which then serves no other.
pub fn attached_cupti() -> Option<&'static Path> {
    ATTACHED.get().map(PathBuf::as_path)
}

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
    #[error("{0} does not name the driver's functions. Name another libcupti in KERNTAPE_CUPTI")]
    NoNames(PathBuf),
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
    traces_whole_graphs: bool,
    traces_memory: bool,
}

impl Capture {
    /// Unless it `is_armed`, CUPTI makes no records until [`Self::resume`].
    pub fn start(options: &Options, sources: Sources, is_armed: bool) -> Result<Capture, Error> {
        let driver = Driver::load().map_err(Error::NoDriver)?;
        let driver_version = driver.version().map_err(Error::NoDriver)?;
        let (cupti, path) = load(options.cupti.as_deref(), driver_version / 1000)?;
        let refused = |error| match error {
            cupti_sys::Error::Call {
                code: CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED, ..
            } => Error::Taken,
            _ => Error::Refused(path.clone(), error),
        };
        // If this fails, further calls can crash.
        let subscriber = cupti.subscribe(callbacks::on_callback).map_err(refused)?;
        ATTACHED.get_or_init(|| path.clone());

        let mut capture = Capture {
            cupti,
            driver,
            driver_version,
            subscriber,
            exchange: Exchange::of(cupti),
            calls: calls::listed(&cupti),
            enabled_kinds: Vec::new(),
            traces_whole_graphs: false,
            traces_memory: sources.contains(Sources::MEMORY),
        };
        capture.exchange.claim();
        if !calls::has_launches(&capture.calls) {
            return Err(Error::NoNames(path));
        }
        cupti.set_thread_id_type(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM).map_err(refused)?;
        capture.exchange.register().map_err(refused)?;
        if is_armed {
            capture.resume().map_err(refused)?;
        }
        for (domain, id) in callbacks::wanted(&capture.calls, options, sources) {
            drop(cupti.enable_callback(&capture.subscriber, domain, id));
        }
        labels::set_cupti(Some((cupti, driver)));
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
        self.exchange.callbacks() > 0
    }

    /// From now on a graph's replay is one record.
    pub fn trace_whole_graphs(&mut self) -> Result<(), cupti_sys::Error> {
        self.enable_kind(CUPTI_ACTIVITY_KIND_GRAPH_TRACE).map(|()| self.traces_whole_graphs = true)
    }

    /// Collects the buffers whose work has ended or, if `forced`, all. Returns whether it did.
    pub fn flush(&self, forced: bool) -> bool {
        !self.is_active() || self.exchange.flush(forced).is_ok()
    }

    /// How many records CUPTI has dropped since it last told.
    pub fn take_dropped_records(&self) -> Option<u64> {
        if self.is_active() { self.cupti.take_dropped_records().ok() } else { Some(0) }
    }

    /// Makes the call [`PING`], and returns whether the driver took it.
    pub fn ping(&self) -> bool {
        self.driver.name(0).is_ok()
    }

    pub fn resume(&mut self) -> Result<(), cupti_sys::Error> {
        if self.exchange.is_abandoned() {
            return Ok(());
        }
        if self.traces_whole_graphs {
            self.trace_whole_graphs()?;
        }
        if self.traces_memory {
            self.enable_kind(CUPTI_ACTIVITY_KIND_MEMORY2)?;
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

    /// Once a context exists, enabling single functions has no effect, so all are enabled and most are
    /// disabled again. Where CUPTI cannot do that, the pipeline filters.
    fn enable_calls(
        &mut self,
        domain: ApiDomain,
        kind: CUpti_ActivityKind,
    ) -> Result<(), cupti_sys::Error> {
        self.enable_kind(kind)?;
        let cupti_domain = calls::cupti_domain(domain);
        for id in calls::unlisted(&self.cupti, domain, &self.calls) {
            let refusal = self.cupti.set_call(cupti_domain, id, false).err();
            if let Some(cupti_sys::Error::Call { code: CUPTI_ERROR_NOT_SUPPORTED, .. }) = refusal {
                break;
            }
        }
        Ok(())
    }

    /// CUPTI makes no records until [`Self::resume`]. Returns whether it obeyed.
    pub fn pause(&mut self) -> bool {
        let is_refused = |&kind: &_| self.cupti.set_kind(kind, false).is_err();
        self.exchange.is_abandoned() || self.enabled_kinds.drain(..).filter(is_refused).count() == 0
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        labels::set_cupti(None);
        self.pause();
        if !self.exchange.is_abandoned() {
            drop(self.cupti.set_thread_id_type(CUPTI_ACTIVITY_THREAD_ID_TYPE_DEFAULT));
        }
        drop(self.cupti.unsubscribe(&self.subscriber));
    }
}

fn load(named: Option<&Path>, driver_major: u32) -> Result<(Cupti, PathBuf), Error> {
    let candidates = named.map_or_else(|| search::candidates(driver_major), |p| vec![p.into()]);
    load_first(candidates, driver_major)
}

pub fn load_first(candidates: Vec<PathBuf>, driver_major: u32) -> Result<(Cupti, PathBuf), Error> {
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
