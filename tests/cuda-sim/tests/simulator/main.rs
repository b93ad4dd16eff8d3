//! Shows that the simulator is as awkward as CUPTI, and agrees with NVIDIA's libraries and headers.

#[macro_use]
mod client;

mod buffers;
mod faults;
mod nvidia;
mod run;
mod start_up;
