//! Turns all that is stored of one game into its book, and checks that against what it has paid.

use scoring_client::jetstream::Stored;
use scoring_client::{Game as View, GameId, Held, Row, Ruling, RulingAction, Settlement};
use scoring_referee::{
    BookLine, BrokenGame, CatalogueEntry, Change, Decision, Event, Games, StreamPosition,
    Unsettled, settlements,
};
use time::OffsetDateTime;
use tracing::warn;

use super::evidence::{self, GameEvidence};
use super::old::record::GameRecord;
use super::old_log::OldLog;
use super::pending::PendingOutcome;
use super::play::OldGameReplay;

pub struct Imported {
    pub id: GameId,
    pub lines: Vec<BookLine>,
    pub view: View,
    /// Its entry in the roster, unless it has settled.
    pub unsettled: Option<Box<Unsettled>>,
    pub listings: Vec<CatalogueEntry>,
    pub pending: Vec<PendingOutcome>,
    /// Its settlement, if that has yet to be stored.
    pub unpublished: Option<Settlement>,
}

/// The record must agree with the stored settlement. A game that is still open is
/// closed if `closed_at` is given.
pub fn import(
    record: &GameRecord,
    mut evidence: GameEvidence,
    unanswered: Vec<Stored>,
    log: &OldLog,
    closed_at: Option<OffsetDateTime>,
) -> Result<Imported, BrokenGame> {
    let rows = evidence.rows();
    let stored = evidence.settlement.take();
    let decided = record.decided.as_ref().map(|it| &it.settlement);
    let paid = stored.as_ref().map(|(it, _)| it).or(decided);
    let is_final = |paid| evidence::is_final_board(&rows, record, paid);
    let board = paid.is_some_and(is_final).then_some(&rows[..]);

    let mut play = OldGameReplay::begin(record, log);
    let mut after_forgetting = Vec::new();
    if let Some(through) = record.archive.forgotten_through {
        after_forgetting.extend(unanswered.into_iter().filter(|it| it.sequence > through));
    } else {
        for step in evidence.steps(record, unanswered, log) {
            play.step(step);
        }
    }
    play.end_if_due(None);
    if let Some(now) = closed_at {
        play.close(now);
    }

    let at = StreamPosition {
        sequence: record.counts_through().unwrap_or(log.end.sequence),
        stamp: match &stored {
            Some((_, stored_at)) => *stored_at,
            None => log.end.stamp.max(record.created_by),
        },
    };
    let has_rival = paid.is_none() && !play.begins_with(&rows);
    let hold = hold(record, has_rival);
    let is_held = hold.is_some();
    let rulings = &record.rulings;
    let lifted = || Held::new(Held::INCOMPLETE, "it was told to settle on what there is");
    if let Some(held) = hold.or(rulings.incomplete.then(lifted)) {
        play.apply(Change::Held(held), at);
    }
    if record.is_cancelled() {
        let ruling = Ruling::new(RulingAction::Cancel, None, rulings.cancel_reason.clone());
        play.apply(Change::Ruled(ruling), at);
    }
    let paid = paid.filter(|_| !is_held);
    if !is_held && !record.awaits_review() {
        play.settle(at);
    }
    if let Some(paid) = paid {
        play.recall(paid, board, at);
    }
    if record.is_forgotten() {
        play.forget(at);
        for guess in after_forgetting {
            play.decide_guess(guess);
        }
    }

    let (mut lines, pending) = play.finish()?;
    if is_held
        && let Some(decided) = decided
        && !would_pay(&lines, decided)?
    {
        reopen_decision(&mut lines);
    }
    let mut imported = check(record, lines, paid, board)?;
    imported.pending = pending;
    imported.unpublished.take_if(|_| stored.is_some());
    Ok(imported)
}

/// The game's hold, other than for review. `has_rival` says that a final board is stored which does
/// not follow from the game's guesses.
fn hold(record: &GameRecord, has_rival: bool) -> Option<Held> {
    let mut held = record.rulings.hold.clone();
    if has_rival && !record.rulings.warned_of_earlier_board {
        let cause = "it may have paid already, and differently: an earlier final board was stored; \
                     look in your payment records";
        held.get_or_insert(Held::new(Held::INCOMPLETE, cause));
    }
    let mut held = held?;
    held.decided = record.decided.is_some();
    Some(held)
}

/// Whether forcing a held game to settle gives this settlement.
fn would_pay(lines: &[BookLine], settlement: &Settlement) -> Result<bool, BrokenGame> {
    let mut games = Games::default();
    for (at, event) in lines.iter().cloned() {
        let events = vec![event];
        games.follow(&Decision { at, events })?;
    }
    let game = games
        .get(&settlement.game)
        .expect("its first line makes it");
    let payouts = settlement.payouts.iter();
    let listed = Vec::from_iter(payouts.map(|it| (it.player.clone(), it.amount)));
    let winners = game.rows_from(0).zip(game.prizes_now().amounts);
    let shares = Vec::from_iter(winners.map(|(row, amount)| (row.player, amount)));
    Ok(shares == listed || settlement.more && shares.starts_with(&listed))
}

/// Clears `decided` on the game's holds, so that a forced settlement is marked `incomplete`.
fn reopen_decision(lines: &mut [BookLine]) {
    for (_, event) in lines {
        if let Event::Changed(_, Change::Held(held)) = event {
            held.decided = false;
            held.message +=
                "; it may have paid already, and differently, so look in your payment records";
        }
    }
}

/// Reads the book as a worker will. It must give what the game has `paid`, and its final `board`.
fn check(
    record: &GameRecord,
    lines: Vec<BookLine>,
    paid: Option<&Settlement>,
    board: Option<&[Row]>,
) -> Result<Imported, BrokenGame> {
    let id = record.id();
    let mut games = Games::default();
    let mut read = Vec::with_capacity(lines.len());
    for (at, event) in lines {
        let events = vec![event];
        let mut decision = Decision { at, events };
        games.follow(&decision)?;
        read.push((at, decision.events.remove(0)));
    }
    let mut listings = games.take_listings();
    if let [only] = &listings[..]
        && only.is_forgotten
    {
        let mut settled = only.clone();
        settled.is_forgotten = false;
        listings.insert(0, settled);
    }

    let game = games.get(id).expect("its first line makes it");
    let settlement = game.settlement();
    let differs = |what| BrokenGame {
        game: id.clone(),
        cause: format!("its {what} would not stay the same"),
    };
    if let Some(paid) = paid {
        let is_same = |own: &Settlement| settlements::is_same(own, paid);
        if !settlement.as_ref().is_some_and(is_same) {
            return Err(differs("settlement"));
        }
        let rows = Vec::from_iter(game.rows_from(0));
        if board.is_some_and(|board| board != rows) {
            return Err(differs("final board"));
        }
        if !evidence::is_final_board(&rows, record, paid) {
            warn!(game = %id, "its final board was lost; it has its payouts, and what is known");
        }
    }
    Ok(Imported {
        id: id.clone(),
        lines: read,
        view: game.view(),
        unsettled: games.roster().unsettled.get(id).cloned(),
        listings,
        pending: Vec::new(),
        unpublished: settlement,
    })
}
