//! Works a game's [`FinalResult`] out, stores it, and reads its final board back.

use futures_util::{StreamExt, TryStreamExt, stream};
use scoring_client::{Row, Stream};

use super::live_board::LiveBoard;
use crate::broker::fault::Fault;
use crate::broker::follower::{Follower, Item};
use crate::broker::inspect;
use crate::broker::link::JetStream;
use crate::broker::write_once::{Writer, Written};
use crate::model::final_result::{self, FinalResult};
use crate::model::record::Record;
use crate::model::settling;

const PAGES_AT_ONCE: usize = 16;

/// Right only once every guess up to the record's end has its outcome.
pub async fn work_out(js: &JetStream, record: &Record) -> Result<FinalResult, Fault> {
    let mut live = LiveBoard::new(js, record);
    live.refresh(js, record).await?;
    let Some(end) = live.standings.end else {
        return Err(Fault::NotEnded {
            game: record.id().clone(),
        });
    };
    let mut result = FinalResult::new(record, end, live.standings.rows_from(0).collect());

    // Asked last, so that it covers whatever expired while the results were being read.
    let (guesses, results) = tokio::try_join!(
        inspect::stream(js, Stream::Guesses),
        inspect::stream(js, record.stream())
    )?;
    let now = js.nats().now().into();
    result.settlement.incomplete = settling::is_incomplete(record, &guesses, &results, now);
    Ok(result)
}

/// Stores what is not stored yet, and says whether the settlement was. The board goes first, so
/// that whoever sees a settlement can read its board.
pub async fn store(js: &JetStream, result: &FinalResult) -> Result<Written, Fault> {
    let writer = Writer::new(js);
    let end = result.settlement.end_sequence;
    stream::iter(result.pages(js.names()))
        .map(async |page| writer.try_create(&page, end, None).await)
        .buffer_unordered(PAGES_AT_ONCE)
        .try_for_each(async |_| Ok(()))
        .await?;
    let settlement = result.message(js.names(), js.nats().max_payload());
    writer.try_create(&settlement, end, None).await
}

/// A settled game's board, from rank 1.
pub async fn final_board(js: &JetStream, record: &Record) -> Result<Vec<Row>, Fault> {
    let rows = final_board_if_whole(js, record).await?;
    rows.ok_or_else(|| Fault::DamagedBoard {
        game: record.id().clone(),
    })
}

pub async fn final_board_if_whole(
    js: &JetStream,
    record: &Record,
) -> Result<Option<Vec<Row>>, Fault> {
    let mut rows = Vec::<Row>::new();
    let mut is_damaged = false;
    let add_page = |page: Item<'_>| match serde_json::from_slice::<Vec<Row>>(page.payload) {
        Ok(page) => rows.extend(page),
        Err(_) => is_damaged = true,
    };
    let pages = format!(
        "{}.*",
        final_result::final_board_root(js.names(), record.id())
    );
    Follower::new(Stream::Boards, pages)
        .catch_up(js, add_page)
        .await?;

    // Pages are stored several at a time, and so in any order.
    rows.sort_by_key(|row| row.rank);
    rows.dedup_by_key(|row| row.rank);
    let is_whole = !is_damaged && rows.len() as u64 == record.players;
    Ok(is_whole.then_some(rows))
}
