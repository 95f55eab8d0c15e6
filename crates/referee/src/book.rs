//! Builds one game from its events.

use std::panic::{AssertUnwindSafe, catch_unwind};

use scoring_client::GameId;

use crate::{Event, Game, Position};

/// An event that belongs to a game, with the message that brought it about.
pub type Line = (Position, Event);

/// A game's events are damaged, or do not fit together.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct Broken {
    /// The game.
    pub game: GameId,
    /// For an operator. It holds no secret.
    pub cause: String,
}

/// Takes a game's lines in order.
#[derive(Debug)]
pub struct BookReader {
    id: GameId,
    game: Result<Option<Game>, Broken>,
}

impl BookReader {
    /// Before the first line.
    pub fn new(id: GameId) -> Self {
        Self { id, game: Ok(None) }
    }

    /// Takes the next line.
    pub fn read(&mut self, (at, event): &Line) {
        let step = || match (Game::begun_by(event, *at), &mut self.game, event) {
            // A new beginning makes up for any damage before it.
            (Some(begun), game, _) => *game = Ok(Some(begun)),
            (_, Ok(Some(game)), Event::Changed(_, change)) => game.apply(change, *at),
            (_, Ok(None), _) => panic!("game {} was never created", self.id),
            _ => {}
        };
        if let Err(broken) = contain(&self.id, step) {
            self.game = Err(broken);
        }
    }

    /// Notes that some lines are missing here.
    pub fn skip_damage(&mut self) {
        self.game = Err(Broken {
            game: self.id.clone(),
            cause: format!("a part of the book of game {} is damaged", self.id),
        });
    }

    /// The game, or `None` if it has had no line.
    pub fn finish(self) -> Result<Option<Game>, Broken> {
        self.game
    }
}

/// Runs a step of one game, and keeps a failed assertion from stopping the others. After an error
/// the game may be half changed, and must be dropped.
pub(crate) fn contain<T>(game: &GameId, step: impl FnOnce() -> T) -> Result<T, Broken> {
    catch_unwind(AssertUnwindSafe(step)).map_err(|panic| {
        let formatted = panic.downcast_ref::<String>().map(String::as_str);
        let cause = formatted.or(panic.downcast_ref::<&str>().copied());
        Broken {
            game: game.clone(),
            cause: cause.unwrap_or("an assertion failed").to_owned(),
        }
    })
}
