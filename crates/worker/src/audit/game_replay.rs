//! Compares one game's book, line by line, with the decisions of a fresh referee.

use std::vec;

use scoring_referee::{BookLine, Decision, Event, Games, Hold, Message, StreamPosition, stored};

pub const DIFFERS: &str = "the book is not what the guess stream calls for";

/// What is wrong with a book, or what keeps the audit from going on.
pub enum CheckError {
    BadBook(&'static str),
    Failed(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for CheckError {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

/// A book's line, packed into less than half of the memory that a `Line` takes.
pub struct PackedLine(Box<[u8]>);

impl From<BookLine> for PackedLine {
    fn from(line: BookLine) -> Self {
        let mut packed = Vec::with_capacity(512);
        stored::pack_line(&line, &mut packed);
        Self(packed[..].into())
    }
}

impl PackedLine {
    pub fn unpack(&self) -> BookLine {
        stored::unpack_line(&self.0)
    }
}

/// One game's book, and the referee that decides the game again.
#[derive(Default)]
pub struct GameReplay {
    pub games: Games,
    /// The book's first unchecked line.
    pub next: Option<BookLine>,
    later: vec::IntoIter<PackedLine>,
    /// How many lines the book has in all.
    pub length: usize,
    /// The position of the last message that was decided or followed.
    pub decided: StreamPosition,
}

impl GameReplay {
    pub fn new(book: Vec<PackedLine>) -> Self {
        let mut game = Self {
            length: book.len(),
            later: book.into_iter(),
            ..Self::default()
        };
        game.take_line();
        game
    }

    fn take_line(&mut self) -> Option<BookLine> {
        let following = self.later.next().map(|line| line.unpack());
        std::mem::replace(&mut self.next, following)
    }

    /// How many lines have been checked or trusted so far.
    pub fn checked(&self) -> usize {
        self.length - self.later.len() - usize::from(self.next.is_some())
    }

    /// Applies the book's next line without checking it.
    pub fn follow(&mut self) -> Result<(), CheckError> {
        let (at, event) = self.take_line().ok_or(CheckError::BadBook(DIFFERS))?;
        self.decided = at;
        let events = vec![event];
        let followed = self.games.follow(&Decision { at, events });
        ensure(followed.is_ok(), "the book's lines do not fit together")
    }

    /// Decides a message, and fails unless the book's next lines match the decision. Returns the
    /// outcome, if the message is a guess.
    pub fn decide(
        &mut self,
        message: &Message<'_>,
        holds: &[(u64, Hold)],
    ) -> Result<Option<Event>, CheckError> {
        let at = message.at;
        let mut decided = self.decided.sequence;
        if at != self.decided {
            // This lowers `decided` only if the log has gone back and reused sequences.
            decided = decided.min(at.sequence.saturating_sub(1));
        }
        // A hold that is over before a game is created has no bearing on it.
        let has_game = self.games.loaded().next().is_some();
        let over_through = if has_game { decided } else { at.sequence };
        let to_come = holds
            .iter()
            .filter(|(sequence, _)| *sequence > over_through);
        self.games.expect(to_come.cloned(), decided);
        self.decided = at;

        let decision = self.games.decide(message);
        let mut outcome = None;
        for event in decision.expect("the one game is in memory").events {
            ensure(
                !matches!(event, Event::SetAside(..)),
                "its replay breaks a rule",
            )?;
            if event.book().is_some() {
                let line = self.take_line();
                let agrees = |(at, booked): BookLine| at == message.at && is_same(&booked, &event);
                ensure(line.is_some_and(agrees), DIFFERS)?;
            }
            if event.is_outcome() {
                outcome = Some(event);
            }
        }
        Ok(outcome)
    }
}

/// A rejection's wording may change between releases, so only its code is compared.
fn is_same(one: &Event, other: &Event) -> bool {
    match (one.rejection(), other.rejection()) {
        (Some(one), Some(other)) => one.code == other.code,
        _ => one == other,
    }
}

pub fn ensure(holds: bool, otherwise: &'static str) -> Result<(), CheckError> {
    holds.then_some(()).ok_or(CheckError::BadBook(otherwise))
}
