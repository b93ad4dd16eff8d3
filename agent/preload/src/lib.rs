//! `libkerntape.so`: the C entry points of the preloaded agent and of the profiler. None lets a panic out.

mod api;
mod handover;
mod python;

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use agent::injection::{self, contain};

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = on_load;

extern "C" fn on_load() {
    // This library has its own copy of the standard library, so the job's hook is untouched.
    std::panic::set_hook(Box::new(|_| {}));
    contain(|| {
        // All are read before any is set: bash hides the environment after the first change.
        for (variable, value) in injection::environment(own_path()?) {
            // SAFETY: a preloaded library's constructor runs before the job has any threads.
            unsafe { std::env::set_var(variable, value) };
        }
        Some(())
    });
}

/// NVIDIA's driver calls this inside `cuInit`, and unloads a library that answers 0.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> c_int {
    contain(injection::start);
    1
}

fn own_path() -> Option<&'static Path> {
    let mut library = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: on success the loader fills the struct, with a name that lives as long as we do.
    unsafe {
        (libc::dladdr(on_load as *const c_void, library.as_mut_ptr()) != 0).then(|| {
            let name = CStr::from_ptr(library.assume_init().dli_fname);
            Path::new(OsStr::from_bytes(name.to_bytes()))
        })
    }
}
