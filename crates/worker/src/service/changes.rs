//! The requests that change a game. Each returns the game as it then is.

use std::cell::Cell;

use scoring_client::{
    ApiError, CancelRequest, Definition, DisqualifyRequest, FundRequest, GameId, SettleRequest,
    State,
};
use tracing::debug;

use super::boards::Boards;
use super::current;
use scoring_service::broker::link::JetStream;
use crate::games::{bucket, ending, ledger};
use crate::model::ending::Cause;
use scoring_service::broker::mark::Mark;
use crate::model::record::Record;
use crate::model::standings::Standings;
use crate::model::{funds, requests};

pub async fn create(js: &JetStream, definition: &Definition) -> Result<Record, ApiError> {
    let record = bucket::create(js, definition).await?;
    current::up_to_date(js, record).await
}

pub async fn close(js: &JetStream, id: &GameId) -> Result<Record, ApiError> {
    let close = async |record: &mut Record| Ok(ending::set_end(js, record, Cause::Close).await?);
    change(js, id, close).await
}

pub async fn settle(js: &JetStream, request: &SettleRequest) -> Result<Record, ApiError> {
    let settle = async |record: &mut Record| {
        // Its deadline may have passed just now.
        if record.deadline().is_some() {
            ending::set_end(js, record, Cause::Clock).await?;
        }
        requests::settle(record, request.force)
    };
    change(js, &request.game, settle).await
}

pub async fn cancel(js: &JetStream, request: &CancelRequest) -> Result<Record, ApiError> {
    let cancel = async |record: &mut Record| {
        requests::cancel(record, request.reason.as_deref())?;
        Ok(ending::set_end(js, record, Cause::Close).await?)
    };
    change(js, &request.game, cancel).await
}

pub async fn disqualify(js: &JetStream, request: &DisqualifyRequest) -> Result<Record, ApiError> {
    let reason = request.reason.as_deref();
    let disqualify =
        async |record: &mut Record| requests::disqualify(record, &request.player, reason);
    let record = change(js, &request.game, disqualify).await?;
    current::up_to_date(js, record).await
}

pub async fn fund(
    js: &JetStream,
    boards: &Boards,
    request: &FundRequest,
) -> Result<Record, ApiError> {
    let mut record = current::game(js, &request.game).await?;
    // The end is stored before the fund is refused, so that no other copy of this request can
    // still get in.
    if record.state() == State::Open && record.deadline().is_some() {
        let ended = ending::end(js, &request.game, Cause::Clock).await?;
        record = ended.unwrap_or(record);
    }
    let mut from_guesses = 0;
    if record.state() == State::Open && record.settings.pool_per_guess.is_some() {
        let added = |_: &Record, standings: &Standings| standings.fold().pool(0);
        from_guesses = boards.with_standings(js, &record, added).await?;
    }
    let add =
        async |record: &mut Record| funds::add(record, &request.id, request.amount, from_guesses);
    let record = change(js, &request.game, add).await?;
    // Other changes are confirmed even if they could leave no trace. Money is confirmed only once
    // its loss would show, and so is a repeat of it.
    ledger::note_revision(js, record.revision).await?;
    Ok(record)
}

/// Changes a game in one conditional write, so that the change cannot race the settler.
async fn change(
    js: &JetStream,
    id: &GameId,
    change: impl AsyncFn(&mut Record) -> Result<(), ApiError>,
) -> Result<Record, ApiError> {
    let read_at = Cell::new(0);
    let change_it = async |record: &mut Record| {
        read_at.set(record.revision);
        bucket::heed_settlement(js, record).await?;
        change(record).await
    };
    let record = bucket::update(js, id, change_it).await?;
    let record = record.ok_or_else(|| current::unknown_game(id))?;
    if record.revision != read_at.get() {
        leave_trace(js, &record).await;
    }
    Ok(record)
}

/// Notes a change outside the bucket before it is confirmed, so that losing it would show.
async fn leave_trace(js: &JetStream, record: &Record) {
    let change = Mark {
        sequence: record.revision,
        stamp: None,
    };
    if let Err(fault) = ledger::note_change(js, change).await {
        debug!(
            "the change to game {} is left for the proof to note: {fault}",
            record.id()
        );
    }
}
