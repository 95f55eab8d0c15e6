//! Holding, cancelling and disqualifying.

mod commands;
mod races;

use scoring_client::{Client, Error, Held, Namespace, NewGame, Void};
use serde_json::{Value, json};

use super::{board, brief, close, create, paid, play, put_on_hold};
use crate::support::{Bus, until};

/// A game in which ada has 560 and bob 520.
async fn played(bus: &Bus, game: &str, settings: Value) {
    create(bus, game, settings).await;
    bus.publish(&play(game, "a", "ada", "BACDEF")).await;
    bus.publish(&play(game, "b", "bob", "ACBDFE")).await;
    bus.drained().await;
}

async fn ask(bus: &Bus, endpoint: &str, game: &str) -> Value {
    bus.ask(endpoint, json!({"game": game})).await
}

async fn disqualify(bus: &Bus, game: &str, player: &str) -> Value {
    let request = json!({"game": game, "player": player});
    bus.ask("game.disqualify", request).await
}

/// The header code and the error code of a request that is refused, as in `409 game_open`.
async fn refusal(bus: &Bus, endpoint: &str, body: Value) -> String {
    let subject = format!("scoring.api.{endpoint}");
    let reply = bus.nats.request(subject, body.to_string().into()).await;
    let reply = reply.unwrap();
    let answer: Value = serde_json::from_slice(&reply.payload).unwrap();
    let code = answer["error"]["code"].as_str();
    let code = code.unwrap_or_else(|| panic!("{answer}"));
    let headers = reply.headers.unwrap();
    format!("{} {code}", headers.get("Nats-Service-Error-Code").unwrap())
}

#[track_caller]
fn assert_void(settlement: &Value) {
    assert_eq!(settlement["void"], "cancelled", "{settlement}");
    assert_eq!(settlement["payouts"], json!([]), "{settlement}");
    assert_eq!(settlement["unpaid"], 1000, "{settlement}");
}

#[tokio::test]
async fn a_game_for_review_pays_only_once_it_is_settled() {
    let bus = Bus::start().await;
    let _worker = bus.worker(&[]).await;
    played(&bus, "G", json!({"review": true})).await;
    let open = ask(&bus, "game.get", "G").await;
    assert!(open["review"] == true && open["held"].is_null(), "{open}");
    for force in [false, true] {
        let early = json!({"game": "G", "force": force});
        assert_eq!(refusal(&bus, "game.settle", early).await, "409 game_open");
    }

    ask(&bus, "game.close", "G").await;
    bus.drained().await;
    for endpoint in ["game.get", "board"] {
        let reply = ask(&bus, endpoint, "G").await;
        assert_eq!(reply["state"], "closing");
        assert_eq!(reply["held"]["code"], "review");
    }
    assert_eq!(bus.count("SETTLEMENTS").await, 0);

    assert!(ask(&bus, "game.settle", "G").await["held"].is_null());
    let settlement = bus.settlement("G").await;
    assert_eq!(paid(&settlement), "ada 1000");
    assert!(settlement["incomplete"].is_null());
    assert_eq!(ask(&bus, "game.settle", "G").await["state"], "settled");
}

#[tokio::test]
async fn only_force_lifts_another_hold_and_the_settlement_says_so() {
    let bus = Bus::start().await;
    let _worker = bus.worker(&[]).await;
    for code in ["incomplete", "restored"] {
        played(&bus, code, json!({})).await;
        put_on_hold(&bus, code, code).await;
        assert_eq!(ask(&bus, "game.close", code).await["held"]["code"], code);
        let gentle = json!({"game": code});
        assert_eq!(refusal(&bus, "game.settle", gentle).await, "409 game_held");

        for _ in 0..2 {
            let forced = json!({"game": code, "force": true});
            assert_eq!(bus.ask("game.settle", forced).await["incomplete"], true);
            let settlement = bus.settlement(code).await;
            assert_eq!(paid(&settlement), "ada 1000");
            assert_eq!(settlement["incomplete"], true);
        }
        assert_eq!(ask(&bus, "board", code).await["incomplete"], true);
    }
}

#[tokio::test]
async fn a_cancelled_game_of_any_type_keeps_its_rows_and_pays_nobody() {
    let bus = Bus::start().await;
    let _worker = bus.worker(&[]).await;
    for kind in ["classic", "golden", "blind"] {
        let weights = (kind != "classic").then_some([1]);
        played(&bus, kind, json!({"type": kind, "weights": weights})).await;
        let request = json!({"game": kind, "reason": "a mistake"});
        let view = bus.ask("game.cancel", request).await;
        assert!(view["void"] == "cancelled" && view["state"] != "open");
        bus.publish(&play(kind, "late", "cy", "ABCDEF")).await;

        let settlement = bus.settlement(kind).await;
        assert_void(&settlement);
        assert_eq!(settlement["ended_by"], "close");
        assert_eq!(settlement["reveal"].is_object(), kind == "blind");
        let board = ask(&bus, "board", kind).await;
        assert_eq!(board["void"], "cancelled");
        let rows = brief(&board["rows"], &["player", "attempts", "amount", "clips"]);
        assert_eq!(rows, "ada 1 0 null, bob 1 0 null");

        let again = json!({"game": kind, "reason": "another"});
        let view = bus.ask("game.cancel", again).await;
        assert_eq!(view["cancel_reason"], "a mistake");
    }
    assert_eq!(bus.count("SETTLEMENTS").await, 3);
}

#[tokio::test]
async fn a_held_game_can_be_cancelled_and_keeps_its_end() {
    let bus = Bus::start().await;
    let _worker = bus.worker(&[]).await;
    played(&bus, "solved", json!({"review": true})).await;
    bus.publish(&play("solved", "c", "cy", "ABCDEF")).await;
    played(&bus, "lost", json!({})).await;
    put_on_hold(&bus, "lost", "incomplete").await;

    for (game, ended_by) in [("solved", "solved"), ("lost", "close")] {
        assert!(ask(&bus, "game.close", game).await["held"].is_object());
        assert!(ask(&bus, "game.cancel", game).await["held"].is_null());
        let settlement = bus.settlement(game).await;
        assert_void(&settlement);
        assert_eq!(settlement["ended_by"], ended_by);
    }
}

#[tokio::test]
async fn a_disqualified_player_can_neither_win_nor_end_the_game() {
    let bus = Bus::start().await;
    let _worker = bus.worker(&[]).await;
    played(&bus, "G", json!({})).await;
    assert_eq!(board(&bus, "G").await, "ada 560 1, bob 520 1");
    let request = json!({"game": "G", "player": "ada", "reason": "a bot"});
    let view = bus.ask("game.disqualify", request).await;
    assert_eq!(view["disqualified"], json!(["ada"]));
    assert_eq!(view["disqualification_reasons"], json!({"ada": "a bot"}));
    assert_eq!(board(&bus, "G").await, "bob 520 1");

    bus.publish(&play("G", "perfect", "ada", "ABCDEF")).await;
    bus.drained().await;
    assert_eq!(ask(&bus, "game.get", "G").await["state"], "open");
    let request = json!({"game": "G", "player": "ada"});
    let history = bus.ask("history", request).await;
    let counted = brief(&history["guesses"], &["id", "counted"]);
    assert_eq!(counted, "a false, perfect false");

    bus.publish(&play("G", "c", "cy", "BACDEF")).await;
    let settlement = close(&bus, "G").await;
    assert_eq!(paid(&settlement), "cy 1000");
    assert_eq!(settlement["ended_by"], "close");
    assert_eq!(settlement["disqualified"], json!(["ada"]));
}

#[tokio::test]
async fn an_end_stays_when_the_player_who_caused_it_is_disqualified() {
    let bus = Bus::start().await;
    let _worker = bus.worker(&[]).await;
    played(&bus, "G", json!({"review": true})).await;
    let end = bus.publish(&play("G", "perfect", "bot", "ABCDEF")).await;
    until("the 600 ends it", async || {
        ask(&bus, "game.get", "G").await["state"] == "closing"
    })
    .await;
    bus.publish(&play("G", "late", "cy", "ABCDEF")).await;
    bus.drained().await;

    assert_eq!(disqualify(&bus, "G", "bot").await["state"], "closing");
    ask(&bus, "game.settle", "G").await;
    let settlement = bus.settlement("G").await;
    assert_eq!(paid(&settlement), "ada 1000");
    assert_eq!(settlement["end_sequence"], end);
    assert_eq!(settlement["ended_by"], "solved");
}

#[tokio::test]
async fn a_paid_game_refuses_every_ruling_but_a_repeat() {
    let bus = Bus::start().await;
    let _worker = bus.worker(&[]).await;
    played(&bus, "G", json!({})).await;
    disqualify(&bus, "G", "bob").await;
    let settlement = close(&bus, "G").await;

    for (endpoint, late) in [
        ("game.cancel", json!({"game": "G"})),
        ("game.disqualify", json!({"game": "G", "player": "ada"})),
    ] {
        assert_eq!(refusal(&bus, endpoint, late).await, "409 game_settled");
    }
    assert_eq!(disqualify(&bus, "G", "bob").await["state"], "settled");
    assert_eq!(bus.settlement("G").await, settlement);
    bus.cli(&["audit"], "").await.exits(0);
}

#[tokio::test]
async fn rulings_are_read_leniently_and_bad_ones_change_nothing() {
    let bus = Bus::start().await;
    let _worker = bus.worker(&[]).await;
    played(&bus, "7", json!({"Review": "true"})).await;
    let long = "x".repeat(1025);
    for (endpoint, body, expected) in [
        ("settle", json!({"game": "no"}), "404 unknown_game"),
        ("cancel", json!({"game": "no"}), "404 unknown_game"),
        ("cancel", json!({}), "400 invalid_id"),
        ("cancel", json!({"game": 7, "id": 8}), "400 malformed"),
        (
            "cancel",
            json!({"game": 7, "reason": long}),
            "400 malformed",
        ),
        (
            "settle",
            json!({"game": 7, "force": "maybe"}),
            "400 malformed",
        ),
        ("disqualify", json!({"game": 7}), "400 invalid_guess"),
    ] {
        let endpoint = format!("game.{endpoint}");
        assert_eq!(refusal(&bus, &endpoint, body).await, expected);
    }
    assert_eq!(ask(&bus, "game.get", "7").await["state"], "open");

    for request in [
        json!({"gameId": 7, "player_id": 42, "Reason": null}),
        json!({"id": "7", "PLAYER": "Jose\u{301}", "reason": "  "}),
    ] {
        let view = bus.ask("game.disqualify", request).await;
        assert!(view["disqualification_reasons"].is_null());
    }
    let view = ask(&bus, "game.close", "7").await;
    assert_eq!(view["disqualified"], json!(["42", "Jos\u{e9}"]));
    assert_eq!(view["held"]["code"], "review");
    let windows = "\u{feff}{\r\n  \"game_id\": 7,\r\n  \"Force\": \"true\"\r\n}";
    bus.try_request("scoring.api.game.settle", windows).await;
    assert!(bus.settlement("7").await["incomplete"].is_null());
}

#[tokio::test]
async fn the_rust_client_has_every_ruling() -> Result<(), Box<dyn std::error::Error>> {
    let bus = Bus::start().await;
    let _worker = bus.worker(&[]).await;
    let client = Client::new(bus.nats.clone(), Namespace::default());
    let code = |error| match error {
        Error::Api(refusal) => refusal.code,
        other => panic!("{other}"),
    };

    let mut game = NewGame::new("review".parse()?);
    (game.secret, game.review) = (Some("ABCDEF".into()), Some(true));
    assert!(client.create_game(&game).await?.settings.review);
    let held = client.close_game(&game.id).await?.held;
    assert_eq!(held.unwrap().code, Held::REVIEW);
    let view = client.cancel_game(&game.id, Some("a test")).await?;
    assert_eq!(view.cancel_reason.as_deref(), Some("a test"));
    bus.settlement("review").await;
    let settlement = client.settlement(&game.id).await?.unwrap();
    assert_eq!(settlement.void, Some(Void::Cancelled));

    let (id, ada) = ("lost".parse()?, "ada".parse()?);
    played(&bus, "lost", json!({})).await;
    put_on_hold(&bus, "lost", Held::INCOMPLETE).await;
    client.close_game(&id).await?;
    assert_eq!(
        client.disqualify(&id, &ada, None).await?.disqualified,
        [ada]
    );
    assert_eq!(
        code(client.settle_game(&id).await.unwrap_err()),
        "game_held"
    );
    assert!(client.force_settle_game(&id).await?.incomplete);
    assert_eq!(paid(&bus.settlement("lost").await), "bob 1000");
    let late = client.cancel_game(&id, None).await;
    assert_eq!(code(late.unwrap_err()), "game_settled");
    Ok(())
}
