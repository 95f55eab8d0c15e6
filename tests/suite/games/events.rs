//! `scoring.events.<game>`.

use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{call, create};
use crate::operations::accounts::with_roles;
use crate::support::{Bus, PATIENCE};

#[tokio::test]
async fn the_game_role_hears_each_stage_once_and_no_secret_early() {
    let (server, _worker) = with_roles().await;
    let bus = &Bus::login(server.url(), "game", "pgame").await;
    let mut events = bus.nats.subscribe("scoring.events.>").await.unwrap();
    let mut next = async || {
        let event = timeout(PATIENCE, events.next()).await.unwrap().unwrap();
        let view: Value = serde_json::from_slice(&event.payload).unwrap();
        assert_eq!(
            event.subject.strip_prefix("scoring.events."),
            view["id"].as_str()
        );
        view
    };
    let ask = async |endpoint| bus.ask(endpoint, json!({"game": "G"})).await;
    let settings = json!({"type": "blind", "review": true, "min_players": 1});

    let created = create(bus, "G", settings.clone()).await;
    assert_eq!(next().await, created);
    // None of these is news, and the perfect guess must not be.
    create(bus, "G", settings).await;
    call(bus, "G", "g", "ada", "ABCDEF").await;
    bus.ask("game.fund", json!({"game": "G", "id": "f", "amount": 1}))
        .await;

    ask("game.close").await;
    let ended = next().await;
    let stage = json!([
        ended["state"],
        ended["ended_by"],
        ended["held"]["code"],
        ended["reveal"]
    ]);
    assert_eq!(stage, json!(["closing", "close", "review", null]));

    ask("game.settle").await;
    let settled = next().await;
    assert_eq!(settled["reveal"]["secret"][0], "A");
    assert_eq!(settled, ask("game.get").await);

    create(bus, "next", json!({})).await;
    assert_eq!(next().await["id"], "next");
}
