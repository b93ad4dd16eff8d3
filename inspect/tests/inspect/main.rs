//! One test program, as each would take its own time to link.

mod answers;
mod common;
mod corpus;
mod damage;
mod export;
mod fuzz;
mod inputs;
mod nsys;
mod paddle;
mod quirks;
mod release_checks;
mod round_trip;
mod sql;
mod training;
mod xprof;
