//! The list of games, and one game.

use serde_json::{Value, json};

use super::Site;
use crate::games::{brief, call, close, create};

#[tokio::test]
async fn held_games_come_first_and_then_the_newest() {
    let site = Site::start().await;
    let bus = &site.bus;
    create(bus, "Old-Room", json!({"review": true})).await;
    for n in 0..52 {
        create(bus, &format!("daily-{n}"), json!({})).await;
    }
    let ids = async |query: &str| {
        let list = site.json(&format!("list?{query}")).await;
        format!("{} of {}", brief(&list["games"], &["id"]), list["total"])
    };
    assert_eq!(ids("limit=2").await, "daily-51, daily-50 of 53");

    bus.ask("game.close", json!({"game": "Old-Room"})).await;
    close(bus, "daily-7").await;
    bus.settled_or_held("daily-7").await;
    assert_eq!(ids("limit=2").await, "Old-Room, daily-51 of 53");
    assert_eq!(ids("offset=50").await, "daily-2, daily-1, daily-0 of 53");
    assert_eq!(ids("state=held").await, "Old-Room of 1");
    assert_eq!(ids("state=settled").await, "daily-7 of 1");
    assert_eq!(ids("q=+room+").await, "Old-Room of 1");
    assert_eq!(ids("q=room&state=open").await, " of 0");
}

#[tokio::test]
async fn a_game_tells_how_far_its_settlement_has_got() {
    let site = Site::start().await;
    let bus = &site.bus;
    let payment =
        async |game: &str| site.json(&format!("game?game={game}")).await["payment"].take();
    for game in ["first", "second", "third"] {
        create(bus, game, json!({"pool_per_guess": 5})).await;
        call(bus, game, 1, "ada", "BACDEF").await;
        assert_eq!(payment(game).await, Value::Null);
        close(bus, game).await;
    }
    let first = payment("first").await;
    assert_eq!(first["progress"], "waiting");
    assert_eq!(brief(&first["payouts"], &["player", "amount"]), "ada 1005");

    site.pay_one().await;
    bus.fetch_payment().await;
    assert_eq!(payment("first").await["progress"], "taken");
    assert_eq!(payment("second").await["progress"], "delivered");
    assert_eq!(payment("third").await["progress"], "waiting");

    bus.must("CONSUMER.DELETE.SCORING_SETTLEMENTS.payments", Value::Null)
        .await;
    assert_eq!(payment("first").await["progress"], "no_consumer");
}

#[tokio::test]
async fn a_wrong_question_gets_its_cause() {
    let site = Site::start().await;
    for (route, status, cause) in [
        ("game?game=G", 404, "there is no game G"),
        ("player?game=G&player=ada", 404, "there is no game G"),
        ("search?game=G&q=ada", 404, "there is no game G"),
        ("game?game=a.%3E", 400, "has a character outside"),
        ("guess?guess=*", 400, "has a character outside"),
        ("list?state=paid", 400, "expected one of `held`"),
    ] {
        let answer = site.get(route).await;
        let is_right = answer.0 == status && answer.1.contains(cause);
        assert!(is_right, "{route}: {answer:?}");
    }
    for no_route in ["games", "board?game=G"] {
        assert_eq!(site.get(no_route).await.0, 404);
    }
}
