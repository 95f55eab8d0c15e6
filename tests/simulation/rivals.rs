//! A guess that has lost its id to a rival must not get it when a power loss takes the rival's
//! result, even if the broker then says at times that its conflict is not there.

use std::cell::Cell;
use std::sync::Arc;

use scoring_client::Stream;
use serde_json::json;

use super::api_rules::with_a_fleet;
use super::faults::{Faults, wait};
use super::nats::cluster::{Kind, Trouble};
use super::nats::link::World;
use super::nats::tampering::{Mishap, Tampering, Traffic};
use super::service::Service;
use super::{holes, stored};
use crate::broker::link::JetStream;
use crate::games::ledger;
use crate::judge::evidence::Stored;
use crate::model::checkpoint::{Checkpoint, Seen};
use crate::broker::mark::Mark;
use crate::model::maybe_rejected::MaybeRejected;
use crate::model::outcome::Origin;
use crate::pipeline::scorer::Scorer;
use crate::proof::{Prover, rejections};
use crate::telemetry::metrics::Metrics;

/// How many ids are fought over. Half of all reads fail, so some of these meet a failure.
const IDS: u64 = 12;

/// The first [`IDS`] guesses each have a conflict, and the later ones have lost their results. No
/// worker is running.
fn after_the_power_loss(test: impl AsyncFnOnce(&JetStream, &World)) {
    with_a_fleet(Kind::Single, async |service, fleet, world| {
        let faults = Faults {
            world,
            fleet,
            loses_power: true,
            injected: Cell::new(0),
        };
        let no_results = faults.copy_after(1000, Some(Stream::Results)).await;
        let_the_later_guesses_win(service, world).await;
        faults.lose_power(vec![no_results]);

        let js = &service.js;
        ledger::forget_checkpoints(js).await.unwrap();
        let stream = js.names().stream(Stream::Rejected).to_owned();
        world.change(|network| network.server.trouble = Trouble::ReadErrors { stream });
        test(js, world).await;
    });
}

/// A `guess` call does not wait for a delivery, and so overtakes a guess whose delivery is lost.
async fn let_the_later_guesses_win(service: &Service, world: &World) {
    let guess = |id, code| json!({"id": format!("g{id}"), "secret": "ABCDEF", "guess": code});
    world.lock().tampering = Some(Tampering {
        traffic: Traffic::Deliveries,
        mishap: Mishap::Lost,
        percent: 100,
    });
    for id in 0..IDS {
        service.publish(guess(id, "BACDEF").to_string()).await;
    }
    for id in 0..IDS {
        service.ask("guess", &guess(id, "FEDCBA")).await;
    }
    world.lock().tampering = None;
    while !world.lock().server.is_drained(scoring_client::CONSUMER) {
        wait(100).await;
    }
    assert_eq!(answered(world, Stream::Rejected), Vec::from_iter(1..=IDS));
}

/// The guesses that a stream's outcomes name, in order.
fn answered(world: &World, stream: Stream) -> Vec<u64> {
    let mut sequences = Vec::from_iter(stored::all(world, stream).iter().map(Stored::answers));
    sequences.sort_unstable();
    sequences
}

#[test]
fn a_session_knows_which_guesses_may_have_a_conflict() {
    after_the_power_loss(async |js, world| {
        let mut sessions = 0;
        while sessions < 10 {
            if let Ok(maybe) = rejections::so_far(js).await {
                assert!((1..=IDS).all(|loser| maybe.includes(loser)), "{maybe:?}");
                sessions += 1;
            }
        }
        // Each of them costs more reads, so a healthy broker must give the exact answer.
        world.change(|network| network.server.trouble = Trouble::None);
        let maybe = rejections::so_far(js).await.unwrap();
        assert_eq!(maybe.through, 0);
        assert_eq!(Vec::from_iter(maybe.later), Vec::from_iter(1..=IDS));
    });
}

/// Stores a checkpoint that has read the rejections up to `end`.
async fn checkpoint_at(js: &JetStream, end: Mark) {
    let mut streams = vec![Seen::default(); Stream::ALL.len()];
    let seen = &mut streams[Stream::Rejected as usize];
    seen.read_through = end.sequence;
    seen.end = end;
    let mut stored = ledger::load(js).await.unwrap();
    stored.checkpoints = vec![Checkpoint {
        streams,
        ..Checkpoint::default()
    }];
    ledger::save(js, &mut stored).await.unwrap();
}

async fn assert_sessions_know_the_losers(js: &JetStream) {
    for _session in 0..10 {
        let maybe = rejections::so_far(js).await.unwrap();
        assert!((1..=IDS).all(|loser| maybe.includes(loser)), "{maybe:?}");
    }
}

/// An earlier power loss has taken the rejections that the checkpoint saw, and today's have some or
/// all of their sequences.
#[test]
fn a_session_is_not_misled_by_a_checkpoint_of_lost_rejections() {
    for has_a_hole in [false, true] {
        after_the_power_loss(async |js, world| {
            if has_a_hole {
                world.change(|network| network.server.trouble = Trouble::None);
                holes::make_one(js, Stream::Rejected).await;
            }
            let last = stored::position(world, Stream::Rejected);
            for sequence in [last / 2, last, 2 * last] {
                // There is no stamp if the last rejection had been archived.
                for stamp in [None, Some(1)] {
                    world.change(|network| network.server.trouble = Trouble::None);
                    checkpoint_at(js, Mark { sequence, stamp }).await;
                    assert_sessions_know_the_losers(js).await;

                    // Beside a hole, a message that cannot be read looks like the old gap.
                    if stamp.is_some() || !has_a_hole {
                        let stream = js.names().stream(Stream::Rejected).to_owned();
                        let trouble = Trouble::ReadErrors { stream };
                        world.change(|network| network.server.trouble = trouble);
                        assert_sessions_know_the_losers(js).await;
                    }
                }
            }
        });
    }
}

#[test]
fn a_session_reads_only_the_rejections_after_a_checkpoint_that_stands() {
    after_the_power_loss(async |js, world| {
        world.change(|network| network.server.trouble = Trouble::None);
        let last_seen = js.get(Stream::Rejected, IDS - 2).await.unwrap().unwrap();
        checkpoint_at(js, Mark::of(&last_seen)).await;
        let maybe = rejections::so_far(js).await.unwrap();
        assert_eq!((maybe.through, maybe.later.len()), (0, 2));
    });
}

#[test]
fn a_redelivery_keeps_its_conflict() {
    after_the_power_loss(async |js, world| {
        let losers = MaybeRejected::any_through(IDS);
        let scorer = Scorer::new(js, Arc::default()).keeping_conflicts_of(losers);
        for sequence in 1..=IDS {
            let guess = js.get(Stream::Guesses, sequence).await.unwrap().unwrap();
            let origin = Origin::of(&guess);
            let decision = scorer.decide(&guess.payload, origin).await.unwrap();
            // As the broker would deliver it again.
            while scorer.carry_out(decision.clone(), origin).await.is_err() {}
        }
        assert_eq!(answered(world, Stream::Results), [0; 0]);
    });
}

#[test]
fn the_proof_gives_each_id_back_to_its_winner() {
    after_the_power_loss(async |js, world| {
        let metrics = Metrics::default();
        let mut prover = Prover::new(js, &metrics);
        while answered(world, Stream::Results).len() < IDS as usize {
            // A step may fail on the read errors, and the next one then goes on.
            let _ = prover.step().await;
        }
        let winners = Vec::from_iter(IDS + 1..=2 * IDS);
        assert_eq!(answered(world, Stream::Results), winners);
    });
}
