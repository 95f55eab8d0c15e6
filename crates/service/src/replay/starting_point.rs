//! Finds what is known of a game that is set aside, and where its replay can begin.

use scoring_client::jetstream::Stored;
use scoring_client::{GameId, Settlement, Stream};
use scoring_referee::{BookLine, SetAside, StreamPosition};

use super::ReplayError;
use super::records::{self, Lines};
use crate::broker::fault::BrokerFault;
use crate::broker::{checked_read, mark};
use crate::log;
use crate::replica::Replica;

/// How far a game had got when it was set aside. This is known without its book.
pub enum GameStage {
    /// `changes` is how many changes the game had had.
    Unsettled {
        changes: u64,
    },
    Settled {
        is_forgotten: bool,
    },
    /// There was no such game, only junk on its book's subject.
    Absent,
}

pub struct StartingPoint {
    pub aside: SetAside,
    pub stage: GameStage,
    /// The game's stored settlement, if there is one. It may have been paid already.
    pub settlement: Option<Box<Settlement>>,
    /// The message that ended or settled the game. A deadline acts at any message, so this may be
    /// another game's, and have been erased.
    pub ended: Option<StreamPosition>,
    /// The lines to start from, which are applied without being decided again.
    pub lines: Vec<BookLine>,
    /// The log is read after this sequence.
    pub after: u64,
    /// Whether `lines` may lack events from before `after`.
    pub is_doubtful: bool,
}

/// Starts from the first of these that is available: a sound book, the game as it was imported, the
/// command that created it, and what is left of a damaged book.
pub async fn find(replica: &Replica, id: &GameId) -> Result<StartingPoint, ReplayError> {
    let js = &replica.js;
    let aside = replica
        .state()
        .await?
        .games
        .roster()
        .set_aside
        .get(id)
        .cloned();
    let aside = aside.ok_or(BrokerFault::Deposed)?;
    let book = records::book(replica, id).await?;
    let stored = checked_read::last(js, Stream::Settlements, &js.names().settled(id)).await?;
    // When the log is decided again, a settlement is there before the messages that led to it.
    let is_earlier = |it: &Stored| it.guess_sequence().is_none_or(|at| at < aside.from);
    let had_settled = stored.as_ref().is_some_and(is_earlier);
    let settlement: Option<Box<Settlement>> = stored.and_then(|stored| stored.json().ok());
    let KnownGame {
        stage,
        created,
        ended,
    } = known_of(replica, id, had_settled && settlement.is_some()).await?;
    let imported_through = records::imported_through(replica).await?;
    let import = records::import(replica, id).await?;

    let before_aside = aside.from.saturating_sub(1);
    let book_end = book.readable.last().map(|&(at, _)| at);
    let after_book = |end: StreamPosition| end.sequence.min(before_aside).max(imported_through);
    let mut is_doubtful = false;
    let (lines, after) = if let Some(end) = book_end
        && is_whole(&book)
        && !aside.needs_new_book
        && log::has(js, Stream::Guesses, end).await?
    {
        (book.readable, after_book(end))
    } else if is_whole(&import) {
        (import.readable, imported_through)
    } else if let Some(created) = created
        && has_create(replica, id, created).await?
    {
        (Vec::new(), created.sequence - 1)
    } else if matches!(stage, GameStage::Absent) {
        (Vec::new(), before_aside)
    } else if let Some(end) = book_end {
        is_doubtful = true;
        (book.readable, after_book(end))
    } else {
        return Err("neither its book nor the guess stream has its creation any more".into());
    };
    Ok(StartingPoint {
        aside,
        stage,
        settlement,
        ended,
        lines,
        after,
        is_doubtful,
    })
}

fn is_whole(lines: &Lines) -> bool {
    !lines.is_damaged && !lines.readable.is_empty()
}

/// What the roster or the catalogue says of a game.
struct KnownGame {
    stage: GameStage,
    created: Option<StreamPosition>,
    ended: Option<StreamPosition>,
}

async fn known_of(
    replica: &Replica,
    id: &GameId,
    had_settled: bool,
) -> Result<KnownGame, BrokerFault> {
    if let Some(game) = replica.state().await?.games.roster().unsettled.get(id) {
        let changes = game.changes;
        return Ok(KnownGame {
            stage: GameStage::Unsettled { changes },
            created: Some(game.created),
            ended: game.ended,
        });
    }
    let listed = records::settled_games(replica).await?.remove(id);
    let mut stage = GameStage::Absent;
    if listed.is_some() || had_settled {
        let is_forgotten = listed.is_some_and(|game| game.forgotten.is_some());
        stage = GameStage::Settled { is_forgotten };
    }
    Ok(KnownGame {
        stage,
        created: listed.map(|game| game.created),
        ended: listed.map(|game| game.settled),
    })
}

/// Whether the log has the very command that created the game. A repeat of it will not do, as that
/// may have another secret, or come after a `forget`.
async fn has_create(
    replica: &Replica,
    id: &GameId,
    created: StreamPosition,
) -> Result<bool, BrokerFault> {
    let js = &replica.js;
    if created.sequence == 0 {
        return Ok(false);
    }
    let found = checked_read::first_from(js, Stream::Guesses, created.sequence).await?;
    Ok(found.is_some_and(|found| {
        mark::position_of(&found) == created && found.subject == log::commands(js.names(), id)
    }))
}
