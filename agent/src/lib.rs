//! The agent of kerntape, a flight recorder for CUDA jobs: it takes CUPTI's activity buffers, and
//! writes a tape as the job runs and a Chrome trace when it exits (docs/architecture.md).
//!
//! Linking this crate runs no constructor and exports no C symbol. `libkerntape.so` adds those.

mod capture;
mod disk;
mod guest;
mod identity;
#[doc(hidden)]
pub mod injection;
mod options;
mod pipeline;
mod recorder;
mod secrets;

pub use options::{GraphTrace, Options, SETTINGS, Setting};
pub use pipeline::EVENTS_AT_EXIT;
#[doc(hidden)]
pub use recorder::describe_chrome_trace;
