//! Forgets the games that have been settled for as long as results are kept. A book has its game's
//! results too, and the broker's own expiry does not reach into it.

use scoring_client::Stream;
use scoring_referee::{Command, Input};
use time::OffsetDateTime;

use super::catalogue::Queue;
use super::horizon::Horizon;
use crate::broker::fault::BrokerFault;
use crate::broker::inspect;
use crate::log;
use crate::referee::Term;

/// Returns when the next game is due, if one is waiting.
pub async fn those_due(
    term: &Term,
    queue: &mut Queue,
    horizon: &Horizon,
    now: OffsetDateTime,
) -> Result<Option<OffsetDateTime>, BrokerFault> {
    let js = &term.replica.js;
    let results = inspect::stream(js, Stream::Results).await?;
    let Some(kept_for) = results.config.max_age.get() else {
        return Ok(None);
    };
    let done_through = term.chores.borrow().expired_through;
    queue.top_up(js, &horizon.start, done_through).await?;
    while let Some(game) = queue.due(kept_for, now) {
        log::append(js, &Input::Command(Command::Forget(game.clone()))).await?;
        queue.pop(&mut term.chores.borrow_mut().expired_through);
    }
    Ok(queue.next_due(kept_for))
}
