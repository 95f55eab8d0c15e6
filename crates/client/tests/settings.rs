//! The forms of a game's further settings, and of a fund.

use scoring_client::{Definition, Rejection, Request};

fn define(settings: &str) -> Result<Definition, Rejection> {
    Definition::parse(format!(r#"{{"id":"G","secret":"ABCDEF",{settings}}}"#).as_bytes())
}

#[test]
fn each_ordinary_form_defines_the_same_game() {
    for forms in [
        [
            r#""max_attempts":3"#,
            r#""maxAttempts":"3""#,
            r#""MAX-ATTEMPTS":3.0"#,
        ],
        [
            r#""duration":300"#,
            r#""Duration":"300""#,
            r#""duration":300.0"#,
        ],
        [
            r#""pool":0"#,
            r#""pool_per_guess":0"#,
            r#""min_players":null,"metadata":null"#,
        ],
        [
            r#""starts_at":"2030-01-31T12:00:00Z""#,
            r#""startsAt":"2030-01-31T13:00:00+01:00""#,
            r#""starts_at":"2030-01-31 12:00:00.000Z""#,
        ],
        [
            r#""metadata":{"a":1,"b":"é"}"#,
            r#""metadata":{"b":"\u00e9","a":1}"#,
            r#""Metadata": { "a" : 1 , "b" : "é" }"#,
        ],
    ] {
        for form in forms {
            assert_eq!(define(form).unwrap(), define(forms[0]).unwrap(), "{form}");
        }
    }
}

#[test]
fn each_bad_setting_is_told_its_cause() {
    let large = format!(r#""metadata":{{"a":"{}"}}"#, "x".repeat(4089));
    let deep = format!(r#""metadata":{{"a":{}{}}}"#, "[".repeat(40), "]".repeat(40));
    for (settings, cause) in [
        (r#""max_attempts":0"#, "max_attempts is 0"),
        (r#""min_players":-1"#, "min_players"),
        (r#""duration":"5m""#, "whole number of seconds"),
        (r#""duration":1.5"#, "whole number of seconds"),
        (r#""duration":300000000000"#, "give it in seconds"),
        (r#""pool_per_guess":9007199254740992"#, "more than"),
        (r#""starts_at":"0001-01-01T00:00:00Z""#, "never set"),
        (r#""starts_at":"2030-01-31T12:00:00""#, "with a zone"),
        (r#""metadata":"{}""#, "expected an object"),
        (
            r#""metadata":{"id":123456789012345678901}"#,
            "beyond 64 bits",
        ),
        (&large, "4097 bytes"),
        (&deep, "nested"),
    ] {
        let rejection = define(settings).unwrap_err();
        assert_eq!(rejection.code.to_string(), "invalid_rules");
        assert!(rejection.message.contains(cause), "{settings}: {rejection}");
    }
}

#[test]
fn a_fund_needs_its_game_its_id_and_a_whole_amount() {
    let fund = |body: &str| Request::parse("game.fund", body.as_bytes());
    assert_eq!(
        fund(r#"{"gameId":"G","fund_id":7,"amount":"50"}"#).unwrap(),
        fund(r#"{"game":"G","id":"7","amount":50}"#).unwrap()
    );
    for (body, cause) in [
        (r#"{"id":"G","amount":5}"#, "game"),
        (r#"{"game":"G","amount":5}"#, "id"),
        (r#"{"game":"G","id":"f","amount":0}"#, "amount is 0"),
        (r#"{"game":"G","id":"f","amount":2.5}"#, "amount"),
        (r#"{"game":"G","id":"f","amount":-5}"#, "amount"),
    ] {
        assert!(fund(body).unwrap_err().message.starts_with(cause), "{body}");
    }
}
