//! CUPTI's activity API and a few calls of the CUDA driver, loaded at run time.
//!
//! One binary serves CUPTI 11.8 and later. Releases only append to their records, so the layouts of
//! 11.8 read them all, as long as the size of each record comes from CUPTI itself.

#[rustfmt::skip]
pub mod bindings;
mod cupti;
mod driver;
mod records;

pub use cupti::{Cupti, Subscriber};
pub use driver::Driver;
pub use records::{KernelRecord, Record, Records};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", std::error::Error::source(.0).unwrap_or(.0))]
    Load(#[from] libloading::Error),
    #[error("it has API version {0}, and CUPTI 11.8 (version 18) is the oldest that works")]
    TooOld(u32),
    #[error("{function} failed with {name}")]
    Call { function: &'static str, code: u32, name: String },
}

/// Declares a table of C functions that return a status, and `load`, which fills it by their names.
/// Those under `optional` are missing from older releases.
macro_rules! function_table {
    (
        $(fn $name:ident($($argument:ty),*);)*
        $(optional { $(fn $optional:ident($($optional_argument:ty),*);)* })?
    ) => {
        #[allow(non_snake_case)]
        #[derive(Clone, Copy)]
        struct Functions {
            $($name: unsafe extern "C" fn($($argument),*) -> u32,)*
            $($($optional: Option<unsafe extern "C" fn($($optional_argument),*) -> u32>,)*)?
        }

        impl Functions {
            /// The library stays loaded for good, as its threads and callbacks outlive any owner.
            fn load(path: &std::ffi::OsStr) -> Result<Self, crate::Error> {
                // SAFETY: the caller names one of NVIDIA's libraries, whose headers give these
                // signatures, and it is never unloaded.
                unsafe {
                    let library = std::mem::ManuallyDrop::new(libloading::Library::new(path)?);
                    Ok(Functions {
                        $($name: *library.get(stringify!($name))?,)*
                        $($($optional: library.get(stringify!($optional)).ok().map(|f| *f),)*)?
                    })
                }
            }
        }
    };
}
use function_table;
