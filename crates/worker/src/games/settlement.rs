//! Stores a game's final board and settlement, and stores again whatever of them has been lost.

use scoring_client::jetstream::Stored;
use scoring_client::{GameId, Settlement, Stream};

use super::final_board::{self, FinalBoard};
use super::live_board::{Care, LiveBoard};
use scoring_service::broker::fault::Fault;
use scoring_service::broker::host;
use scoring_service::broker::inspect;
use scoring_service::broker::link::JetStream;
use scoring_service::broker::write_once::{Writer, Written};
use crate::model::checkpoint::Tails;
use crate::model::final_result::{self, FinalResult};
use crate::model::outcome::Write;
use crate::model::record::Record;
use crate::model::settling;

/// What a call has stored that was not there.
#[derive(Default)]
pub struct Added {
    pub board: bool,
    pub settlement: bool,
}

pub struct Completed {
    pub added: Added,
    /// If not, the board is lost, and the results that are kept cannot make it again.
    pub is_whole: bool,
    /// The sequences of the board and of the settlement, if the call found them there.
    found: [(Stream, Option<u64>); 2],
}

impl Completed {
    /// Whether all that the game has was there by the time of `tails`.
    pub fn is_within(&self, tails: &Tails) -> bool {
        self.found.iter().all(|&(stream, found)| match found {
            Some(sequence) => sequence <= tails.position(stream),
            // If the game is whole now, this has been stored since.
            None => !self.is_whole,
        })
    }
}

pub async fn read(js: &JetStream, game: &GameId) -> Result<Option<Settlement>, Fault> {
    let message = find(js, game).await?;
    Ok(message.as_ref().map(Stored::json).transpose()?)
}

/// The message that holds a game's settlement.
pub async fn find(js: &JetStream, game: &GameId) -> Result<Option<Stored>, Fault> {
    let subject = js.names().settled(game);
    Ok(js.last(Stream::Settlements, &subject).await?)
}

/// Stores what a game has decided. The board goes first, so that whoever sees a settlement can read
/// its board.
pub async fn store(js: &JetStream, result: &FinalResult) -> Result<Added, Fault> {
    let board = final_board::store(js, result).await?;
    let message = result.message(js.names(), host::largest_readable(js));
    let settlement = store_message(js, &message, &result.settlement).await?;
    Ok(Added { board, settlement })
}

async fn store_message(
    js: &JetStream,
    message: &Write,
    settlement: &Settlement,
) -> Result<bool, Fault> {
    let end = final_result::end_mark(settlement);
    let written = Writer::new(js).try_create(message, end, None).await?;
    Ok(matches!(written, Written::Now))
}

/// Sees to it that a decided game has its final board and its settlement. It stores only what is
/// known to be the same as before, and so never a second, different settlement.
///
/// Every guess up to the game's end should have its outcome.
pub async fn complete(js: &JetStream, record: &Record) -> Result<Completed, Fault> {
    let message = find(js, record.id()).await?;
    let stored: Option<Settlement> = message.as_ref().map(Stored::json).transpose()?;
    let mut record = record.clone();
    if let Some(stored) = &stored {
        record.mark_settled(stored);
    }
    let agrees = |result: &FinalResult| result.agrees_with(&record, stored.as_ref());

    let board = final_board::read(js, &record).await?;
    let board_at = board.as_ref().map(|board| board.sequence);
    let mut result = board
        .and_then(|board| called_for(&record, board))
        .filter(agrees);
    let found = [
        (Stream::Boards, board_at.filter(|_| result.is_some())),
        (Stream::Settlements, message.map(|message| message.sequence)),
    ];
    let mut added = Added::default();
    if result.is_some() && stored.is_some() {
        return Ok(Completed {
            added,
            is_whole: true,
            found,
        });
    }
    // With nothing to compare it with, a result must rest on all of the game's guesses.
    let can_be_compared = stored.is_some() || record.decided.is_some();
    if result.is_none() && (can_be_compared || !may_lack_guesses(js, &record).await?) {
        result = from_results(js, &record).await?.filter(agrees);
    }

    if let Some(result) = &result {
        added = store(js, result).await?;
    } else if let Some(decided) = record.decided.filter(|decided| !decided.settlement.more) {
        let message = final_result::settlement_message(js.names(), &decided.settlement);
        added.settlement = store_message(js, &message, &decided.settlement).await?;
    }
    Ok(Completed {
        added,
        is_whole: result.is_some(),
        found,
    })
}

/// What the stored final board calls for, if that is whole and adds up.
pub async fn from_final_board(
    js: &JetStream,
    record: &Record,
) -> Result<Option<FinalResult>, Fault> {
    let board = final_board::read(js, record).await?;
    Ok(board.and_then(|board| called_for(record, board)))
}

fn called_for(record: &Record, board: FinalBoard) -> Option<FinalResult> {
    let result = FinalResult::as_decided(record, board.rows.clone())?;
    (result.rows == board.rows).then_some(result)
}

/// What the results that are stored now call for, if the game has ended.
async fn from_results(js: &JetStream, record: &Record) -> Result<Option<FinalResult>, Fault> {
    let (results, corrections) = tokio::try_join!(
        inspect::position(js, record.stream()),
        inspect::position(js, Stream::Boards)
    )?;
    let mut board = LiveBoard::new(js, record);
    board
        .refresh(
            js,
            record,
            Care::Final {
                results,
                corrections,
            },
        )
        .await?;
    Ok(FinalResult::of(record, &board.tally.standings))
}

async fn may_lack_guesses(js: &JetStream, record: &Record) -> Result<bool, Fault> {
    let (guesses, results) = tokio::try_join!(
        inspect::stream(js, Stream::Guesses),
        inspect::stream(js, record.stream())
    )?;
    Ok(settling::may_lack_guesses(record, &guesses, &results))
}
