//! The names that the program has given its devices and streams. They hold for all later traces.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use trace_model::ProcessInfo;

use crate::guest::PerProcess;

/// A stream's id is only known to CUPTI, so each is asked for when CUPTI is at hand.
pub type FindStream = Box<dyn Fn(&cupti_sys::Cupti) -> Option<u32> + Send>;

#[derive(Default)]
pub struct Labels {
    pub devices: BTreeMap<u32, String>,
    /// By device and stream.
    pub streams: BTreeMap<u32, BTreeMap<u32, String>>,
    pub unplaced: Vec<(u32, String, FindStream)>,
    /// While a profiler is subscribed to it.
    cupti: Option<cupti_sys::Cupti>,
}

static LABELS: PerProcess<Mutex<Labels>> = PerProcess::new();

pub fn edit(change: impl FnOnce(&mut Labels)) {
    let labels = &mut *LABELS.get().lock();
    change(labels);
    if let Some(cupti) = &labels.cupti {
        for (device, name, find) in labels.unplaced.drain(..) {
            labels.streams.entry(device).or_default().extend(find(cupti).map(|id| (id, name)));
        }
    }
}

pub fn set_cupti(cupti: Option<cupti_sys::Cupti>) {
    edit(|labels| labels.cupti = cupti);
}

pub fn apply(process: &mut ProcessInfo) {
    let labels = LABELS.get().lock();
    process.device_names.clone_from(&labels.devices);
    process.stream_names.clone_from(&labels.streams);
}
