//! Stand-ins for NVIDIA's driver and CUPTI, as awkward as the real ones. See docs/simulator.md.
//!
//! `cargo xtask sim` builds this crate into `libcuda.so.1`. Linked as a Rust library it exports no
//! C symbol, and gives tests [`replay`] to feed that library and [`ledger`] to see what it emitted.

#[macro_use]
mod layout;

mod bindings;
mod call_names;
mod config;
#[cfg_attr(not(feature = "exports"), allow(dead_code))]
mod cupti;
#[cfg_attr(not(feature = "exports"), allow(dead_code))]
mod driver;
mod ffi;
pub mod ledger;
mod process;
pub mod record;
pub mod replay;

pub use bindings::constants;
pub use process::FORBIDDEN_STATUS;
