//! Why the API refused a request.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Rejection;

/// Why a request was not answered.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{code}: {message}")]
#[non_exhaustive]
pub struct ApiError {
    /// A rejection code, or `unknown_field`, `not_found`, `game_exists`, `game_open`, `game_held`,
    /// `game_ended`, `game_settled`, `game_unreadable` or `unavailable`. A later release may add
    /// others.
    pub code: String,
    /// The cause, for people. Its wording may change.
    pub message: String,
}

impl ApiError {
    /// The request has a field that its endpoint does not know, and has changed nothing.
    pub const UNKNOWN_FIELD: &str = "unknown_field";
    /// There is no outcome for this guess, or there are no transfers of this game, or none yet.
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

    /// Its HTTP status, which is also its code in a NATS reply's headers.
    #[doc(hidden)]
    pub fn status(&self) -> u16 {
        match self.code.as_str() {
            Self::UNAVAILABLE => 503,
            Self::NOT_FOUND | "unknown_game" => 404,
            Self::GAME_EXISTS
            | Self::GAME_OPEN
            | Self::GAME_HELD
            | Self::GAME_ENDED
            | Self::GAME_SETTLED
            | "id_conflict" => 409,
            Self::GAME_UNREADABLE => 500,
            _ => 400,
        }
    }

    /// Converts the error to a rejection, if its code is a rejection code.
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
