//! What the end-to-end tests and the benchmarks share: running a job under the agent.

pub mod corpus;
mod job;
mod recorded;
pub mod trace;

pub use job::{Job, Outcome, library, library_with};
pub use recorded::Recorded;
