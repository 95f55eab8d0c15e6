//! Plays some games, and then has `browser.py` use the page in Chromium.

use serde_json::json;

use super::Site;
use crate::games::{call, close, create};
use crate::operations::accounts::shell_of;
use crate::outside::setting;
use crate::support::{Bus, PATIENCE, isolated, run_within};

const KEY: &str = "a-key-for-the-browser";
const RULE_KEY: &str = "a-key-for-the-referee";

/// Names that could break markup, an address or the direction of the text.
const ODD_NAMES: [&str; 7] = [
    "<img src=x onerror=document.title='broken'>",
    "../a/b.c?d=e&f#g %41+",
    "..",
    "constructor",
    "Zoë 👩‍👩‍👧 ",
    "\u{202e}evil\nname",
    "שרה",
];

/// It pays bob and cy. Ada's perfect guess comes too late.
async fn play_room(bus: &Bus) {
    let settings = json!({
        "type": "golden", "secret": "🍎🍌🍇🍓🍒🍑", "weights": [3, 2],
    });
    create(bus, "room-7", settings).await;
    for (id, player, code) in [
        ("a1", "Ada Lovelace", "🍑🍒🍓🍇🍌🍎"),
        ("b1", "bob", "🍌🍎🍇🍓🍒🍑"),
        ("c1", "cy", "🥝🍌🍇🍓🍒🍑"),
        ("a2", "Ada Lovelace", "🍎🍌🍇"),
        ("a3", "Ada Lovelace", "🍑🍌🍇🍓🍒🍎"),
    ] {
        call(bus, "room-7", id, player, code).await;
    }
    close(bus, "room-7").await;
    call(bus, "room-7", "a4", "Ada Lovelace", "🍎🍌🍇🍓🍒🍑").await;
    call(bus, "room-7", "d1", "dan", "🍌🍎🍇🍓🍒🍑").await;
}

async fn play_unsettled_games(bus: &Bus) {
    create(bus, "final-3", json!({"review": true})).await;
    call(bus, "final-3", "b2", "bob", "BACDEF").await;
    call(bus, "final-3", "e1", "eve", "ABCDEX").await;
    call(bus, "final-3", "b2", "mallory", "FEDCBA").await;
    let ruling = json!({"game": "final-3", "player": "eve", "reason": "<b>a bot</b>"});
    bus.ask("game.disqualify", ruling).await;
    bus.ask("game.close", json!({"game": "final-3"})).await;

    create(bus, "names", json!({"ends_at": "2100-01-31T12:00:00Z"})).await;
    let longest = "W".repeat(256);
    for (id, player) in ODD_NAMES.iter().chain([&&*longest]).enumerate() {
        call(bus, "names", format!("{id:x>128}"), player, "BACDEF").await;
    }
    create(bus, "crowd", json!({})).await;
    for n in 1..=51 {
        call(bus, "crowd", n, &format!("p{n}"), "BACDEF").await;
    }
}

async fn play_other_settled_games(bus: &Bus) {
    let huge = json!({
        "type": "blind", "pool": (1_u64 << 53) - 1, "weights": [u64::MAX - 1],
        "metadata": {"ticket": u64::MAX},
    });
    create(bus, "jackpot", huge).await;
    call(bus, "jackpot", "c2", "cy", "BACDEF").await;
    close(bus, "jackpot").await;

    let tie = json!({"type": "golden", "weights": [1]});
    let wordle = json!({"rules": "distance-wordle", "number_values": 6, "secret": [1, 3, 5, 4]});
    for (game, settings, first, second) in [
        ("tie", tie, "BACDEF", "BACDEF"),
        ("wordle", wordle, "1,3,5,4", "1,4,3,0"),
        ("classic", json!({}), "BACDEF", "FEDCBA"),
        ("penny", json!({"pool": 1}), "BACDEF", "BACDEF"),
        ("free", json!({"pool": 0}), "BACDEF", "BACDEF"),
        ("empty", json!({"min_players": 3}), "BACDEF", "BACDEF"),
    ] {
        create(bus, game, settings).await;
        call(bus, game, format!("{game}-1"), "first", first).await;
        call(bus, game, format!("{game}-2"), "second", second).await;
        close(bus, game).await;
    }

    // The search stops before it has been through all of these.
    for n in 1..=22 {
        let game = format!("void-{n}");
        create(bus, &game, json!({})).await;
        call(bus, &game, 1, "regular", "BACDEF").await;
        let cancel = json!({"game": game, "reason": "a test"});
        bus.ask("game.cancel", cancel).await;
    }
}

#[tokio::test]
#[ignore = "needs SCORING_CHROMIUM, and SCORING_PYTHON with playwright"]
async fn support_can_use_the_page_on_a_desk_and_on_a_phone() {
    let site = Site::start().await;
    play_room(&site.bus).await;
    site.pay_one().await;
    play_other_settled_games(&site.bus).await;
    for game in ["rule-390", "rule-1200", "spoiled"] {
        crate::money::play_room(&site.bus, game, json!({"review": true})).await;
        site.bus.ask("game.close", json!({"game": game})).await;
    }
    play_unsettled_games(&site.bus).await;
    site.bus.drained().await;

    let login = [(
        "SCORING_HTTP_KEYS",
        &*format!("Zoë:read:{KEY},max:rule:{RULE_KEY}"),
    )];
    let shell = shell_of(site.server.url(), "scoring", "worker");
    let with_keys = shell.and(&login).worker("").await;

    let mut python = isolated(setting("SCORING_PYTHON"));
    python.arg(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../tests/suite/operations/page/browser.py"
    ));
    python.env("PAGE_URL", format!("http://{}/", with_keys.http().await));
    python.env("PAGE_USER", "Zoë").env("PAGE_KEY", KEY);
    python.env("PAGE_RULE_KEY", RULE_KEY);
    python.env("PAGE_CHROMIUM", setting("SCORING_CHROMIUM"));
    python.env("PAGE_ODD_NAMES", json!(ODD_NAMES).to_string());
    // The script is many tests, each step of which has its own limit. It shares the cores with the
    // examples that run under chaos.
    run_within(5 * PATIENCE, &mut python, "")
        .await
        .exits(0)
        .says("\nOK");
}
