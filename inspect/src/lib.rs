//! Readers and analyses of GPU traces.
//!
//! [`open`] finds the recorded processes in files and folders. Each is a [`Recording`], whose events
//! come a window at a time, whatever their format. [`summary`] and [`export`] are built on that.

pub mod analysis;
pub mod chrome;
mod conventions;
pub mod diff;
mod error;
pub mod export;
mod format;
mod inputs;
pub mod live;
mod nsys;
mod paddle;
pub mod postmortem;
mod process;
mod recording;
pub mod report;
mod segments;
mod source;
pub mod sql;
pub mod stats;
pub mod summary;
pub mod table;
pub mod tree;
mod twins;
pub mod wording;

pub use error::{Cause, Error};
pub use format::Convertible;
pub use inputs::{Inputs, open, open_each, open_keeping};
pub use process::{Keep, Process, read};
pub use recording::{ALL_TIME, Recording};
