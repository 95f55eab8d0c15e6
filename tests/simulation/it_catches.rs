//! Shows that the simulation finds faults. Each test puts one bug into the workers, and one of the
//! usual seeds must then show its harm.

use super::nats::cluster::Kind;
use super::run::Setting;
use super::seeds::{USUAL, run_one};
use super::stories::Story;
use crate::judge::checker;
use crate::sabotage::Sabotage;

/// Any kind of violation.
const ANY_HARM: &str = "";

/// Tries only the seeds whose setting `can_show` the bug.
fn finds(sabotage: Sabotage, harm: &str, can_show: impl Fn(Setting) -> bool) {
    let shows_harm = |&seed: &u64| {
        let violations = run_one(seed, Some(sabotage)).violations;
        checker::count(&violations, harm) > 0
    };
    // Runs with chores are the longest, and show none of these better.
    let is_worth_a_try = |setting: Setting| can_show(setting) && !setting.plot.has_chores;
    let mut seeds = USUAL.filter(|&seed| is_worth_a_try(Setting::of(seed)));
    let seed = seeds.find(shows_harm).expect("no seed shows it");
    println!("seed {seed} catches {sabotage:?}");
    // The harm must be the bug's doing.
    assert_eq!(run_one(seed, None).violations, [""; 0], "seed {seed}");
}

fn is_a_cluster(setting: Setting) -> bool {
    setting.nodes.kind == Kind::Cluster
}

fn loses_outputs(setting: Setting) -> bool {
    setting.plot.story == Story::LostFiles || setting.plot.starts_over
}

#[test]
fn an_ack_before_the_publish() {
    finds(Sabotage::AckBeforePublish, "lost", |it| {
        it.plot.story == Story::Ordinary
    });
}

#[test]
fn a_write_without_the_uniqueness_header() {
    finds(Sabotage::NoUniquenessHeader, "doubled", |_| true);
}

#[test]
fn a_journal_with_no_fence_and_no_chain() {
    finds(Sabotage::NoFence, ANY_HARM, |it| it.workers > 1);
}

#[test]
fn a_mark_that_is_believed_after_a_power_loss() {
    finds(Sabotage::BelieveMark, "lost", loses_outputs);
}

#[test]
fn a_checkpoint_that_is_ahead_of_its_books() {
    finds(Sabotage::CheckpointAheadOfBooks, ANY_HARM, |_| true);
}

#[test]
fn a_loss_from_the_log_that_goes_unnoticed() {
    finds(Sabotage::OverlookLosses, "mispaid", |it| {
        it.plot.story == Story::LostLog
    });
}

#[test]
fn stream_info_from_behind() {
    finds(Sabotage::BelieveStreamInfo, ANY_HARM, is_a_cluster);
}

#[test]
fn a_believed_absence() {
    finds(Sabotage::BelieveAbsence, ANY_HARM, |_| true);
}

#[test]
fn a_believed_leader_that_was_deposed() {
    finds(Sabotage::BelieveDeposedLeader, ANY_HARM, is_a_cluster);
}

#[test]
fn a_refused_batch_that_is_taken_for_stored() {
    finds(Sabotage::BelieveRefusedBatch, ANY_HARM, |it| {
        it.nodes.kind != Kind::Oldest
    });
}
