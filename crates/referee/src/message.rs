//! What the log holds.

use scoring_client::{
    CancelRequest, Code, Definition, DisqualifyRequest, FundRequest, GameId, Held, SettleRequest,
};
use time::OffsetDateTime;

/// Where a message is in the log.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Position {
    /// Its number in the guess stream, from 1.
    pub sequence: u64,
    /// When the broker stored it. After an election, this may be before the last message's.
    pub stamp: OffsetDateTime,
}

/// One message of the log. It may hold a secret, so it has no `Debug`.
#[derive(Clone)]
pub struct Message<'a> {
    /// Its place and its time.
    pub at: Position,
    /// What it says.
    pub input: Input<'a>,
}

/// What a message says.
#[derive(Clone)]
pub enum Input<'a> {
    /// Whatever a game service has sent as a guess, unchecked.
    Guess(&'a [u8]),
    /// A request to change a game, which a worker has checked.
    Command(Command),
    /// Keeps every unsettled game from paying until somebody forces it to, as after a loss or a
    /// restore. It acts before the deadlines that its own stamp has passed.
    Hold(Held),
    /// Nothing but its stamp, which lets a deadline pass while nobody is playing.
    Tick,
}

/// A request to change a game. Each is safe to repeat.
#[derive(Clone)]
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
}

/// What a worker draws at random for a new game. It travels with the command, because a replay
/// could not draw the same again.
#[derive(Clone, Default)]
pub struct Drawn {
    /// For a definition that has no secret.
    pub secret: Option<Code>,
    /// For a blind game's commitment: 32 hex digits.
    pub nonce: Option<String>,
}

impl Command {
    /// The game that it is for.
    pub fn game(&self) -> &GameId {
        match self {
            Self::Create(definition, _) => &definition.settings.id,
            Self::Fund(FundRequest { game, .. })
            | Self::Close(game)
            | Self::Cancel(CancelRequest { game, .. })
            | Self::Disqualify(DisqualifyRequest { game, .. })
            | Self::Settle(SettleRequest { game, .. })
            | Self::Forget(game) => game,
        }
    }
}
