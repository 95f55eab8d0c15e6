//! Bad input is stored as a rejection, and holds nothing up.

use scoring_testbed::Series;
use serde_json::{Value, json};

use crate::support::{Bus, guess, on_every_server, until};

on_every_server!(
    each_bad_message_gets_its_code,
    a_recreated_guess_stream_does_not_hide_a_rejection
);

async fn each_bad_message_gets_its_code(series: Series) {
    let bus = Bus::start_series(series).await;
    let worker = bus.worker(&["--log-level", "trace"]).await;
    let secret = "s3cr3t1 s3cr3t2 s3cr3t3 s3cr3t4 s3cr3t5 s3cr3t6";
    bus.publish(&guess("taken", "ABCDEF")).await;
    bus.drained().await;
    let cases = [
        (
            format!(r#"{{"id":"a","secret":"{secret}""#),
            "malformed",
            "_._",
        ),
        (
            json!({"id": "b", "secret": secret, "guess": "x".repeat(70_000)}).to_string(),
            "too_large",
            "_.b",
        ),
        (
            json!({"id": "c.>", "game": "G", "player": "p"}).to_string(),
            "invalid_id",
            "G._",
        ),
        (
            json!({"id": "d", "rules": secret, "secret": secret}).to_string(),
            "invalid_rules",
            "_.d",
        ),
        (
            json!({"id": "e", "secret": "s3cr3t s3cr3t C D E F"}).to_string(),
            "invalid_secret",
            "_.e",
        ),
        (
            json!({"id": "f", "secret": secret, "guess": "ABCDE"}).to_string(),
            "invalid_guess",
            "_.f",
        ),
        (
            json!({"id": "g", "game": "G", "player": "p", "guess": "ABCDEF"}).to_string(),
            "unknown_game",
            "G.g",
        ),
        (
            json!({"id": "taken", "secret": secret, "guess": "ABCDEF"}).to_string(),
            "id_conflict",
            "_.taken",
        ),
    ];
    for (message, code, subject) in cases {
        let sequence = bus.publish(&message).await;
        bus.drained().await;
        let stored = bus
            .get(
                "REJECTED",
                json!({"last_by_subj": format!("scoring.rejected.{subject}.*")}),
            )
            .await
            .expect(code);
        let rejection = stored.json();
        assert_eq!(
            (&rejection["code"], &rejection["sequence"], stored.answers()),
            (&json!(code), &json!(sequence), sequence)
        );
        assert!(!rejection.to_string().contains("s3cr3t"), "{rejection}");
    }
    bus.publish(&guess("behind", "ABCDEF")).await;
    bus.drained().await;
    assert_eq!(
        (
            bus.count("RESULTS").await,
            bus.count("REJECTED").await,
            bus.count("GUESSES").await
        ),
        (2, 8, 10)
    );
    assert!(!worker.log().contains("s3cr3t"));
}

async fn a_recreated_guess_stream_does_not_hide_a_rejection(series: Series) {
    let bus = Bus::start_series(series).await;
    let _worker = bus.worker(&[]).await;
    for round in 1..=2 {
        // The second time, a hold may have got there first.
        assert!(bus.publish("junk").await <= round);
        // A new referee's first batch still names the old log, and would pass for this one's.
        let is_rejected = async || bus.count("REJECTED").await == round;
        until("it has its own rejection", is_rejected).await;
        bus.drained().await;
        bus.must("STREAM.DELETE.SCORING_GUESSES", Value::Null).await;
        until("the stream is back", async || {
            bus.info("GUESSES").await["error"].is_null()
        })
        .await;
    }
}
