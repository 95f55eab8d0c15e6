//! Lists of games: the request, and its answer.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::RejectionCode::Malformed;
use crate::fields::{Field, Fields};
use crate::page::{AS_OF, ORDER};
use crate::{Game, Page, Rejection, State, values};

pub(crate) const STATE: Field = Field::new("state", &[], Malformed);
pub(crate) const PREFIX: Field = Field::new("prefix", &[], Malformed);

/// The order of a list of games.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ListOrder {
    /// By id, byte by byte.
    #[default]
    Id,
    /// The game that was created last comes first.
    Newest,
}

/// The body of `game.list`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct ListRequest {
    /// Only games in this state.
    pub state: Option<State>,
    /// Only games whose ids start with this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prefix: Option<String>,
    /// By id unless given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub order: Option<ListOrder>,
    /// The `as_of` of the first page. The later pages then go on from the listing as it stood, and
    /// give each item once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub as_of: Option<u64>,
    /// Which of them.
    #[serde(flatten)]
    pub page: Page,
}

impl ListRequest {
    pub(crate) fn read(request: &Fields<'_>) -> Result<Self, Rejection> {
        Ok(Self {
            state: request.get(&STATE, values::word)?,
            prefix: request.get(&PREFIX, prefix)?,
            order: request.get(&ORDER, values::word)?,
            as_of: request.get(&AS_OF, values::whole)?,
            page: Page::read(request)?,
        })
    }
}

/// Refuses characters that no id has. A pattern such as `room-*` would otherwise give an empty
/// list, with no hint why.
fn prefix(raw: &str) -> Result<String, String> {
    let prefix = values::text_or_digits(raw)?;
    crate::id::check_characters(&prefix).map_err(|problem| problem.to_string())?;
    Ok(prefix.into_owned())
}

/// The answer to `game.list`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct GameList {
    /// The games asked for.
    pub games: Vec<Game>,
    /// How many games match, on all pages together.
    pub total: u64,
    /// Send this with each later page, to get each item once while the listing changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub as_of: Option<u64>,
}
