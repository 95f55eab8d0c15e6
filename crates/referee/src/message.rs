//! What the log holds.

use std::ops::RangeInclusive;

use scoring_client::{
    CancelRequest, Code, Definition, DisqualifyRequest, FundRequest, GameId, Guess, Held,
    SettleRequest, Settlement, to_json,
};
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;

use crate::stored::{FORMAT, NewerFormat, as_seconds_and_nanos};

/// Where a message is in its stream.
///
/// A stream that has lost its tail gives sequences out again, so it takes the stamp as well to name
/// one message.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StreamPosition {
    /// Its number, from 1.
    pub sequence: u64,
    /// When the broker stored it. After an election, this may be earlier than the previous
    /// message's stamp.
    #[serde(with = "as_seconds_and_nanos")]
    pub stamp: OffsetDateTime,
}

impl StreamPosition {
    /// A position whose stamp is not known.
    pub const fn unstamped(sequence: u64) -> Self {
        Self {
            sequence,
            stamp: OffsetDateTime::UNIX_EPOCH,
        }
    }

    /// Its stamp, unless it is [`unstamped`](Self::unstamped).
    pub fn known_stamp(self) -> Option<OffsetDateTime> {
        Some(self.stamp).filter(|&stamp| stamp != OffsetDateTime::UNIX_EPOCH)
    }
}

/// The position before the first message.
impl Default for StreamPosition {
    fn default() -> Self {
        Self::unstamped(0)
    }
}

/// One message of the log. It may hold a secret, so it has no `Debug`.
#[derive(Clone)]
pub struct Message<'a> {
    /// Its sequence and its stamp.
    pub at: StreamPosition,
    /// What it says.
    pub input: Input<'a>,
}

/// What a message says.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Input<'a> {
    /// Whatever a game service has sent as a guess, unchecked.
    #[serde(skip)]
    Guess(&'a [u8]),
    /// A request to change a game, which a worker has checked.
    Command(Command),
    /// Takes effect at an earlier sequence, through [`Games::expect`](crate::Games::expect). At its
    /// own sequence it acts only as a tick.
    Hold(Hold),
    /// Says that these messages are erased on purpose, so that readers do not take the gaps for a
    /// loss. To the games it is only a tick.
    Erasure(Vec<RangeInclusive<u64>>),
    /// An empty message, whose stamp lets a deadline pass while nobody is playing.
    Tick,
}

/// A request to change a game. Each is safe to repeat.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    /// `game.create`.
    Create(Box<Definition>, Drawn),
    /// `game.fund`.
    Fund(FundRequest),
    /// `game.close`.
    Close(GameId),
    /// `game.cancel`.
    Cancel(CancelRequest),
    /// `game.disqualify`.
    Disqualify(DisqualifyRequest),
    /// `game.settle`.
    Settle(SettleRequest),
    /// Drops a settled game's guesses, and keeps its board and its settlement.
    Forget(GameId),
    /// Makes a game adopt its stored settlement, after the messages that led to it have been lost.
    Recall(Box<Settlement>),
    /// Holds one game, whose id was in use before the log lost messages.
    Hold(GameId, Held),
    /// Sets a game aside, so that the referee builds it again from the log.
    Replay(GameId),
}

/// What a worker draws at random for a new game. It travels with the command, because a replay
/// could not draw the same again.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Drawn {
    /// For a definition that has no secret.
    pub secret: Option<Code>,
    /// For the commitment of a game that reveals its secret: 32 hex digits.
    pub nonce: Option<String>,
}

/// Keeps every unsettled game from paying until somebody forces it to, as after a loss or a restore.
///
/// A hold can only be appended at the log's end, but a guess that was stored between the loss and
/// the hold must not make a game pay. So the hold names the earlier sequence at which it takes
/// effect.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    /// It acts before the first message after this sequence, and before that message's deadlines.
    pub after: u64,
    /// The stamp of the latest message that is known to be lost. A game that was created by then is
    /// held too, even if its creation comes after [`after`](Self::after).
    #[serde(with = "time::serde::rfc3339::option")]
    pub lost_at: Option<OffsetDateTime>,
    /// What the games' views will say.
    pub held: Held,
}

/// The JSON body of any message but a guess.
#[derive(Serialize, Deserialize)]
struct VersionedInput<T> {
    format: u8,
    input: T,
}

impl<'a> Input<'a> {
    /// The body of its message.
    pub fn to_body(&self) -> Vec<u8> {
        match self {
            Self::Guess(payload) => payload.to_vec(),
            input => to_json(&VersionedInput {
                format: FORMAT,
                input,
            })
            .into(),
        }
    }

    /// Reads a message on the subjects of commands. A body that is not valid counts as a tick.
    pub fn from_command_body(body: &'a [u8]) -> Result<Self, NewerFormat> {
        let envelope = serde_json::from_slice::<VersionedInput<serde::de::IgnoredAny>>(body);
        if let Ok(VersionedInput { format, .. }) = envelope {
            NewerFormat::refuse(format)?;
        }
        Ok(serde_json::from_slice(body).map_or(Self::Tick, |it: VersionedInput<Self>| it.input))
    }

    /// The game that it names, which may not exist.
    pub fn game(&self) -> Option<GameId> {
        match self {
            Self::Guess(payload) => match Guess::parse(payload) {
                Ok(guess) => guess.game().cloned(),
                Err(rejection) => rejection.game,
            },
            Self::Command(command) => Some(command.game().clone()),
            Self::Hold(_) | Self::Erasure(_) | Self::Tick => None,
        }
    }
}

impl Command {
    /// The game that it is for.
    pub fn game(&self) -> &GameId {
        match self {
            Self::Create(definition, _) => &definition.settings.id,
            Self::Recall(settlement) => &settlement.game,
            Self::Fund(FundRequest { game, .. })
            | Self::Close(game)
            | Self::Cancel(CancelRequest { game, .. })
            | Self::Disqualify(DisqualifyRequest { game, .. })
            | Self::Settle(SettleRequest { game, .. })
            | Self::Forget(game)
            | Self::Hold(game, _)
            | Self::Replay(game) => game,
        }
    }
}
