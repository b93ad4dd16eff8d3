//! `summary`, `stats`, `tree` and `diff`.

mod figures;
mod played;
