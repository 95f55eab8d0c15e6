//! A result's form in the journal and the books, for `#[serde(with)]`.
//!
//! Its JSON form flattens and leaves fields out, which a format without field names cannot read.

use scoring::Symbol;
use scoring::codemojex::Mark;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{GameId, GuessId, Player, Position, Score, Scored};

#[derive(Serialize, Deserialize)]
#[serde(remote = "Scored")]
#[allow(missing_docs, reason = "the fields are those of `Scored`")]
pub struct PackedResult {
    pub id: GuessId,
    pub game: Option<GameId>,
    pub player: Option<Player>,
    #[serde(with = "PackedScore")]
    pub score: Score,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Score")]
#[allow(missing_docs, reason = "the variants are those of `Score`")]
pub enum PackedScore {
    Codemojex {
        total: u16,
        max: u16,
        percentage: u8,
        solved: bool,
        #[serde(serialize_with = "pack", deserialize_with = "unpack")]
        positions: [Position; 6],
    },
    DistanceWordle {
        guess: Vec<u64>,
        feedback: Vec<u16>,
        solved: bool,
    },
}

fn pack<S: Serializer>(positions: &[Position; 6], serializer: S) -> Result<S::Ok, S::Error> {
    let pairs = positions.each_ref().map(|at| (&at.symbol, at.mark));
    pairs.serialize(serializer)
}

fn unpack<'de, D: Deserializer<'de>>(deserializer: D) -> Result<[Position; 6], D::Error> {
    let pairs = <[(&str, Mark); 6]>::deserialize(deserializer)?;
    Ok(pairs.map(|(text, mark)| Position {
        symbol: Symbol::as_spelled(text),
        mark,
    }))
}
