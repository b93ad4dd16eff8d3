//! The preloaded agent, from a job's launches to its files.

mod endings;
mod folders;
mod guest;
mod handover;
mod ledger;
mod libraries;
mod long_runs;
mod losses;
mod replay;
mod run;
