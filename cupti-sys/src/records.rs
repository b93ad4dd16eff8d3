//! The walk over a completed buffer.

use std::ffi::CStr;
use std::num::NonZeroU16;
use std::ops::Deref;
use std::ptr;

use crate::bindings::*;

type NextRecord = unsafe extern "C" fn(*const u8, usize, &mut *const CUpti_Activity) -> CUptiResult;

/// The start of a record, which every supported release lays out alike.
#[derive(Clone, Copy)]
pub enum Record<'a> {
    Kernel(KernelRecord<'a>),
    Memcpy(&'a CUpti_ActivityMemcpy5),
    PeerCopy(&'a CUpti_ActivityMemcpyPtoP4),
    Memset(&'a CUpti_ActivityMemset4),
    Graph(&'a CUpti_ActivityGraphTrace),
    Wait(&'a CUpti_ActivitySynchronization),
    /// An allocation or a free.
    Memory(&'a CUpti_ActivityMemory3),
    /// A runtime or a driver call, as its `kind` says.
    Call(&'a CUpti_ActivityAPI),
    Other(&'a CUpti_Activity),
}

#[derive(Clone, Copy)]
pub struct KernelRecord<'a>(&'a CUpti_ActivityKernel8);

impl<'a> KernelRecord<'a> {
    /// Still mangled. Records of one kernel share the address.
    pub fn name(self) -> &'a CStr {
        if self.0.name.is_null() {
            return c"";
        }
        // SAFETY: the record is from a completed buffer, whose strings CUPTI keeps.
        unsafe { CStr::from_ptr(self.0.name) }
    }
}

impl Deref for KernelRecord<'_> {
    type Target = CUpti_ActivityKernel8;

    fn deref(&self) -> &Self::Target {
        self.0
    }
}

pub struct Records<'a> {
    step: NextRecord,
    filled: &'a [u8],
    last: *const CUpti_Activity,
    /// Empty if the size of the last record is not known.
    after_last: &'a [u8],
    status: CUptiResult,
    /// By kind, as CUPTI's own steps have shown them in this buffer.
    sizes: [Size; LEARNED_KINDS],
}

/// Above the number of any kind that is recorded.
const LEARNED_KINDS: usize = 128;
/// The records were written by another core, so each would otherwise be a wait for memory.
const PREFETCH_BYTES: usize = 2048;

#[derive(Clone, Copy, Default)]
struct Size {
    last_seen: u16,
    /// Once two steps in a row have agreed.
    bytes: Option<NonZeroU16>,
}

impl<'a> Records<'a> {
    pub(crate) fn new(step: NextRecord, filled: &'a [u8]) -> Self {
        let status = if filled.is_empty() { CUPTI_ERROR_MAX_LIMIT_REACHED } else { CUPTI_SUCCESS };
        Records {
            step,
            filled,
            last: ptr::null(),
            after_last: &[],
            status,
            sizes: [Size::default(); LEARNED_KINDS],
        }
    }

    /// After the walk: how many bytes it could not reach, if an unfinished or unknown record stopped
    /// it. The figure includes the last good record, whose size only CUPTI knows.
    pub fn unreadable_bytes(&self) -> usize {
        match self.status {
            CUPTI_SUCCESS | CUPTI_ERROR_MAX_LIMIT_REACHED => 0,
            _ if self.last.is_null() => self.filled.len(),
            _ => self.filled.as_ptr_range().end.addr() - self.last.addr(),
        }
    }

    /// Asking CUPTI for each record would be a third of the pipeline's work, so once it has shown a
    /// kind's size that is used. Any other kind, and the buffer's end, are left to CUPTI.
    #[inline]
    fn step_by_size(&mut self) -> Option<*const CUpti_Activity> {
        let kind = u32::from_ne_bytes(*self.after_last.first_chunk()?);
        let size = self.sizes.get(kind as usize)?.bytes?;
        let record = self.after_last.split_off(..size.get().into())?;
        prefetch(record.as_ptr().wrapping_add(PREFETCH_BYTES));
        Some(record.as_ptr().cast())
    }

    #[cold]
    fn step_by_cupti(&mut self) -> Option<*const CUpti_Activity> {
        if self.status != CUPTI_SUCCESS {
            return None;
        }
        let mut record = self.last;
        // SAFETY: the bytes are a completed buffer, and `record` is null or one of its records.
        self.status = unsafe { (self.step)(self.filled.as_ptr(), self.filled.len(), &mut record) };
        if self.status != CUPTI_SUCCESS {
            return None;
        }
        // SAFETY: as above.
        if let Some(last) = unsafe { self.last.as_ref() }
            && let Some(size) = self.sizes.get_mut(last.kind as usize)
            && let Ok(step) = u16::try_from(record.addr() - self.last.addr())
        {
            let bytes = NonZeroU16::new(step).filter(|_| step == size.last_seen);
            *size = Size { bytes, last_seen: step };
        }
        self.after_last = self.filled.get(record.addr() - self.filled.as_ptr().addr()..)?;
        if self.step_by_size().is_none() {
            self.after_last = &[];
        }
        Some(record)
    }
}

/// The lines of one record, which is at most four.
#[inline]
fn prefetch(start: *const u8) {
    #[cfg(target_arch = "x86_64")]
    for line in 0..4 {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: a prefetch is only a hint, and takes any address.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(start.wrapping_add(line * 64).cast()) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = start;
}

impl<'a> Iterator for Records<'a> {
    type Item = Record<'a>;

    #[inline]
    fn next(&mut self) -> Option<Record<'a>> {
        let record = self.step_by_size().or_else(|| self.step_by_cupti())?;
        self.last = record;
        // SAFETY: a whole, aligned record lies here, and each kind begins with its struct.
        Some(unsafe {
            match (*record).kind {
                CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL => {
                    Record::Kernel(KernelRecord(&*record.cast()))
                }
                CUPTI_ACTIVITY_KIND_RUNTIME | CUPTI_ACTIVITY_KIND_DRIVER => {
                    Record::Call(&*record.cast())
                }
                CUPTI_ACTIVITY_KIND_MEMCPY => Record::Memcpy(&*record.cast()),
                CUPTI_ACTIVITY_KIND_MEMCPY2 => Record::PeerCopy(&*record.cast()),
                CUPTI_ACTIVITY_KIND_MEMSET => Record::Memset(&*record.cast()),
                CUPTI_ACTIVITY_KIND_GRAPH_TRACE => Record::Graph(&*record.cast()),
                CUPTI_ACTIVITY_KIND_SYNCHRONIZATION => Record::Wait(&*record.cast()),
                CUPTI_ACTIVITY_KIND_MEMORY2 => Record::Memory(&*record.cast()),
                _ => Record::Other(&*record),
            }
        })
    }
}
