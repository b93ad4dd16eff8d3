//! The commands that read traces, run as users run them.

mod answers;
mod completions;
mod folder;
mod pictures;
mod summary_and_export;
