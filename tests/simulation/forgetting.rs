//! Forgetting a game takes away what its settlement could be made again from.

use scoring_client::Stream;
use serde_json::json;

use super::api_rules::{close, play, with_a_fleet};
use super::faults::wait;
use super::nats::cluster::Kind;
use super::stored;
use crate::archiver::forget;

/// The players all tie, so each is paid. A record has no room to list so many.
#[test]
fn a_long_list_of_payouts_keeps_its_results_until_it_is_on_disk() {
    for (players, must_wait) in [(3, false), (200, true)] {
        with_a_fleet(Kind::Single, async |service, _, world| {
            let (js, id) = (&service.js, "G".parse().unwrap());
            let game = json!({"id": "G", "secret": "ABCDEF", "pool": 1000});
            service.ask("game.create", &game).await;
            for number in 0..players {
                let player = format!("a player with quite a long name, number {number}");
                play(service, &format!("g{number}"), &player, "BACDEF").await;
            }
            close(service, "G").await;

            if must_wait {
                let refusal = forget::mark(js, &id).await.err().unwrap().to_string();
                assert!(refusal.contains("six minutes"), "{refusal}");
                wait(360_000).await;
                assert_eq!(stored::all(world, Stream::Results).len(), players);
            }
            let record = forget::mark(js, &id).await.unwrap();
            assert!(record.unwrap().is_forgotten());
        });
    }
}
