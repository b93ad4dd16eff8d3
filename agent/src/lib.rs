//! Profile a CUDA program from inside: mark what matters, and get back which kernels, copies and
//! memsets each part launched, and how long they took on the GPU.
//!
//! ```
//! # let folder = tempfile::tempdir()?;
//! # std::env::set_current_dir(&folder)?;
//! let profiler = kerntape::Profiler::builder().start()?;
//! for _batch in 0..3 {
//!     let _span = kerntape::span!("forward");
//!     // launch kernels
//!     profiler.step();
//! }
//! let trace = profiler.stop()?;
//! trace.write_chrome("trace.json")?;
//!
//! let forward = trace.span("forward").unwrap();
//! assert_eq!(forward.parent().unwrap().name(), "ProfileStep#0");
//! assert_eq!(forward.gpu().bytes_to_host(), 0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Start and stop, or record only some steps | [`Profiler`], [`Builder`], [`Schedule`] |
//! | Mark code | [`span!`], [`mark!`], [`counter`] |
//! | Describe a framework's operators and memory | [`record_supplement`], [`record_memory`] |
//! | Ask questions of the result | [`Trace`], [`SpanNode`], [`GpuWork`] |
//! | Look at a server that keeps running | [`Profiler::snapshot`] |
//! | Get only step times and samples a second | [`Builder::timer_only`], [`Timing`] |
//!
//! It builds with no CUDA toolkit, and loads the driver and CUPTI when a profiler starts. Without
//! them it records the host alone, and [`Trace::why_no_gpu`] says why. Linking it runs no
//! constructor and exports no C symbol.
//!
//! | Feature | Adds |
//! |---|---|
//! | `tracing` | `TracingLayer`, which gives a program's existing spans their GPU time |
//! | `cudarc` | The module `cudarc`, which names streams and devices |

#![warn(missing_docs)]

mod capture;
#[doc(hidden)]
#[allow(missing_docs)]
pub mod checkup;
mod clock;
#[cfg(feature = "cudarc")]
pub mod cudarc;
mod disk;
mod guest;
mod host;
mod identity;
#[doc(hidden)]
pub mod injection;
mod labels;
#[allow(missing_docs, reason = "only the command uses the table of settings")]
mod options;
mod pipeline;
mod profiler;
mod recorder;
#[allow(missing_docs, reason = "only the command makes requests")]
mod request;
mod secrets;
mod shutter;
#[doc(hidden)]
#[allow(missing_docs)]
pub mod sources;
#[cfg(feature = "tracing")]
mod tracing;

/// The events, the trees and the tape, for programs that go deeper than [`Trace`]'s own questions.
pub use trace_model as model;
#[doc(inline)]
pub use trace_model::{GpuEvent, GpuWork, MemoryEventKind, SpanKind, SpanNode, Supplement, Trace};

pub use self::host::{
    Allocation, Fields, SpanGuard, counter, is_recording, record_memory, record_supplement,
};
pub use self::options::GraphTrace;
pub use self::profiler::{Builder, Error, Phase, Profiler, Schedule, StepTimes, Timing, step};
#[cfg(feature = "tracing")]
pub use self::tracing::TracingLayer;
#[doc(hidden)]
pub use self::{
    host::Site,
    options::{Options, SETTINGS, Setting, parse_number_range, parse_rank_range},
    pipeline::EVENTS_AT_EXIT,
    recorder::describe_chrome_trace,
    request::{Order, Request},
};
