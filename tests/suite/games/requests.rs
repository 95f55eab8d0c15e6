//! A request is never half understood: it does all that it says, or it changes nothing.

use scoring_client::jetstream::Fault;
use scoring_client::{Client, Error, Namespace};
use serde_json::{Value, json};

use super::{brief, call, close, create, paid};
use crate::support::Bus;

/// The error's header code, its code and its message, as one line.
async fn refusal(bus: &Bus, endpoint: &str, body: Value) -> String {
    let subject = format!("scoring.api.{endpoint}");
    let reply = bus.nats.request(subject, body.to_string().into()).await;
    let reply = reply.unwrap();
    let headers = reply.headers.unwrap_or_default();
    let header = |name| {
        let value = headers.get(name);
        value.unwrap_or_else(|| panic!("{endpoint} took {body}: {:?}", reply.payload))
    };
    let (code, text) = (
        header("Nats-Service-Error-Code"),
        header("Nats-Service-Error"),
    );
    format!("{code} {text}")
}

#[track_caller]
fn assert_starts(line: &str, start: &str) {
    assert!(line.starts_with(start), "{line}");
}

#[tokio::test]
async fn a_definition_that_is_not_wholly_understood_creates_nothing() {
    let bus = &Bus::start().await;
    let _worker = bus.worker(&[]).await;
    for (settings, expected) in [
        (
            json!({"reveiw": true, "max_attemps": 1}),
            r#"400 unknown_field: game.create has no field "max_attemps" (the nearest is max_attempts) or "reveiw" (the nearest is review)"#,
        ),
        (
            json!({"x\r\nNats-Rollup: all": 1}),
            r#"400 unknown_field: game.create has no field "x\r\nNats-Rollup: all""#,
        ),
        (
            json!({"weights": [3, 1]}),
            "400 invalid_rules: weights have no effect in a classic game",
        ),
        (
            json!({"code_size": 4}),
            "400 invalid_rules: code_size is for Distance Wordle",
        ),
    ] {
        let mut game = settings;
        (game["id"], game["secret"]) = ("G".into(), "ABCDEF".into());
        assert_starts(&refusal(bus, "game.create", game).await, expected);
    }
    assert_eq!(bus.ask("game.list", json!({})).await["total"], 0);

    let harmless = json!({"weights": [40, 25, 15, 12, 8], "code_size": 6, "colour": null});
    assert_eq!(create(bus, "G", harmless).await["state"], "open");
}

#[tokio::test]
async fn a_close_that_is_meant_to_void_pays_nobody_and_points_to_cancel() {
    let bus = &Bus::start().await;
    let _worker = bus.worker(&[]).await;
    create(bus, "G", json!({})).await;
    call(bus, "G", 1, "ada", "BACDEF").await;

    let error = refusal(bus, "game.close", json!({"game": "G", "void": true})).await;
    assert_starts(
        &error,
        r#"400 unknown_field: game.close has no field "void""#,
    );
    assert!(error.ends_with("use game.cancel"), "{error}");
    let view = bus.ask("game.get", json!({"game": "G"})).await;
    assert_eq!(view["state"], "open");
    assert_eq!(paid(&close(bus, "G").await), "ada 1000");
}

#[tokio::test]
async fn everybodys_feedback_is_given_only_to_a_request_for_all_of_it() {
    let bus = &Bus::start().await;
    let _worker = bus.worker(&[]).await;
    create(bus, "G", json!({})).await;
    call(bus, "G", 1, "0", "BACDEF").await;
    call(bus, "G", 2, "bob", "CBADEF").await;

    let missing = "400 malformed: player is missing";
    for (mut request, expected) in [
        (json!({}), missing),
        (json!({"player": null}), missing),
        (json!({"player": "", "all": false}), missing),
        (json!({"user": "bob"}), "400 unknown_field: history has no"),
        (
            json!({"player": "bob", "all": true}),
            "400 malformed: all and",
        ),
    ] {
        request["game"] = "G".into();
        assert_starts(&refusal(bus, "history", request).await, expected);
    }
    for (mut request, expected) in [
        (json!({"all": true}), "1, 2"),
        (json!({"all": true, "player": "", "limit": 0}), "1, 2"),
        (json!({"player": 0, "all": false}), "1"),
    ] {
        request["game"] = "G".into();
        let history = bus.ask("history", request).await;
        assert_eq!(brief(&history["guesses"], &["id"]), expected);
    }
}

#[tokio::test]
async fn a_sequence_that_go_left_unset_is_absent() {
    let bus = &Bus::start().await;
    let _worker = bus.worker(&[]).await;
    // Sequence 0 must not be taken for this message, whose rejection would fit any id.
    bus.publish("not JSON").await;
    bus.publish(&json!({"id": "g", "secret": "ABCDEF", "guess": "BACDEF"}))
        .await;
    bus.drained().await;
    let request = json!({"id": "g", "game": "", "sequence": 0});
    assert_eq!(bus.ask("result", request).await["total"], 560);
}

#[tokio::test]
async fn a_wrapper_is_named_and_its_id_is_never_used() {
    let bus = &Bus::start().await;
    let _worker = bus.worker(&[]).await;
    create(bus, "G", json!({})).await;
    let wrapped = |data: Value| json!({"pattern": "scoring.api", "data": data, "id": "G"});
    let guess = json!({"id": "g", "secret": "ABCDEF", "guess": "ABCDEF"});
    for (endpoint, data, code) in [
        ("game.create", json!({"id": "H"}), "unknown_field"),
        ("game.close", json!({"game": "H"}), "unknown_field"),
        ("guess", guess, "malformed"),
    ] {
        let expected = format!("400 {code}: message is in a wrapper with pattern and data");
        assert_starts(&refusal(bus, endpoint, wrapped(data)).await, &expected);
    }
    let view = bus.ask("game.get", json!({"game": "G"})).await;
    assert_eq!(view["state"], "open");
    bus.drained().await;
    let rejected = bus.all("REJECTED").await;
    assert_starts(&rejected[0].subject, "scoring.rejected._._.");
}

#[tokio::test]
async fn the_client_names_a_stream_that_answers_in_the_workers_place() {
    let bus = &Bus::start().await;
    let stream = json!({"name": "AUDIT", "subjects": ["scoring.api.>"]});
    bus.must("STREAM.CREATE.AUDIT", stream).await;

    let client = Client::new(bus.nats.clone(), Namespace::default());
    let error = client.game(&"G".parse().unwrap()).await.unwrap_err();
    assert!(
        matches!(&error, Error::Broker(Fault::AnsweredByStream { stream, .. }) if stream == "AUDIT"),
        "{error}"
    );
    let ran = bus.cli(&["game", "show", "G"], "").await;
    ran.exits(3).says("stream AUDIT stores the requests");
}

#[tokio::test]
async fn a_stored_classic_game_with_weights_is_the_same_game_without_them() {
    let bus = &Bus::start().await;
    let _worker = bus.worker(&[]).await;
    // An earlier release took such a game. No request can create one, so this is a command.
    create(bus, "model", json!({})).await;
    let mut command = bus.all("GUESSES").await[0].json();
    let settings = &mut command["input"]["command"]["create"][0]["settings"];
    (settings["id"], settings["weights"]) = (json!("G"), json!([3, 1]));
    bus.try_request("scoring.commands.G", command.to_string())
        .await
        .unwrap();
    assert_eq!(create(bus, "G", json!({})).await["weights"], json!([3, 1]));
}
