//! The settings that decide what is charged and owed, through the API and the commands.

use serde_json::json;

use super::{ROOM_OWES, in_brief, play_room, transfers};
use crate::games::{brief, call, close, create};
use crate::support::Bus;

#[tokio::test]
async fn prizes_and_clips_are_one_list_that_exists_once_the_game_has_settled() {
    let bus = Bus::start().await;
    let _worker = bus.worker(&[]).await;
    play_room(&bus, "g", json!({})).await;
    let early = bus.ask("transfers", json!({"game": "g"})).await;
    assert_eq!(early["error"]["code"], "not_found");

    assert_eq!(close(&bus, "g").await["transfer_count"], 3);
    assert_eq!(
        call(&bus, "g", "late", "cy", "BACDEF").await["charged"],
        false
    );
    assert_eq!(in_brief(&transfers(&bus, "g").await), ROOM_OWES);
    let page = bus
        .ask("transfers", json!({"game": "g", "offset": 1, "limit": 1}))
        .await;
    assert_eq!(
        (&page["total"], &*in_brief(&page["transfers"])),
        (&json!(3), "prize bob 25")
    );
    bus.cli(&["transfers", "g", "--csv"], "")
        .await
        .exits(0)
        .says(",clips,eve,36");
    bus.drained().await;
    bus.cli(&["audit"], "").await.exits(0);
}

#[tokio::test]
async fn a_void_room_refunds_the_disqualified_too_and_says_who_ruled() {
    let bus = Bus::start().await;
    let _worker = bus.worker(&[]).await;
    play_room(&bus, "g", json!({})).await;
    let ruling = [
        "game",
        "disqualify",
        "g",
        "ada",
        "--reason",
        "a bot",
        "--by",
        "Zoë",
    ];
    bus.cli(&ruling, "").await.exits(0);
    let view = bus
        .ask("game.cancel", json!({"game": "g", "by": "max"}))
        .await;
    let rulings = brief(&view["rulings"], &["action", "player", "reason", "by"]);
    assert_eq!(rulings, "disqualify ada a bot Zoë, cancel null null max");
    assert!(view["rulings"][1]["at"].is_string());

    let refunds = brief(
        &transfers(&bus, "g").await,
        &["kind", "player", "amount", "guesses"],
    );
    assert_eq!(refunds, "refund bob 10 1, refund eve 10 1, refund ada 20 2");
}

#[tokio::test]
async fn a_score_below_the_least_wins_nothing() {
    let bus = Bus::start().await;
    let _worker = bus.worker(&[]).await;
    play_room(&bus, "room", json!({"min_score": 550})).await;
    close(&bus, "room").await;
    let owed = in_brief(&transfers(&bus, "room").await);
    assert_eq!(owed, "prize ada 100, clips bob 52, clips eve 36");

    create(&bus, "nobody", json!({"min_score": 1})).await;
    call(&bus, "nobody", 1, "ada", "UVWXYZ").await;
    let settlement = close(&bus, "nobody").await;
    assert_eq!(
        (&settlement["unpaid"], &settlement["transfer_count"]),
        (&json!(1000), &json!(0))
    );
}

#[tokio::test]
async fn a_drawn_wordle_has_tiers_stops_charging_a_solver_and_tells_its_secret() {
    let bus = Bus::start().await;
    let _worker = bus.worker(&[]).await;
    let settings = json!({
        "rules": "distance-wordle", "type": "golden", "weights": [3, 1],
        "secret": null, "number_values": 2, "code_size": 1,
    });
    let view = create(&bus, "w", settings).await;
    assert!(view["commitment"].is_string() && view["reveal"].is_null());
    let is_zero = call(&bus, "w", "probe", "cy", "0").await["result"]["solved"] == true;
    let (right, wrong) = if is_zero { ("0", "1") } else { ("1", "0") };
    bus.ask("game.disqualify", json!({"game": "w", "player": "cy"}))
        .await;
    for (id, player, code) in [
        (1, "bob", wrong),
        (2, "bob", right),
        (3, "ada", right),
        (4, "dan", wrong),
    ] {
        assert_eq!(call(&bus, "w", id, player, code).await["charged"], true);
    }
    assert_eq!(
        call(&bus, "w", 5, "ada", wrong).await["error"]["code"],
        "no_attempts_left"
    );
    let settlement = close(&bus, "w").await;
    assert_eq!(settlement["reveal"]["secret"], json!([right]));
    assert_eq!(settlement["reveal"]["commitment"], view["commitment"]);
    assert_eq!(
        in_brief(&transfers(&bus, "w").await),
        "prize ada 750, prize bob 250"
    );
}

#[tokio::test]
async fn settings_that_cannot_be_meant_are_refused() {
    let bus = Bus::start().await;
    let _worker = bus.worker(&[]).await;
    for (mut game, field) in [
        (json!({"fee": 4, "pool_per_guess": 5}), "fee"),
        (json!({"fee": -1}), "fee"),
        (json!({"fee": 1.5}), "fee"),
        (json!({"min_score": 601}), "min_score"),
        (json!({"type": "blind", "reveal": false}), "reveal"),
    ] {
        (game["id"], game["secret"]) = (json!("g"), json!("ABCDEF"));
        let error = bus.ask("game.create", game).await["error"].take();
        assert_eq!(error["code"], "invalid_rules");
        assert!(
            error["message"].as_str().unwrap().contains(field),
            "{error}"
        );
    }
}
