//! Readers and analyses of GPU traces.
//!
//! [`open`] finds the recorded processes in files and folders. Each is a [`Recording`], whose events
//! come a window at a time, whatever their format. [`summary`] and [`export`] are built on that.

pub mod chrome;
pub mod conventions;
mod error;
pub mod export;
mod format;
mod inputs;
mod recording;
mod segments;
pub mod summary;
pub mod table;
pub mod wording;

pub use error::{Cause, Error};
pub use inputs::{Inputs, open, open_each};
pub use recording::{ALL_TIME, Recording};
