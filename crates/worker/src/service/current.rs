//! A game as it is now, which its stored record may lag behind.

use scoring_client::{ApiError, GameId, RejectionCode};

use scoring_service::broker::link::JetStream;
use crate::games::{bucket, ending};
use crate::model::record::Record;
use crate::model::settling::{self, Progress, Step};

pub async fn game(js: &JetStream, id: &GameId) -> Result<Record, ApiError> {
    let record = bucket::load(js, id).await?;
    up_to_date(js, record.ok_or_else(|| unknown_game(id))?).await
}

/// Ends a game whose deadline has passed, and notices a settlement, so that an answer does not
/// lag behind the settler's next round.
pub async fn up_to_date(js: &JetStream, mut record: Record) -> Result<Record, ApiError> {
    // This machine's clock is good enough to say when to look. The end goes by the broker's.
    let estimate = Progress {
        broker_clock: Some(js.nats().now().into()),
        ..Progress::default()
    };
    if let Some(Step::End(cause)) = settling::next_step(&record, estimate) {
        record = ending::end(js, record.id(), cause).await?.unwrap_or(record);
    }
    bucket::mark_if_settled(js, &mut record).await?;
    Ok(record)
}

pub fn unknown_game(id: &GameId) -> ApiError {
    ApiError::new(RejectionCode::UnknownGame, format!("there is no game {id}"))
}
