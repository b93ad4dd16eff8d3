//! Stands in front of the calls that change CUPTI's state, so that the job's own profiler gets it.
//!
//! The agent finds its own functions in libcupti's handle, and never comes through here.

use std::ffi::{CStr, c_void};
use std::mem::{self, ManuallyDrop};
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use agent::injection::{self, contain};
use cupti_sys::bindings::*;
use libloading::os::unix::Library;

use crate::loader;

/// Every argument is an integer or a pointer, and is passed on untouched.
macro_rules! hand_over_before {
    ($($function:ident($($argument:ident),*);)*) => {
        $(mod $function {
            #![allow(non_snake_case)]
            use super::*;

            pub(super) const NAME: &CStr = c_name(concat!(stringify!($function), "\0"));
            /// What a profiler would have found by `dlsym`, when it was given `looked_up` instead.
            pub(super) static FOUND: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());

            pub(super) unsafe extern "C" fn looked_up($($argument: usize),*) -> CUptiResult {
                // SAFETY: the arguments are passed on to the function that they were meant for.
                unsafe { pass_on(|| Some(FOUND.load(Acquire)), $($argument),*) }
            }

            #[unsafe(no_mangle)]
            unsafe extern "C" fn $function($($argument: usize),*) -> CUptiResult {
                // SAFETY: as above.
                unsafe { pass_on(|| next(NAME), $($argument),*) }
            }

            unsafe fn pass_on(
                to: impl FnOnce() -> Option<*mut c_void>,
                $($argument: usize),*
            ) -> CUptiResult {
                if contain(injection::hand_over) == Some(false) {
                    return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
                }
                type Function = unsafe extern "C" fn($($argument: usize),*) -> CUptiResult;
                // SAFETY: the caller's promise.
                contain(to).flatten().map_or(CUPTI_ERROR_NOT_INITIALIZED, |to| unsafe {
                    mem::transmute::<*mut c_void, Function>(to)($($argument),*)
                })
            }
        })*

        fn hook(name: &CStr) -> Option<(&'static AtomicPtr<c_void>, *mut c_void)> {
            $(if name == $function::NAME {
                return Some((&$function::FOUND, $function::looked_up as *mut c_void));
            })*
            None
        }
    };
}

hand_over_before! {
    cuptiSubscribe(subscriber, callback, data);
    cuptiSubscribe_v2(subscriber, callback, data, parameters);
    cuptiFinalize();
    cuptiSetThreadIdType(id_type);
    cuptiActivityRegisterCallbacks(request, complete);
    cuptiActivityRegisterTimestampCallback(clock);
    cuptiActivitySetAttribute(attribute, size, value);
    cuptiActivityEnable(kind);
    cuptiActivityDisable(kind);
}

const fn c_name(name: &'static str) -> &'static CStr {
    let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else { panic!("no nul") };
    name
}

/// What to give a profiler that has `found` one of CUPTI's functions by name.
///
/// The driver serves only the first copy of libcupti that attaches to it, even after `cuptiFinalize`.
/// So a profiler that brings its own, as Proton does, gets the functions of that one.
pub fn divert(name: &CStr, found: *mut c_void) -> *mut c_void {
    let attached = injection::attached_cupti().and_then(loader::if_loaded);
    let found = attached.and_then(|cupti| loader::find(&cupti, name)).unwrap_or(found);
    let Some((slot, hook)) = hook(name) else { return found };
    match slot.compare_exchange(ptr::null_mut(), found, AcqRel, Acquire) {
        Err(other_copy) if other_copy != found => {
            injection::hand_over();
            found
        }
        _ => hook,
    }
}

/// The function that a linked caller would have had without us: from the global scope, or else from
/// a libcupti that was loaded locally, as Python's can be.
fn next(name: &CStr) -> Option<*mut c_void> {
    // SAFETY: this handle is only searched, and never closed.
    let later_libraries = ManuallyDrop::new(unsafe { Library::from_raw(libc::RTLD_NEXT) });
    loader::find(&later_libraries, name)
        .or_else(|| loader::find(&loader::if_loaded(&injection::loaded_cupti()?)?, name))
}
