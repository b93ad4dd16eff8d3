//! The preloaded agent, from a job's launches to its files.

mod clocks;
mod disks;
mod doctor;
mod endings;
mod faults;
mod folders;
mod guest;
mod handover;
mod hangs;
mod host_sources;
mod ledger;
mod libraries;
mod long_runs;
mod looking_back;
mod losses;
mod nvtx;
mod processes;
mod pytorch;
mod ranks;
mod release_checks;
mod replay;
mod run;
mod stress;
mod watching;
mod windows;
