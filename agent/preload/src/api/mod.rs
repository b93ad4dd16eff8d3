//! The C interface of the profiling crate. `include/kerntape.h` is generated from these modules.
//!
//! Every function takes null in place of any pointer, and lets no panic out.

mod events;
mod profiler;
mod trace;

use std::borrow::Cow;
use std::cell::RefCell;
use std::error::Error;
use std::ffi::{CStr, CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::ptr;

use agent::injection::contain;

type Outcome<T> = Result<T, Box<dyn Error>>;

thread_local! {
    /// The text that the last call on this thread gave out.
    static TEXT: RefCell<CString> = RefCell::default();
    static ERROR: RefCell<CString> = RefCell::default();
}

/// The library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn kerntape_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Why this thread's last failed call failed. It is valid until the next one does.
#[unsafe(no_mangle)]
pub extern "C" fn kerntape_last_error() -> *const c_char {
    ERROR.try_with(|error| error.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// On failure the answer is false, 0 or null, and the reason is kept.
fn answer<T: Default>(work: impl FnOnce() -> Outcome<T>) -> T {
    let outcome = contain(work).unwrap_or_else(|| Err("internal error: see stderr".into()));
    outcome.unwrap_or_else(|error| {
        let _ = ERROR.try_with(|kept| kept.replace(c_string(&error.to_string())));
        T::default()
    })
}

/// As [`answer`], for text, which is valid until this thread asks for more.
fn answer_text(work: impl FnOnce() -> Outcome<String>) -> *const c_char {
    let Some(text) = answer(|| work().map(Some)) else { return ptr::null() };
    let keep = |kept: &RefCell<CString>| {
        kept.replace(c_string(&text));
        kept.borrow().as_ptr()
    };
    TEXT.try_with(keep).unwrap_or_default()
}

fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{fffd}")).unwrap_or_default()
}

fn given<T>(pointer: Option<T>, what: &str) -> Outcome<T> {
    pointer.ok_or_else(|| format!("the {what} is null").into())
}

/// A string that ends in NUL, or null. It only has to last for the call.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Text(*const c_char);

impl Text {
    #[inline]
    fn bytes(&self) -> Option<&[u8]> {
        // SAFETY: only C makes a `Text`, and the header asks it for such a string.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }

    #[inline]
    fn get(&self) -> Option<Cow<'_, str>> {
        self.bytes().map(String::from_utf8_lossy)
    }

    fn path(&self) -> Option<&OsStr> {
        self.bytes().map(OsStr::from_bytes)
    }
}
