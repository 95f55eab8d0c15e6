//! The guesses that benchmarks send, and the wait for them to be scored.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Result, ensure};
use async_nats::HeaderMap;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use scoring_client::{Definition, Stream};
use tokio::time::{Instant, sleep};

use super::contender::Contender;
use scoring_service::broker::inspect;
use scoring_service::broker::link::JetStream;
use crate::games::bucket::{self, GAMES_AT_ONCE};
use crate::games::{ending, housekeeping};
use scoring_service::broker::config::Period;
use crate::model::ending::Cause;

const IN_FLIGHT: usize = 512;
const POLL: Duration = Duration::from_millis(10);
const STALL: Duration = Duration::from_secs(60);

/// Longer than a worker's pull stays open on the server.
pub const PULL_EXPIRY: Duration = Duration::from_millis(1500);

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

pub async fn create_games(js: &JetStream, numbers: Range<u64>) -> Result<()> {
    let creations = stream::iter(numbers).map(|number| create_game(js, number, ""));
    creations
        .buffer_unordered(GAMES_AT_ONCE)
        .try_collect()
        .await
}

/// `settings` are more fields of its definition, each with a comma after it.
pub async fn create_game(js: &JetStream, number: u64, settings: &str) -> Result<()> {
    let definition = format!(r#"{{"id":"G{number}","type":"golden",{settings}"secret":{SECRET}}}"#);
    bucket::create(js, &Definition::parse(definition.as_bytes())?).await?;
    Ok(())
}

pub async fn publish(js: &JetStream, guesses: impl Iterator<Item = Bytes>) -> Result<()> {
    let subject = async_nats::Subject::from(js.names().root(Stream::Guesses));
    let publish = |guess| js.publish(Stream::Guesses, subject.clone(), HeaderMap::new(), guess);
    let mut confirmations = stream::iter(guesses)
        .map(publish)
        .buffer_unordered(IN_FLIGHT);
    while let Some(confirmation) = confirmations.next().await {
        confirmation?;
    }
    Ok(())
}

/// Waits until the backlog is gone, and returns how long that took from the first delivery.
pub async fn drained(js: &JetStream, workers: &mut [Contender]) -> Result<Duration> {
    let mut started = Instant::now();
    let mut deliveries_at_first = None;
    let mut least_backlog = u64::MAX;
    let mut last_progress = Instant::now();
    loop {
        let consumer = inspect::consumer(js).await?;
        // The time that the workers take to start is left out.
        let deliveries = consumer.delivered.consumer_seq;
        if deliveries == *deliveries_at_first.get_or_insert(deliveries) {
            started = Instant::now();
        }
        if consumer.backlog() == 0 {
            return Ok(started.elapsed());
        }
        if consumer.backlog() < least_backlog {
            least_backlog = consumer.backlog();
            last_progress = Instant::now();
        }
        ensure!(
            last_progress.elapsed() < STALL,
            "the backlog has stood at {least_backlog} for {STALL:?}"
        );
        workers.iter_mut().try_for_each(Contender::ensure_running)?;
        sleep(POLL).await;
    }
}

/// Closes games, and waits until all that have been closed so far have settled. Games are closed in
/// the order of their numbers.
pub async fn settle_games(js: &JetStream, numbers: Range<u64>) -> Result<()> {
    let close = async |number: u64| {
        ending::end(js, &format!("G{number}").parse()?, Cause::Close).await?;
        anyhow::Ok(())
    };
    let closes = stream::iter(numbers.clone()).map(close);
    closes
        .buffer_unordered(GAMES_AT_ONCE)
        .try_collect::<()>()
        .await?;
    await_messages(js, Stream::Settlements, numbers.end).await
}

/// Waits until a stream holds so many messages, for as long as it gets nearer to that.
pub async fn await_messages(js: &JetStream, stream: Stream, expected: u64) -> Result<()> {
    let mut least_gap = u64::MAX;
    let mut last_progress = Instant::now();
    loop {
        let held = inspect::stream(js, stream).await?.state.messages;
        let gap = held.abs_diff(expected);
        if gap == 0 {
            return Ok(());
        }
        if gap < least_gap {
            (least_gap, last_progress) = (gap, Instant::now());
        }
        let name = js.names().stream(stream);
        ensure!(
            last_progress.elapsed() < 2 * STALL,
            "{name} stays at {held} messages, expected {expected}"
        );
        sleep(POLL).await;
    }
}

/// Has settled games archived as soon as that is safe.
pub async fn start_archiving(js: &JetStream) -> Result<()> {
    let at_once = Period::of(Duration::from_secs(1));
    housekeeping::update(js, |it| it.archive_after = at_once).await?;
    Ok(())
}

pub async fn ensure_count(js: &JetStream, stream: Stream, expected: u64) -> Result<()> {
    let state = inspect::stream(js, stream).await?.state;
    let name = js.names().stream(stream);
    let held = state.messages;
    let subjects = state.num_subjects;
    ensure!(
        held == expected && subjects == expected,
        "{name} holds {held} messages on {subjects} subjects, expected {expected}"
    );
    Ok(())
}
