//! The real workers on a simulated broker, in virtual time, all from one seed. TESTING.md is
//! the guide.
//!
//! A `run` puts a `fleet` of workers and a game `service` on the in-memory `nats`, and inflicts
//! `faults` in the course of one of the `stories`. After its `ending` comes the `verdict`: the same
//! judge as the chaos suite's holds the streams to the guarantees, but for the story's `excuses`.
//!
//! `steps`, `traps`, `races`, `repairs` and `api_rules` are written-out `scenes`, with one fault each or none.
//! `conformance` keeps the simulated broker true to the real one.

mod api_rules;
mod chores;
mod conformance;
mod ending;
mod excuses;
mod faults;
mod fleet;
mod it_catches;
mod lost_log;
mod nats;
mod races;
mod read_errors;
mod repairs;
mod run;
mod scenes;
mod seeds;
mod service;
mod steps;
mod stored;
mod stories;
mod trace;
mod traps;
mod verdict;

use self::trace::Trace;

/// The one that the binary has, which is also the faster.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[test]
fn every_seed_keeps_the_guarantees() {
    seeds::all_pass(seeds::chosen());
}

#[test]
fn a_seed_twice_gives_the_same_trace() {
    fn trace(seed: u64) -> Vec<String> {
        match run::simulate(seed, None, Trace::Keep(Vec::new())).trace {
            Trace::Keep(lines) => lines,
            _ => unreachable!(),
        }
    }
    let mut previous = Vec::new();
    for seed in 0..12 {
        let first = trace(seed);
        // Another thread has other hash keys, and none of this one's history.
        let second = std::thread::spawn(move || trace(seed)).join().unwrap();
        for (step, (first, second)) in first.iter().zip(&second).enumerate() {
            assert_eq!(first, second, "seed {seed} differs at step {step}");
        }
        assert_eq!(first.len(), second.len(), "seed {seed}");
        assert!(first.iter().any(|line| line.contains("FAULT")));
        assert!(first != previous, "seed {seed} ran like the one before");
        previous = first;
    }
}
