//! The preloaded agent, from a job's launches to its files.

mod clocks;
mod disks;
mod endings;
mod faults;
mod folders;
mod guest;
mod handover;
mod hangs;
mod ledger;
mod libraries;
mod long_runs;
mod losses;
mod processes;
mod release_checks;
mod replay;
mod run;
mod stress;
