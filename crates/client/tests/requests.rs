//! What each endpoint takes, and what it refuses.

use scoring_client::{ApiError, Request};
use serde_json::{Value, json};

fn parse(endpoint: &str, body: &Value) -> Result<Request, ApiError> {
    Request::parse(endpoint, body.to_string().as_bytes())
}

/// The shortest request that an endpoint takes.
fn minimal_request(endpoint: &str) -> Value {
    match endpoint {
        "game.create" => json!({"id": "G", "secret": "ABCDEF"}),
        "game.list" => json!({}),
        "result" => json!({"id": "g"}),
        "history" | "game.disqualify" => json!({"game": "G", "player": "ada"}),
        "game.fund" => json!({"game": "G", "id": "f", "amount": 1}),
        _ => json!({"game": "G"}),
    }
}

fn with(endpoint: &str, field: &str, value: &Value) -> Result<Request, ApiError> {
    let mut body = minimal_request(endpoint);
    body[field] = value.clone();
    parse(endpoint, &body)
}

#[test]
fn every_endpoint_but_guess_refuses_an_unknown_field_unless_it_is_null() {
    for endpoint in Request::ENDPOINTS.iter().filter(|it| **it != "guess") {
        let clean = parse(endpoint, &minimal_request(endpoint)).unwrap();
        assert_eq!(with(endpoint, "colour", &Value::Null), Ok(clean));
        for value in [json!(true), json!(false), json!(0), json!(""), json!({})] {
            let error = with(endpoint, "colour", &value).unwrap_err();
            assert_eq!(error.code, "unknown_field", "{endpoint} with {value}");
            assert!(error.message.contains(r#""colour""#), "{error}");
        }
    }
}

#[test]
fn another_endpoints_field_is_unknown() {
    for (endpoint, field) in [
        ("game.close", "reason"),
        ("game.cancel", "player"),
        ("game.disqualify", "force"),
        ("game.get", "limit"),
        ("board", "player"),
        ("game.list", "game"),
        ("result", "player"),
    ] {
        let error = with(endpoint, field, &json!("1")).unwrap_err();
        assert_eq!(error.code, "unknown_field", "{endpoint} with {field}");
    }
}

#[test]
fn an_error_stays_short_and_quotes_no_value() {
    let key = |number| (format!("{number}{}", "k".repeat(500)), json!("s3cr3t"));
    let body = Value::Object((0..100).map(key).collect());
    let message = parse("game.list", &body).unwrap_err().message;
    assert!(
        message.len() < 1024 && !message.contains("s3cr3t"),
        "{message}"
    );
}

#[test]
fn in_a_read_a_zero_value_is_absent_but_zero_is_a_name() {
    for (endpoint, field, is_name) in [
        ("result", "sequence", false),
        ("result", "game", true),
        ("board", "limit", false),
        ("board", "offset", false),
        ("board", "around", true),
        ("history", "order", false),
        ("game.list", "state", false),
        ("game.list", "prefix", true),
    ] {
        let absent = parse(endpoint, &minimal_request(endpoint)).unwrap();
        assert_eq!(with(endpoint, field, &json!("")).unwrap(), absent);
        for zero in [json!(0), json!("0")] {
            let request = with(endpoint, field, &zero).unwrap();
            assert_eq!(request != absent, is_name, "{endpoint} with {field}");
        }
    }
}

#[test]
fn a_page_that_could_not_be_given_as_it_was_asked_for_is_refused() {
    assert!(with("board", "limit", &json!(10_000)).is_ok());
    let error = with("board", "limit", &json!(10_001)).unwrap_err();
    assert_eq!(error.code, "too_large");

    let both = json!({"game": "G", "around": "ada", "offset": 5});
    assert_eq!(parse("board", &both).unwrap_err().code, "malformed");
}

#[test]
fn a_request_in_a_cloud_event_is_told_so() {
    let event = json!({"specversion": "1.0", "id": "G", "data": {"game": "H"}});
    let error = parse("game.close", &event).unwrap_err();
    assert!(error.message.contains("wrapped in a CloudEvent"), "{error}");
}
