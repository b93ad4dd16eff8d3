//! What the dynamic loader knows of this library and of others.

use std::ffi::{CStr, OsStr, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use libloading::os::unix::{Library, RTLD_LAZY};

pub fn find(library: &Library, name: &CStr) -> Option<*mut c_void> {
    // SAFETY: only the address is taken.
    unsafe { library.get::<*mut c_void>(name).ok().map(|symbol| symbol.into_raw()) }
}

pub fn if_loaded(path: &Path) -> Option<Library> {
    // SAFETY: the library is loaded already, so none of its code runs.
    unsafe { Library::open(Some(path), RTLD_LAZY | libc::RTLD_NOLOAD).ok() }
}

/// This library's path, unless another copy of it comes first in the process.
pub fn own_path_if_first() -> Option<&'static Path> {
    let first = find(&Library::this(), c"kerntape_version");
    // SAFETY: the name lives as long as the library.
    let name = unsafe { CStr::from_ptr(own()?.dli_fname) };
    first.is_none_or(|first| is_ours(first)).then(|| Path::new(OsStr::from_bytes(name.to_bytes())))
}

pub fn is_ours(address: *const c_void) -> bool {
    describe(address).zip(own()).is_some_and(|(it, own)| it.dli_fbase == own.dli_fbase)
}

fn own() -> Option<libc::Dl_info> {
    describe(own as *const c_void)
}

fn describe(address: *const c_void) -> Option<libc::Dl_info> {
    let mut place = MaybeUninit::uninit();
    // SAFETY: on success the loader fills it.
    unsafe { (libc::dladdr(address, place.as_mut_ptr()) != 0).then(|| place.assume_init()) }
}
