//! What services and people really send, through a running worker.

use serde_json::{Value, json};

use super::{board, close, create, paid, play};
use crate::support::{Bus, isolated, run};

/// Players who look alike, and how each is shown.
const LOOKALIKES: [(&str, &str); 7] = [
    ("amy", "amy"),
    ("amy ", r#""amy ""#),
    ("amy\u{200b}", r#""amy\u{200b}""#),
    ("amy  lee", r#""amy \u{20}lee""#),
    ("amy\u{a0}lee", r#""amy\u{a0}lee""#),
    (r#""amy ""#, r#""\"amy \"""#),
    ("amy 👨‍👩‍👧", "amy 👨‍👩‍👧"),
];

async fn play_lookalikes(bus: &Bus) {
    create(bus, "G", json!({})).await;
    for (id, (player, _)) in LOOKALIKES.iter().enumerate() {
        bus.publish(&play("G", id, player, "BACDEF")).await;
    }
    bus.drained().await;
    bus.ask("game.disqualify", json!({"game": "G", "player": " bob"}))
        .await;
}

#[tokio::test]
async fn a_pasted_guess_in_an_envelope_wins_and_a_blank_player_does_not() {
    let bus = Bus::start().await;
    let _worker = bus.worker(&[]).await;
    create(&bus, "G", json!({"secret": "🍎🍌🍇🍓🍒🍑\u{feff}"})).await;
    let submit = async |guess: Value| bus.cli(&["submit"], &guess.to_string()).await;

    let blank = submit(play("G", "a", "", "🍎🍌🍇🍓🍒🍑")).await;
    blank.exits(1).says("invalid_guess").says("nothing visible");
    // Each retry comes in a new envelope.
    for envelope in ["e1", "e2"] {
        let guess = play("G", "a", "ada", "🍎🍌\u{200b}🍇🍓🍒🍑");
        let event = json!({"specversion": "1.0", "id": envelope, "data": guess});
        submit(event).await.exits(0).says("600/600");
    }
    assert_eq!(paid(&bus.settlement("G").await), "ada 1000");
    assert_eq!(board(&bus, "G").await, "ada 600 1");
    bus.drained().await;
    bus.cli(&["audit"], "").await.exits(0);
}

#[tokio::test]
async fn every_table_tells_lookalikes_apart() {
    let bus = Bus::start().await;
    let _worker = bus.worker(&[]).await;
    play_lookalikes(&bus).await;
    close(&bus, "G").await;

    let cli = async |line: &[&str]| bus.cli(line, "").await.exits(0);
    let board = cli(&["board", "G"]).await.says(r#"disqualified: " bob""#);
    let game = cli(&["game", "show", "G"]).await;
    for (rank, (_, shown)) in (1..).zip(LOOKALIKES) {
        assert!(
            board.out.contains(&format!("{rank}     {shown}  ")),
            "{}",
            board.out
        );
        assert!(game.out.contains(&format!(" {shown} 14")), "{}", game.out);
    }
    cli(&["game", "list"]).await.says(r#"disqualified: " bob""#);
    cli(&["result", "1", "--game", "G"]).await.says(r#""amy ""#);
    cli(&["board", "G", "--around", "cy "])
        .await
        .says(r#""cy " is not on the board"#);
}

#[tokio::test]
#[ignore = "needs Chromium, named in SCORING_CHROMIUM"]
async fn the_page_tells_lookalikes_apart() {
    let bus = Bus::start().await;
    let worker = bus.worker(&["--http", "127.0.0.1:0"]).await;
    play_lookalikes(&bus).await;

    let profile = tempfile::tempdir().unwrap();
    let mut chromium = isolated(crate::outside::setting("SCORING_CHROMIUM"));
    chromium.args([
        "--headless",
        "--no-sandbox",
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--dump-dom",
        "--virtual-time-budget=1200",
    ]);
    chromium.arg(format!("--user-data-dir={}", profile.path().display()));
    chromium.arg(format!("http://{}/?game=G", worker.http().await));
    let mut page = run(&mut chromium, "").await.exits(0);
    for (_, shown) in LOOKALIKES {
        page = page.says(&format!("<bdi>{shown}</bdi>"));
    }
    page.says(r#"<bdi>" bob"</bdi>"#);
}

#[tokio::test]
async fn an_unset_deadline_does_not_use_the_id_up() {
    let bus = Bus::start().await;
    let _worker = bus.worker(&[]).await;
    let unset = json!({"id": "G", "secret": "ABCDEF", "ends_at": "0001-01-01T00:00:00Z"});
    assert_eq!(
        bus.ask("game.create", unset).await["error"]["code"],
        "invalid_rules"
    );

    assert_eq!(create(&bus, "G", json!({})).await["state"], "open");
}
