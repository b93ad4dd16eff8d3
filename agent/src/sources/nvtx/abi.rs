//! The C types of NVTX 3 and of its payload extension. Its ABI only ever grows.

use std::borrow::Cow;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::slice;

pub type GetExportTable = unsafe extern "C" fn(u32) -> Option<&'static CallbackTables>;

#[repr(C)]
pub struct CallbackTables {
    pub size: usize,
    /// Gives a module's slots, and the highest id among them.
    pub get: unsafe extern "C" fn(u32, &mut *const *mut *const (), &mut u32) -> c_int,
}

/// `nvtxEventAttributes_t`.
#[repr(C)]
pub struct Attributes {
    pub version: u16,
    pub size: u16,
    pub category: u32,
    pub color: [u32; 2],
    pub payload_type: u32,
    pub payload_count: u32,
    pub payload: [u8; 8],
    pub message: Message,
}

/// `nvtxResourceAttributes_t`.
#[repr(C)]
pub struct Resource {
    pub version: u16,
    pub size: u16,
    pub identifier_type: u32,
    pub identifier: usize,
    pub message: Message,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Message {
    pub spelling: u32,
    pub text: *const c_void,
}

pub const NARROW: u32 = 1;
pub const WIDE: u32 = 2;
/// Our handles are narrow strings.
const REGISTERED: u32 = 3;

impl Message {
    /// # Safety
    /// It must be as NVTX asks of its callers, for as long as the text is used.
    #[inline]
    pub unsafe fn bytes<'a>(self) -> Cow<'a, [u8]> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.spelling {
                _ if self.text.is_null() => Cow::Borrowed(&[]),
                NARROW | REGISTERED => CStr::from_ptr(self.text.cast()).to_bytes().into(),
                WIDE => {
                    let wide =
                        slice::from_raw_parts(self.text.cast(), libc::wcslen(self.text.cast()));
                    let character =
                        |&it: &u32| char::from_u32(it).unwrap_or(char::REPLACEMENT_CHARACTER);
                    wide.iter().map(character).collect::<String>().into_bytes().into()
                }
                _ => Cow::Borrowed(&[]),
            }
        }
    }

    /// # Safety
    /// As for [`Self::bytes`].
    pub unsafe fn to_text(self) -> String {
        // SAFETY: the caller's promise.
        String::from_utf8_lossy(&unsafe { self.bytes() }).into_owned()
    }
}

/// `nvtxExtModuleInfo_t`, as far as it is read.
#[repr(C)]
pub struct Extension {
    pub version_and_size: [u16; 2],
    pub module: u16,
    pub compatibility: u16,
    pub segment_count: usize,
    pub segments: *const Segment,
}

#[repr(C)]
pub struct Segment {
    pub id: usize,
    pub slot_count: usize,
    pub slots: *mut *const (),
}

/// `nvtxPayloadData_t`.
#[repr(C)]
pub struct Payload {
    pub schema: u64,
    pub size: usize,
    pub bytes: *const u8,
}

/// `nvtxPayloadSchemaAttr_t`.
#[repr(C)]
pub struct SchemaAttributes {
    pub mask: u64,
    pub name: *const c_char,
    pub kind: u64,
    pub flags: u64,
    pub entries: *const SchemaEntry,
    pub entry_count: usize,
    pub static_size: usize,
    pub packing: usize,
    pub id: u64,
}

/// `nvtxPayloadSchemaEntry_t`.
#[repr(C)]
pub struct SchemaEntry {
    pub flags: u64,
    pub kind: u64,
    pub name: *const c_void,
    pub description: *const c_char,
    pub detail: u64,
    pub offset: u64,
    pub unread: [usize; 2],
}

/// # Safety
/// `first` must be null, or point at `count` values that outlive the slice.
pub unsafe fn array<'a, T>(first: *const T, count: usize) -> &'a [T] {
    // SAFETY: the caller's promise.
    if first.is_null() { &[] } else { unsafe { slice::from_raw_parts(first, count) } }
}
