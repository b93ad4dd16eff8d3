//! The walk over a completed buffer.

use std::ffi::CStr;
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
    status: CUptiResult,
}

impl<'a> Records<'a> {
    pub(crate) fn new(step: NextRecord, filled: &'a [u8]) -> Self {
        let status = if filled.is_empty() { CUPTI_ERROR_MAX_LIMIT_REACHED } else { CUPTI_SUCCESS };
        Records { step, filled, last: ptr::null(), status }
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
}

impl<'a> Iterator for Records<'a> {
    type Item = Record<'a>;

    #[inline]
    fn next(&mut self) -> Option<Record<'a>> {
        if self.status != CUPTI_SUCCESS {
            return None;
        }
        let mut record = self.last;
        // SAFETY: the bytes are a completed buffer, and `record` is null or the step's last answer.
        self.status = unsafe { (self.step)(self.filled.as_ptr(), self.filled.len(), &mut record) };
        if self.status != CUPTI_SUCCESS {
            return None;
        }
        self.last = record;
        // SAFETY: CUPTI found a whole, aligned record here, and each kind begins with its struct.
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
                _ => Record::Other(&*record),
            }
        })
    }
}
