//! What the Python interpreter in the process, if there is one, is doing.

pub mod layouts;
pub mod lines;
mod pauses;

use std::ffi::{c_int, c_void};

use libloading::os::unix::Library;

use super::{Sources, symbol};
use crate::guest::say;

type Object = *mut c_void;

/// Declares a table of the interpreter's functions, which are found in the running process.
macro_rules! functions {
    ($(fn $name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case)]
        struct Functions {
            $($name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl Functions {
            fn find() -> Option<Functions> {
                let process = libloading::os::unix::Library::this();
                // SAFETY: these are CPython's signatures, and the interpreter stays loaded.
                unsafe {
                    Some(Functions { $($name: $crate::sources::symbol(&process, stringify!($name))?,)* })
                }
            }
        }
    };
}
use functions;

pub(super) fn attach() {
    // SAFETY: that is its signature, and it may be called at any time.
    let is_running = unsafe {
        symbol::<unsafe extern "C" fn() -> c_int>(&Library::this(), "Py_IsInitialized")
            .is_some_and(|is_initialized| is_initialized() != 0)
    };
    if is_running && Sources::GC.is_active() {
        pauses::attach();
    }
    if is_running && Sources::PYTHON.is_active() && !lines::attach() {
        say("Python lines are not recorded: they need CPython 3.10 to 3.14, with the GIL");
    }
}
