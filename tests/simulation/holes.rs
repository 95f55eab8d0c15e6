//! Archiving leaves holes in a stream. Its info then no longer says which messages it has, yet a
//! checkpoint must still be able to tell whether the stream has gone back.

use std::cell::Cell;

use async_nats::HeaderMap;
use scoring_client::Stream;

use super::api_rules::{create, play, with_a_fleet};
use super::faults::{Faults, wait};
use super::nats::cluster::{Kind, Trouble};
use super::nats::tampering::{Mishap, Tampering, Traffic};
use crate::broker::fault::Fault;
use crate::broker::link::JetStream;
use crate::broker::{inspect, remove};
use crate::games::ledger;
use crate::broker::mark::Mark;
use crate::proof::Prover;
use crate::telemetry::metrics::Metrics;

/// Returns the message's sequence.
async fn store(js: &JetStream, stream: Stream, id: &str) -> u64 {
    let subject = format!("{}._.{id}", js.names().root(stream));
    let stored = js.publish(stream, subject.into(), HeaderMap::new(), "{}".into());
    stored.await.unwrap()
}

/// Stores three messages, and removes the middle one.
pub async fn make_one(js: &JetStream, stream: Stream) {
    store(js, stream, "before").await;
    let middle = store(js, stream, "removed").await;
    store(js, stream, "after").await;
    let middle = js.get(stream, middle).await.unwrap().unwrap();
    let removal = remove::through(js, stream, &middle.subject, Mark::of(&middle));
    removal.await.unwrap();
}

/// A tail takes two answers, and under load a message is often stored between them.
#[test]
fn a_busy_streams_tail_has_its_stamp() {
    with_a_fleet(Kind::Single, async |service, _, world| {
        let js = &service.js;
        // The worker creates the streams.
        wait(1000).await;
        make_one(js, Stream::Results).await;
        world.lock().tampering = Some(Tampering {
            traffic: Traffic::Requests,
            mishap: Mishap::Delayed(50),
            percent: 50,
        });
        for round in 0..100 {
            let id = format!("g{round}");
            let (tail, _) = tokio::join!(
                inspect::tail(js, Stream::Results),
                store(js, Stream::Results, &id)
            );
            let end = tail.unwrap().end;
            let last = js.get(Stream::Results, end.sequence).await.unwrap();
            assert_eq!(end, Mark::of(&last.unwrap()), "round {round}");
        }
    });
}

/// Before the next step, archiving may remove the message that shows the loss.
#[test]
fn a_proof_that_cannot_go_on_still_drops_the_checkpoint_that_it_found_wrong() {
    with_a_fleet(Kind::Single, async |service, fleet, world| {
        let js = &service.js;
        let faults = Faults {
            world,
            fleet,
            loses_power: true,
            injected: Cell::new(0),
        };
        let is_vouched_for = async || {
            let checkpoints = ledger::load(js).await.unwrap().checkpoints;
            checkpoints.iter().any(|checkpoint| checkpoint.through == 1)
        };
        create(service, "G", "classic").await;
        let no_results = faults.copy_after(0, Some(Stream::Results)).await;
        play(service, "g", "amy", "BACDEF").await;
        while !is_vouched_for().await {
            wait(100).await;
        }
        faults.lose_power(vec![no_results]);

        let stream = js.names().stream(Stream::Results).to_owned();
        world.change(|network| network.server.trouble = Trouble::Full { stream });
        let metrics = Metrics::default();
        let mut prover = Prover::new(js, &metrics);
        while !matches!(prover.step().await, Err(Fault::CannotHeal { .. })) {}
        assert!(!is_vouched_for().await);
        let losses = ledger::load(js).await.unwrap().losses;
        assert!(losses.contains_key("SCORING_RESULTS"), "{losses:?}");
    });
}
