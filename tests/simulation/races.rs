//! Races that few seeds run into, brought about on purpose.

use async_nats::HeaderMap;
use fastrand::Rng;
use futures_util::future::join_all;
use scoring_client::{Held, Stream};
use scoring_referee::{Hold, Input};
use serde_json::{Value, json};

use super::faults::{OUTAGE, wait};
use super::nats::link::World;
use super::nats::server::disk::Files;
use super::nats::tampering::{Mishap, Tampering, Traffic};
use super::run::{Setting, in_virtual_time};
use super::scenes::{close, create, full, guess, play, with_a_worker};
use super::service::Service;
use super::stored;
use super::stories::set_horizon;
use super::trace::Trace;
use crate::broker::fault::SessionError;
use crate::broker::inspect;
use crate::broker::mark::MessageRef;
use crate::judge::evidence::Stored;
use crate::log;
use crate::setup::provision::{self, CreateOptions};

fn reorder_requests(world: &World, percent: u8) {
    world.lock().tampering = Some(Tampering {
        traffic: Traffic::Requests,
        mishap: Mishap::Delayed(50),
        percent,
    });
}

#[test]
fn a_horizon_that_is_being_set_stops_no_worker() {
    for seed in 0..50 {
        in_virtual_time(async {
            let world = World::start(Setting::PLAIN.nodes, Rng::with_seed(seed), Trace::Off);
            let operator = Service::new(&world, Rng::with_seed(seed));
            let machine = world.lock().add_machine("worker".to_owned());
            let (js, _) = world.connect(machine);
            let start = async || {
                if let Err(SessionError::Fatal(error)) =
                    provision::ensure(&js, CreateOptions::default()).await
                {
                    panic!("seed {seed}: the worker gave up: {error:#}");
                }
            };
            start().await;

            // Some of the worker's questions then arrive before the change, and some after it.
            reorder_requests(&world, 30);
            tokio::join!(start(), set_horizon(&operator.js));
        });
    }
}

/// A tail takes two answers, and under load a message is often stored between them. Once archiving
/// has left a hole in the stream, its info no longer says which messages it has.
#[test]
fn a_busy_streams_tail_has_its_stamp() {
    with_a_worker(async |stage, service| {
        let js = &service.js;
        let store = async |id: u32| {
            let subject = format!("scoring.results._.{id}").into();
            let stored = js.publish(Stream::Results, subject, HeaderMap::new(), "{}".into());
            stored.await.unwrap()
        };
        // The worker creates the streams.
        wait(1000).await;
        join_all((0..3).map(store)).await;
        let delete = js.api_subject("STREAM.MSG.DELETE", Stream::Results, "");
        js.call::<Value>(delete, &json!({"seq": 2})).await.unwrap();

        reorder_requests(stage.world, 50);
        for id in 3..100 {
            let (tail, _) = tokio::join!(inspect::tail(js, Stream::Results), store(id));
            let (end, _) = tail.unwrap();
            let last = js.get(Stream::Results, end.sequence).await.unwrap();
            assert_eq!(end, MessageRef::of(&last.unwrap()), "round {id}");
        }
    });
}

#[test]
fn a_call_is_stored_when_it_comes_and_not_when_its_turn_does() {
    with_a_worker(async |_, service| {
        create(service, "G", "classic").await;
        let call = async |id: u32| {
            let guess = guess(&id.to_string(), "ada", "BACDEF");
            service.ask("guess", &guess).await
        };
        let close_just_after = async {
            wait(20).await;
            close(service, "G").await;
        };
        let (entries, ()) = tokio::join!(join_all((0..300).map(call)), close_just_after);
        let counted = entries.iter().filter(|entry| entry["counted"] == true);
        assert_eq!(counted.count(), 300);
    });
}

/// Of two self-contained guesses under one id, the later can be stored first. The earlier one must
/// not get the id when a power loss takes that result and leaves its own conflict.
#[test]
fn a_lost_result_goes_back_to_the_guess_that_had_won_its_id() {
    with_a_worker(async |stage, service| {
        let answered = |stream| {
            let outcomes = stored::all(stage.world, stream);
            Vec::from_iter(outcomes.iter().map(Stored::answers))
        };
        let guess = |code| json!({"id": "g", "secret": "ABCDEF", "guess": code});
        create(service, "G", "classic").await;
        let moment = stage.world.lock().now();
        // The outbox is then in a long pause between attempts, and a call overtakes it.
        let outage = stage.faults.suffer(full(Stream::Results), 5000);
        tokio::join!(outage, service.publish(guess("BACDEF").to_string()));
        service.ask("guess", &guess("FEDCBA")).await;
        stage.wait_until_checkpointed().await;
        assert_eq!(answered(Stream::Rejected), [2]);

        let earlier = [
            (Files::Stream(Stream::Results), moment),
            (Files::Consumer, moment),
        ];
        stage.faults.lose_power(&earlier);
        wait(OUTAGE).await;
        stage.faults.fleet.cut_off(false);
        stage.wait_until_checkpointed().await;
        assert_eq!(answered(Stream::Results), [3]);
        assert_eq!(answered(Stream::Rejected), [2]);
    });
}

/// A referee appends a hold for a gap in the log, and dies. Its successor reads that hold on the
/// first page after the gap, and must not take it for one that has acted.
#[test]
fn a_hold_on_the_first_page_after_its_gap_still_acts() {
    with_a_worker(async |stage, service| {
        let js = &service.js;
        create(service, "G", "classic").await;
        stage.faults.fleet.cut_off(true);
        play(service, "lost", "ada", "ABCDEF").await;
        play(service, "later", "bob", "ABCDEF").await;
        let delete = js.api_subject("STREAM.MSG.DELETE", Stream::Guesses, "");
        js.call::<Value>(delete, &json!({"seq": 2})).await.unwrap();
        let hold = Hold {
            after: 1,
            lost_at: None,
            held: Held::new(Held::INCOMPLETE, "a message is gone"),
        };
        log::append(js, &Input::Hold(hold)).await.unwrap();
        stage.faults.fleet.cut_off(false);

        let view = service.ask("game.close", &json!({"game": "G"})).await;
        assert_eq!(view["held"]["code"], "incomplete", "{view}");
    });
}

#[test]
fn a_worker_that_starts_after_a_checkpoint_shows_no_settlement_before_it_is_stored() {
    shows_no_settlement_early("game.get", &json!({"game": "G"}), "/state");
    shows_no_settlement_early("game.list", &json!({}), "/games/0/state");
}

/// `state` points to the game's state in the endpoint's reply.
fn shows_no_settlement_early(endpoint: &str, request: &Value, state: &str) {
    with_a_worker(async |stage, service| {
        create(service, "G", "classic").await;
        let meanwhile = async {
            play(service, "g", "ada", "ABCDEF").await;
            wait(3000).await;
            stage.faults.fleet.kill_all();
        };
        let ask = async {
            meanwhile.await;
            wait(2000).await;
            let reply = service.ask(endpoint, request).await;
            assert_eq!(reply.pointer(state).unwrap(), "settled");
            assert!(stored::settlement(stage.world, "G").is_some());
        };
        tokio::join!(stage.faults.suffer(full(Stream::Settlements), 9000), ask);
    });
}
