//! `game export` and `verify`.

use serde_json::{Value, json};

use crate::games::{close, create, play};
use crate::support::{Bus, Ran, command, run};

async fn verify(export: &str) -> Ran {
    run(&mut command(&["verify", "-"]), export).await
}

async fn export(bus: &Bus, game: &str) -> String {
    bus.cli(&["game", "export", game], "").await.exits(0).out
}

/// A blind room with a fund, a player out of attempts, one who is disqualified and one who is late.
/// The guess beyond the attempts has no result, and so is not in the export.
async fn room(bus: &Bus) -> String {
    let settings = json!({
        "type": "blind", "max_attempts": 1, "min_players": 2, "duration": 600, "pool_per_guess": 10,
        "weights": [3, 1],
    });
    create(bus, "G", settings).await;
    for (id, player, code) in [
        ("1", "ada", "BACDEF"),
        ("2", "bob", "ABCDXY"),
        ("3", "bob", "ABCDEF"),
        ("4", "eve", "ABCDEF"),
    ] {
        bus.publish(&play("G", id, player, code)).await;
    }
    bus.ask("game.fund", json!({"game": "G", "id": "f", "amount": 180}))
        .await;
    bus.ask("game.disqualify", json!({"game": "G", "player": "eve"}))
        .await;
    close(bus, "G").await;
    bus.publish(&play("G", "5", "cy", "ABCDEF")).await;
    bus.drained().await;
    export(bus, "G").await
}

#[tokio::test]
async fn every_kind_of_game_verifies() {
    let bus = &Bus::start().await;
    let _worker = bus.worker(&[]).await;
    let wordle = json!({"rules": "distance-wordle", "secret": [1, 3], "number_values": 5});
    let games = [
        ("solved", json!({"type": "golden"}), "ABCDEF"),
        ("wordle", wordle, "1,3"),
        ("timed", json!({"duration": 1}), "BACDEF"),
        ("few", json!({"min_players": 3}), "BACDEF"),
        ("cancelled", json!({}), "BACDEF"),
    ];
    for (id, settings, code) in games {
        create(bus, id, settings).await;
        bus.publish(&play(id, "1", "ada", code)).await;
        match id {
            "solved" | "timed" => {}
            "cancelled" => drop(bus.ask("game.cancel", json!({"game": id})).await),
            _ => drop(close(bus, id).await),
        }
        bus.settlement(id).await;
        bus.publish(&play(id, "2", "bob", code)).await;
        bus.drained().await;
        verify(&export(bus, id).await)
            .await
            .exits(0)
            .says("everything follows");
    }

    // The end stays, though the guess that made it no longer counts.
    create(bus, "cheated", json!({"review": true})).await;
    bus.publish(&play("cheated", "1", "ada", "BACDEF")).await;
    bus.publish(&play("cheated", "2", "eve", "ABCDEF")).await;
    bus.settled_or_held("cheated").await;
    bus.ask(
        "game.disqualify",
        json!({"game": "cheated", "player": "eve"}),
    )
    .await;
    bus.ask("game.settle", json!({"game": "cheated"})).await;
    assert_eq!(bus.settlement("cheated").await["ended_by"], "solved");
    verify(&export(bus, "cheated").await).await.exits(0);

    // An end that lets a guess in from after the deadline.
    let mut lines = split(&export(bus, "timed").await);
    lines[0]["export"]["game"]["end_sequence"] = lines[2]["guess"]["sequence"].clone();
    verify(&join(&lines)).await.exits(1).says("before the end");
}

fn split(export: &str) -> Vec<Value> {
    export
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn join(lines: &[Value]) -> String {
    lines.iter().map(|line| format!("{line}\n")).collect()
}

#[tokio::test]
async fn it_names_whatever_has_been_changed() {
    let bus = &Bus::start().await;
    let _worker = bus.worker(&[]).await;
    let export = room(bus).await;
    verify(&export).await.exits(0);
    let lines = split(&export);
    assert_eq!(lines.len(), 1 + 4 + 2 + 2 + 1);
    assert_eq!(
        lines[0]["export"]["secret"],
        json!(["A", "B", "C", "D", "E", "F"])
    );

    let changes = [
        (0, "/export/secret/0", json!("Z"), "commitment"),
        (0, "/export/game/reveal/nonce", json!("00"), "commitment"),
        (0, "/export/game/funded", json!(181), "pool"),
        (2, "/guess/player", json!("ada"), "max_attempts"),
        (0, "/export/game/disqualified", json!([]), "guess 4"),
        (
            0,
            "/export/game/closes_at",
            json!("2099-01-01T00:00:00Z"),
            "closes_at",
        ),
        (0, "/export/game/reveal", Value::Null, "has its commitment"),
        (0, "/export/game/state", json!("open"), "state"),
        (
            0,
            "/export/game/start_sequence",
            json!(2),
            "after the start",
        ),
        (2, "/guess/sequence", json!(1), "after the guess before it"),
        (1, "/guess/result/total", json!(600), "result.total"),
        (1, "/guess/guess/0", json!("A"), "guess 1"),
        (2, "/guess/id", json!("1"), "times in the game"),
        (4, "/guess/counted", json!(true), "guess 5"),
        (5, "/row/player", json!("eve"), "board row 1"),
        (1, "/guess/charged", json!(false), "charged"),
        (7, "/transfer/amount", json!(901), "transfer 1"),
        (8, "/transfer/key", json!("G.0"), "transfer 2"),
        (
            9,
            "/settlement/payouts/0/amount",
            json!(901),
            "payouts.0.amount",
        ),
    ];
    for (line, path, value, named) in changes {
        let mut changed = lines.clone();
        *changed[line].pointer_mut(path).expect(path) = value;
        verify(&join(&changed)).await.exits(1).says(named);
    }
    let mut cut = lines.clone();
    cut[9]["settlement"]["payouts"] = json!([]);
    cut[9]["settlement"]["more"] = json!(true);
    verify(&join(&cut)).await.exits(1).says("payouts.0");
    for (line, named) in [
        (2, "board row 2"),
        (4, "guesses"),
        (6, "board row 2"),
        (8, "transfer"),
    ] {
        let mut shorter = lines.clone();
        shorter.remove(line);
        verify(&join(&shorter)).await.exits(1).says(named);
    }
}

/// Earlier releases scored a guess beyond `max_attempts`, and did not know every guess's time.
#[tokio::test]
async fn an_earlier_releases_guess_beyond_the_attempts_verifies() {
    let bus = &Bus::start().await;
    let _worker = bus.worker(&[]).await;
    let mut lines = split(&room(bus).await);
    let mut beyond = lines[2].clone();
    let guess = &mut beyond["guess"];
    guess["id"] = json!("3");
    guess["result"]["id"] = json!("3");
    guess["sequence"] = json!(guess["sequence"].as_u64().unwrap() + 1);
    guess["at"] = Value::Null;
    guess["counted"] = json!(false);
    guess["charged"] = json!(false);
    guess["reason"] = json!("max_attempts");
    lines.insert(3, beyond);
    lines[0]["export"]["guesses"] = json!(5);
    lines[0]["export"]["rewinds_since_end"] = json!(0);
    verify(&join(&lines)).await.exits(0);

    lines[0]["export"]["game"]["max_attempts"] = json!(2);
    verify(&join(&lines)).await.exits(1).says("guess 3");
}

#[tokio::test]
async fn it_reads_an_export_as_editors_save_it_and_refuses_what_is_none() {
    let bus = &Bus::start().await;
    let _worker = bus.worker(&[]).await;
    let export = room(bus).await;
    let pretty = |line| format!("{:#}\n", serde_json::from_str::<Value>(line).unwrap());
    for saved in [
        format!("\u{feff}{}", export.replace('\n', "\r\n")),
        export.lines().map(pretty).collect(),
    ] {
        verify(&saved).await.exits(0);
    }
    let without_last_line = &export[..export.trim_end().rfind('\n').unwrap()];
    for (text, cause) in [
        ("", "it is empty"),
        (without_last_line, "cut short"),
        (&export[..export.len() - 20], "line 10"),
        (&export.repeat(2), "a second game"),
        (
            &export.replace(r#""format":2"#, r#""format":3"#),
            "later release",
        ),
        (
            &export.replace(r#""weights":[3,1]"#, r#""weights":[0]"#),
            "weights",
        ),
        (r#"{"id": "g", "guess": "ABCDEF"}"#, "line 1"),
    ] {
        verify(text).await.exits(2).says(cause);
    }
}
