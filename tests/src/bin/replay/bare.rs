//! The limit for any recorder: a client that walks each buffer and keeps nothing.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::Instant;
use std::{hint, slice};

use cupti_sys::Cupti;
use cupti_sys::bindings::*;

const BUFFER_BYTES: usize = 1 << 20;

static CUPTI: OnceLock<Cupti> = OnceLock::new();
static SPARE_BUFFERS: Mutex<Vec<&mut [u64]>> = Mutex::new(Vec::new());
static WALK_NS: AtomicU64 = AtomicU64::new(0);

pub fn start(libcupti: &Path) -> Result<(), cupti_sys::Error> {
    let cupti = Cupti::load(libcupti.as_os_str())?;
    CUPTI.get_or_init(|| cupti);
    // SAFETY: the callbacks lend leaked words, and only reuse them once they are completed.
    unsafe { cupti.register_callbacks(Some(request), Some(complete)) }?;
    [
        CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
        CUPTI_ACTIVITY_KIND_MEMCPY,
        CUPTI_ACTIVITY_KIND_MEMSET,
        CUPTI_ACTIVITY_KIND_RUNTIME,
    ]
    .into_iter()
    .try_for_each(|kind| cupti.set_kind(kind, true))
}

pub fn walk_ns() -> u64 {
    WALK_NS.load(Ordering::Relaxed)
}

unsafe extern "C" fn request(start: *mut *mut u8, size: *mut usize, max_records: *mut usize) {
    let spare = SPARE_BUFFERS.lock().unwrap().pop();
    let buffer = spare.unwrap_or_else(|| vec![0; BUFFER_BYTES / 8].leak());
    // SAFETY: CUPTI passes three places to write to.
    unsafe { (*start, *size, *max_records) = (buffer.as_mut_ptr().cast(), BUFFER_BYTES, 0) };
}

unsafe extern "C" fn complete(_: CUcontext, _: u32, start: *mut u8, size: usize, valid: usize) {
    let began = Instant::now();
    // SAFETY: CUPTI gives back, completed, what `request` lent it.
    unsafe {
        hint::black_box(CUPTI.wait().records(slice::from_raw_parts(start, valid)).count());
        SPARE_BUFFERS.lock().unwrap().push(slice::from_raw_parts_mut(start.cast(), size / 8));
    }
    WALK_NS.fetch_add(began.elapsed().as_nanos() as u64, Ordering::Relaxed);
}
