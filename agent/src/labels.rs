//! The names that the program has given its threads, devices and streams, and its communicators.
//! They hold for all later traces.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::time::Duration;

use cupti_sys::{Cupti, Driver};
use parking_lot::Mutex;
use trace_model::{Communicator, ProcessInfo};

use crate::guest::PerProcess;

/// A stream's id is only known to CUPTI, so each is asked for when CUPTI is at hand.
pub type FindStream = Box<dyn Fn(&Cupti) -> Option<u32> + Send>;

/// Of each kind, for a job that makes them without end.
const MAX_LABELS: usize = 4096;

#[derive(Default)]
pub struct Labels {
    threads: BTreeMap<u64, String>,
    communicators: BTreeMap<String, Communicator>,
    devices: BTreeMap<u32, String>,
    /// By device and stream.
    streams: BTreeMap<u32, BTreeMap<u32, String>>,
    pub unplaced: Vec<(u32, String, FindStream)>,
    /// While a profiler is subscribed to it.
    cupti: Option<(Cupti, Driver)>,
}

static LABELS: PerProcess<Mutex<Labels>> = PerProcess::new();

pub fn edit(change: impl FnOnce(&mut Labels)) {
    let labels = &mut *LABELS.get().lock();
    change(labels);
    if let Some((cupti, _)) = &labels.cupti {
        for (device, name, find) in labels.unplaced.drain(..) {
            labels.streams.entry(device).or_default().extend(find(cupti).map(|id| (id, name)));
        }
    }
}

pub fn set_cupti(cupti: Option<(Cupti, Driver)>) {
    edit(|labels| labels.cupti = cupti);
}

pub fn name_thread(thread: u32, name: String) {
    edit(|labels| insert(&mut labels.threads, thread.into(), name));
}

pub fn name_device(device: u32, name: String) {
    edit(|labels| insert(&mut labels.devices, device, name));
}

/// # Safety
/// `stream` must be null, or a live stream of this thread's device.
pub unsafe fn name_stream(stream: *mut c_void, name: String) {
    let Some((cupti, driver)) = LABELS.get().lock().cupti else { return };
    let Ok((context, device)) = driver.current_context_and_device() else { return };
    let context = if stream.is_null() { context } else { std::ptr::null_mut() };
    // SAFETY: the caller's promise.
    if let Ok(id) = unsafe { cupti.stream_id(context, stream) } {
        edit(|labels| insert(labels.streams.entry(device).or_default(), id, name));
    }
}

pub fn add_communicator(id: String, place: Communicator) {
    edit(|labels| insert(&mut labels.communicators, id, place));
}

fn insert<K: Ord, V>(labels: &mut BTreeMap<K, V>, key: K, value: V) {
    if labels.len() < MAX_LABELS {
        labels.insert(key, value);
    }
}

/// Does nothing if another thread keeps them, as it may be in a call of CUPTI's that has stalled.
pub fn apply(process: &mut ProcessInfo) {
    let Some(labels) = LABELS.get().try_lock_for(Duration::from_millis(50)) else { return };
    process.thread_names.extend(labels.threads.clone());
    process.device_names.clone_from(&labels.devices);
    process.stream_names.clone_from(&labels.streams);
    process.communicators.clone_from(&labels.communicators);
}
