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

#[test]
fn a_write_without_the_uniqueness_header() {
    finds(Sabotage::NoUniquenessHeader, "doubled", USUAL);
}

#[test]
fn stream_info_from_behind() {
    finds(Sabotage::BelieveStreamInfo, "mispaid", USUAL);
}

#[test]
fn a_deadline_that_passes_over_stamped_guesses() {
    finds(Sabotage::IgnoreStampedGuesses, "mispaid", USUAL);
}

#[test]
fn a_believed_absence_that_rejects_a_guess() {
    finds(Sabotage::BelieveAbsence, "lost", USUAL);
}

#[test]
fn a_believed_absence_that_spoils_a_settlement() {
    finds(Sabotage::BelieveAbsence, "mispaid", USUAL);
}

#[test]
fn no_correction_for_an_earlier_copy() {
    finds(Sabotage::NoCorrection, "mispaid", USUAL);
}

#[test]
fn a_believed_leader_that_was_deposed() {
    finds(Sabotage::BelieveDeposedLeader, "mispaid", USUAL);
}

#[test]
fn lost_guesses_or_records_that_go_unnoticed() {
    finds(Sabotage::OverlookLosses, "mispaid", USUAL);
}

#[test]
fn a_settlement_that_overrides_a_late_ruling() {
    finds(Sabotage::IgnoreLateRulings, "mispaid", USUAL);
}

#[test]
fn a_worker_that_misses_the_notice_of_an_archive() {
    finds(Sabotage::MissNotices, "doubled", USUAL);
}

#[test]
fn a_refused_batch_that_is_taken_for_stored() {
    finds(Sabotage::BelieveRefusedBatch, "lost", USUAL);
}

/// Few seeds show these bugs, so each test starts at one that is known to.
///
/// A change to the workers or to the simulation changes what a seed does. The test then takes
/// longer, as it searches on, and prints the seed that it should start at.
mod with_a_kept_seed {
    use super::*;

    const SEARCH_END: u64 = 10_000;

    #[test]
    fn a_deadline_that_goes_by_a_followers_clock() {
        finds(Sabotage::BelieveFollowersClock, "mispaid", 475..SEARCH_END);
    }

    #[test]
    fn an_ack_that_is_taken_for_proof() {
        finds(Sabotage::BelieveAcks, "mispaid", 261..SEARCH_END);
    }

    #[test]
    fn a_checkpoint_that_is_believed_after_a_power_loss() {
        finds(Sabotage::BelieveCheckpoint, "mispaid", 261..SEARCH_END);
    }
}
