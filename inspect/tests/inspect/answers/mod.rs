//! `summary`, `stats`, `tree` and `diff`.

mod ask;
mod corpus;
mod diffs;
mod figures;
mod findings;
mod oracles;
mod parquet;
mod played;
mod ranks;
mod script;
mod steps;
mod tables;
