//! `--csv`.

use serde_json::json;

use crate::games::{close, create, play};
use crate::support::Bus;

async fn sheet(bus: &Bus, line: &str) -> Vec<Vec<String>> {
    let arguments: Vec<_> = line.split(' ').chain(["--csv"]).collect();
    let out = bus.cli(&arguments, "").await.exits(0).out;
    let text = out.strip_prefix('\u{feff}').expect("a byte order mark");
    let reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .from_reader(text.as_bytes());
    reader.into_deserialize().map(Result::unwrap).collect()
}

#[tokio::test]
async fn users_text_stays_text_and_numbers_stay_numbers() {
    let bus = &Bus::start().await;
    let _worker = bus.worker(&[]).await;
    let wordle = json!({"rules": "distance-wordle", "secret": [1, 3], "number_values": 5});
    create(bus, "007", wordle).await;
    let player = r#"=HYPERLINK("x", "y")"#;
    bus.publish(&play("007", "-1", player, "1,3")).await;
    bus.publish(&play("007", "1e5", "José", "9,9")).await;
    close(bus, "007").await;

    let safe = format!("'{player}");
    let board = sheet(bus, "board 007").await;
    assert_eq!(
        board[0],
        ["rank", "player", "score", "attempts", "amount", "clips"]
    );
    assert_eq!(board[1..], [["1", &safe, "-1", "1", "1000", ""]]);
    let history = sheet(bus, "history 007").await;
    assert_eq!(
        history[1][2..],
        ["'-1", &safe, "'1 3", "true", "", "", "'0 0", "true", "true"]
    );
    assert_eq!(
        sheet(bus, "game list").await[1][..3],
        ["'007", "settled", "distance-wordle"]
    );
    assert_eq!(
        sheet(bus, "rejected list").await[1][2..5],
        ["'007", "'1e5", "invalid_guess"]
    );
    bus.cli(&["board", "007", "--csv", "--json"], "")
        .await
        .exits(2);
}

#[tokio::test]
async fn a_sheet_has_every_row_unless_it_is_limited_and_always_its_header() {
    let bus = &Bus::start().await;
    let _worker = bus.worker(&[]).await;
    create(bus, "G", json!({})).await;
    create(bus, "empty", json!({})).await;
    create(bus, "blind", json!({"type": "blind"})).await;
    bus.publish_all((0..1100).map(|n| play("G", n, &format!("p{n}"), "BACDEF")))
        .await;
    bus.publish(&play("blind", "g", "ada", "BACDEF")).await;
    bus.drained().await;

    for (line, rows) in [
        ("board G", 1100),
        ("history G", 1100),
        ("history G p7", 1),
        ("board G --offset 1090", 10),
        ("history G --limit 1001", 1001),
        ("board G --offset 1 --limit 20000", 1099),
        ("board G --around p7 --limit 3", 3),
        ("board empty", 0),
        ("game list --state settled", 0),
        ("rejected list", 0),
    ] {
        assert_eq!(sheet(bus, line).await.len(), 1 + rows, "{line}");
    }
    assert_eq!(
        sheet(bus, "history blind").await[1][7..],
        ["", "", "", "true"]
    );
    assert_eq!(
        bus.cli(&["board", "none", "--csv"], "").await.exits(1).out,
        ""
    );
}

#[tokio::test]
async fn rows_that_are_withheld_do_not_pass_for_an_empty_board() {
    let bus = &Bus::start().await;
    let _worker = bus.worker(&[]).await;
    create(bus, "G", json!({"type": "blind"})).await;
    bus.publish(&play("G", "a", "ada", "BACDEF")).await;
    bus.publish(&play("G", "b", "bob", "FBCDEA")).await;
    bus.drained().await;
    let board = async |flags: &[&str]| bus.cli(&[&["board", "G"], flags].concat(), "").await;

    for flags in [&["--csv"][..], &["--csv", "--around", "ada"]] {
        assert_eq!(board(flags).await.exits(1).says("sealed until").out, "");
    }
    let json = board(&["--json"]).await.exits(0).lines().remove(0);
    assert_eq!(
        (&json["sealed"], &json["players"]),
        (&json!(true), &json!(2))
    );

    close(bus, "G").await;
    assert_eq!(sheet(bus, "board G").await.len(), 3);
    let stranger = board(&["--csv", "--around", "eve"]).await.exits(1);
    assert_eq!(stranger.says("eve is not on the board").out, "");
    let first = board(&["--json", "--limit", "1"]).await.exits(0);
    assert!(first.says("showing 1 of 2").lines()[0]["sealed"].is_null());
}
