//! The kinds of guess that a benchmark can send.

use anyhow::Result;

use super::harness::Harness;
use super::load;

const GAMES: u64 = 100;
const PLAYERS: u64 = 10_000;
const REPEAT_EVERY: u64 = 100;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum GuessKind {
    /// Codemojex guesses that bring their secret
    SelfContained,
    /// Guesses in 100 registered games
    Games,
    /// Guesses that all have their result already
    Duplicates,
    /// Self-contained guesses, of which one in a hundred repeats an earlier one
    SomeDuplicates,
    /// Guesses that are all rejected
    Bad,
    /// Guesses that each name a different game, which does not exist
    UnknownGames,
}

impl GuessKind {
    pub fn guess(self, n: u64) -> bytes::Bytes {
        match self {
            Self::SelfContained | Self::Duplicates => load::self_contained(n),
            Self::SomeDuplicates if n % REPEAT_EVERY == REPEAT_EVERY - 1 => {
                // Repeat an even-numbered guess. Repeats have odd numbers, so that guess was sent.
                load::self_contained(n / 4 * 2)
            }
            Self::SomeDuplicates => load::self_contained(n),
            Self::Games => load::in_game(n, n % GAMES, n % PLAYERS),
            Self::Bad => load::bad(n),
            Self::UnknownGames => load::in_game(n, n, n % PLAYERS),
        }
    }

    /// How many results and how many rejections the guesses `0..guesses` produce.
    pub fn outcomes(self, guesses: u64) -> (u64, u64) {
        match self {
            Self::Bad | Self::UnknownGames => (0, guesses),
            Self::SomeDuplicates => (guesses - guesses / REPEAT_EVERY, 0),
            _ => (guesses, 0),
        }
    }

    pub async fn prepare(self, harness: &Harness) -> Result<()> {
        harness.reset().await?;
        if self == Self::Games {
            let worker = harness.start_worker().await?;
            load::create_games(harness, 0..GAMES).await?;
            worker.stop().await?;
        }
        Ok(())
    }
}
