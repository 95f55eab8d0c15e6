//! Histories and lists: their order, their totals, and what a page costs.

use futures_util::StreamExt;
use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{brief, call, close, create, play};
use crate::support::{Bus, PATIENCE};

async fn page(bus: &Bus, endpoint: &str, request: Value) -> String {
    let reply = bus.ask(endpoint, request).await;
    let items = if endpoint == "history" {
        "guesses"
    } else {
        "games"
    };
    format!("{} of {}", brief(&reply[items], &["id"]), reply["total"])
}

#[tokio::test]
async fn a_history_is_a_players_or_the_games_from_either_end() {
    let bus = &Bus::start().await;
    let _worker = bus.worker(&[]).await;
    create(bus, "G", json!({})).await;
    for (id, player) in [(1, "ada"), (2, "bob"), (3, "ada"), (1, "ada"), (4, "ada")] {
        call(bus, "G", id, player, "BACDEF").await;
    }
    for (mut request, expected) in [
        (json!({"all": true}), "1, 2, 3, 4 of 4"),
        (json!({"player": "ada"}), "1, 3, 4 of 3"),
        (
            json!({"player": "ada", "order": "newest", "limit": 2}),
            "4, 3 of 3",
        ),
        (
            json!({"all": true, "order": "Newest", "offset": 2}),
            "2, 1 of 4",
        ),
        (json!({"all": true, "offset": 9}), " of 4"),
        (json!({"player": "nobody"}), " of 0"),
    ] {
        request["game"] = json!("G");
        assert_eq!(page(bus, "history", request).await, expected);
    }

    // The book has every result, whatever becomes of its subject.
    bus.drained().await;
    close(bus, "G").await;
    page(bus, "history", json!({"game": "G", "all": true})).await;
    bus.must("STREAM.MSG.DELETE.SCORING_RESULTS", json!({"seq": 2}))
        .await;
    let whole = bus.ask("history", json!({"game": "G", "all": true})).await;
    assert_eq!(brief(&whole["guesses"], &["id"]), "1, 2, 3, 4");
}

#[tokio::test]
async fn a_list_has_a_prefix_an_order_and_a_total() {
    let bus = &Bus::start().await;
    let _worker = bus.worker(&[]).await;
    let list = async |request| page(bus, "game.list", request).await;
    assert_eq!(list(json!({})).await, " of 0");
    for id in ["room-2", "daily:7", "room-1", "room-3"] {
        create(bus, id, json!({})).await;
    }
    close(bus, "room-2").await;
    for (request, expected) in [
        (json!({"limit": 2}), "daily:7, room-1 of 4"),
        (
            json!({"order": "newest"}),
            "room-3, room-1, daily:7, room-2 of 4",
        ),
        (
            json!({"prefix": "room-", "order": "newest", "offset": 1}),
            "room-1, room-2 of 3",
        ),
        (
            json!({"prefix": "room-", "state": "open"}),
            "room-1, room-3 of 2",
        ),
    ] {
        assert_eq!(list(request).await, expected);
    }
}

#[tokio::test]
async fn a_list_with_no_limit_gives_as_much_as_fits() {
    let bus = &Bus::start().await;
    let _worker = bus.worker(&[]).await;
    let keyboard: Vec<_> = (0..900).map(|key| format!("{key:064}")).collect();
    for id in 10..30 {
        bus.ask("game.create", json!({"id": id, "keyboard": keyboard}))
            .await;
    }
    let list = bus.ask("game.list", json!({})).await;
    let shown = list["games"].as_array().unwrap().len();
    assert_eq!((shown, &list["total"]), (17, &json!(20)));
    assert_eq!(
        page(bus, "game.list", json!({"offset": shown})).await,
        "27, 28, 29 of 20"
    );
    bus.cli(&["game", "list"], "")
        .await
        .exits(0)
        .says("showing 17 of 20; for more, add --offset 17");
}

/// Counts requests and takes no times.
#[tokio::test]
async fn a_page_reads_no_result_and_a_burst_is_answered() {
    const GUESSES: u64 = 2000;
    let bus = &Bus::start().await;
    let _worker = bus.worker(&[]).await;
    create(bus, "G", json!({})).await;
    bus.publish_all((0..GUESSES).map(|n| play("G", n, &format!("p{}", n % 500), "BACDEF")))
        .await;
    bus.drained().await;

    let burst = (0..1000).map(async |n| {
        let body = json!({"game": "G", "player": format!("p{}", n % 500), "limit": 1});
        let request = async_nats::Request::new()
            .payload(body.to_string().into())
            .timeout(Some(PATIENCE));
        let reply = bus
            .nats
            .send_request("scoring.api.history", request)
            .await
            .unwrap();
        let history: Value = serde_json::from_slice(&reply.payload).unwrap();
        assert_eq!(history["total"], 4, "{history}");
    });
    join_all(burst).await;

    let mut reads = bus
        .nats
        .subscribe("$JS.API.STREAM.MSG.GET.SCORING_RESULTS")
        .await
        .unwrap();
    let request = json!({"game": "G", "all": true, "offset": 1500, "limit": 2});
    assert_eq!(page(bus, "history", request).await, "1500, 1501 of 2000");
    reads.drain().await.unwrap();
    assert_eq!(reads.count().await, 0);
}
