//! The commands that read traces, run as users run them.

mod answers;
mod folder;
mod summary_and_export;
