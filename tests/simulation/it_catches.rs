//! Shows that the simulation finds faults. Each test puts one bug into the workers, and one of the
//! usual seeds, or a written-out scene, must then show its harm.

use serde_json::{Value, json};

use super::faults::{wait, wait_until};
use super::nats::cluster::Kind;
use super::nats::machine::{Fate, Trap};
use super::run::Setting;
use super::scenes::{play, with};
use super::seeds::{USUAL, run_one};
use super::stored;
use super::stories::Story;
use crate::judge::checker;
use crate::sabotage::{self, Sabotage};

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

/// A batch that is applied twice mostly fails an assertion, and a replay then mends its game. So the
/// seeds seldom show real harm, and this scene does.
#[test]
fn a_journal_with_no_fence_and_no_chain() {
    assert_eq!(winner_after_a_stale_batch(None), "bob");
    assert_eq!(winner_after_a_stale_batch(Some(Sabotage::NoFence)), "cheat");
}

/// A referee freezes with a batch in hand, and sends that while a game waits for its review. If the
/// batch counts, the log is decided again from there, and a refused `game.settle` now pays.
fn winner_after_a_stale_batch(sabotage: Option<Sabotage>) -> Value {
    /// Enough for a silent referee to be replaced, and for its share of the outbox to be done.
    const TAKEOVER: u64 = 10_000;

    sabotage::CHOSEN.set(sabotage);
    let setting = Setting {
        workers: 2,
        ..Setting::PLAIN
    };
    with(setting, async |stage, service| {
        let (world, game) = (stage.world, json!({"game": "G"}));
        let definition = json!({"id": "G", "secret": "ABCDEF", "pool": 1000, "review": true});
        service.ask("game.create", &definition).await;
        stage.wait_until_checkpointed().await;

        let first = stage.faults.fleet.referee().unwrap().machine;
        let freeze_at = |cue| Trap {
            cue,
            cues_left: 0,
            steps_left: 0,
            fate: Fate::Frozen,
        };
        world.lock().machines[first].trap = Some(freeze_at(Some("scoring.journal")));
        let unrelated = json!({"id": "g", "secret": "ABCDEF", "guess": "FEDCBA"});
        service.publish(unrelated.to_string()).await;
        wait_until(|| world.lock().machines[first].frozen.is_some()).await;
        wait(TAKEOVER).await;

        let refusal = service.ask("game.settle", &game).await;
        assert_eq!(refusal["error"]["code"], "game_open");
        play(service, "honest", "bob", "BACDEF").await;
        play(service, "known", "cheat", "ABCDEF").await;
        assert_eq!(
            service.ask("game.get", &game).await["held"]["code"],
            "review"
        );

        world.change(|network| {
            network.thaw(first);
            network.machines[first].trap = Some(freeze_at(None));
        });
        wait(TAKEOVER).await;

        let ruling = json!({"game": "G", "player": "cheat"});
        service.ask("game.disqualify", &ruling).await;
        service.ask("game.settle", &game).await;
        wait_until(|| stored::settlement(world, "G").is_some()).await;
        stored::settlement(world, "G").unwrap().json()["payouts"][0]["player"].clone()
    })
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
        it.syncs && it.nodes.kind != Kind::Oldest
    });
}
