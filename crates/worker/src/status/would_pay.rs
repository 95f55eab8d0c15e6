//! What a held game would pay, if it were settled on its board as that stands.

use anyhow::{Context, Result, bail};
use scoring_client::{Client, Game, Page, Payout, Row, Void};
use serde::Serialize;

use scoring_service::broker::fault::Fault;
use scoring_service::broker::link::JetStream;
use crate::games::bucket;
use crate::games::live_board::{Care, LiveBoard};
use crate::model::final_result;

/// More ranks than a game can have weights. So many rows fit in a reply, whatever the names.
const ROWS_PER_PAGE: u64 = 500;

/// This is not a `Settlement`, which would give a blind game's secret away.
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
            let would_pay = Self::of(game, pool, game.void.or(too_few), &rows);
            // The paid ranks come first, so no row after an unpaid one matters.
            if is_last || would_pay.payouts.len() < rows.len() {
                return Ok(would_pay);
            }
        }
    }

    /// For a blind game, whose rows the API keeps sealed. It takes the right to read the streams.
    pub async fn from_streams(js: &JetStream, game: &Game) -> Result<Self> {
        let record = match bucket::load(js, &game.settings.id).await {
            // A missing right shows as a refusal or as silence, depending on the accounts.
            Err(Fault::Call(_)) => bail!("the game is blind, so only an operator can see it"),
            loaded => loaded?.context("the game has been deleted")?,
        };
        let mut board = LiveBoard::new(js, &record);
        board.refresh(js, &record, Care::Live).await?;
        let standings = &board.tally.standings;
        let ranks = standings.rows_from(0);
        let rows: Vec<Row> = ranks.take(record.settings.weights.len()).collect();
        let (pool, void) = (standings.pool(&record), standings.void(&record));
        Ok(Self::of(game, pool, void, &rows))
    }

    /// `rows` are from rank 1.
    fn of(game: &Game, pool: u64, void: Option<Void>, rows: &[Row]) -> Self {
        let amounts = final_result::amounts(&game.settings, pool, void, rows);
        let payout = |(row, &amount)| {
            let mut payout = Payout::of(row);
            payout.amount = amount;
            payout
        };
        Self {
            payouts: rows.iter().zip(&amounts).map(payout).collect(),
            unpaid: pool - amounts.iter().sum::<u64>(),
            void,
        }
    }
}
