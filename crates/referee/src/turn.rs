//! A guess in a game, as the journal and the books have it.

use std::fmt;

use scoring_client::packed::PackedScore;
use scoring_client::{GameId, GuessId, NotCounted, Player, Score, Scored};
use serde::{Deserialize, Serialize};

use crate::stored::{self, as_json};

/// Room for a usual score, so that it is packed without growing.
const USUAL_SCORE_BYTES: usize = 96;

/// A guess in a game, with its result. `Debug` prints no feedback, which can be the whole secret.
///
/// Every worker applies every turn, but only the one that stores or shows its result needs the
/// feedback. So the score is packed once, and goes from the journal into a game and its book as
/// bytes. What a board needs of it is kept beside them.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Turn {
    /// The guess's id.
    pub id: GuessId,
    /// Who guessed.
    pub player: Player,
    /// Why the guess was not played, such as that the game had ended. `None` means that it was
    /// played, and its player is charged for it.
    #[serde(serialize_with = "as_json::each::serialize")]
    #[serde(deserialize_with = "as_json::each::option")]
    pub not_played: Option<NotCounted>,
    /// Whether its game is blind. Its result is then never announced, nor stored under its id.
    pub is_blind: bool,
    /// A Codemojex total. Distance Wordle has none, and ranks players by their turns.
    pub(crate) total: Option<u16>,
    pub(crate) is_solved: bool,
    #[serde(with = "serde_bytes")]
    pub(crate) packed_score: Vec<u8>,
}

impl Turn {
    /// `None` if the result has no player.
    pub fn new(result: &Scored, not_played: Option<NotCounted>, is_blind: bool) -> Option<Self> {
        #[derive(Serialize)]
        struct Packed<'a>(#[serde(with = "PackedScore")] &'a Score);

        let mut packed_score = Vec::with_capacity(USUAL_SCORE_BYTES);
        stored::pack_line(&Packed(&result.score), &mut packed_score);
        Some(Self {
            id: result.id.clone(),
            player: result.player.clone()?,
            not_played,
            is_blind,
            total: match result.score {
                Score::Codemojex { total, .. } => Some(total),
                _ => None,
            },
            is_solved: result.score.solved(),
            packed_score,
        })
    }

    /// Its result. `game` is the one that it was made in.
    pub fn result(&self, game: &GameId) -> Scored {
        let score = unpack_score(&self.packed_score);
        Scored::in_game(self.id.clone(), game.clone(), self.player.clone(), score)
    }
}

/// Reads a [`Turn::packed_score`] from the front of some bytes.
pub(crate) fn unpack_score(packed: &[u8]) -> Score {
    let score = PackedScore::deserialize(&mut postcard::Deserializer::from_bytes(packed));
    score.expect("a referee packed it, and every record has a checksum")
}

impl fmt::Debug for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut turn = f.debug_struct("Turn");
        turn.field("id", &self.id);
        turn.field("not_played", &self.not_played);
        turn.finish_non_exhaustive()
    }
}
