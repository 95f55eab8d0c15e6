//! The API's requests, and how they are read.

use std::fmt;

use bytes::Bytes;
use schemars::JsonSchema;
use serde::Serialize;

use crate::RejectionCode::Malformed;
use crate::fields::{Field, Fields, refuse_oversize};
use crate::fund::{AMOUNT, FUND_ID};
use crate::guess::{GAME, ID, PLAYER};
use crate::history::ALL;
use crate::list::{PREFIX, STATE};
use crate::page::{AS_OF, LIMIT, OFFSET, ORDER};
use crate::ruling::{self, BY, FORCE, REASON};
use crate::{
    ApiError, CancelRequest, Definition, DisqualifyRequest, FundRequest, GameId, GuessId,
    HistoryRequest, ListRequest, Page, Player, Rejection, SettleRequest, TransfersRequest,
    new_game, unknown, values,
};

const GAME_OR_ID: Field = Field::new("game", &["game_id", "id"], GAME.code);
const AROUND: Field = Field::new("around", &[], Malformed);
const SEQUENCE: Field = Field::new("sequence", &[], Malformed);

/// The fields that name something, and for which `0` is a name like any other.
const NAMES: &[&Field] = &[&GAME_OR_ID, &ID, &PLAYER, &AROUND, &PREFIX];

const CLOSE_ADVICE: &str =
    "it takes only game, which then pays; to end a game with no winner, use game.cancel";

/// The body of `game.get` and `game.close`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct GameRequest {
    /// The game.
    pub game: GameId,
}

/// The body of `guess`. Unless it is too large, it is stored as it came, and then decided like any
/// other guess.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct GuessRequest {
    /// The message.
    pub payload: Bytes,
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
        Ok(Self {
            payload: Bytes::copy_from_slice(payload),
        })
    }
}

/// The body of `result`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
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
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct BoardRequest {
    /// The game.
    pub game: GameId,
    /// Centres the rows on this player, in place of an offset.
    pub around: Option<Player>,
    /// The `as_of` of the first page. The later pages then go on from the listing as it stood, and
    /// give each item once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub as_of: Option<u64>,
    /// Which rows.
    #[serde(flatten)]
    pub page: Page,
}

impl BoardRequest {
    /// Asks for part of a game's board.
    pub fn new(game: GameId, page: Page) -> Self {
        Self {
            game,
            around: None,
            as_of: None,
            page,
        }
    }

    fn read(request: &Fields<'_>) -> Result<Self, Rejection> {
        let board = Self {
            game: request.require(&GAME_OR_ID, values::name)?,
            around: request.get(&AROUND, values::name)?,
            as_of: request.get(&AS_OF, values::whole)?,
            page: Page::read(request)?,
        };
        if board.around.is_some() && board.as_of.is_some() {
            return Err(AROUND.error("and as_of are both given, send one or the other"));
        }
        if board.around.is_some() && board.page.offset.is_some() {
            return Err(AROUND.error("and offset are both given, send one or the other"));
        }
        Ok(board)
    }
}

/// A request that has been read and checked.
#[derive(Debug, Clone, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant is the endpoint of that name")]
pub enum Request {
    GameCreate(Box<Definition>),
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
    Transfers(TransfersRequest),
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
        "transfers",
    ];

    /// Sets a ruling's `by` to `name`, replacing any that the caller sent. Other requests are
    /// unchanged.
    pub fn sign(&mut self, name: &str) {
        if let Self::GameSettle(SettleRequest { by, .. })
        | Self::GameCancel(CancelRequest { by, .. })
        | Self::GameDisqualify(DisqualifyRequest { by, .. }) = self
        {
            *by = Some(name.to_owned());
        }
    }

    /// Reads a request. Spellings are as free as in a guess, but every field must be understood.
    pub fn parse(endpoint: &str, payload: &[u8]) -> Result<Self, ApiError> {
        let advice = (endpoint == "game.close").then_some(CLOSE_ADVICE);
        let fields = |known: &[&Field]| -> Result<Fields<'_>, ApiError> {
            let request = Fields::of_request(payload, known)?;
            unknown::refuse(&request, endpoint, known, advice)?;
            Ok(request)
        };
        // Only reads treat a zero as an unset field. In a request that changes a game, a zero may
        // be meant, so each field has its own rule.
        let fields_of_read = |known: &[&Field]| -> Result<Fields<'_>, ApiError> {
            let mut request = fields(known)?;
            request.drop_zero_values(NAMES);
            Ok(request)
        };
        let game = |request: &Fields<'_>| request.require(&GAME_OR_ID, values::name);

        Ok(match endpoint {
            "guess" => Self::Guess(GuessRequest::read(payload)?),
            "game.create" => {
                Self::GameCreate(Definition::of_request(&fields(new_game::KNOWN)?)?.into())
            }
            "game.fund" => {
                let request = fields(&[&GAME, &FUND_ID, &AMOUNT])?;
                Self::GameFund(FundRequest::read(&request)?)
            }
            "game.close" => Self::GameClose(GameRequest {
                game: game(&fields(&[&GAME_OR_ID])?)?,
            }),
            "game.settle" => {
                let request = fields(&[&GAME_OR_ID, &FORCE, &BY])?;
                Self::GameSettle(SettleRequest {
                    game: game(&request)?,
                    force: request.get(&FORCE, values::flag)?.unwrap_or(false),
                    by: ruling::read_by(&request)?,
                })
            }
            "game.cancel" => {
                let request = fields(&[&GAME_OR_ID, &REASON, &BY])?;
                Self::GameCancel(CancelRequest {
                    game: game(&request)?,
                    reason: ruling::read_reason(&request)?,
                    by: ruling::read_by(&request)?,
                })
            }
            "game.disqualify" => {
                let request = fields(&[&GAME_OR_ID, &PLAYER, &REASON, &BY])?;
                Self::GameDisqualify(DisqualifyRequest {
                    game: game(&request)?,
                    player: request.require(&PLAYER, values::name)?,
                    reason: ruling::read_reason(&request)?,
                    by: ruling::read_by(&request)?,
                })
            }
            "game.get" => Self::GameGet(GameRequest {
                game: game(&fields_of_read(&[&GAME_OR_ID])?)?,
            }),
            "game.list" => {
                let request = fields_of_read(&[&STATE, &PREFIX, &ORDER, &LIMIT, &OFFSET, &AS_OF])?;
                Self::GameList(ListRequest::read(&request)?)
            }
            "result" => {
                let request = fields_of_read(&[&ID, &GAME, &SEQUENCE])?;
                Self::Result(ResultRequest {
                    id: request.require(&ID, values::name)?,
                    game: request.get(&GAME, values::name)?,
                    sequence: request.get(&SEQUENCE, values::whole)?,
                })
            }
            "board" => {
                let request = fields_of_read(&[&GAME_OR_ID, &AROUND, &LIMIT, &OFFSET, &AS_OF])?;
                Self::Board(BoardRequest::read(&request)?)
            }
            "history" => {
                let known = [&GAME_OR_ID, &PLAYER, &ALL, &ORDER, &LIMIT, &OFFSET, &AS_OF];
                let request = fields_of_read(&known)?;
                Self::History(HistoryRequest::read(game(&request)?, &request)?)
            }
            "transfers" => {
                let request = fields_of_read(&[&GAME_OR_ID, &LIMIT, &OFFSET])?;
                Self::Transfers(TransfersRequest {
                    game: game(&request)?,
                    page: Page::read(&request)?,
                })
            }
            _ => return Err(ApiError::new(Malformed, "there is no such endpoint")),
        })
    }
}
