//! The crate's tests, as one program, which links faster than many.

mod chrome;
mod demangling;
mod every_kind;
mod facts;
mod jobs;
mod long_runs;
mod naive;
mod occupancy;
mod paddle_cases;
mod tape_damage;
mod tape_reading;
mod tapes;
mod trace;
mod trees;

use proptest::test_runner::{Config, RngSeed};

/// Every run tries the same cases. `PROPTEST_CASES` asks for more of them.
fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
