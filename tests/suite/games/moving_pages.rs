//! Paging through a listing that changes meanwhile.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{brief, call, close, create};
use crate::support::Bus;

/// Pages two at a time, and makes a change after the first page. Returns one field of each item.
async fn walk(
    bus: &Bus,
    [endpoint, items, total, field]: [&str; 4],
    mut request: Value,
    change: impl Future<Output = ()>,
) -> String {
    request["limit"] = json!(2);
    let first = bus.ask(endpoint, request.clone()).await;
    change.await;
    request["as_of"] = first["as_of"].clone();
    let mut all = first[items].as_array().unwrap().clone();
    for offset in (2..first[total].as_u64().unwrap()).step_by(2) {
        request["offset"] = json!(offset);
        let page = bus.ask(endpoint, request.clone()).await;
        assert_eq!(page[total], first[total]);
        all.extend(page[items].as_array().unwrap().clone());
    }
    brief(&json!(all), &[field])
}

#[tokio::test]
async fn a_board_and_a_history_give_each_row_once() {
    let bus = &Bus::start().await;
    let _workers = [bus.worker(&[]).await, bus.worker(&[]).await];
    create(bus, "G", json!({"type": "golden"})).await;
    for player in ["a", "b", "c", "d", "e"] {
        call(bus, "G", player, player, "ABCXYZ").await;
    }
    let play = async {
        call(bus, "G", "f", "f", "BACDEF").await;
    };
    let newest = json!({"game": "G", "all": true, "order": "newest"});
    let ids = walk(bus, ["history", "guesses", "total", "id"], newest, play);
    assert_eq!(ids.await, "e, d, c, b, a");

    let shake_up = async {
        call(bus, "G", "rise", "e", "ABCDEX").await;
        call(bus, "G", "new", "g", "ABCDEX").await;
        bus.ask("game.disqualify", json!({"game": "G", "player": "c"}))
            .await;
        close(bus, "G").await;
    };
    let board = ["board", "rows", "players", "player"];
    let players = walk(bus, board, json!({"game": "G"}), shake_up);
    assert_eq!(players.await, "f, a, b, c, d, e");

    // An earlier rank says nothing of what is owed.
    let earlier = bus.ask("board", json!({"game": "G", "as_of": 1})).await;
    assert_eq!(brief(&earlier["rows"], &["player", "amount"]), "a null");
}

#[tokio::test]
async fn a_list_gives_each_game_once() {
    let bus = &Bus::start().await;
    let _worker = bus.worker(&[]).await;
    for id in ["b", "c", "d", "e", "f"] {
        create(bus, id, json!({})).await;
    }
    let list = ["game.list", "games", "total", "id"];
    let come_and_go = async {
        create(bus, "a", json!({})).await;
        create(bus, "a2", json!({})).await;
        close(bus, "b").await;
    };
    let open = walk(bus, list, json!({"state": "open"}), come_and_go);
    assert_eq!(open.await, "b, c, d, e, f");

    let come = async { drop(create(bus, "z", json!({})).await) };
    let newest = walk(bus, list, json!({"order": "newest"}), come);
    assert_eq!(newest.await, "a2, a, f, e, d, c, b");
}

#[tokio::test]
async fn a_sheet_of_a_game_in_play_has_each_row_once() {
    const PLAYERS: usize = 2500;
    let bus = &Bus::start().await;
    let _worker = bus.worker(&[]).await;
    create(bus, "G", json!({})).await;
    // So many at once also share their writes to the log.
    let enter =
        |n| async move { call(bus, "G", format!("g{n}"), &format!("p{n}"), "ABCXYZ").await };
    let entries = join_all((0..PLAYERS).map(enter)).await;
    assert!(entries.iter().all(|entry| entry["counted"] == true));
    assert_eq!(bus.count("GUESSES").await, PLAYERS as u64 + 1);

    let rise = async {
        for n in (0..PLAYERS).rev() {
            call(bus, "G", format!("r{n}"), &format!("p{n}"), "BACDEF").await;
        }
        std::future::pending().await
    };
    let column = async |command: &str, at: usize| {
        let ran = bus.cli(&Vec::from_iter(command.split(' ')), "").await;
        let cell = |line: &str| line.split(',').nth(at).unwrap().to_owned();
        let mut cells = Vec::from_iter(ran.out.lines().skip(1).map(cell));
        let listed = cells.len();
        cells.sort();
        cells.dedup();
        assert_eq!(cells.len(), listed, "{command} has a row twice");
        listed
    };
    let read = async {
        assert_eq!(column("board G --csv", 1).await, PLAYERS);
        assert!(column("history G --order newest --csv", 2).await >= PLAYERS);
    };
    tokio::select! {
        () = rise => {}
        () = read => {}
    }
}
