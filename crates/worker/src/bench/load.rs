//! The games and the guesses that benchmarks send.

use std::ops::Range;

use anyhow::Result;
use async_nats::HeaderMap;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use scoring_client::{GameId, GameType, NewGame, Stream};
use scoring_service::broker::link::JetStream;

use super::progress;
use super::site::Site;

const GUESSES_IN_FLIGHT: usize = 512;
const REQUESTS_IN_FLIGHT: usize = 64;

/// A limit that is never reached, but that each guess has to be checked against.
const MAX_ATTEMPTS: u64 = 1_000_000_000;

const SECRET: &str = r#"["0000","0101","0202","0303","0404","0505"]"#;

/// Six sprite cells that vary with `n`, and are never the secret, which would end a game.
fn code(n: u64) -> String {
    // Each of five cells is one octal digit of a hash of `n`, written as 0000, 0101, … 0707.
    let hash = n.wrapping_mul(0x9e37_79b9);
    let cell = |at: u32| hash / 8_u64.pow(at) % 8 * 101;
    format!(
        r#"["{:04}","{:04}","{:04}","{:04}","{:04}","0909"]"#,
        cell(1),
        cell(2),
        cell(3),
        cell(4),
        cell(5)
    )
}

pub fn self_contained(n: u64) -> Bytes {
    format!(r#"{{"id":"g{n}","secret":{SECRET},"guess":{}}}"#, code(n)).into()
}

/// A guess that is one symbol short.
pub fn bad(n: u64) -> Bytes {
    format!(r#"{{"id":"g{n}","secret":{SECRET},"guess":["0000","0101","0202","0303","0404"]}}"#)
        .into()
}

pub fn in_game(n: u64, game: u64, player: u64) -> Bytes {
    format!(
        r#"{{"id":"g{n}","game":"G{game}","player":"player-{player}","guess":{}}}"#,
        code(n)
    )
    .into()
}

pub fn game_id(number: u64) -> GameId {
    format!("G{number}").parse().expect("a valid id")
}

/// A worker must be running.
pub async fn create_games(site: &Site, numbers: Range<u64>) -> Result<()> {
    create(site, numbers, None).await
}

/// Creates games with a limit on attempts.
pub async fn create_rooms(site: &Site, numbers: Range<u64>) -> Result<()> {
    create(site, numbers, Some(MAX_ATTEMPTS)).await
}

async fn create(site: &Site, numbers: Range<u64>, max_attempts: Option<u64>) -> Result<()> {
    let create_one = async |number| {
        let mut game = NewGame::new(game_id(number));
        game.kind = Some(GameType::Golden);
        game.secret = Some(serde_json::from_str(SECRET)?);
        game.max_attempts = max_attempts;
        site.client.create_game(&game).await?;
        Ok(())
    };
    for_each(numbers, create_one).await
}

/// Closes games, and waits until all that have been closed so far have settled. Games are closed in
/// the order of their numbers.
pub async fn settle_games(site: &Site, numbers: Range<u64>) -> Result<()> {
    let close = async |number| {
        site.client.close_game(&game_id(number)).await?;
        Ok(())
    };
    for_each(numbers.clone(), close).await?;
    progress::await_messages(&site.js, Stream::Settlements, numbers.end).await
}

async fn for_each(numbers: Range<u64>, request: impl AsyncFn(u64) -> Result<()>) -> Result<()> {
    let requests = stream::iter(numbers).map(|number| request(number));
    requests
        .buffer_unordered(REQUESTS_IN_FLIGHT)
        .try_collect()
        .await
}

pub async fn publish(js: &JetStream, guesses: impl Iterator<Item = Bytes>) -> Result<()> {
    let subject = async_nats::Subject::from(js.names().root(Stream::Guesses));
    let publish = |guess| js.publish(Stream::Guesses, subject.clone(), HeaderMap::new(), guess);
    let mut confirmations = stream::iter(guesses)
        .map(publish)
        .buffer_unordered(GUESSES_IN_FLIGHT);
    while let Some(confirmation) = confirmations.next().await {
        confirmation?;
    }
    Ok(())
}
