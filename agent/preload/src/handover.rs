//! Stands in front of the calls with which a profiler starts, so that the job's own gets CUPTI.
//!
//! The agent finds its functions in libcupti's own handle, and so never comes through here.

use std::mem::ManuallyDrop;

use agent::injection::{self, contain};
use cupti_sys::bindings::{CUPTI_ERROR_NOT_INITIALIZED, CUptiResult};
use libloading::os::unix::{Library, RTLD_LAZY};

/// Every argument is an integer or a pointer, and is passed on untouched.
macro_rules! hand_over_before {
    ($($function:ident($($argument:ident),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $function($($argument: usize),*) -> CUptiResult {
            contain(injection::hand_over);
            let real = contain(|| {
                real::<unsafe extern "C" fn($($argument: usize),*) -> CUptiResult>(
                    stringify!($function),
                )
            });
            // SAFETY: these are the arguments that the job meant for this very function.
            real.flatten().map_or(CUPTI_ERROR_NOT_INITIALIZED, |real| unsafe { real($($argument),*) })
        }
    )*};
}

hand_over_before! {
    cuptiSubscribe(subscriber, callback, data);
    cuptiActivityRegisterCallbacks(request, complete);
    cuptiActivityRegisterTimestampCallback(clock);
    cuptiActivitySetAttribute(attribute, size, value);
}

/// A profiler that the program has linked, with its own copy of our code, calls this by name.
#[unsafe(no_mangle)]
extern "C" fn kerntape_hand_over() {
    contain(injection::hand_over_if_preloaded);
}

/// The function that the caller would have had without us: from the global scope, or else from a
/// libcupti that was loaded locally, as Python's can be.
fn real<Function: Copy>(name: &str) -> Option<Function> {
    // SAFETY: the library is loaded already, its caller keeps it so, and the type is its function's.
    unsafe {
        let find = |library: &Library| library.get::<Function>(name).ok().map(|function| *function);
        find(&ManuallyDrop::new(Library::from_raw(libc::RTLD_NEXT))).or_else(|| {
            let path = injection::loaded_cupti()?;
            find(&Library::open(Some(path), RTLD_LAZY | libc::RTLD_NOLOAD).ok()?)
        })
    }
}
