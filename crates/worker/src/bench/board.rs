//! How fast one large game's board is rebuilt and read.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use scoring_client::{GameId, Page, Stream};
use serde::Serialize;

use super::contender::Contender;
use super::load;
use super::site::Site;
use super::spread::Spread;

const READS: u64 = 500;

#[derive(Serialize)]
pub struct Figures {
    pub guesses: u64,
    pub players: u64,
    pub rebuilt_per_second: f64,
    pub top_ten: Spread,
    pub around: Spread,
    pub memory_mib: Option<f64>,
}

/// Measures after a fifth of the guesses and after all of them, with the same players, to show what
/// memory follows.
pub async fn measure(
    site: &Site,
    guesses: u64,
    mut report: impl FnMut(Figures) -> Result<()>,
) -> Result<()> {
    let (js, players) = (&site.js, (guesses / 10).max(1));
    site.reset().await?;
    load::create_games(js, 1).await?;
    let (client, game) = (
        site.connection
            .client()
            .await?
            .with_timeout(Duration::from_secs(600)),
        "G0".parse::<GameId>()?,
    );
    let mut published = 0;
    for guesses in [(guesses / 5).max(1), guesses] {
        load::publish(
            js,
            (published..guesses).map(|n| load::in_game(n, 0, n % players)),
        )
        .await?;
        published = guesses;
        load::drained(js, &mut [Contender::start(&site.connection, &[])?]).await?;
        load::ensure_count(js, Stream::Results, guesses).await?;

        let cold = Contender::start(&site.connection, &[])?;
        client.game(&game).await?;
        let started = Instant::now();
        let board = client.board(&game, Page::first(10)).await?;
        let rebuilt_per_second = guesses as f64 / started.elapsed().as_secs_f64();
        ensure!(
            board.players == players,
            "the board has {} players, expected {players}",
            board.players
        );

        let (mut top_ten, mut around) = (Vec::new(), Vec::new());
        for read in 0..READS {
            let (player, started) = (
                format!("player-{}", read * players / READS).parse()?,
                Instant::now(),
            );
            let rows = client.board_around(&game, &player, 10).await?.rows;
            around.push(started.elapsed());
            ensure!(
                rows.iter()
                    .any(|row| row.player == player && row.attempts >= guesses / players),
                "{player} is missing"
            );
            let started = Instant::now();
            client.board(&game, Page::first(10)).await?;
            top_ten.push(started.elapsed());
        }
        let (top_ten, around) = (Spread::of(top_ten), Spread::of(around));
        report(Figures {
            guesses,
            players,
            rebuilt_per_second,
            top_ten,
            around,
            memory_mib: cold.peak_memory(),
        })?;
    }
    Ok(())
}
