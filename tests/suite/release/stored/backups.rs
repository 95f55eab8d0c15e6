//! A release's backup restores with today's command.

use serde_json::{Value, json};

use super::compare::assert_includes;
use super::script::Game;
use super::store::{Store, assert_audit_is_clean, upgrade};
use super::written_by_0_1_1;
use crate::release::Release;
use crate::support::Bus;

#[tokio::test]
#[ignore = "needs the releases, which .ci/release builds"]
async fn a_backup_of_0_1_1_restores_whole() {
    let mut store = written_by_0_1_1().await;
    let folder = tempfile::tempdir().unwrap();
    let backup = &folder.path().join("backup").display().to_string();
    let ran = Release::V0_1_1.cli(&store.bus, &["backup", backup]).await;
    ran.exits(0);

    store.bus = Bus::start().await;
    for arguments in [
        ["backup", "--verify", backup],
        ["restore", "--resume", backup],
    ] {
        store.bus.cli(&arguments, "").await.exits(0);
    }
    tokio::join!(
        store.assert_opens_whole(),
        assert_holds_and_pays_as_the_release_does(&store, backup)
    );
}

/// Without `--resume` no script plays on, so the release's own restore says what is right.
async fn assert_holds_and_pays_as_the_release_does(store: &Store, backup: &str) {
    let (settled, unsettled): (Vec<_>, Vec<_>) =
        store.games().partition(|game| game.is_left("settled"));
    let expected = {
        let bus = &Bus::start().await;
        Release::V0_1_1
            .cli(bus, &["restore", backup])
            .await
            .exits(0);
        let _worker = Release::V0_1_1.worker(bus).await;
        force_each(bus, &unsettled).await
    };

    let bus = &Bus::start().await;
    bus.cli(&["restore", backup], "").await.exits(0);
    let _worker = upgrade(bus).await;
    for game in settled {
        store.answers.assert_unchanged_for(bus, game).await;
    }
    for (now, released) in force_each(bus, &unsettled).await.iter().zip(&expected) {
        assert_includes(now, released, &released["settlement"]["game"]);
    }
    assert_audit_is_clean(bus).await;
    let games = Vec::from_iter(store.games());
    store
        .deliveries
        .assert_each_game_is_paid_once(bus, &games)
        .await;
}

/// Every game must be held. Returns the hold's code and the forced settlement of each.
async fn force_each(bus: &Bus, games: &[&Game]) -> Vec<Value> {
    let mut holds = Vec::new();
    for game in games {
        let view = bus.settled_or_held(&game.id).await;
        assert_eq!(view["state"], "closing", "{view}");
        holds.push(view["held"]["code"].clone());
        bus.ask("game.settle", json!({"game": game.id, "force": true}))
            .await;
    }
    let mut endings = Vec::new();
    for (game, hold) in games.iter().zip(holds) {
        let mut settlement = bus.settlement(&game.id).await;
        // A game says that it has settled a moment later, and an audit passes over it until then.
        let view = bus.settled_or_held(&game.id).await;
        assert_eq!(view["state"], "settled", "{view}");
        // A restore may put messages of its own between the last guess and the end.
        settlement.as_object_mut().unwrap().remove("end_sequence");
        // Its clock runs out at about the time of the restore, so either may be what ends it.
        if game.definition["duration"] == 1 {
            settlement["ended_by"].take();
        }
        endings.push(json!({"held": hold, "settlement": settlement}));
    }
    endings
}
