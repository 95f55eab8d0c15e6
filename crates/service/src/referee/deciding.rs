//! The referee's main job: read a page of the log, decide it, and write that to the journal.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use scoring_client::GameId;
use scoring_client::jetstream::Stored;
use scoring_referee::stored::{JournalEntry, MessageMetadata};
use scoring_referee::{
    BrokenGame, Change, Decision, Event, Games, Input, Message, NotLoaded, SetAside,
    StreamPosition, settlements,
};
use tokio::time::Instant;
use tracing::{error, warn};

use super::{Term, announcing, losses};
use crate::broker::fault::BrokerFault;
use crate::broker::host;
use crate::broker::link::JetStream;
use crate::log;
use crate::log::tail::{LogPage, Tail};
use crate::replica::CHECKPOINT_AT_LINES;

/// While the books cannot be written, deciding stops once they lack this many events.
const MOST_UNBOOKED: usize = 3 * CHECKPOINT_AT_LINES;

const LOADS_AT_ONCE: usize = 32;

/// A page of at least this many messages shows that there is a backlog.
const FULL_PAGE: usize = 512;

/// How long after its last ping a standby is assumed to be alive.
const STANDBY_LASTS: Duration = Duration::from_millis(250);

/// Decides every message of the log that comes `after` a position. `pinged_at` is when a standby
/// was last heard.
pub async fn run(
    term: &Term,
    after: StreamPosition,
    pinged_at: &Cell<Option<Instant>>,
) -> Result<Infallible, BrokerFault> {
    let replica = &term.replica;
    // What an earlier term knew of holds is out of date.
    replica.lock().await.games.expect([], after.sequence);
    losses::expect_holds(term, after.sequence).await?;
    let take = async |page| match page {
        LogPage::Messages(messages) => {
            // Leave the outbox to the standbys during a backlog, as only this worker can decide.
            if let Some(pinged_at) = pinged_at.get().filter(|_| messages.len() >= FULL_PAGE) {
                replica.busy_deciding_until.set(pinged_at + STANDBY_LASTS);
            }
            decide_page(term, &messages).await
        }
        LogPage::Lost(gap) => losses::hold_for_gap(term, gap).await,
    };
    let tail = Tail::new(&replica.js, &term.dialer, after, &replica.log_end);
    tail.read(take).await
}

async fn decide_page(term: &Term, mut messages: &[Stored]) -> Result<(), BrokerFault> {
    let mut changes = term.replica.changes();
    while term.replica.state().await?.unbooked.count > MOST_UNBOOKED {
        let _sender_lives = changes.changed().await;
    }
    let names = term.replica.js.names();
    if messages
        .iter()
        .any(|stored| log::is_hold(names, &stored.subject))
    {
        // Another process may have appended the hold since this term began.
        losses::expect_holds(term, messages[0].sequence - 1).await?;
    }
    let _keep_games = term.replica.keep_games.lock().await;
    while let Some(NotLoaded(needed)) = decide_some(term, &mut messages).await? {
        load(term, needed, messages).await?;
    }
    // Let the callers who waited for this page run before the next is decided.
    tokio::task::yield_now().await;
    Ok(())
}

/// Takes messages off the front, decides them, and writes them to the journal as one batch. It
/// stops at one that needs a game which is not in memory. The outbox later gets the batch from the
/// journal's consumer, in `outbox/deliveries.rs`.
async fn decide_some(
    term: &Term,
    messages: &mut &[Stored],
) -> Result<Option<NotLoaded>, BrokerFault> {
    let js = &term.replica.js;
    let mut state = term.lock().await?;
    let mut entries = Vec::with_capacity(messages.len());
    let mut not_loaded = None;
    while let [stored, rest @ ..] = messages {
        match state.games.decide(&log::message(js.names(), stored)?) {
            Ok(decision) => {
                let mut source = log::source(stored);
                source.needs_no_subject = term.skips_subjects.get();
                entries.push(entry(js, &state.games, decision, Some(source)));
            }
            Err(needed) => {
                not_loaded = Some(needed);
                break;
            }
        }
        *messages = rest;
    }
    let through = entries
        .last()
        .map_or(state.head.log, |last| last.decision.at);
    let entries = term.commit(&mut state, entries, through, false).await?;
    drop(state);
    announcing::results_without_subjects(term, &entries).await;
    Ok(not_loaded)
}

/// The journal's entry for a decision that has just been applied to `games`. It includes any
/// settlements, for the outbox to store.
pub fn entry(
    js: &JetStream,
    games: &Games,
    decision: Decision,
    source: Option<MessageMetadata>,
) -> JournalEntry {
    let mut settlements = Vec::new();
    for event in &decision.events {
        match event {
            Event::Changed(id, Change::Settled(_)) => {
                let settlement = games.get(id).and_then(|game| game.settlement());
                let fit = |whole| settlements::cut_to_fit(whole, host::largest_readable(js));
                settlements.extend(settlement.map(fit));
            }
            Event::SetAside(id, aside) => error!("game {id} is set aside: {}", aside.cause),
            _ => {}
        }
    }
    JournalEntry {
        decision,
        source,
        settlements,
    }
}

/// Loads the games `needed` by the first message, and also those that the later messages name.
async fn load(term: &Term, needed: Vec<GameId>, messages: &[Stored]) -> Result<(), BrokerFault> {
    let (replica, names) = (&term.replica, term.replica.js.names());
    let mut ids = BTreeSet::from_iter(needed);
    let mut guessed_in = BTreeSet::new();
    for Message { input, .. } in messages.iter().flat_map(|it| log::message(names, it)) {
        match input {
            Input::Guess(_) => guessed_in.extend(input.game()),
            _ => ids.extend(input.game()),
        }
    }
    ids.extend(guessed_in.iter().cloned());
    {
        let games = &replica.state().await?.games;
        guessed_in.retain(|id| games.must_load(id) && !games.roster().unsettled.contains_key(id));
    }
    // Guesses for this many games that are not in play are probably wrong ids. One read of the
    // catalogue rules those out faster than a search for each book.
    if guessed_in.len() > LOADS_AT_ONCE
        && let Err(fault) = replica.note_unknown(&guessed_in).await
    {
        warn!("looking for each game's book, as the catalogue cannot be read: {fault}");
    }
    let loads = stream::iter(&ids).map(|id| replica.load(id));
    let loaded: Vec<_> = loads.buffer_unordered(LOADS_AT_ONCE).collect().await;
    for result in loaded {
        match result {
            Err(BrokerFault::BadBook(broken)) => {
                set_aside(term, broken, messages[0].sequence).await?
            }
            other => other?,
        }
    }
    Ok(())
}

/// Stops one game from the message `from` on, so that the others can go on.
async fn set_aside(
    term: &Term,
    BrokenGame { game, cause }: BrokenGame,
    from: u64,
) -> Result<(), BrokerFault> {
    let aside = SetAside {
        from,
        cause,
        // The book may only have been out of reach. The replay finds out.
        needs_new_book: false,
    };
    let mut state = term.lock().await?;
    let at = state.head.log;
    let events = vec![Event::SetAside(game, aside)];
    let decision = Decision { at, events };
    state.games.follow(&decision)?;
    let entry = entry(&term.replica.js, &state.games, decision, None);
    term.commit(&mut state, vec![entry], at, false).await?;
    Ok(())
}
