//! What a fold is given: a game's terms, and its plays.

use std::collections::BTreeSet;

/// What a board needs to know of a score.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Earned {
    /// A Codemojex total.
    Total(u16),
    /// A Distance Wordle turn.
    Turn {
        /// Whether it found the secret.
        solved: bool,
    },
}

/// All that decides which of a game's guesses count. Times are the broker's stamps, in nanoseconds.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Terms<P> {
    /// A guess that was stamped before this is no part of the game.
    pub starts_at: Option<i64>,
    /// The game ends just before the first guess that was stamped at or after this.
    pub ends_at: Option<i64>,
    /// Likewise, so long after the guess that completes the quorum.
    pub duration: Option<i64>,
    /// The game ends with this place, unless it has ended earlier.
    pub last_place: Option<u64>,
    /// Whether a perfect Codemojex guess ends the game, once it has its quorum.
    pub ends_when_solved: bool,
    /// How many guesses of each player count.
    pub max_attempts: Option<u64>,
    /// How many players make the quorum. Without this it is one, and no game is void.
    pub min_players: Option<u64>,
    /// What each guess that was paid for adds to the pool.
    pub pool_per_guess: u64,
    /// The players who can neither win nor end the game.
    pub disqualified: BTreeSet<P>,
}

/// A game in which every guess counts, and which never ends.
impl<P> Default for Terms<P> {
    fn default() -> Self {
        Self {
            starts_at: None,
            ends_at: None,
            duration: None,
            last_place: None,
            ends_when_solved: false,
            max_attempts: None,
            min_players: None,
            pool_per_guess: 0,
            disqualified: BTreeSet::new(),
        }
    }
}

/// One stored copy of a guess that has a result.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Play<P> {
    /// Tells guesses apart: any number that is this guess's alone, such as the position of its
    /// result in the results stream.
    pub serial: u64,
    /// The copy's position in the guess stream.
    pub place: u64,
    /// When the broker stored the copy, if that is known.
    pub stamp: Option<i64>,
    /// Who guessed.
    pub player: P,
    /// What it earned.
    pub earned: Earned,
}

/// Whether a guess counts, and if not, why.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// It is on the board.
    Counted,
    /// It would count but for its player. It was paid for, so it feeds the pool and the quorum.
    Disqualified,
    /// Its player had used up their attempts.
    NoAttemptsLeft,
    /// It came before the start.
    Early,
    /// It came after the end.
    Late,
}

impl Verdict {
    /// Whether the guess feeds the pool and the quorum.
    pub fn is_paid_for(self) -> bool {
        matches!(self, Self::Counted | Self::Disqualified)
    }
}
