//! A settled game as one file, which anybody can check with no server. docs/backup.md describes it.

mod differences;
mod replay;
mod verify;

use anyhow::Result;
use scoring_client::{ApiError, Attempt, Code, Error, Game as View, GameId, RejectionCode};
use scoring_client::{Row, Settlement, Stream, Transfer};
use scoring_referee::Game;
use scoring_referee::settlements::is_same;
use scoring_service::replica::Replica;
use serde::{Deserialize, Serialize};

pub use self::differences::Difference;
pub use self::verify::Verifier;

/// The export format that is written. Format 1 has no transfers and no `charged`, and uses
/// `rewinds` to explain guesses that are not in the order of their sequences.
const FORMAT: u32 = 2;

/// One line of an export. The order is: the header, the guesses, the board's rows, the transfers
/// and the settlement.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ExportLine {
    Export(Box<ExportHeader>),
    Guess(Box<Attempt>),
    Row(Row),
    Transfer(Transfer),
    Settlement(Box<Settlement>),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ExportHeader {
    pub format: u32,
    pub game: View,
    pub secret: Code,
    /// How many guesses follow.
    pub guesses: u64,
    /// Whether the game was created by release 0.1.1 or 0.1.0, and keeps their rules.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub first_rules: bool,
    /// Only in format 1: each time that the guess stream went back during the game.
    #[serde(default, skip_serializing)]
    pub rewinds: Vec<serde_json::Value>,
}

impl ExportHeader {
    fn has_legacy_rules(&self) -> bool {
        self.first_rules || self.format < FORMAT
    }
}

/// Hands each line of a settled game to `write`. Returns whether its guesses add up to its settlement.
pub async fn of(
    replica: &Replica,
    id: &GameId,
    mut write: impl FnMut(ExportLine) -> Result<()>,
) -> Result<bool> {
    // The export has the settlement that was sent to be paid, so that `verify` checks that one.
    let js = &replica.js;
    let sent = js
        .last(Stream::Settlements, &js.names().settled(id))
        .await?;
    let sent: Option<Settlement> = sent.map(|stored| stored.json()).transpose()?;

    replica.catch_up().await?;
    let write_game = |game: Option<&Game>| {
        let (game, own) = exportable(id, game).map_err(Error::Api)?;
        let head = ExportHeader {
            format: FORMAT,
            first_rules: game.setup().has_legacy_rules,
            game: game.view(),
            secret: game.setup().secret.clone(),
            guesses: game.entries().len() as u64,
            rewinds: Vec::new(),
        };
        // Verify only if the settlement may not follow from the guesses. Normally it has just been
        // worked out from them, and a second copy of the game would only double the memory.
        let is_doubtful =
            game.is_recalled() || sent.as_ref().is_some_and(|sent| !is_same(sent, &own));
        let verifier = is_doubtful.then(|| Verifier::new(head.clone()));
        let mut verifier = verifier.transpose().map_err(anyhow::Error::msg)?;

        write(ExportLine::Export(head.into()))?;
        for entry in game.entries() {
            verifier.iter_mut().for_each(|it| it.add_guess(&entry));
            write(ExportLine::Guess(entry.into()))?;
        }
        for row in game.rows_from(0) {
            verifier.iter_mut().for_each(|it| it.add_row(row.clone()));
            write(ExportLine::Row(row))?;
        }
        for transfer in game.transfers_from(0).into_iter().flatten() {
            verifier
                .iter_mut()
                .for_each(|it| it.add_transfer(transfer.clone()));
            write(ExportLine::Transfer(transfer))?;
        }
        let settlement = sent.unwrap_or(own);
        let adds_up = verifier.is_none_or(|it| it.finish(&settlement).is_empty());
        write(ExportLine::Settlement(settlement.into()))?;
        Ok(adds_up)
    };
    replica.with_game(id, write_game).await?
}

fn exportable<'a>(id: &GameId, game: Option<&'a Game>) -> Result<(&'a Game, Settlement), ApiError> {
    let Some(game) = game else {
        let message = format!("there is no game {id}");
        return Err(ApiError::new(RejectionCode::UnknownGame, message));
    };
    let Some(settlement) = game.settlement() else {
        let message = format!("game {id} is {}, and has to settle first", game.state());
        return Err(ApiError::new(ApiError::GAME_OPEN, message));
    };
    if game.is_forgotten() {
        let message = format!("the results of game {id} have been removed");
        return Err(ApiError::new(ApiError::NOT_FOUND, message));
    }
    Ok((game, settlement))
}
