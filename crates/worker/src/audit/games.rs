//! The last pass: does every settled game have the settlement and the final board that its results
//! call for?

use anyhow::Result;
use scoring_client::jetstream::Stored;
use scoring_client::{Settlement, Stream};

use super::context::{AT_ONCE, Audit};
use super::findings::Kind;
use crate::games::bucket;
use crate::model::final_result::FinalResult;
use crate::model::record::{End, Record};
use crate::service::settlement::{self, final_board, final_board_if_whole};

pub async fn check(audit: &Audit<'_>) -> Result<()> {
    // One game at a time, as checking one takes its whole board in memory.
    let check = async |stored| check_game(audit, &stored).await;
    audit.each(Stream::Games, 1, check).await?;

    let check = async |stored| check_not_orphaned(audit, &stored).await;
    audit.each(Stream::Settlements, AT_ONCE, check).await
}

async fn check_game(audit: &Audit<'_>, stored: &Stored) -> Result<()> {
    let Ok(record) = Record::read(&stored.subject, &stored.payload, stored.sequence) else {
        // The bucket also holds what workers write to learn the broker's clock.
        let clock_keys = format!("{}.broker.", audit.js.names().root(Stream::Games));
        if stored.subject.starts_with(&clock_keys) {
            return Ok(());
        }
        return audit.found(Kind::Differing, &stored.subject, None, "it is not a game");
    };
    if let Some(record) = record
        && record.settled
        && let Some(end) = record.end
    {
        check_settled(audit, &record, end).await?;
    }
    Ok(())
}

async fn check_settled(audit: &Audit<'_>, record: &Record, end: End) -> Result<()> {
    audit.summary.borrow_mut().settlements += 1;
    let js = audit.js;
    let subject = js.names().settled(record.id());
    let found = |kind, detail| audit.found(kind, &subject, None, detail);

    let board = final_board_if_whole(js, record).await?;
    let mut due = settlement::work_out(js, record).await?;
    if due.settlement.incomplete {
        // Some results have expired, so the stored board has to be taken on trust. The payouts can
        // still be checked against it.
        due = FinalResult::new(record, end, final_board(js, record).await?);
    }
    let stored = js.next(Stream::Settlements, &subject, 0).await?;
    if let Some(stored) = &stored
        && !agrees(stored, &due.settlement)
    {
        let detail = "the game's results call for another settlement";
        return found(Kind::Differing, detail);
    }
    if let Some(rows) = &board
        && *rows != due.rows
    {
        let detail = "the final board is not that of the results";
        return found(Kind::Differing, detail);
    }
    if stored.is_some() && board.is_some() {
        return Ok(());
    }
    if !audit.repair {
        let detail = "the game is settled, and lacks its settlement or final board";
        return found(Kind::Missing, detail);
    }
    settlement::store(js, &due).await?;
    final_board(js, record).await?;
    let detail = "the game lacked its settlement or final board, and has both now";
    found(Kind::Repaired, detail)
}

fn agrees(stored: &Stored, due: &Settlement) -> bool {
    let Ok(mut stored) = stored.json::<Settlement>() else {
        return false;
    };
    // How many payouts fit in a message depends on the server, so a list that was cut need only be
    // the start of the whole one.
    if stored.more && due.payouts.starts_with(&stored.payouts) {
        stored.more = false;
        stored.payouts = due.payouts.clone();
    }
    // Results may have expired since the game settled, so this is allowed to differ.
    stored.incomplete = due.incomplete;
    stored == *due
}

async fn check_not_orphaned(audit: &Audit<'_>, settlement: &Stored) -> Result<()> {
    let orphaned = |detail| audit.found(Kind::Orphaned, &settlement.subject, None, detail);
    let last_token = settlement.subject.rsplit('.').next().unwrap_or_default();
    let record = match last_token.parse() {
        Ok(id) => bucket::load(audit.js, &id).await?,
        Err(_) => None,
    };
    if record.is_none_or(|record| record.end.is_none()) {
        return orphaned("it settles no game that has ended");
    }
    if audit.is_second(Stream::Settlements, settlement).await? {
        return orphaned("it is a second settlement");
    }
    Ok(())
}
