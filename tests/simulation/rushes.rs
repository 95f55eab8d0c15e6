//! A crowd must not make one another late, nor keep a game from ending. These tests are about time,
//! which only here does not depend on the machine.

use futures_util::future::join_all;
use scoring_client::State;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::api_rules::{close, create, play, with_a_worker};
use super::faults::wait;
use super::service::Service;
use crate::games::bucket;

fn guess(id: usize, player: &str, code: &str) -> Value {
    json!({"game": "G", "id": id.to_string(), "player": player, "guess": code})
}

#[test]
fn a_call_is_stored_when_it_comes_and_not_when_its_turn_does() {
    with_a_worker(async |service| {
        create(service, "G", "classic").await;
        let call = async |id| service.ask("guess", &guess(id, "ada", "BACDEF")).await;
        let close_just_after = async {
            wait(20).await;
            close(service, "G").await;
        };
        let (entries, ()) = tokio::join!(join_all((0..300).map(call)), close_just_after);
        let counted = entries.iter().filter(|entry| entry["counted"] == true);
        assert_eq!(counted.count(), 300);
    });
}

/// Runs `test` in a room whose one player has no attempt left, and sends the secret again and again
/// for five seconds. Each of those guesses is flagged, as it might have ended the game.
fn in_a_flooded_room(duration: u64, test: impl AsyncFnOnce(&Service)) {
    with_a_worker(async |service| {
        let room = json!({"id": "G", "secret": "ABCDEF", "max_attempts": 1, "duration": duration});
        service.ask("game.create", &room).await;
        play(service, "first", "eve", "BACDEF").await;
        let send = async |id| {
            wait(2 * id as u64).await;
            let guess = guess(id, "eve", "ABCDEF");
            service.publish(guess.to_string()).await;
        };
        tokio::select! {
            biased;
            _ = join_all((0..2500).map(send)) => panic!("the room outlasted the flood"),
            () = test(service) => {}
        }
    });
}

#[test]
fn flags_do_not_hold_up_a_deadline() {
    in_a_flooded_room(2, async |service| {
        wait(3000).await;
        // Not through the API, which would end the game itself.
        let record = bucket::load(&service.js, &"G".parse().unwrap()).await;
        assert_ne!(record.unwrap().unwrap().state(), State::Open);
    });
}

#[test]
fn flags_do_not_hold_up_a_close() {
    in_a_flooded_room(600, async |service| {
        wait(1000).await;
        let asked = Instant::now();
        let view = service.ask("game.close", &json!({"game": "G"})).await;
        assert_eq!(view["ended_by"], "close");
        let took = asked.elapsed().as_millis();
        assert!(took < 200, "the close took {took} ms");
    });
}
