//! `game.fund`: confirmed means paid out, and refused means not.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{call, close, create, paid};
use crate::support::Bus;

async fn fund(bus: &Bus, game: &str, id: impl ToString, amount: u64) -> Value {
    bus.ask(
        "game.fund",
        json!({"game": game, "id": id.to_string(), "amount": amount}),
    )
    .await
}

#[tokio::test]
async fn a_fund_adds_once_and_its_repeat_is_confirmed_even_after_the_end() {
    let bus = &Bus::start().await;
    let _worker = bus.worker(&[]).await;
    create(bus, "G", json!({"pool_per_guess": 1})).await;
    call(bus, "G", "g", "ada", "BACDEF").await;
    for _ in 0..2 {
        let view = fund(bus, "G", "f", 50).await;
        assert_eq!(json!([view["pool"], view["funded"]]), json!([1000, 50]));
    }
    let pool = async || bus.ask("board", json!({"game": "G"})).await["pool"].take();
    assert_eq!(pool().await, 1051);
    let refusal =
        async |game, id, amount| fund(bus, game, id, amount).await["error"]["code"].take();
    assert_eq!(refusal("G", "f", 51).await, "id_conflict");
    assert_eq!(refusal("G", "big", (1 << 53) - 1051).await, "too_large");
    assert_eq!(refusal("none", "f", 1).await, "unknown_game");

    assert_eq!(paid(&close(bus, "G").await), "ada 1051");
    assert_eq!(pool().await, 1051);
    assert_eq!(refusal("G", "f", 50).await, Value::Null);
    assert_eq!(refusal("G", "late", 50).await, "game_ended");
    bus.cli(&["audit"], "").await.exits(0);
}

#[tokio::test]
async fn funds_that_race_the_end_are_paid_exactly_if_they_were_confirmed() {
    const FUNDERS: u64 = 4;
    let bus = &Bus::start().await;
    let _workers = [bus.worker(&[]).await, bus.worker(&[]).await];
    let race = async |number: u64| {
        let game = &format!("G{number}");
        create(bus, game, json!({"pool": 0})).await;
        fund(bus, game, "first", 1).await;
        // Each goes on until it is refused.
        let keep_funding = async |funder| {
            let mut confirmed = 0;
            loop {
                let reply = fund(bus, game, format!("{funder}-{confirmed}"), 1).await;
                if !reply["error"].is_null() {
                    assert_eq!(reply["error"]["code"], "game_ended");
                    return confirmed;
                }
                confirmed += 1;
            }
        };
        let end = async {
            match number % 2 {
                0 => bus.ask("game.close", json!({"game": game})).await,
                _ => call(bus, game, "g", "ada", "ABCDEF").await,
            }
        };
        let (confirmed, _) = tokio::join!(join_all((0..FUNDERS).map(keep_funding)), end);
        let pool = 1 + confirmed.iter().sum::<u64>();
        assert_eq!(bus.settlement(game).await["pool"], pool, "{game}");
    };
    join_all((0..6).map(race)).await;
}
