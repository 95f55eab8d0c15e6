//! What a release stored opens whole.
//!
//! A release's own binary plays the scripts in [`games`], and is stopped. Today's worker must then
//! give the same answers, and play each game to the end that its script gives.

mod answers;
mod backups;
mod compare;
mod consumers;
mod games;
mod interruptions;
mod kills;
mod live;
mod script;
mod store;
mod writer;

use self::games::kinds::Kind;
use self::games::{archived, kinds, order, rooms, rulings, verbatim};
use self::script::Game;
pub use self::script::merged;
use self::store::Store;
use self::writer::Writer;
use super::Release;
use crate::support::Bus;

fn all<const N: usize>(groups: [Vec<Game>; N]) -> Vec<Game> {
    groups.into_iter().flatten().collect()
}

async fn played_by_0_1_0() -> Writer {
    let mut writer = Writer::on(Bus::start().await, Release::V0_1_0).await;
    let games = all([kinds::at_rest(), order::at_rest(), verbatim::at_rest()]);
    writer.play(games).await;
    writer.send_guesses_of_no_game().await;
    writer
}

async fn written_by_0_1_1() -> Store {
    let mut writer = Writer::on(Bus::start().await, Release::V0_1_1).await;

    // A restore and a loss hold every game that is open, so they come first.
    let games = rulings::restored();
    writer.begin(&games).await;
    writer.restore_elsewhere().await;
    writer.carry_on(games).await;

    let games = rulings::incomplete();
    writer.begin(&games).await;
    writer.lose_a_guess().await;
    writer.carry_on(games).await;

    let to_forget = archived::to_forget(Kind::Golden, "archived-and-forgotten");
    writer
        .play(all([archived::archived(), vec![to_forget]]))
        .await;
    writer.archive().await;
    writer.forget("Golden:archived-and-forgotten").await;
    writer.play(vec![archived::half_archived()]).await;
    writer.await_subjects("Golden:half-archived", "kept").await;
    writer.cli("init --archive-after none").await;

    let games = all([
        kinds::at_rest(),
        order::at_rest(),
        rooms::at_rest(),
        rulings::at_rest(),
        vec![archived::to_forget(Kind::Blind, "forgotten")],
    ]);
    writer.play(games).await;
    writer.forget("Blind:forgotten").await;
    writer.send_guesses_of_no_game().await;
    writer.await_subjects("Golden:half-archived", "kept").await;

    let in_flight = all([
        kinds::in_flight(),
        order::in_flight(),
        rooms::in_flight(),
        rulings::in_flight(),
    ]);
    let store = writer.finish(in_flight).await;
    assert!(!store.answers.exports.is_empty() && !store.answers.commitments.is_empty());
    store
}

#[tokio::test]
#[ignore = "needs the releases, which .ci/release builds"]
async fn the_store_of_0_1_1_opens_whole_though_its_migration_is_killed_at_every_step() {
    let store = written_by_0_1_1().await;
    kills::migrate_with_a_kill_at_every_step(&store.bus).await;
    store.assert_opens_whole().await;
}

#[tokio::test]
#[ignore = "needs the releases, which .ci/release builds"]
async fn the_store_of_0_1_0_opens_whole_though_its_migration_is_killed_at_every_step() {
    let in_flight = all([kinds::in_flight(), order::in_flight()]);
    let store = played_by_0_1_0().await.finish(in_flight).await;
    kills::migrate_with_a_kill_at_every_step(&store.bus).await;
    store.assert_opens_whole().await;
}

/// Its archives hold results with no stamp, and its records have two formats.
#[tokio::test]
#[ignore = "needs the releases, which .ci/release builds"]
async fn a_store_of_0_1_0_that_0_1_1_has_archived_opens_whole() {
    let mut writer = played_by_0_1_0().await;
    writer.upgrade_to(Release::V0_1_1).await;
    writer.archive().await;
    writer.cli("init --archive-after none").await;
    let store = writer.finish(order::in_flight()).await;
    store.assert_opens_whole().await;
}
