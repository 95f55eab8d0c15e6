//! Chaos scenarios: real workers and servers under load, a seeded schedule of faults, and one
//! checker.
//!
//! `rig` is the deployment, `load` and `dealer` the game services, and `faults` what goes wrong,
//! with those aimed at the `referee` apart. The shared `judge` then holds the streams to the
//! guarantees. Every worker talks to NATS through a `link`, which can lose or hold back single
//! protocol frames, so the binary under test needs no hooks.
//!
//! `losses` and `restores` can take part of the log away, which the judge would need. They are then
//! played by `service`, and checked against `replay`.

mod deadline;
mod dealer;
mod dev;
mod faults;
pub mod host;
mod lies;
mod link;
mod load;
mod losses;
mod misreports;
mod recorder;
mod referee;
mod replay;
mod restores;
mod rig;
mod seed;
mod service;
mod soak;
mod written;

use std::collections::BTreeMap;

use scoring_testbed::Series;
use serde_json::json;

use self::faults::Fault::{self, *};
use self::link::Step;
use self::load::Load;
use self::recorder::Recorder;
use self::rig::{Member, Rig, Shape};
use self::seed::Seed;
use crate::archives;
use crate::judge::checker;
use crate::judge::deal::Games;
use crate::judge::evidence::{Confirmed, Evidence, Stored};
use crate::support::{Bus, on_every_server};

const KILLS: &[Fault] = &[
    KillAt(Step::Received),
    KillAt(Step::Published),
    KillAt(Step::Confirmed),
    KillAtRandom,
];

const REFEREE_KILLS: &[Fault] = &[
    KillRefereeAt(Step::Decided),
    KillRefereeAt(Step::Journalled),
    KillRefereeAt(Step::Settling),
    KillRefereeAt(Step::Booked),
    StopReferee,
];

/// Each leaves a worker in doubt, or in error, about whether it is still the referee.
const REFEREE_DOUBTS: &[Fault] = &[FreezeReferee, DelayBatch, LoseBatchConfirmation];

const ARCHIVER_KILLS: &[Fault] = &[KillRefereeAt(Step::Purging), KillRefereeAt(Step::Purged)];

on_every_server!(
    archives_survive_a_kill_at_every_step_and_a_server_restart,
    games_survive_a_kill_at_every_step,
    results_survive_a_frozen_worker_and_lost_frames,
    results_survive_a_link_that_hangs,
    results_survive_a_server_restart_and_a_deleted_consumer,
    nothing_from_before_a_wiped_store_gets_into_the_new_one,
    results_survive_a_full_stream_and_unparsable_guesses,
);

async fn games_survive_a_kill_at_every_step(series: Series) {
    survive(Shape::single(series), &[KILLS, REFEREE_KILLS].concat()).await;
}

#[tokio::test]
async fn games_survive_two_referees_at_once() {
    survive(Shape::single(Series::CURRENT), REFEREE_DOUBTS).await;
}

async fn results_survive_a_frozen_worker_and_lost_frames(series: Series) {
    survive(
        Shape::single(series),
        &[Freeze, DropConfirmations, DropAcks],
    )
    .await;
}

async fn results_survive_a_link_that_hangs(series: Series) {
    survive(Shape::single(series), &[HangLink]).await;
}

/// `misreports` has the single decisions, on every server.
#[tokio::test]
async fn games_survive_a_broker_that_misreports() {
    survive(Shape::single(Series::CURRENT), &[StaleAnswers, ReadErrors]).await;
}

async fn results_survive_a_server_restart_and_a_deleted_consumer(series: Series) {
    survive(
        Shape::single(series),
        &[RestartServer, DeleteConsumer, DeleteConsumerWhileAway],
    )
    .await;
}

async fn nothing_from_before_a_wiped_store_gets_into_the_new_one(series: Series) {
    survive(Shape::single(series), &[WipeServer]).await;
}

async fn results_survive_a_full_stream_and_unparsable_guesses(series: Series) {
    survive(Shape::single(series), &[FillResults, UnparsableGuesses]).await;
}

#[tokio::test]
async fn a_cluster_survives_its_leader_killed_and_cut_off() {
    survive(Shape::cluster(), &[KillLeader, CutOffLeader]).await;
}

#[tokio::test]
async fn a_cluster_survives_a_rolling_restart_and_lost_quorum() {
    survive(Shape::cluster(), &[RollingRestart, LoseQuorum]).await;
}

#[tokio::test]
async fn a_cluster_survives_its_workers_faults() {
    let others = [
        KillRefereeAt(Step::Journalled),
        DelayBatch,
        Freeze,
        UnparsableGuesses,
        DeleteConsumer,
    ];
    survive(Shape::cluster(), &[KILLS, &others].concat()).await;
}

async fn archives_survive_a_kill_at_every_step_and_a_server_restart(series: Series) {
    let shape = Shape {
        archives: true,
        ..Shape::single(series)
    };
    let others = [Freeze, RestartServer, DeleteConsumer];
    survive(shape, &[ARCHIVER_KILLS, &others].concat()).await;
}

#[tokio::test]
async fn a_cluster_archives_through_its_leader_killed() {
    let shape = Shape {
        archives: true,
        ..Shape::cluster()
    };
    survive(shape, &[KillLeader, KillLeader]).await;
}

#[tokio::test]
async fn batches_survive_a_kill_at_every_step_lost_frames_and_a_server_restart() {
    let shape = Shape {
        syncs: true,
        ..Shape::single(Series::CURRENT)
    };
    let faults = [
        KILLS,
        &[DropConfirmations, Freeze, RestartServer, FillResults],
    ]
    .concat();
    let (_seed, violations) = run(shape, &faults, Some(8000)).await;
    assert_eq!(violations.first(), None, "the checker found violations");
}

async fn survive(shape: Shape, faults: &[Fault]) {
    let (_seed, violations) = run(shape, faults, None).await;
    assert_eq!(violations.first(), None, "the checker found violations");
}

/// Runs the faults in a seeded order under load, and returns what the checker finds. With `total`,
/// that many guesses are spread evenly over the faults; without, the load is light and lasts as
/// long as they do.
async fn run(shape: Shape, faults: &[Fault], total: Option<u64>) -> (Seed, Vec<String>) {
    let seed = Seed::choose();
    let mut random = fastrand::Rng::with_seed(seed.0);
    let mut schedule = faults.to_vec();
    random.shuffle(&mut schedule);
    let started = std::time::Instant::now();
    let mut rig = Rig::start(shape).await;
    let mut recorder = None;
    if shape.archives {
        recorder = Some(Recorder::start(&rig.bus).await);
    }
    let load = Load::start(&rig.ports(), random.fork()).await;

    // Every run begins with a worker that dies between a confirmation and its ack, so no run can
    // pass idle. The batch that it dies on may have no result, and then no repeat is counted.
    let mut kills = 0;
    while kills == 0 || (kills < 3 && rig.repeats().1 == 0) {
        KillAt(Step::Confirmed)
            .inflict(&mut rig, &load, &mut random)
            .await;
        kills += 1;
    }
    for (done, fault) in schedule.iter().enumerate() {
        println!(
            "{:.0?}: fault {} of {}: {fault:?}",
            started.elapsed(),
            done + 1,
            schedule.len()
        );
        if let Some(total) = total {
            load.rush_to(total * (done as u64 + 1) / schedule.len() as u64);
        }
        fault.inflict(&mut rig, &load, &mut random).await;

        load.rushed().await;
    }
    let (confirmed, games) = load.finish().await;
    rig.bus.drained().await;
    let (redeliveries, refusals) = rig.repeats();
    // A sabotaged worker never gets as far as a refusal.
    assert!(
        redeliveries > 0 && (refusals > 0 || !shape.sabotage.is_empty()),
        "the faults had no effect"
    );

    if shape.archives {
        archive_and_repeat(&rig, &confirmed, &games).await;
    }
    let mut evidence = gather(&rig.bus, confirmed, games).await;
    if let Some(recorder) = recorder {
        recorder.complete(&rig.bus, &mut evidence).await;
    }
    let is_batched = |result: &&Stored| result.header("Nats-Batch-Id").is_some();
    let batched = evidence.results.iter().filter(is_batched).count();
    assert!(
        batched > 0 || !shape.syncs,
        "no result was stored in a batch"
    );
    let mut violations = checker::check(&evidence);
    let count = |kind| checker::count(&violations, kind);
    println!(
        "{} guesses, {} games, {} faults, {redeliveries} redeliveries, \
         {refusals} refused repeats, {batched} batched: {} lost, {} doubled, {} mispaid",
        evidence.confirmed.len(),
        evidence.games.len(),
        schedule.len() + kills,
        count("lost"),
        count("doubled"),
        count("mispaid"),
    );
    violations
        .iter()
        .take(10)
        .for_each(|violation| println!("{violation}"));
    if total.is_none() {
        // The product's own audit must agree with the checker, either way.
        rig.bus
            .cli(&["audit"], "")
            .await
            .exits(i32::from(!violations.is_empty()));
    }
    // The workers store a missing outcome again, so an early ack leaves no trace in the streams.
    let early_acks = |worker: &Member| worker.link.state().early_acks;
    let early: u64 = rig.workers.iter().map(early_acks).sum();
    if early > 0 {
        violations.push(format!("early: {early} acks came before their outcomes"));
    }
    (seed, violations)
}

/// Waits until every game is archived, and sends some of the guesses again.
async fn archive_and_repeat(rig: &Rig, confirmed: &Confirmed, games: &Games) {
    for id in games.keys() {
        rig.bus.settlement(id).await;
        archives::await_gone(&rig.bus, id).await;
    }
    for guess in confirmed.values().step_by(confirmed.len().div_ceil(500)) {
        rig.bus.publish(guess).await;
    }
    rig.bus.drained().await;
}

/// Waits until every game has settled, and reads everything back.
async fn gather(bus: &Bus, confirmed: Confirmed, games: Games) -> Evidence {
    let mut boards = BTreeMap::new();
    let mut final_entries = BTreeMap::new();
    for id in games.keys() {
        bus.settlement(id).await;
        boards.insert(id.clone(), bus.ask("board", json!({"game": id})).await);
        let history = bus
            .ask(
                "history",
                json!({"game": id, "all": true, "order": "newest"}),
            )
            .await;
        final_entries.insert(id.clone(), history["guesses"].as_array().unwrap().clone());
    }
    // The last settlements may have come with batches of their own.
    bus.drained().await;
    Evidence {
        confirmed,
        games,
        guesses: bus.all("GUESSES").await,
        results: bus.all("RESULTS").await,
        rejections: bus.all("REJECTED").await,
        settlements: bus.all("SETTLEMENTS").await,
        boards,
        final_entries,
    }
}

#[cfg(debug_assertions)]
mod the_checker_catches {
    use super::*;

    async fn finds(sabotage: &'static str, kind: &str) {
        let shape = Shape {
            sabotage,
            ..Shape::single(Series::CURRENT)
        };
        // The kills that every run begins with are enough.
        let (_seed, violations) = run(shape, &[], None).await;
        assert!(
            violations
                .iter()
                .any(|violation| violation.starts_with(kind)),
            "{violations:#?}"
        );
    }

    #[tokio::test]
    async fn a_worker_that_acks_before_it_publishes() {
        finds("ack-before-publish", "early").await;
    }

    #[tokio::test]
    async fn a_worker_that_drops_the_uniqueness_header() {
        finds("no-uniqueness-header", "doubled").await;
    }
}
