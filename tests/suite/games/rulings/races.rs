//! A ruling that races the close is either in the settlement or refused.

use futures_util::future::join_all;
use serde_json::json;

use super::{ask, assert_void, disqualify};
use crate::games::{create, paid, play};
use crate::support::Bus;

const GAMES: u64 = 120;

#[tokio::test]
async fn the_reply_to_a_ruling_says_what_the_game_pays() {
    let bus = Bus::start().await;
    let _workers = (bus.worker(&[]).await, bus.worker(&[]).await);
    let mut guesses = Vec::new();
    for number in 0..GAMES {
        let game = number.to_string();
        create(&bus, &game, json!({})).await;
        guesses.push(play(&game, "a", "ada", "BACDEF"));
        guesses.push(play(&game, "b", "bob", "ACBDFE"));
    }
    bus.publish_all(guesses).await;
    bus.drained().await;

    join_all((0..GAMES).map(|number| race(&bus, number))).await;
    assert_eq!(bus.count("SETTLEMENTS").await, GAMES);
    bus.cli(&["audit"], "").await.exits(0);
}

async fn race(bus: &Bus, number: u64) {
    let game = &number.to_string();
    let is_cancel = number.is_multiple_of(2);
    let rule = async {
        if is_cancel {
            ask(bus, "game.cancel", game).await
        } else {
            disqualify(bus, game, "ada").await
        }
    };
    // The two go to either worker, and half of the rulings are sent first.
    let close = ask(bus, "game.close", game);
    let reply = if number % 4 < 2 {
        tokio::join!(biased; close, rule).1
    } else {
        tokio::join!(biased; rule, close).0
    };

    let settlement = bus.settlement(game).await;
    if reply["error"].is_object() {
        assert_eq!(reply["error"]["code"], "game_settled");
        assert_eq!(paid(&settlement), "ada 1000");
    } else if is_cancel {
        assert_void(&settlement);
    } else {
        assert_eq!(paid(&settlement), "bob 1000");
    }
}
