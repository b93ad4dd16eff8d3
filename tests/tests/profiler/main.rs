//! The profiling crate, from Rust, C and Python.

mod c;
mod cycles;
mod harness;
mod host;
mod misuse;
mod outside;
mod python;
mod schedule;
mod tracing_layer;
mod window;
