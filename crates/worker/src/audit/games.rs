//! The last pass: does every settled game have the settlement and the final board that its results
//! call for?

use std::cell::RefCell;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use scoring_client::Stream;
use scoring_client::jetstream::Stored;

use super::archives;
use super::context::{AT_ONCE, Audit};
use super::findings::Kind;
use scoring_service::broker::fault::Fault;
use scoring_service::broker::inspect;
use crate::games::shared_reading::{self, Game};
use crate::games::{bucket, final_board, settlement};
use crate::model::checkpoint::Tails;
use crate::model::final_result::FinalResult;
use crate::model::record::{self, Record};
use crate::model::settling;

/// How many games are gathered, so that they can share a reading of their results.
const BATCH: usize = 2048;

/// Checking a game takes its whole board in memory.
const BOARDS_AT_ONCE: usize = 8;

pub async fn check(audit: &Audit<'_>) -> Result<()> {
    let settled = RefCell::new(Vec::new());
    let gather = async |stored| {
        settled.borrow_mut().extend(settled_game(audit, &stored)?);
        if settled.borrow().len() >= BATCH {
            check_together(audit, settled.take()).await?;
        }
        Ok(())
    };
    audit.each(Stream::Games, 1, gather).await?;
    check_together(audit, settled.take()).await?;

    let check = async |stored| check_not_orphaned(audit, &stored).await;
    audit.each(Stream::Settlements, AT_ONCE, check).await
}

fn settled_game(audit: &Audit<'_>, stored: &Stored) -> Result<Option<Record>> {
    // The bucket also holds the ledger, and what workers write to learn the broker's clock.
    let own_keys = format!("{}.broker.", audit.js.names().root(Stream::Games));
    if stored.subject.starts_with(&own_keys) {
        return Ok(None);
    }
    let Ok(record) = Record::read(&stored.subject, &stored.payload, stored.sequence) else {
        audit.found_unreadable_game(&stored.subject)?;
        return Ok(None);
    };
    Ok(record.filter(|record| record.settled))
}

async fn check_together(audit: &Audit<'_>, mut records: Vec<Record>) -> Result<()> {
    while !records.is_empty() {
        let tails = inspect::tails(audit.js).await?;
        let check_one = async |game: Game| {
            let subject = audit.js.names().settled(game.record.id());
            match audit.despite_damage(check_settled(audit, game, &tails).await) {
                Err(error) if error.downcast_ref().is_some_and(Fault::is_about_one_record) => {
                    let detail = "the settlement or one of the game's results cannot be read";
                    audit.found(Kind::Differing, &subject, None, detail)
                }
                checked => checked,
            }
        };
        let games = shared_reading::read(audit.js, &mut records, &tails).await;
        let checks = stream::iter(games).map(check_one);
        checks.buffered(BOARDS_AT_ONCE).try_collect::<()>().await?;
    }
    Ok(())
}

async fn check_settled(audit: &Audit<'_>, mut game: Game, tails: &Tails) -> Result<()> {
    audit.summary.borrow_mut().settlements += 1;
    let js = audit.js;
    archives::check(audit, &game.record).await?;
    let (guesses, results) = (tails.of(Stream::Guesses), tails.of(game.record.stream()));
    // Where guesses have expired or were lost, the stored board has to be taken on trust.
    let has_results =
        |game: &Game| !settling::may_lack_guesses(&game.record, &guesses.info, &results.info);
    while has_results(&game) {
        let read = game.finish_reading(js, tails).await;
        // If it has been archived meanwhile, its results may have gone from under the reading.
        let is_newer = |now: &Record| now.volumes() != game.record.volumes() || now.is_forgotten();
        match bucket::load(js, game.record.id()).await?.filter(is_newer) {
            Some(now) => game = Game::new(js, now),
            None => {
                read?;
                break;
            }
        }
    }
    check_settlement(audit, &game, has_results(&game)).await
}

/// `has_results` says whether the game's board has been read, and rests on all of its guesses.
async fn check_settlement(audit: &Audit<'_>, game: &Game, has_results: bool) -> Result<()> {
    let mut record = game.record.clone();
    let js = audit.js;
    let subject = js.names().settled(record.id());
    let found = |kind, detail| audit.found(kind, &subject, None, detail);

    let stored = settlement::read(js, record.id()).await?;
    if let Some(stored) = &stored {
        if record
            .decided
            .as_ref()
            .is_some_and(|decided| !record::is_same(&decided.settlement, stored))
        {
            return found(Kind::Differing, "the game decided on another settlement");
        }
        record.mark_settled(stored);
    }
    let board = settlement::from_final_board(js, &record).await?;
    let board = board.filter(|board| board.agrees_with(&record, stored.as_ref()));

    let mut due = None;
    if has_results && !record.rulings.incomplete {
        let standings = &game.board.tally.standings;
        if record.course.closes_at != standings.closes_at(&record) {
            return found(
                Kind::Differing,
                "the game's results call for another closes_at",
            );
        }
        due = FinalResult::of(&record, standings);
    }
    if due
        .as_ref()
        .is_some_and(|due| !due.agrees_with(&record, stored.as_ref()))
    {
        let detail = "the game's results call for another settlement, which is never sent";
        return found(Kind::Differing, detail);
    }
    let is_board_right =
        board.is_some_and(|board| due.as_ref().is_none_or(|due| due.rows == board.rows));
    if stored.is_some() && is_board_right {
        return Ok(());
    }

    if !audit.repair {
        if !is_board_right && final_board::exists(js, record.id()).await? {
            return found(
                Kind::Differing,
                "the final board is not that of the results",
            );
        }
        return found(
            Kind::Missing,
            "the game is settled, and lacks its settlement or final board",
        );
    }
    // Only a stored settlement vouches for a board that is made from the results alone.
    if let Some(due) = due.filter(|_| stored.is_some()) {
        final_board::store(js, &due).await?;
    }
    if !settlement::complete(js, &record).await?.is_whole {
        let detail = "the final board is lost, and the results that are kept cannot make it again";
        return found(Kind::Missing, detail);
    }
    found(
        Kind::Repaired,
        "the game has its own settlement and final board again",
    )
}

async fn check_not_orphaned(audit: &Audit<'_>, settlement: &Stored) -> Result<()> {
    let orphaned = |detail| audit.found(Kind::Orphaned, &settlement.subject, None, detail);
    let last_token = settlement.subject.rsplit('.').next().unwrap_or_default();
    let record = match last_token.parse() {
        Ok(id) => match bucket::load(audit.js, &id).await {
            // The game's own check has reported that.
            Err(fault) if fault.is_about_one_record() => return Ok(()),
            loaded => loaded?,
        },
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
