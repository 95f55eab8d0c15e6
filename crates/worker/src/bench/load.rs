//! The games and the guesses that benchmarks send.

use std::ops::Range;

use anyhow::Result;
use async_nats::HeaderMap;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use scoring_client::{GameId, GameType, NewGame, Stream};
use scoring_service::broker::inspect;
use scoring_service::broker::link::JetStream;

use super::harness::Harness;
use super::progress;

const GUESSES_IN_FLIGHT: usize = 512;
const REQUESTS_IN_FLIGHT: usize = 64;

/// A limit that is never reached, but that each guess has to be checked against.
pub const MAX_ATTEMPTS: u64 = 1_000_000_000;

/// The first six are the secret.
pub const CELLS: [&str; 9] = [
    "0000", "0101", "0202", "0303", "0404", "0505", "0606", "0707", "0909",
];

const SECRET: &str = r#"["0000","0101","0202","0303","0404","0505"]"#;

/// Five numbers below 8 that vary with `n`, and then an 8. No secret has an 8, so no guess ends its
/// game.
pub fn digits(n: u64) -> [usize; 6] {
    let hash = n.wrapping_mul(0x9e37_79b9);
    let digit = |at: u32| (hash / 8_u64.pow(at) % 8) as usize;
    [digit(1), digit(2), digit(3), digit(4), digit(5), 8]
}

fn code(n: u64) -> String {
    format!(r#"["{}"]"#, digits(n).map(|at| CELLS[at]).join(r#"",""#))
}

/// The guess that ends a game.
pub fn solution(game: u64) -> Bytes {
    format!(r#"{{"id":"solved","game":"G{game}","player":"ada","guess":{SECRET}}}"#).into()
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
pub async fn create_games(harness: &Harness, numbers: Range<u64>) -> Result<()> {
    let create_one = async |number| {
        let mut game = NewGame::new(game_id(number));
        game.kind = Some(GameType::Golden);
        game.secret = Some(serde_json::from_str(SECRET)?);
        game.max_attempts = Some(MAX_ATTEMPTS);
        harness.client.create_game(&game).await?;
        Ok(())
    };
    for_each(numbers, create_one).await
}

/// Closes games, and waits until they have settled. No other game may settle meanwhile.
pub async fn settle_games(harness: &Harness, numbers: Range<u64>) -> Result<()> {
    let earlier = inspect::stream(&harness.js, Stream::Settlements)
        .await?
        .state
        .messages;
    let close = async |number| {
        harness.client.close_game(&game_id(number)).await?;
        Ok(())
    };
    let settled = earlier + (numbers.end - numbers.start);
    for_each(numbers, close).await?;
    progress::await_messages(&harness.js, Stream::Settlements, settled).await
}

pub async fn for_each(numbers: Range<u64>, request: impl AsyncFn(u64) -> Result<()>) -> Result<()> {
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
