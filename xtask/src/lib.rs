//! The development commands, one module each, and what they share with the end-to-end tests.

pub mod bench;
pub mod bindings;
pub mod cuda;
pub mod demo;
pub mod dist;
pub mod downloads;
pub mod gpu_bundle;
pub mod header;
pub mod lint;
pub mod paths;
pub mod process;
pub mod ptx;
pub mod python;
pub mod release;
pub mod sim;
pub mod test;
pub mod torch_layout;
