//! What `summary`, `stats`, `tree` and `diff` are made of. docs/inspecting.md defines the figures.
//!
//! A job's processes are read side by side. Each is folded a window at a time, in memory that does
//! not grow with the length of the run, and the results are then merged.

pub(crate) mod collectives;
pub(crate) mod critical_path;
pub(crate) mod host;
pub(crate) mod idle;
mod job;
mod kernel_names;
pub(crate) mod labels;
mod matching;
pub(crate) mod meaning;
pub(crate) mod noise;
pub(crate) mod occupation;
pub(crate) mod rollup;
pub(crate) mod scene;
mod scope;
pub(crate) mod standing;
pub(crate) mod steps;
pub(crate) mod tally;
pub(crate) mod timeline;
pub(crate) mod verdict;

pub(crate) use trace_model::distribution;

pub use self::idle::Cause as IdleCause;
pub(crate) use self::job::{Digest, Digests, Job, Scan, lacks};
pub use self::job::{Input, Refusal, Source, process_label};
pub use self::kernel_names::KernelNames;
pub use self::occupation::DeviceTimes;
pub use self::scope::{Filter, Scope};
pub use self::standing::clock_offsets;
pub use self::steps::{Step, steps};
pub use self::tally::By;
