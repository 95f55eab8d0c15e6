//! Races that only one seed in many thousands runs into, brought about on purpose.

use std::cell::Cell;

use fastrand::Rng;
use scoring_client::Stream;
use serde_json::json;

use super::api_rules::{close, create, play, with_a_fleet, with_a_worker};
use super::faults::{Faults, wait};
use super::nats::cluster::{Kind, Nodes, Trouble};
use super::nats::link::World;
use super::nats::tampering::{Mishap, Tampering, Traffic};
use super::run::in_virtual_time;
use super::service::Service;
use super::stories::set_horizon;
use super::trace::Trace;
use super::{archives, stored};
use crate::broker::fault::SessionError;
use crate::broker::inspect;
use crate::games::{bucket, ledger};
use crate::model::ledger::Setback;
use crate::broker::mark::{self, Mark};
use crate::model::rewind::Rewind;
use crate::proof::losses;
use crate::proof::settlements::SettlementCheck;
use crate::setup::provision::{self, Wanted};

#[test]
fn a_horizon_that_is_being_set_stops_no_worker() {
    for seed in 0..50 {
        in_virtual_time(async {
            let nodes = Nodes {
                kind: Kind::Single,
                skews: [0; 3],
            };
            let world = World::start(nodes, Rng::with_seed(seed), Trace::Off);
            let operator = Service::new(&world, Rng::with_seed(seed));
            let machine = world.lock().add_machine("worker".to_owned());
            let (js, _) = world.connect(machine);
            let start = async || {
                if let Err(SessionError::Fatal(error)) =
                    provision::ensure(&js, Wanted::default()).await
                {
                    panic!("seed {seed}: the worker gave up: {error:#}");
                }
            };
            start().await;

            // Some of the worker's questions then arrive before the change, and some after it.
            world.lock().tampering = Some(Tampering {
                traffic: Traffic::Requests,
                mishap: Mishap::Delayed(50),
                percent: 30,
            });
            tokio::join!(start(), set_horizon(&operator.js));
        });
    }
}

/// Another worker may store them while this one is checking. A checkpoint at the earlier tails would
/// still stand if they were then lost.
#[test]
fn a_settlement_or_a_board_beyond_the_tails_is_not_vouched_for() {
    with_a_worker(async |service| {
        let js = &service.js;
        create(service, "G", "classic").await;
        play(service, "g", "amy", "BACDEF").await;
        let before = inspect::tails(js).await.unwrap();
        close(service, "G").await;
        let game = bucket::load(js, &"G".parse().unwrap()).await.unwrap();
        let games = [game.unwrap()];

        let cases = [
            (Some(Stream::Settlements), 0),
            (Some(Stream::Boards), 0),
            (None, 1),
        ];
        for (read_too_early, games_done) in cases {
            let mut tails = inspect::tails(js).await.unwrap();
            if let Some(stream) = read_too_early {
                tails.streams[stream as usize].end = before.of(stream).end;
            }
            let mut check = SettlementCheck::default();
            let checked = check.check(js, &games, &tails, u64::MAX).await.unwrap();
            assert_eq!(checked.done, games_done, "{read_too_early:?}");
        }
    });
}

/// Workers write to the record of a game that has a settlement but no end, to test that it really
/// has none. If it kept a start beyond the guess stream, later guesses would be `unknown_game`.
#[test]
fn a_loss_reaches_a_record_that_only_looks_newer_because_it_was_tested() {
    with_a_worker(async |service| {
        let js = &service.js;
        play(service, "before the game", "amy", "BACDEF").await;
        create(service, "G", "classic").await;
        close(service, "G").await;
        let load = async || bucket::load(js, &"G".parse().unwrap()).await.unwrap();
        let record = load().await.unwrap();
        assert_eq!(record.start(), 1);

        let subject = format!("{}.G", js.names().root(Stream::Settlements));
        let settlement = js.last(Stream::Settlements, &subject).await.unwrap();
        let settlement = settlement.unwrap();
        let setback = Setback {
            rewind: Some(Rewind {
                kept_through: 0,
                outage: mark::stamp_of(&settlement) + 1,
            }),
            has_lost_records: false,
            last_revision: record.revision - 1,
        };
        for (orphaned_settlement, start) in [(None, 1), (Some(Mark::of(&settlement)), 0)] {
            let mut ledger = ledger::load(js).await.unwrap();
            ledger.setback = Some(setback);
            ledger.orphaned_settlement = orphaned_settlement;
            ledger::save(js, &mut ledger).await.unwrap();
            losses::load_ledger(js).await.unwrap();
            assert_eq!(load().await.unwrap().start(), start);
        }
    });
}

/// The guess that starts a room's clock goes unscored, and the leader stalls until the time is up.
/// So the close finds no deadline, and a guess that was in time but is not stored yet.
#[test]
fn a_close_waits_for_stamped_guesses_while_the_clock_is_not_known() {
    with_a_fleet(Kind::Cluster, async |service, _, world| {
        let room = json!({"id": "G", "secret": "ABCDEF", "duration": 1});
        service.ask("game.create", &room).await;
        let guess = |id| json!({"game": "G", "id": id, "player": id, "guess": "BACDEF"});
        world.lock().tampering = Some(Tampering {
            traffic: Traffic::Deliveries,
            mishap: Mishap::Lost,
            percent: 100,
        });
        service.publish(guess("ada").to_string()).await;

        let stream = service.js.names().stream(Stream::Guesses).to_owned();
        let since = world.lock().now();
        world.change(|network| network.server.trouble = Trouble::NoQuorum { stream, since });
        let recover = async {
            wait(1600).await;
            world.change(|network| network.server.trouble = Trouble::None);
            world.lock().tampering = None;
        };
        let close_late = async {
            wait(1500).await;
            close(service, "G").await;
        };
        tokio::join!(
            service.publish(guess("bob").to_string()),
            recover,
            close_late
        );

        let view = service.ask("game.get", &json!({"game": "G"})).await;
        let end = json!([view["ended_by"], view["end_sequence"]]);
        assert_eq!(end, json!(["deadline", 2]));
    });
}

/// The archive has the only copy then, and that must do.
#[test]
fn a_result_that_is_lost_just_after_it_was_packed_is_not_stored_again() {
    with_a_fleet(Kind::Single, async |service, fleet, world| {
        let faults = Faults {
            world,
            fleet,
            loses_power: true,
            injected: Cell::new(0),
        };
        create(service, "G", "classic").await;
        archives::turn_on(service).await;
        let no_results = faults.copy_after(0, Some(Stream::Results)).await;
        play(service, "g", "amy", "BACDEF").await;
        close(service, "G").await;
        let request = json!({"game": "G", "id": "g"});
        let before = service.ask("result", &request).await;
        assert_eq!(before["total"], 560);
        while stored::record(world, "G")["archive"].is_null() {
            wait(50).await;
        }

        faults.lose_power(vec![no_results]);
        fleet.cut_off(false);
        while stored::record(world, "G")["archive"]["subjects"] != "gone" {
            wait(500).await;
        }
        play(service, "g", "amy", "BACDEF").await;
        assert_eq!(service.ask("result", &request).await, before);
        assert_eq!(stored::all(world, Stream::Results), []);
        let judged = archives::outcomes(world, Stream::Results);
        assert_eq!(Vec::from_iter(judged.iter().map(|it| it.json())), [before]);
    });
}

/// The later copy fixes the end. It takes a 600 that counts to bring that forward.
#[test]
fn an_end_stays_at_the_copy_that_fixed_it_only_if_its_player_is_disqualified() {
    for (disqualified, end) in [("eve", 3), ("nobody", 1)] {
        with_a_fleet(Kind::Single, async |service, _, world| {
            create(service, "G", "golden").await;
            world.lock().tampering = Some(Tampering {
                traffic: Traffic::Deliveries,
                mishap: Mishap::Lost,
                percent: 100,
            });
            play(service, "perfect", "eve", "ABCDEF").await;
            play(service, "between", "amy", "BACDEF").await;
            let copy = json!({"game": "G", "id": "perfect", "player": "eve", "guess": "ABCDEF"});
            service.ask("guess", &copy).await;
            assert_eq!(stored::record(world, "G")["end"]["sequence"], 3);
            let ruling = json!({"game": "G", "player": disqualified});
            service.ask("game.disqualify", &ruling).await;

            world.lock().tampering = None;
            close(service, "G").await;
            let settlement = stored::all(world, Stream::Settlements)[0].json();
            assert_eq!(settlement["ended_by"], "solved");
            assert_eq!(settlement["end_sequence"], end);
        });
    }
}
