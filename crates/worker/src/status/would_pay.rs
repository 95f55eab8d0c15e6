//! What a held game would pay, if it were settled on its board as that stands.

use anyhow::{Context, Result, bail};
use scoring_client::{Client, Game, Page, Payout, Row, Void};
use serde::Serialize;

use scoring_service::broker::fault::BrokerFault;
use scoring_service::broker::link::JetStream;
use scoring_service::replica::Replica;

/// More than the number of weights that a game can have, and few enough to fit in a reply even with
/// the longest names.
const ROWS_PER_PAGE: u64 = 500;

/// A held game's prospective payouts. A `Settlement` would reveal a blind game's secret.
#[derive(Serialize)]
pub struct WouldPay {
    pub payouts: Vec<Payout>,
    pub unpaid: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub void: Option<Void>,
}

impl WouldPay {
    /// For a game that is not blind.
    pub async fn from_api(client: &Client, game: &Game) -> Result<Self> {
        let mut rows = Vec::new();
        loop {
            let page = Page {
                limit: Some(ROWS_PER_PAGE),
                offset: Some(rows.len() as u64),
            };
            let board = client.board(&game.settings.id, page).await?;
            let is_last = (board.rows.len() as u64) < ROWS_PER_PAGE;
            rows.extend(board.rows);
            let pool = board.pool.unwrap_or(game.settings.pool);
            let too_few = (board.players_needed > Some(0)).then_some(Void::TooFewPlayers);
            let void = game.void.or(too_few);
            let amounts = match void {
                Some(_) => Vec::new(),
                None => game.settings.prizes(pool, rows.iter().map(|row| row.score)),
            };
            // The paid ranks come first, so no row after an unpaid one matters.
            if is_last || amounts.len() < rows.len() {
                return Ok(Self::new(pool, void, rows.into_iter().zip(amounts)));
            }
        }
    }

    /// For a blind game, whose rows the API keeps sealed. It needs permission to read the streams.
    pub async fn from_streams(js: &JetStream, game: &Game) -> Result<Self> {
        let replica = match Replica::open(js).await {
            // A missing right shows as a refusal or as silence, depending on the accounts.
            Err(BrokerFault::Call(_)) => bail!("the game is blind, so only an operator can see it"),
            opened => opened?,
        };
        let found = replica.with_game(&game.settings.id, |game| game.map(Self::of));
        found.await?.context("the game is gone")
    }

    pub fn of(game: &scoring_referee::Game) -> Self {
        let prizes = game.prizes_now();
        Self::new(
            game.pool(),
            prizes.void,
            game.rows_from(0).zip(prizes.amounts),
        )
    }

    fn new(pool: u64, void: Option<Void>, winners: impl Iterator<Item = (Row, u64)>) -> Self {
        let payout = |(row, amount)| {
            let mut payout = Payout::of(&row);
            payout.amount = amount;
            payout
        };
        let payouts: Vec<_> = winners.map(payout).collect();
        Self {
            unpaid: pool - payouts.iter().map(|it| it.amount).sum::<u64>(),
            payouts,
            void,
        }
    }
}
