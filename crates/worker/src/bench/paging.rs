//! Whether a page takes longer to read from a larger history, or from a longer list of games.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use scoring_client::{
    ApiError, Client, ErrorReply, History, HistoryOrder, ListOrder, ListRequest, Page, Stream,
    to_json,
};
use serde::Serialize;
use serde_json::json;

use super::harness::{CALL_TIMEOUT, Harness};
use super::percentiles::{Percentiles, timed};
use super::{load, progress};

/// The size that the large one is compared with.
const SMALL: u64 = 1000;

/// The API's default page size. Every player makes this many guesses, which fills one page.
const PAGE: u64 = 100;

/// How many pages are timed, and how many calls a burst has. Both are capped at the number of
/// pages.
const READS: u64 = 300;
const BURST: u64 = 1000;

#[derive(Serialize)]
pub struct PagingFigures {
    /// How many guesses or games there are, in the small case and in the large.
    pub sizes: [u64; 2],
    pub pages: [Percentiles; 2],
    /// From a worker's start to its first page of the large case.
    pub cold_seconds: f64,
    pub memory_mib: Option<f64>,
    pub burst: Option<Burst>,
}

#[derive(Serialize)]
pub struct Burst {
    pub calls: u64,
    pub unavailable: usize,
    pub seconds: f64,
}

pub async fn history(harness: &Harness, guesses: u64) -> Result<PagingFigures> {
    let js = &harness.js;
    let sizes = [SMALL, guesses / PAGE * PAGE];
    harness.reset().await?;
    let mut worker = harness.start_worker().await?;
    load::create_games(harness, 0..2).await?;
    for (game, size) in (0..).zip(sizes) {
        load::publish(
            js,
            (0..size).map(|n| load::in_game(n, game, n % (size / PAGE))),
        )
        .await?;
    }
    let results = sizes.iter().sum();
    progress::drained(js, results, std::slice::from_mut(&mut worker)).await?;
    progress::ensure_count(js, Stream::Results, results).await?;
    worker.stop().await?;

    let client = &harness.client;
    let reads = READS.min(sizes[1] / PAGE);
    let read = async |game: usize, n| history_page(client, game, sizes[game], n, reads).await;
    let (start, worker) = timed(harness.start_worker()).await?;
    let cold = start + read(1, 0).await?;
    read(0, 0).await?;
    let mut times = [Vec::new(), Vec::new()];
    for n in 0..reads {
        for (game, times) in times.iter_mut().enumerate() {
            times.push(read(game, n).await?);
        }
    }
    Ok(PagingFigures {
        sizes,
        pages: times.map(Percentiles::of),
        cold_seconds: cold.as_secs_f64(),
        burst: Some(burst(harness, sizes[1] / PAGE).await?),
        memory_mib: worker.peak_memory(),
    })
}

/// Times one page, alternating between one player's guesses and a page of the whole game.
async fn history_page(
    client: &Client,
    game: usize,
    size: u64,
    n: u64,
    reads: u64,
) -> Result<Duration> {
    let id = load::game_id(game as u64);
    let nth_of_pages = n * (size / PAGE) / reads;
    let mut page = Page::default();
    let (time, guesses) = if n.is_multiple_of(2) {
        let player = format!("player-{nth_of_pages}").parse()?;
        let (time, history) = timed(client.history(&id, &player, page)).await?;
        (time, history.guesses)
    } else {
        page.offset = Some(nth_of_pages * PAGE);
        let (time, history) = timed(client.game_history(&id, HistoryOrder::Newest, page)).await?;
        (time, history.guesses)
    };
    ensure!(
        guesses.len() as u64 == PAGE,
        "a page has {} guesses",
        guesses.len()
    );
    Ok(time)
}

/// Sends many history calls at once. It bypasses `Client`, whose retries would hide an
/// `unavailable`.
async fn burst(harness: &Harness, players: u64) -> Result<Burst> {
    let nats = harness.connection.open_as_client().await?.nats().clone();
    let calls = BURST.min(players);
    let is_unavailable = async |n: u64| {
        let body = json!({"game": "G1", "player": format!("player-{n}")});
        let request = async_nats::Request::new()
            .payload(to_json(&body))
            .timeout(Some(CALL_TIMEOUT));
        let reply = nats
            .send_request(harness.js.names().api("history"), request)
            .await?;
        if let Ok(ErrorReply { error }) = serde_json::from_slice(&reply.payload) {
            ensure!(error.code == ApiError::UNAVAILABLE, "a history got {error}");
            return Ok(true);
        }
        let history: History = serde_json::from_slice(&reply.payload)?;
        ensure!(history.guesses.len() as u64 == PAGE, "a history is short");
        Ok(false)
    };
    let (time, answers) = timed(try_join_all((0..calls).map(is_unavailable))).await?;
    Ok(Burst {
        calls,
        unavailable: answers.into_iter().filter(|&it| it).count(),
        seconds: time.as_secs_f64(),
    })
}

pub async fn list(harness: &Harness, games: u64) -> Result<PagingFigures> {
    harness.reset().await?;
    let client = &harness.client;
    let reads = READS.min(games / PAGE);
    let read_all_over = async |size: u64| {
        let mut times = Vec::new();
        for n in 0..reads {
            times.push(list_page(client, size, n, reads).await?);
        }
        anyhow::Ok(Percentiles::of(times))
    };
    let worker = harness.start_worker().await?;
    load::create_games(harness, 0..SMALL).await?;
    let small = read_all_over(SMALL).await?;
    load::create_games(harness, SMALL..games).await?;
    worker.stop().await?;

    let (start, worker) = timed(harness.start_worker()).await?;
    let cold = start + list_page(client, games, 0, reads).await?;
    let large = read_all_over(games).await?;
    Ok(PagingFigures {
        sizes: [SMALL, games],
        pages: [small, large],
        cold_seconds: cold.as_secs_f64(),
        memory_mib: worker.peak_memory(),
        burst: None,
    })
}

/// Times the `n`th of `reads` pages spread over the list, alternating between the two orders.
async fn list_page(client: &Client, size: u64, n: u64, reads: u64) -> Result<Duration> {
    let mut request = ListRequest::default();
    request.order = n.is_multiple_of(2).then_some(ListOrder::Newest);
    request.page.offset = Some(n * (size - PAGE) / reads);
    let (time, list) = timed(client.list_games(&request)).await?;
    let (shown, total) = (list.games.len() as u64, list.total);
    ensure!(
        (shown, total) == (PAGE, size),
        "a list has {shown} of {total} games"
    );
    Ok(time)
}
