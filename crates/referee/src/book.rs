//! Builds one game from its *book*: the stored list of that game's events.

use std::panic::{AssertUnwindSafe, catch_unwind};

use scoring_client::GameId;

use crate::{Event, Game, StreamPosition};

/// An event that belongs to a game, with the position of the message that caused it.
pub type BookLine = (StreamPosition, Event);

/// A game's events are damaged, or do not fit together.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct BrokenGame {
    /// The game.
    pub game: GameId,
    /// What is wrong, for an operator to read. It never quotes a secret.
    pub cause: String,
}

/// Rebuilds a game by applying the lines of its book in order.
#[derive(Debug)]
pub struct BookReader {
    id: GameId,
    game: Result<Option<Game>, BrokenGame>,
}

impl BookReader {
    /// A reader that has read no line yet.
    pub fn new(id: GameId) -> Self {
        Self { id, game: Ok(None) }
    }

    /// Applies the next line. [`finish`](Self::finish) reports any failure.
    pub fn read(&mut self, (at, event): &BookLine) {
        let step = || match (Game::begun_by(event, *at), &mut self.game, event) {
            // `Created` and `Forgotten` hold the whole game, so earlier damage no longer matters.
            (Some(begun), game, _) => *game = Ok(Some(begun)),
            (_, Ok(Some(game)), Event::Changed(_, change)) => game.apply(change, *at),
            (_, Ok(None), _) => panic!("game {} was never created", self.id),
            _ => {}
        };
        if let Err(broken) = catch_panic(&self.id, step) {
            self.game = Err(broken);
        }
    }

    /// Marks the game as broken, because some lines could not be read. A later line that [begins a
    /// book](Event::begins_book) clears the error.
    pub fn skip_damage(&mut self) {
        self.game = Err(BrokenGame {
            game: self.id.clone(),
            cause: format!("a part of the book of game {} is damaged", self.id),
        });
    }

    /// The game, or `None` if no line was read.
    pub fn finish(self) -> Result<Option<Game>, BrokenGame> {
        self.game
    }
}

/// Runs a step of one game, and turns a panic into an error, so that the other games go on. After
/// an error the game may be half changed, and must be dropped.
pub(crate) fn catch_panic<T>(game: &GameId, step: impl FnOnce() -> T) -> Result<T, BrokenGame> {
    catch_unwind(AssertUnwindSafe(step)).map_err(|panic| {
        let formatted = panic.downcast_ref::<String>().map(String::as_str);
        let cause = formatted.or(panic.downcast_ref::<&str>().copied());
        BrokenGame {
            game: game.clone(),
            cause: cause.unwrap_or("an assertion failed").to_owned(),
        }
    })
}
