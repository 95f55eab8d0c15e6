//! The same scenarios, made long. docs/testing.md has their command and their figures.

use scoring_worker::local::Series;

use super::faults::Fault::{self, *};
use super::losses::{lose_outcomes_under_load, play_through_a_loss};
use super::rig::Shape;
use super::{KILLS, run};
use crate::support::disk::Part::{Bucket, Guesses, Results};

fn repeated(faults: &[&[Fault]], count: usize) -> Vec<Fault> {
    faults.concat().into_iter().cycle().take(count).collect()
}

async fn soak(shape: Shape, faults: &[Fault], guesses: u64) {
    let (_seed, violations) = run(shape, faults, Some(guesses)).await;
    assert_eq!(violations.len(), 0, "the checker found violations");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "the soak takes minutes"]
async fn one_server() {
    let of_workers = [Freeze, DropConfirmations, DropAcks, HangLink];
    let of_the_server = [RestartServer, FillResults, UnparsableGuesses];
    let mut faults = repeated(&[KILLS, KILLS, &of_workers, &of_the_server], 100);
    // Each of these makes the workers go through every guess again.
    faults.extend([DeleteConsumer, DeleteConsumerWhileAway]);
    soak(Shape::single(Series::CURRENT), &faults, 1_000_000).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "the soak takes minutes"]
async fn three_nodes() {
    let shape = Shape {
        archives: true,
        syncs: true,
        ..Shape::cluster()
    };
    let of_nodes = [
        KillLeader,
        CutOffLeader,
        RollingRestart,
        LoseQuorum,
        KillEveryNode,
    ];
    soak(
        shape,
        &repeated(&[&of_nodes, KILLS, &[Freeze]], 20),
        200_000,
    )
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "the soak takes minutes"]
async fn power_loss_takes_outcomes() {
    lose_outcomes_under_load(10, 2000).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "the soak takes minutes"]
async fn power_loss_takes_anything() {
    let lost = [&[Results][..], &[Guesses], &[Bucket], &[Guesses, Bucket]];
    for (scenario, surely) in (0..20).zip(lost.into_iter().cycle()) {
        play_through_a_loss(Series::CURRENT, scenario, surely).await;
    }
}
