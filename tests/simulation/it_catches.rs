//! Shows that the simulation finds faults. Each test puts one bug into the workers, and a seed must
//! then show its harm.

use std::ops::Range;

use super::seeds::{USUAL, run_one};
use crate::judge::checker;
use crate::sabotage::Sabotage;

fn finds(sabotage: Sabotage, harm: &str, mut seeds: Range<u64>) {
    let shows_harm = |&seed: &u64| {
        let violations = run_one(seed, Some(sabotage)).violations;
        checker::count(&violations, harm) > 0
    };
    let seed = seeds.find(shows_harm).expect("no seed shows it");
    println!("seed {seed} catches {sabotage:?}");
    // The harm must be the bug's doing.
    assert_eq!(run_one(seed, None).violations, [""; 0], "seed {seed}");
}

#[test]
fn an_ack_before_the_publish() {
    finds(Sabotage::AckBeforePublish, "lost", USUAL);
}
