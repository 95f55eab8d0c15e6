//! The answer to `result`.

use scoring_client::{ApiError, Outcome, ResultRequest, Sealed, Stream};

use super::current;
use crate::broker::link::JetStream;
use crate::games::{archive, bucket};
use crate::model::outcome::{Decision, Origin};
use crate::model::record::Record;
use crate::pipeline::scorer::Scorer;

pub async fn result(
    js: &JetStream,
    scorer: &Scorer,
    request: &ResultRequest,
) -> Result<Outcome, ApiError> {
    let not_found = |message: &str| Err(ApiError::new(ApiError::NOT_FOUND, message));
    let record = match &request.game {
        Some(game) => bucket::load(js, game).await?,
        None => None,
    };
    let forgotten_through = record
        .as_ref()
        .and_then(|it| it.archive.as_ref()?.forgotten_through);
    if forgotten_through.is_some_and(|last| request.sequence.is_none_or(|asked| asked <= last)) {
        return not_found("the game's results have been removed");
    }
    let outcome = match request.sequence {
        Some(sequence) => outcome_of_message(js, scorer, request, sequence).await?,
        None => outcome_of_id(js, scorer.archives(), request, record.as_ref()).await?,
    };
    let result = match outcome {
        None => return not_found(&format!("guess {} has no outcome", request.id)),
        Some(Outcome::Rejected(rejection)) => return Err(rejection.into()),
        Some(result) => result,
    };
    let is_sealed = match record {
        // It may have settled just now.
        Some(record) if record.is_sealed() => current::up_to_date(js, record).await?.is_sealed(),
        // The game was created after the look for it above, so it might be blind.
        None if request.game.is_some() => return not_found("there is no such game"),
        _ => false,
    };
    if is_sealed {
        return Ok(Outcome::Sealed(Sealed::new(request.id.clone())));
    }
    Ok(result)
}

/// The id's result, or else its latest rejection.
async fn outcome_of_id(
    js: &JetStream,
    archives: &archive::Reader,
    request: &ResultRequest,
    game: Option<&Record>,
) -> Result<Option<Outcome>, ApiError> {
    let subject = |stream| {
        js.names()
            .outcome(stream, request.game.as_ref(), Some(&request.id))
    };
    let archived = async |stream, subject: &str| match game {
        Some(game) => archives.find_in(game, stream, subject).await,
        None => Ok(None),
    };
    let results = game.map_or(Stream::Results, Record::stream);
    let rejections = subject(Stream::Rejected) + ".*";
    // What has not been archived is the newer.
    for (stream, subject) in [(results, subject(results)), (Stream::Rejected, rejections)] {
        let found = match js.last(stream, &subject).await? {
            None => archived(stream, &subject).await?,
            live => live,
        };
        if let Some(outcome) = found {
            return Ok(Some(outcome.json()?));
        }
    }
    Ok(None)
}

/// The outcome of the message at `sequence`, if that message has the id that was asked for.
async fn outcome_of_message(
    js: &JetStream,
    scorer: &Scorer,
    request: &ResultRequest,
    sequence: u64,
) -> Result<Option<Outcome>, ApiError> {
    let Some(guess) = js.get(Stream::Guesses, sequence.max(1)).await? else {
        return Ok(None);
    };
    let origin = Origin::of(&guess);
    let decision = scorer.decide(&guess.payload, origin).await?;
    let is_theirs = match &decision {
        Decision::Score(result, _) => result.game == request.game && result.id == request.id,
        // A broken message's ids may not have been readable.
        Decision::Reject(rejection) => {
            let game_fits = rejection.game.is_none() || rejection.game == request.game;
            game_fits && rejection.id.as_ref().is_none_or(|id| *id == request.id)
        }
    };
    if !is_theirs {
        return Ok(None);
    }
    Ok(scorer.stored_outcome(decision, origin).await?)
}
