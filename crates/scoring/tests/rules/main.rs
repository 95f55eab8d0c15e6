//! The rules' worked examples and properties.

mod codemojex;
mod distance_wordle;
mod invisible;
mod payout;
mod symbol;

use proptest::test_runner::{Config, RngSeed};

/// A fixed seed, so that a failure repeats. `PROPTEST_RNG_SEED` tries another.
fn seeded() -> Config {
    let config = Config {
        failure_persistence: None,
        ..Config::default()
    };
    match config.rng_seed {
        RngSeed::Random => Config {
            rng_seed: RngSeed::Fixed(1),
            ..config
        },
        RngSeed::Fixed(_) => config,
    }
}
