//! How long a `guess` call takes behind a backlog, and how long a published guess waits there.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Result, ensure};
use scoring_client::{Client, Outcome, Stream};
use serde::Serialize;

use super::contender::Contender;
use super::load;
use super::site::Site;
use super::spread::{Spread, timed};

const ROUNDS: u64 = 5;
const PLAYERS: u64 = 10_000;
const TIMEOUT: Duration = Duration::from_secs(600);

/// The game that is played. With a limit on attempts, each call has to consult its fold.
const ROOM: u64 = 0;
const ROOM_SETTINGS: &str = r#""max_attempts":1000000000,"#;
const OTHER_GAME: u64 = 1;

#[derive(Serialize)]
pub struct Figures {
    pub backlog: u64,
    /// Whether the backlog is of the very game that is played.
    pub in_same_game: bool,
    pub call: Spread,
    pub published: Spread,
}

pub async fn measure(site: &Site, backlog: u64, in_same_game: bool) -> Result<Figures> {
    let js = &site.js;
    let client = site.connection.client().await?.with_timeout(TIMEOUT);
    let busy_game = if in_same_game { ROOM } else { OTHER_GAME };
    let (mut calls, mut waits) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        site.reset().await?;
        load::create_game(js, ROOM, ROOM_SETTINGS).await?;
        load::create_game(js, OTHER_GAME, "").await?;
        let guesses = (0..backlog).map(|n| load::in_game(n, busy_game, n % PLAYERS));
        load::publish(js, guesses).await?;

        let worker = Contender::start(&site.connection, &[])?;
        // The worker's start is not timed.
        client.game(&format!("G{ROOM}").parse()?).await?;
        let (wait, times) = race(&client, backlog).await?;
        load::drained(js, &mut [worker]).await?;
        load::ensure_count(js, Stream::Results, backlog + 1 + times.len() as u64).await?;
        waits.push(wait);
        calls.extend(times);
    }
    Ok(Figures {
        backlog,
        in_same_game,
        call: Spread::of(calls),
        published: Spread::of(waits),
    })
}

/// Publishes one guess, and makes one call after another for as long as that waits. The guesses'
/// numbers start at `first`.
async fn race(client: &Client, first: u64) -> Result<(Duration, Vec<Duration>)> {
    let is_waiting = Cell::new(true);
    let publish = async {
        let (wait, outcome) = timed(client.submit_bytes(load::in_game(first, ROOM, 0))).await?;
        ensure!(
            matches!(outcome, Outcome::Scored(_)),
            "a guess got {outcome:?}"
        );
        is_waiting.set(false);
        Ok(wait)
    };
    let call = async {
        let mut times = Vec::new();
        for n in (first + 1..).take_while(|_| is_waiting.get()) {
            let (time, entry) = timed(client.guess_bytes(load::in_game(n, ROOM, 0))).await?;
            ensure!(entry.counted, "guess {} did not count", entry.id);
            times.push(time);
        }
        Ok(times)
    };
    tokio::try_join!(publish, call)
}
