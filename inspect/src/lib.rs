//! Readers and analyses of GPU traces.

pub mod chrome;
mod error;
mod format;

pub use error::{Cause, Error};
