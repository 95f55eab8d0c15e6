//! `GET /v1/watch`.

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};

use super::send;
use crate::games::{brief, call, close, create};
use crate::support::{Bus, PATIENCE, WORKER, Worker, isolated, until};

struct Feed(Lines<BufReader<TcpStream>>);

impl Feed {
    async fn open(address: &str, game: &str) -> Self {
        let mut socket = TcpStream::connect(address).await.unwrap();
        let request = format!("GET /v1/watch?game={game} HTTP/1.1\r\nHost: localhost\r\n\r\n");
        socket.write_all(request.as_bytes()).await.unwrap();
        Self(BufReader::new(socket).lines())
    }

    /// An event's name and its data, or `None` at the end.
    async fn next(&mut self) -> Option<(String, Value)> {
        let mut name = String::new();
        loop {
            let line = timeout(PATIENCE, self.0.next_line())
                .await
                .unwrap()
                .unwrap()?;
            match line.split_once(": ") {
                Some(("event", it)) => name = it.to_owned(),
                Some(("data", it)) => return Some((name, serde_json::from_str(it).unwrap())),
                _ => {}
            }
        }
    }

    async fn rest(&mut self) -> Vec<(String, Value)> {
        let mut events = Vec::new();
        while let Some(event) = self.next().await {
            events.push(event);
        }
        events
    }
}

#[tokio::test]
async fn a_standby_sends_both_then_what_changes_and_ends_with_the_game() {
    let bus = Bus::start().await;
    let _referee = bus.worker(&[]).await;
    create(&bus, "g", json!({})).await;
    let standby = bus.worker(&[]).await;
    let address = standby.http().await;
    let mut feed = Feed::open(&address, "g").await;
    assert_eq!(feed.next().await.unwrap().0, "game");
    assert_eq!(feed.next().await.unwrap().0, "board");

    call(&bus, "g", "first", "two\nlines", "BACDEF").await;
    let (name, board) = feed.next().await.unwrap();
    assert_eq!(
        (&*name, &board["rows"][0]["player"]),
        ("board", &json!("two\nlines"))
    );

    let began = Instant::now();
    for n in 0..200 {
        call(&bus, "g", n, &format!("p{n}"), "FEDCBA").await;
    }
    close(&bus, "g").await;
    let events = feed.rest().await;
    let boards = events.iter().filter(|(name, _)| name == "board");
    assert!(boards.count() as f64 <= 4.0 * began.elapsed().as_secs_f64() + 1.0);
    let view = bus.ask("game.get", json!({"game": "g"})).await;
    let board = bus.ask("board", json!({"game": "g", "limit": 10})).await;
    let last = [("game".to_owned(), view), ("board".to_owned(), board)];
    assert_eq!(events[events.len() - 2..], last);
    assert_eq!(Feed::open(&address, "g").await.rest().await, last);
    assert_eq!(
        send(&address, "GET /v1/watch?game=absent", &[], "").await.0,
        404
    );
}

#[tokio::test]
async fn a_blind_games_feed_has_no_rows_until_it_settles() {
    let bus = Bus::start().await;
    let worker = bus.worker(&[]).await;
    create(&bus, "g", json!({"type": "blind"})).await;
    call(&bus, "g", 1, "ada", "BACDEF").await;
    let mut feed = Feed::open(&worker.http().await, "g").await;
    assert!(feed.next().await.unwrap().1["reveal"].is_null());
    assert_eq!(feed.next().await.unwrap().1["rows"], json!([]));
    close(&bus, "g").await;
    let (_, board) = feed.rest().await.pop().unwrap();
    assert_eq!(brief(&board["rows"], &["player", "score"]), "ada 560");
}

#[tokio::test]
async fn feeds_are_bounded_and_keep_out_no_call() {
    let bus = Bus::start().await;
    let mut limited = isolated("sh");
    limited.args(["-c", r#"ulimit -n 128 && exec "$0" run"#, WORKER]);
    let worker = Worker::spawn(limited.env("NATS_URL", &bus.url))
        .scoring()
        .await;
    let address = worker.http().await;
    create(&bus, "g", json!({})).await;
    let mut feeds = Vec::new();
    for _ in 0..128 / 4 {
        let mut feed = Feed::open(&address, "g").await;
        feed.next().await.unwrap();
        feeds.push(feed);
    }
    assert_eq!(send(&address, "GET /v1/watch?game=g", &[], "").await.0, 503);
    assert_eq!(send(&address, "GET /v1/board?game=g", &[], "").await.0, 200);
    feeds.pop();
    let gets_a_place = async || {
        Feed::open(&address, "absent")
            .await
            .0
            .next_line()
            .await
            .unwrap()
            .unwrap()
            .contains("404")
    };
    until("the place of a feed that has left is free", gets_a_place).await;
}
