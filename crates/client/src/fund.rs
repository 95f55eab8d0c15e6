//! Adding to a game's pool.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::RejectionCode::{InvalidId, Malformed};
use crate::fields::{Field, Fields};
use crate::guess::GAME;
use crate::{FundId, GameId, Rejection, terms, values};

pub(crate) const FUND_ID: Field = Field::new("id", &["fund_id"], InvalidId);
pub(crate) const AMOUNT: Field = Field::new("amount", &[], Malformed);

/// The body of `game.fund`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct FundRequest {
    /// The game.
    pub game: GameId,
    /// Unique within the game. Send the same id again to retry.
    pub id: FundId,
    /// What to add to the pool, from 1.
    pub amount: u64,
}

impl FundRequest {
    pub(crate) fn read(request: &Fields<'_>) -> Result<Self, Rejection> {
        let fund = Self {
            game: request.require(&GAME, values::name)?,
            id: request.require(&FUND_ID, values::name)?,
            amount: request.require(&AMOUNT, terms::amount)?,
        };
        if fund.amount == 0 {
            return Err(AMOUNT.error("is 0, so it looks like an amount that was never set"));
        }
        Ok(fund)
    }
}
