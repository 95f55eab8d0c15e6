//! Works out the outcome that a guess should have, and compares a stored outcome with it.

use anyhow::Result;
use scoring_client::jetstream::Stored;
use scoring_client::{
    GameId, GameType, Guess, GuessId, MAX_MESSAGE_BYTES, Rejection, RejectionCode, Scored, Stream,
};
use scoring_referee::{Change, Event, Game, StreamPosition};
use scoring_service::broker::fault::BrokerFault;
use scoring_service::broker::inspect;
use scoring_service::broker::mark::{self, MessageRef};
use scoring_service::broker::origin::Origin;
use scoring_service::log;

use super::context::AuditContext;

/// A guess, and what should be stored for it.
pub struct Expectation {
    pub game: Option<GameId>,
    pub id: Option<GuessId>,
    pub outcome: ExpectedOutcome,
}

impl Expectation {
    /// `None` for a repeat, whose event does not have the result.
    pub fn from_replay(outcome: Event) -> Option<Self> {
        if let Event::Changed(game, Change::Guessed(turn)) = outcome {
            let mut outcome = ExpectedOutcome::Nothing;
            if !turn.is_blind {
                outcome = ExpectedOutcome::Result(turn.result(&game).into());
            }
            let (game, id) = (Some(game), Some(turn.id));
            return Some(Self { game, id, outcome });
        }
        let rejection = outcome.rejection()?;
        Some(Self {
            game: rejection.game.clone(),
            id: rejection.id.clone(),
            outcome: ExpectedOutcome::Rejection(rejection.clone()),
        })
    }
}

pub enum ExpectedOutcome {
    /// This result, or an `id_conflict` if another guess's result was stored under the id first.
    Result(Box<Scored>),
    Rejection(Rejection),
    /// No outcome: the game is blind, so only the book has the result.
    Nothing,
    /// The game has been forgotten.
    Forgotten,
    /// The game's book is bad, or has no line for the guess.
    Unknown,
}

pub enum OutcomeVerdict {
    Sound,
    /// The outcome's guess is no longer kept, so there is nothing to compare it with.
    Expired,
    /// The outcome answers no guess, for this reason.
    Orphaned(&'static str),
    /// The outcome is wrong, and should be this.
    Differing(ExpectedOutcome),
}

/// What should be stored for a guess that has been decided. The books have been checked up to that
/// guess, so this trusts them.
pub async fn expectation(audit: &AuditContext<'_>, guess: &Stored) -> Result<Expectation> {
    let parsed = Guess::parse(&guess.payload);
    let (game, id) = match &parsed {
        Ok(guess) => (guess.game().cloned(), Some(guess.id().clone())),
        Err(rejection) => (rejection.game.clone(), rejection.id.clone()),
    };
    let at = mark::position_of(guess);
    let look_up = |game: Option<&Game>| in_book(game?, parsed.as_ref().ok(), id.as_ref(), at);
    let booked = match &game {
        Some(game) if audit.snapshot.is_forgotten(game) => Some(ExpectedOutcome::Forgotten),
        _ if is_too_large(guess) => None,
        Some(game) if audit.has_bad_book(game) => Some(ExpectedOutcome::Unknown),
        Some(game) => match audit.snapshot.replica.with_game(game, look_up).await {
            Err(BrokerFault::BadBook(_)) => Some(ExpectedOutcome::Unknown),
            booked => booked?,
        },
        None => None,
    };
    let outcome = booked.unwrap_or_else(|| match parsed.and_then(|guess| guess.score(None)) {
        Ok(result) => ExpectedOutcome::Result(result.into()),
        Err(rejection) => ExpectedOutcome::Rejection(rejection),
    });
    Ok(Expectation { game, id, outcome })
}

/// `None` if the message came before the game.
fn in_book(
    game: &Game,
    guess: Option<&Guess<'_>>,
    id: Option<&GuessId>,
    at: StreamPosition,
) -> Option<ExpectedOutcome> {
    let rejections = game.rejections(id);
    // The rejections are sorted by position, unless the log has gone back.
    let found = rejections.binary_search_by_key(&at, |&(at, _)| at).ok();
    if let Some(index) = found.or_else(|| rejections.iter().position(|it| it.0 == at)) {
        return Some(ExpectedOutcome::Rejection(rejections[index].1.clone()));
    }
    match guess.and_then(|guess| game.entry_for(guess, at)) {
        Some(_) if game.settings().kind == GameType::Blind => Some(ExpectedOutcome::Nothing),
        Some(entry) => entry
            .result
            .map(|result| ExpectedOutcome::Result(result.into())),
        None => (at.sequence > game.created().sequence).then_some(ExpectedOutcome::Unknown),
    }
}

/// Fetches the guess that an outcome names, and checks the outcome against it.
pub async fn judge(
    audit: &AuditContext<'_>,
    stream: Stream,
    stored: &Stored,
) -> Result<OutcomeVerdict> {
    let named = MessageRef::in_headers(|name| stored.header(name));
    let Some(named) = named.filter(|named| named.sequence > 0) else {
        return Ok(OutcomeVerdict::Orphaned(
            "it has no Scoring-Sequence header",
        ));
    };
    if named.sequence < audit.stream(Stream::Guesses).state.first_seq {
        return Ok(OutcomeVerdict::Expired);
    }
    let guess = audit.js.get(Stream::Guesses, named.sequence).await?;
    let Some(guess) = guess else {
        let (end, now) = inspect::position_and_info(audit.js, Stream::Guesses).await?;
        let is_lost = named.stamp.is_some() && named.sequence > end;
        if is_lost || named.sequence < now.state.first_seq {
            return Ok(OutcomeVerdict::Expired);
        }
        return Ok(OutcomeVerdict::Orphaned(
            "there is no guess at its sequence",
        ));
    };
    // A log that has gone back, or was created anew, has another message at that sequence.
    if named.is_rolled_back(guess.sequence, Some(MessageRef::of(&guess))) {
        return Ok(OutcomeVerdict::Expired);
    }
    if is_taken_on_trust(audit, stream, stored, &guess) {
        return Ok(OutcomeVerdict::Sound);
    }
    if log::is_command(audit.js.names(), &guess.subject) {
        return Ok(OutcomeVerdict::Orphaned(
            "there is no guess at its sequence",
        ));
    }
    let due = expectation(audit, &guess).await?;
    if !is_on_subject_of(audit, stream, stored, &guess, &due) {
        return Ok(OutcomeVerdict::Orphaned(
            "the guess at its sequence is another one",
        ));
    }
    let is_sound = match &due.outcome {
        ExpectedOutcome::Result(result) if stream == Stream::Rejected => {
            has_code(stored, RejectionCode::IdConflict) && has_rival(audit, result).await?
        }
        ExpectedOutcome::Forgotten | ExpectedOutcome::Unknown => true,
        deserved => has_body(stream, stored, deserved),
    };
    Ok(if is_sound {
        OutcomeVerdict::Sound
    } else {
        OutcomeVerdict::Differing(due.outcome)
    })
}

/// Whether a well-formed outcome is accepted unchecked. That is so if an earlier release decided
/// its guess, or if the journal has lost the decision and the referee is about to make it again.
pub fn is_taken_on_trust(
    audit: &AuditContext<'_>,
    stream: Stream,
    stored: &Stored,
    guess: &Stored,
) -> bool {
    let is_imported = guess.sequence <= audit.snapshot.imported_through;
    let is_undecided = !audit.snapshot.has_decided(mark::position_of(guess));
    (is_imported || is_undecided) && !is_junk(audit, stream, stored)
}

pub fn game_in_subject(outcome: &Stored) -> Option<GameId> {
    outcome.subject.split('.').nth(2)?.parse().ok()
}

pub fn is_on_subject_of(
    audit: &AuditContext<'_>,
    stream: Stream,
    stored: &Stored,
    guess: &Stored,
    due: &Expectation,
) -> bool {
    let names = audit.js.names();
    let subject = names.outcome(stream, due.game.as_ref(), due.id.as_ref());
    if stream != Stream::Rejected {
        return stored.subject == subject;
    }
    let (ids, token) = stored.subject.rsplit_once('.').unwrap_or_default();
    token == Origin::of(guess).token() && (ids == subject || is_too_large(guess))
}

/// Behind a leaf node an oversized guess may be read as blanks, so its rejection may lack the game
/// and the id.
pub fn is_too_large(guess: &Stored) -> bool {
    guess.payload.len() > MAX_MESSAGE_BYTES
}

pub fn has_body(stream: Stream, stored: &Stored, deserved: &ExpectedOutcome) -> bool {
    match (stream, deserved) {
        (Stream::Results, ExpectedOutcome::Result(result)) => is_result(stored, result),
        (Stream::Rejected, ExpectedOutcome::Rejection(rejection)) => {
            has_code(stored, rejection.code)
        }
        _ => false,
    }
}

/// Compares the bytes first, which is fast, and then the parsed values, as another release may have
/// written more fields.
pub fn is_result(stored: &Stored, result: &Scored) -> bool {
    stored.payload == result.body() || stored.json().is_ok_and(|it: Scored| it == *result)
}

/// A rejection's wording may change between releases, so only its code is compared.
fn has_code(stored: &Stored, code: RejectionCode) -> bool {
    stored.json().is_ok_and(|it: Rejection| it.code == code)
}

/// Whether a message is malformed or on the wrong subject, so that no worker can have stored it.
pub fn is_junk(audit: &AuditContext<'_>, stream: Stream, stored: &Stored) -> bool {
    let is_in_place = |Scored { game, id, .. }| {
        stored.subject == audit.js.names().outcome(stream, game.as_ref(), Some(&id))
    };
    let is_readable = match stream {
        Stream::Rejected => stored.json::<Rejection>().is_ok(),
        _ => stored.json().is_ok_and(is_in_place),
    };
    !is_readable || !matches!(stored.guess_sequence(), Some(1..))
}

/// What is stored under a result's id.
pub async fn stored_under_id_of(
    audit: &AuditContext<'_>,
    result: &Scored,
) -> Result<Option<Stored>> {
    let names = audit.js.names();
    let subject = names.outcome(Stream::Results, result.game.as_ref(), Some(&result.id));
    Ok(audit.js.next(Stream::Results, &subject, 0).await?)
}

/// Whether a guess's id has another guess's result, or may have had one that has expired.
async fn has_rival(audit: &AuditContext<'_>, result: &Scored) -> Result<bool> {
    match stored_under_id_of(audit, result).await? {
        Some(stored) => Ok(!is_result(&stored, result)),
        None => audit.have_results_begun_to_expire().await,
    }
}
