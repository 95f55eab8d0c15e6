//! A store is migrated while a release's workers are running on it, and a service goes on publishing.

use std::cell::Cell;

use nix::sys::signal::Signal;
use serde_json::json;
use tokio::time::{Duration, sleep};

use super::store::assert_audit_is_clean;
use crate::games::{board, close, create, paid, play};
use crate::release::Release;
use crate::support::{Bus, guess, until};

const GAMES: [&str; 2] = ["classic", "blind"];

/// Each round has a guess for each game, a self-contained one, a repeat and a bad one.
async fn publish_round(bus: &Bus, round: u64) {
    let in_games = GAMES.map(|game| play(game, round, "ada", "BACDEF"));
    let others = [
        guess(&round.to_string(), "BACDEF"),
        play("classic", round, "ada", "BACDEF"),
        play("classic", format!("short-{round}"), "ada", "ABC"),
    ];
    bus.publish_all(in_games.into_iter().chain(others)).await;
}

async fn migrate_under_load(release: Release) {
    let bus = &Bus::start().await;
    let mut old_workers = [release.worker(bus).await, release.worker(bus).await];
    for game in GAMES {
        create(bus, game, json!({"type": game})).await;
    }

    let (rounds, is_over) = (Cell::new(0), Cell::new(false));
    let publish = async {
        while !is_over.get() {
            publish_round(bus, rounds.get()).await;
            rounds.update(|rounds| rounds + 1);
            sleep(Duration::from_millis(10)).await;
        }
    };
    let await_more_rounds = async || {
        let enough = rounds.get() + 20;
        until("more is published", async || rounds.get() >= enough).await;
    };
    let upgrade = async {
        await_more_rounds().await;
        // It keeps the guesses that it has asked for, and wakes only when all is over.
        old_workers[0].freeze();
        await_more_rounds().await;
        let init = bus.cli(&["init", "--log-level", "info"], "");
        let (first, second, init) = tokio::join!(bus.worker(&[]), bus.worker(&[]), init);
        let logs = [first.log(), second.log(), init.exits(0).err].concat();
        assert_eq!(logs.matches("migrated the store").count(), 1, "{logs}");

        old_workers[0].signal(Signal::SIGCONT);
        for worker in &mut old_workers {
            assert!(!worker.exit().await.success());
        }
        await_more_rounds().await;
        is_over.set(true);
        (first, second)
    };
    let ((), _workers) = tokio::join!(publish, upgrade);

    let rounds = rounds.get();
    for game in GAMES {
        assert_eq!(paid(&close(bus, game).await), "ada 1000");
        assert_eq!(board(bus, game).await, format!("ada 560 {rounds}"));
    }
    bus.drained().await;
    assert_eq!(bus.count("RESULTS").await, 2 * rounds);
    assert_eq!(bus.count("REJECTED").await, rounds);
    assert_audit_is_clean(bus).await;
}

#[tokio::test]
#[ignore = "needs the releases, which .ci/release builds"]
async fn a_store_of_0_1_0_is_migrated_under_load() {
    migrate_under_load(Release::V0_1_0).await;
}

#[tokio::test]
#[ignore = "needs the releases, which .ci/release builds"]
async fn a_store_of_0_1_1_is_migrated_under_load() {
    migrate_under_load(Release::V0_1_1).await;
}
