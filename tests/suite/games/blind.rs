//! A blind game shows nothing before it settles.

use futures_util::StreamExt;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{board, close, create, paid, play};
use crate::support::Bus;

#[tokio::test]
async fn nothing_shows_until_it_settles_and_then_the_commitment_verifies() {
    let bus = Bus::start().await;
    let worker = bus.worker(&["--log-level", "trace"]).await;
    let mut live = bus.nats.subscribe("scoring.scored.>").await.unwrap();
    let view = create(
        &bus,
        "G",
        json!({"type": "blind", "secret": "A B C D E s3cr3t"}),
    )
    .await;
    let (near, perfect) = (
        play("G", "g1", "ada", "BACDEF"),
        play("G", "g2", "bob", "A B C D E s3cr3t"),
    );
    let submitted = bus
        .cli(&["submit", "--json"], &format!("{near}{perfect}{near}"))
        .await
        .exits(0);
    assert_eq!(
        submitted.lines(),
        ["g1", "g2", "g1"].map(|id| json!({"id": id, "sealed": true}))
    );
    let conflict = bus
        .cli(&["submit"], &play("G", "g2", "bob", "ABCDEF").to_string())
        .await
        .exits(1)
        .says("id_conflict");
    bus.drained().await;

    let mut shown = vec![view.to_string(), conflict.out];
    for (endpoint, request) in [
        ("game.get", json!({"game": "G"})),
        ("game.list", json!({})),
        ("result", json!({"game": "G", "id": "g2"})),
        ("board", json!({"game": "G"})),
        ("board", json!({"game": "G", "around": "bob"})),
        ("history", json!({"game": "G", "player": "ada"})),
    ] {
        let mut answer = bus.ask(endpoint, request).await;
        assert!(
            answer["error"].is_null() && answer["state"] != "closing",
            "{answer}"
        );
        if ["game.list", "history"].contains(&endpoint) {
            // This one counts items, and is no score.
            answer.as_object_mut().unwrap().remove("total").unwrap();
        }
        shown.push(answer.to_string());
    }
    for line in [
        "result g2 --game G",
        "board G",
        "history G ada",
        "game show G",
        "rejected list",
        "audit",
    ] {
        shown.push(
            bus.cli(&line.split(' ').collect::<Vec<_>>(), "")
                .await
                .exits(0)
                .out,
        );
    }
    for text in &shown {
        let scores = [
            "s3cr3t", "nonce", "total", "solved", "points", "rank", "RANK", "/600",
        ];
        assert!(!scores.iter().any(|word| text.contains(word)), "{text}");
    }
    live.drain().await.unwrap();
    assert_eq!((live.count().await, bus.count("RESULTS").await), (0, 0));

    bus.publish(&play("G", "g3", "cy", "AAAAAA")).await;
    let settlement = close(&bus, "G").await;
    assert_eq!(
        (paid(&settlement), &settlement["ended_by"]),
        ("bob 501, ada 312, cy 187".into(), &json!("close"))
    );
    let reveal = &settlement["reveal"];
    let parts: Vec<_> = reveal["secret"]
        .as_array()
        .unwrap()
        .iter()
        .chain([&reveal["nonce"]])
        .map(|part| part.as_str().unwrap())
        .collect();
    assert_eq!((parts[5], parts[6].len()), ("s3cr3t", 32));
    assert_eq!(
        view["commitment"],
        hex::encode(Sha256::digest(parts.join("\x1e")))
    );
    assert_eq!(
        bus.ask("game.get", json!({"game": "G"})).await["reveal"],
        *reveal
    );
    assert_eq!(board(&bus, "G").await, "bob 600 1, ada 460 1, cy 300 1");
    bus.cli(&["result", "g1", "--game", "G"], "")
        .await
        .exits(0)
        .says("460/600");
    assert!(!worker.log().contains("s3cr3t"));
}
