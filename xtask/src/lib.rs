//! The development commands, one module each, and what they share with the end-to-end tests.

pub mod bindings;
pub mod cuda;
pub mod downloads;
pub mod paths;
pub mod process;
pub mod sim;
