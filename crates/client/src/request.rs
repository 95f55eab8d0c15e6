//! The API's requests and its error.

use std::fmt;

use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::RejectionCode::Malformed;
use crate::fields::{Field, Fields, refuse_oversize};
use crate::fund::{AMOUNT, FUND_ID};
use crate::guess::{GAME, ID, PLAYER};
use crate::list::{PREFIX, STATE};
use crate::page::{LIMIT, OFFSET, ORDER};
use crate::ruling::{self, FORCE, REASON};
use crate::{
    CancelRequest, Definition, DisqualifyRequest, FundRequest, GameHistoryRequest, GameId, Guess,
    GuessId, HistoryRequest, ListRequest, Page, Player, Rejection, SettleRequest, new_game, values,
};

const GAME_OR_ID: Field = Field::new("game", &["game_id", "id"], GAME.code);
const AROUND: Field = Field::new("around", &[], Malformed);
const SEQUENCE: Field = Field::new("sequence", &[], Malformed);
const KNOWN: &[&Field] = &[
    &ID, &GAME, &PLAYER, &STATE, &LIMIT, &OFFSET, &AROUND, &SEQUENCE, &FORCE, &REASON, &ORDER,
    &PREFIX, &AMOUNT,
];

/// The body of `game.get` and `game.close`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct GameRequest {
    /// The game.
    pub game: GameId,
}

/// The body of `guess`. Unless it is too large, it is stored as it came, and then judged like any.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct GuessRequest {
    /// The message.
    pub payload: Bytes,
    /// The game that it names, if that can be read.
    pub game: Option<GameId>,
}

/// The message may hold a secret.
impl fmt::Debug for GuessRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("GuessRequest(..)")
    }
}

impl GuessRequest {
    fn read(payload: &[u8]) -> Result<Self, Rejection> {
        refuse_oversize(payload)?;
        let guess = Guess::parse(payload).ok();
        Ok(Self {
            payload: Bytes::copy_from_slice(payload),
            game: guess.and_then(|guess| guess.game().cloned()),
        })
    }
}

/// The body of `result`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ResultRequest {
    /// The guess.
    pub id: GuessId,
    /// Its game, if it named one.
    pub game: Option<GameId>,
    /// The sequence in a publish confirmation, to get the outcome of that very message rather than
    /// of its id.
    pub sequence: Option<u64>,
}

/// The body of `board`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct BoardRequest {
    /// The game.
    pub game: GameId,
    /// Centres the rows on this player, in place of an offset.
    pub around: Option<Player>,
    /// Which rows.
    #[serde(flatten)]
    pub page: Page,
}

/// A request that has been read and checked.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant is the endpoint of that name")]
pub enum Request {
    GameCreate(Definition),
    GameGet(GameRequest),
    GameClose(GameRequest),
    GameList(ListRequest),
    Result(ResultRequest),
    Board(BoardRequest),
    History(HistoryRequest),
    GameSettle(SettleRequest),
    GameCancel(CancelRequest),
    GameDisqualify(DisqualifyRequest),
    GameFund(FundRequest),
    Guess(GuessRequest),
    /// `history` with no player.
    GameHistory(GameHistoryRequest),
}

impl Request {
    /// What follows `scoring.api.` in each endpoint's subject.
    pub const ENDPOINTS: &[&str] = &[
        "game.create",
        "game.get",
        "game.close",
        "game.list",
        "result",
        "board",
        "history",
        "game.settle",
        "game.cancel",
        "game.disqualify",
        "game.fund",
        "guess",
    ];

    /// Reads a request as leniently as a guess.
    pub fn parse(endpoint: &str, payload: &[u8]) -> Result<Self, Rejection> {
        match endpoint {
            "game.create" => return Definition::parse(payload).map(Self::GameCreate),
            "guess" => return GuessRequest::read(payload).map(Self::Guess),
            _ => {}
        }
        let request = Fields::of_request(payload, KNOWN)?;
        let game = || request.require(&GAME_OR_ID, values::name);
        let page = || Page::read(&request);
        Ok(match endpoint {
            "game.get" => Self::GameGet(GameRequest { game: game()? }),
            "game.close" => Self::GameClose(GameRequest { game: game()? }),
            "game.list" => Self::GameList(ListRequest::read(&request)?),
            "result" => Self::Result(ResultRequest {
                id: request.require(&ID, values::name)?,
                game: request.get(&GAME, values::name)?,
                sequence: request.get(&SEQUENCE, values::whole)?,
            }),
            "board" => Self::Board(BoardRequest {
                game: game()?,
                around: request.get(&AROUND, values::name)?,
                page: page()?,
            }),
            "history" => {
                let (game, page) = (game()?, page()?);
                let order = request.get(&ORDER, values::word)?;
                match request.get(&PLAYER, values::name)? {
                    Some(player) => Self::History(HistoryRequest {
                        game,
                        player,
                        order,
                        page,
                    }),
                    None => Self::GameHistory(GameHistoryRequest { game, order, page }),
                }
            }
            "game.fund" => Self::GameFund(FundRequest::read(&request)?),
            "game.settle" => Self::GameSettle(SettleRequest {
                game: game()?,
                force: request.get(&FORCE, values::flag)?.unwrap_or(false),
            }),
            "game.cancel" => Self::GameCancel(CancelRequest {
                game: game()?,
                reason: ruling::read_reason(&request)?,
            }),
            "game.disqualify" => Self::GameDisqualify(DisqualifyRequest {
                game: game()?,
                player: request.require(&PLAYER, values::name)?,
                reason: ruling::read_reason(&request)?,
            }),
            _ => return Err(Rejection::new(Malformed, "there is no such endpoint")),
        })
    }

    /// The game that the request is about, if it is about one.
    pub fn game(&self) -> Option<&GameId> {
        match self {
            Self::GameCreate(definition) => Some(&definition.settings.id),
            Self::GameGet(GameRequest { game })
            | Self::GameClose(GameRequest { game })
            | Self::Board(BoardRequest { game, .. })
            | Self::History(HistoryRequest { game, .. })
            | Self::GameHistory(GameHistoryRequest { game, .. })
            | Self::GameSettle(SettleRequest { game, .. })
            | Self::GameCancel(CancelRequest { game, .. })
            | Self::GameDisqualify(DisqualifyRequest { game, .. })
            | Self::GameFund(FundRequest { game, .. }) => Some(game),
            Self::Result(ResultRequest { game, .. }) | Self::Guess(GuessRequest { game, .. }) => {
                game.as_ref()
            }
            Self::GameList(_) => None,
        }
    }

    /// The fields of `payload`, from which this request was read, that it has no use for. Only a
    /// request that changes a game has any, as there an unknown field may have been meant to
    /// matter.
    pub fn ignored(&self, payload: &[u8]) -> Vec<String> {
        let known: &[&Field] = match self {
            Self::GameCreate(_) => new_game::KNOWN,
            Self::GameClose(_) => &[&GAME_OR_ID],
            Self::GameSettle(_) => &[&GAME_OR_ID, &FORCE],
            Self::GameCancel(_) => &[&GAME_OR_ID, &REASON],
            Self::GameDisqualify(_) => &[&GAME_OR_ID, &PLAYER, &REASON],
            Self::GameFund(_) => &[&GAME, &FUND_ID, &AMOUNT],
            _ => return Vec::new(),
        };
        Fields::parse(payload).map_or_else(|_| Vec::new(), |fields| fields.other_than(known))
    }
}

/// Why a request was not answered.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{code}: {message}")]
#[non_exhaustive]
pub struct ApiError {
    /// A rejection code, or `not_found`, `game_exists`, `game_open`, `game_held`, `game_ended`,
    /// `game_settled`, `game_unreadable` or `unavailable`. A later release may add others.
    pub code: String,
    /// The cause, for people. Its wording may change.
    pub message: String,
}

impl ApiError {
    /// There is no outcome for this guess, or none yet.
    pub const NOT_FOUND: &str = "not_found";
    /// The game exists with another definition.
    pub const GAME_EXISTS: &str = "game_exists";
    /// The game cannot settle, as it has not ended.
    pub const GAME_OPEN: &str = "game_open";
    /// The game has a hold that only `force` lifts.
    pub const GAME_HELD: &str = "game_held";
    /// The fund came after the end, and is not in the pool.
    pub const GAME_ENDED: &str = "game_ended";
    /// It is too late, as what the game pays has been decided.
    pub const GAME_SETTLED: &str = "game_settled";
    /// The game's stored record is damaged, or is from a later release.
    pub const GAME_UNREADABLE: &str = "game_unreadable";
    /// The broker is in trouble, or the worker has too much to do. Every request is safe to send again.
    pub const UNAVAILABLE: &str = "unavailable";

    /// An error with a code.
    pub fn new(code: impl ToString, message: impl ToString) -> Self {
        Self {
            code: code.to_string(),
            message: message.to_string(),
        }
    }

    /// The rejection that it tells of, if its code is a rejection's.
    pub(crate) fn into_rejection(self) -> Option<Rejection> {
        let mut codes = crate::RejectionCode::ALL.iter();
        let code = codes.find(|code| code.to_string() == self.code)?;
        Some(Rejection::new(*code, self.message))
    }
}

impl From<Rejection> for ApiError {
    fn from(rejection: Rejection) -> Self {
        Self::new(rejection.code, rejection.message)
    }
}

impl From<crate::jetstream::Fault> for ApiError {
    fn from(fault: crate::jetstream::Fault) -> Self {
        Self::new(Self::UNAVAILABLE, fault)
    }
}

/// The body of an error reply.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ErrorReply {
    /// What went wrong.
    pub error: ApiError,
}
