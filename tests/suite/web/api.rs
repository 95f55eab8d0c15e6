//! The endpoints under `/v1`, and who may call them.

use serde_json::json;

use super::{PLAY, READ, RULE, send, worker_with_keys};
use crate::games::{brief, create, play};
use crate::money::play_room;
use crate::outside::setting;
use crate::support::{Bus, PATIENCE, isolated, run_within};

#[tokio::test]
async fn http_gives_the_answers_and_the_errors_of_nats() {
    let bus = Bus::start().await;
    let worker = bus.worker(&[]).await;
    let address = worker.http().await;
    play_room(&bus, "g", json!({})).await;
    let game = json!({"game": "g"});
    for (endpoint, request, status) in [
        ("guess", play("g", "new", "Zoë 👩‍👩‍👧", "🍎BCDEF"), 200),
        ("guess", play("g", "new", "another", "🍎BCDEF"), 409),
        ("guess", play("g", "short", "ada", "ABC"), 400),
        (
            "game.fund",
            json!({"game": "g", "id": "f", "amount": 5}),
            200,
        ),
        ("game.settle", game.clone(), 409),
        ("transfers", game.clone(), 404),
        ("game.close", game.clone(), 200),
        ("transfers", game.clone(), 200),
        ("board", json!({"game": "g", "limt": 1}), 400),
        ("game.get", json!({"game": "absent"}), 404),
    ] {
        let over_http = send(&address, &format!("POST /v1/{endpoint}"), &[], &request).await;
        assert_eq!(
            over_http,
            (status, bus.ask(endpoint, request).await),
            "{endpoint}"
        );
    }
    for (query, endpoint, request) in [
        (
            "game=g&limit=2&offset=1",
            "board",
            json!({"game": "g", "limit": 2, "offset": 1}),
        ),
        (
            "game=g&all=true",
            "history",
            json!({"game": "g", "all": true}),
        ),
        (
            "game=g&player=Zo%C3%AB+",
            "history",
            json!({"game": "g", "player": "Zoë "}),
        ),
        ("game=g&id=0", "result", json!({"game": "g", "id": "0"})),
        ("", "game.list", json!({})),
    ] {
        let over_http = send(&address, &format!("GET /v1/{endpoint}?{query}"), &[], "").await;
        assert_eq!(
            over_http,
            (200, bus.ask(endpoint, request).await),
            "{query}"
        );
    }
}

#[tokio::test]
async fn a_request_that_is_not_wholly_understood_is_refused() {
    let bus = Bus::start().await;
    let worker = bus.worker(&[]).await;
    let address = worker.http().await;
    create(&bus, "g", json!({})).await;
    let huge = format!(
        r#"{{"game": "g"{}}}"#,
        " ".repeat(scoring_client::MAX_MESSAGE_BYTES)
    );
    for (line, body, status, code) in [
        ("GET /v1/game.close?game=g", "", 405, "wrong_method"),
        (
            "POST /v1/game.close?force=1",
            r#"{"game": "g"}"#,
            400,
            "malformed",
        ),
        ("POST /v1/game.close", "game=g", 400, "malformed"),
        ("POST /v1/game.close", &huge, 400, "too_large"),
        ("GET /v1/board?game=g&game=h", "", 400, "malformed"),
        ("POST /v1/game.forget", r#"{"game": "g"}"#, 404, "not_found"),
    ] {
        let (got, reply) = send(&address, line, &[], body).await;
        assert_eq!(
            (got, &reply["error"]["code"]),
            (status, &json!(code)),
            "{line}"
        );
    }
    assert_eq!(
        bus.ask("game.get", json!({"game": "g"})).await["state"],
        "open"
    );
}

#[tokio::test]
async fn each_endpoint_needs_its_scope() {
    let bus = Bus::start().await;
    let worker = worker_with_keys(&bus).await;
    let address = worker.http().await;
    for (endpoints, expected) in [
        (
            "game.get board history result transfers game.list",
            [401, 400, 400, 400],
        ),
        (
            "guess game.create game.fund game.close",
            [401, 403, 400, 400],
        ),
        (
            "game.settle game.cancel game.disqualify",
            [401, 403, 403, 400],
        ),
    ] {
        for endpoint in endpoints.split(' ') {
            let wrong = ("authorization", "Bearer key-of-the-viewerr");
            for (key, status) in [wrong, READ, PLAY, RULE].into_iter().zip(expected) {
                let reply = send(&address, &format!("POST /v1/{endpoint}"), &[key], "[]").await;
                assert_eq!(reply.0, status, "{endpoint} with {key:?}");
            }
        }
    }
    assert_eq!(send(&address, "GET /v1/watch?game=g", &[], "").await.0, 401);
}

#[tokio::test]
async fn a_ruling_is_by_the_keys_name_whatever_the_request_says() {
    let bus = Bus::start().await;
    let worker = worker_with_keys(&bus).await;
    create(&bus, "g", json!({})).await;
    let request = json!({"game": "g", "by": "somebody else"});
    let (_, view) = send(
        &worker.http().await,
        "POST /v1/game.cancel",
        &[RULE],
        request,
    )
    .await;
    assert_eq!(brief(&view["rulings"], &["action", "by"]), "cancel Zoë");
}

#[tokio::test]
async fn a_page_on_another_origin_changes_nothing() {
    let bus = Bus::start().await;
    let (open, locked) = (bus.worker(&[]).await, worker_with_keys(&bus).await);
    create(&bus, "g", json!({})).await;
    let game = json!({"game": "g"});
    for address in [open.http().await, locked.http().await] {
        for sign in [
            ("origin", "https://games.example"),
            ("origin", "http://127.0.0.1:1"),
            ("origin", "null"),
            ("sec-fetch-site", "cross-site"),
            ("sec-fetch-site", "same-site"),
        ] {
            let reply = send(&address, "POST /v1/game.cancel", &[RULE, sign], &game).await;
            assert_eq!(reply.0, 403, "{sign:?}");
        }
        let own = ("origin", &*format!("http://{address}"));
        let fund = json!({"game": "g", "id": "f", "amount": 1});
        assert_eq!(
            send(&address, "POST /v1/game.fund", &[RULE, own], fund)
                .await
                .0,
            200
        );
    }
    assert_eq!(bus.ask("game.get", game).await["state"], "open");
}

#[tokio::test]
#[ignore = "needs SCORING_PYTHON, a Python that has schemathesis"]
async fn schemathesis_finds_the_api_as_its_document_says() {
    let bus = Bus::start().await;
    let worker = worker_with_keys(&bus).await;
    // Short ids are the likeliest to be made up, and these give replies other than errors.
    play_room(&bus, "0", json!({})).await;
    play_room(&bus, "00", json!({})).await;
    bus.ask("game.close", json!({"game": "0"})).await;

    let folder = tempfile::tempdir().unwrap();
    let document = format!("http://{}/v1/openapi.json", worker.http().await);
    let mut python = isolated(setting("SCORING_PYTHON"));
    python
        .current_dir(&folder)
        .args(["-m", "schemathesis.cli", "run", &document]);
    python.args(["--header", &format!("Authorization: {}", RULE.1)]);
    python.args(["--seed", "1", "--max-examples", "25", "--no-color"]);
    // A feed of an open game never ends.
    python.args(["--exclude-path", "/v1/watch"]);
    // The document has the clean form of each request. The API takes other spellings too, and refuses
    // what no schema can say, such as a secret that is not on the keyboard.
    python.args([
        "--exclude-checks",
        "positive_data_acceptance,negative_data_rejection",
    ]);
    run_within(4 * PATIENCE, &mut python, "")
        .await
        .exits(0)
        .says("Tested: 19");
}
