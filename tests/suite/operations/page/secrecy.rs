//! What the page must not show must not be in its JSON either.

use serde_json::json;

use super::Site;
use crate::games::{call, close, create};

/// Every answer that has to do with the game G, its player ada and her guesses.
async fn everything(site: &Site) -> String {
    let mut all = String::new();
    for route in [
        "status",
        "list",
        "game?game=G",
        "player?game=G&player=ada",
        "guess?game=G&guess=near",
        "guess?game=G&guess=perfect",
        "guess?game=G&guess=bad",
        "guess?guess=alone",
        "rejections",
        "rejections?game=G",
        "search?q=ada",
        "search?q=near",
        "search?q=perfect",
        "search?q=alone",
    ] {
        all += &site.json(route).await.to_string();
    }
    assert!(all.contains(r#""counted":true"#), "{all}");
    all
}

#[track_caller]
fn assert_lacks(text: &str, forbidden: &[&str]) {
    for each in forbidden {
        assert!(!text.contains(each), "{each} is in {text}");
    }
}

/// The symbol 🍑 is in the secret, and in no guess but the perfect one and the rejected ones.
async fn play_and_hold(kind: &str) -> Site {
    let site = Site::start().await;
    let bus = &site.bus;
    let secret = "🍎🍌🍇🍓🍒🍑";
    let settings = json!({"type": kind, "secret": secret, "review": true});
    create(bus, "G", settings).await;
    call(bus, "G", "near", "ada", "🍌🍎🍇🍓🍒🥝").await;
    call(bus, "G", "bad", "ada", "🍎🍌🍇🍓🍑").await;
    for id in ["alone", "bad-alone"] {
        let guess = if id == "alone" { secret } else { "🍑" };
        let message = json!({"id": id, "player": "ada", "secret": secret, "guess": guess});
        bus.ask("guess", message).await;
    }
    let open = everything(&site).await;
    call(bus, "G", "perfect", "ada", secret).await;
    bus.ask("game.close", json!({"game": "G"})).await;
    let held = everything(&site).await;
    assert!(held.contains(r#""code":"review""#), "{held}");

    for text in [open, held] {
        assert_lacks(&text, &["🍎", "🍑", "🥝", "positions", "solved\":"]);
        if kind == "blind" {
            assert_lacks(
                &text,
                &["\"score\"", "\"rank\"", ":460}", "\"total\":460", "nonce"],
            );
        }
    }
    site
}

#[tokio::test]
async fn a_game_shows_its_guesses_only_once_settled_and_its_secret_never() {
    for kind in ["golden", "blind"] {
        let site = play_and_hold(kind).await;
        site.bus.ask("game.settle", json!({"game": "G"})).await;
        site.bus.settlement("G").await;
        let settled = everything(&site).await;
        assert!(settled.contains("🥝") && settled.contains(r#""total":460"#));
        assert_lacks(&settled, &["🍑", "nonce"]);
    }
}

#[tokio::test]
async fn distance_wordle_shows_its_feedback_only_once_settled() {
    let site = Site::start().await;
    let bus = &site.bus;
    let settings = json!({"rules": "distance-wordle", "number_values": 6, "secret": [1, 3, 5, 4]});
    create(bus, "G", settings).await;
    call(bus, "G", "near", "ada", "1,4,3,0").await;
    call(bus, "G", "perfect", "ada", "1,3,5,4").await;
    let [secret, guess, feedback] = ["[1,3,5,4]", "[1,4,3,0]", "[0,2,1,4]"];
    assert_lacks(&everything(&site).await, &[secret, guess, feedback]);

    close(bus, "G").await;
    let settled = everything(&site).await;
    assert!(settled.contains(guess) && settled.contains(feedback));
    assert_lacks(&settled, &[secret]);
}
