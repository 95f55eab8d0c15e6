//! A settled game's board, which is stored in pages.

use futures_util::{StreamExt, TryStreamExt, stream};
use scoring_client::jetstream::Stored;
use scoring_client::{GameId, Row, Stream};

use scoring_service::broker::fault::Fault;
use scoring_service::broker::link::JetStream;
use scoring_service::broker::write_once::{Writer, Written};
use crate::model::final_result::{self, FinalResult};
use crate::model::outcome::Write;
use crate::model::record::Record;

const PAGES_AT_ONCE: usize = 16;

pub struct FinalBoard {
    /// From rank 1.
    pub rows: Vec<Row>,
    /// The highest sequence that any of its pages has.
    pub sequence: u64,
}

/// `None` if the pages are not all there, or are not those that the game has decided on.
pub async fn read(js: &JetStream, record: &Record) -> Result<Option<FinalBoard>, Fault> {
    let mut rows = Vec::<Row>::new();
    let mut sequence = 0;
    while (rows.len() as u64) < record.players {
        let Some(stored) = page(js, record.id(), rows.len() + 1).await? else {
            return Ok(None);
        };
        match stored.json::<Vec<Row>>() {
            Ok(page) if !page.is_empty() => rows.extend(page),
            _ => return Ok(None),
        }
        sequence = sequence.max(stored.sequence);
    }
    let decided = record.decided.as_ref();
    let is_right = decided.is_none_or(|decided| decided.board == final_result::digest(&rows));
    let is_whole = rows.len() as u64 == record.players;
    Ok((is_right && is_whole).then_some(FinalBoard { rows, sequence }))
}

/// Whether any board, right or wrong, has been stored for the game.
pub async fn exists(js: &JetStream, game: &GameId) -> Result<bool, Fault> {
    Ok(page(js, game, 1).await?.is_some())
}

/// Whether a board other than this one has been stored for the game.
pub async fn has_rival(js: &JetStream, result: &FinalResult) -> Result<bool, Fault> {
    let Some(stored) = page(js, &result.settlement.game, 1).await? else {
        return Ok(false);
    };
    let ours = result.pages(js.names()).next();
    Ok(ours.is_none_or(|ours| ours.body != stored.payload))
}

/// Stores a board that the game has decided on, in place of any other. Says whether any of it was
/// not there.
pub async fn store(js: &JetStream, result: &FinalResult) -> Result<bool, Fault> {
    let writer = Writer::new(js);
    let end = final_result::end_mark(&result.settlement);
    let store_page = async |page: Write| {
        match writer.try_create(&page, end, None).await {
            Ok(Written::Now) => {}
            Ok(Written::Earlier(stored)) if stored.body == page.body => return Ok(false),
            Ok(Written::Earlier(_)) => writer.supersede(&page, end).await?,
            Err(fault) => return Err(fault),
        }
        Ok(true)
    };
    stream::iter(result.pages(js.names()))
        .map(store_page)
        .buffer_unordered(PAGES_AT_ONCE)
        .try_fold(false, async |any_new, is_new| Ok(any_new || is_new))
        .await
}

/// The newest version of the page that starts at a rank.
async fn page(js: &JetStream, game: &GameId, rank: usize) -> Result<Option<Stored>, Fault> {
    let subject = format!(
        "{}.{rank}",
        final_result::final_board_root(js.names(), game)
    );
    Ok(js.last(Stream::Boards, &subject).await?)
}
