//! What a message deserves, as plain values. Nothing here touches the broker.

use std::rc::Rc;

use async_nats::Subject;
use bytes::Bytes;
use scoring_client::jetstream::Stored;
use scoring_client::{GuessId, Namespace, Rejection, RejectionCode, Scored, Stream, to_json};

use crate::games::registry::Registered;
use crate::telemetry::trace::{self, TraceParent};

/// One stored message of the guess stream.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Origin {
    pub sequence: u64,
    /// The broker's stamp, in nanoseconds since 1970.
    pub stamp: i64,
    pub trace: Option<TraceParent>,
}

impl Origin {
    pub fn of(guess: &Stored) -> Self {
        let trace = guess.header(trace::HEADER).and_then(TraceParent::parse);
        Self {
            sequence: guess.sequence,
            stamp: guess.time.unix_timestamp_nanos() as i64,
            trace,
        }
    }
}

/// A broker fault is not among these, so it can never be mistaken for a rejection.
pub enum Decision {
    /// With its game, if it names one.
    Score(Box<Scored>, Option<Rc<Registered>>),
    Reject(Rejection),
}

/// A message to store, unless its subject already has one.
pub struct Write {
    pub stream: Stream,
    pub subject: Subject,
    pub body: Bytes,
}

impl Write {
    pub fn result(names: &Namespace, result: &Scored, game: Option<&Registered>) -> Self {
        let stream = game.map_or(Stream::Results, |game| game.stream);
        let subject = names
            .outcome(stream, result.game.as_ref(), Some(&result.id))
            .into();
        Self {
            stream,
            subject,
            body: result.body(),
        }
    }

    /// A later copy of a guess can be scored before an earlier one, and the result then names the
    /// later place. This is what the earlier copy must store about that, so that boards rank the
    /// guess where it belongs. It holds only the id, as the result may be sealed.
    pub fn correction(
        names: &Namespace,
        game: Option<&Registered>,
        id: &GuessId,
        stored_place: Option<u64>,
        origin: Origin,
    ) -> Option<Self> {
        let (game, later) = game.zip(stored_place.filter(|&place| place > origin.sequence))?;
        let subject = format!(
            "{}.{}.place.{later}.{}",
            names.root(Stream::Boards),
            game.id,
            origin.sequence
        )
        .into();
        Some(Self {
            stream: Stream::Boards,
            subject,
            body: to_json(id),
        })
    }

    pub fn rejection(names: &Namespace, mut rejection: Rejection, origin: Origin) -> Self {
        rejection.sequence = Some(origin.sequence);
        let id = names.outcome(
            Stream::Rejected,
            rejection.game.as_ref(),
            rejection.id.as_ref(),
        );
        // The stamp keeps the subject unique when a recreated stream uses the sequence again.
        let subject = format!("{id}.{}-{}", origin.sequence, origin.stamp).into();
        Self {
            stream: Stream::Rejected,
            subject,
            body: to_json(&rejection),
        }
    }
}

/// What a guess is to the result that its id already has.
#[derive(Debug, PartialEq, Eq)]
pub enum Repeat {
    /// The same guess again: a retry or a redelivery.
    Duplicate,
    /// Another guess under the same id.
    Conflict(Rejection),
}

/// Equal bytes settle it quickly. Otherwise meaning decides, as another release may have written
/// more fields.
pub fn compare(ours: &Scored, our_body: &[u8], stored_body: &[u8]) -> Repeat {
    if our_body == stored_body
        || serde_json::from_slice(stored_body).is_ok_and(|stored: Scored| stored == *ours)
    {
        return Repeat::Duplicate;
    }
    Repeat::Conflict(conflict(ours))
}

pub fn conflict(ours: &Scored) -> Rejection {
    let message = format!(
        "id {} already has a result for a different guess; send a new guess under a new id",
        ours.id
    );
    Rejection::new(RejectionCode::IdConflict, message).of(ours.game.as_ref(), Some(&ours.id))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_from_a_later_release_is_no_conflict() {
        let message = br#"{"id":"g","player":"ada","secret":"ABCDEF","guess":"BACDEF"}"#;
        let ours = scoring_client::Guess::parse(message)
            .unwrap()
            .score(None)
            .unwrap();
        let body = to_json(&ours);
        let stored = |from, to| str::from_utf8(&body).unwrap().replace(from, to);
        assert_eq!(
            compare(&ours, &body, stored("{", r#"{ "new":1,"#).as_bytes()),
            Repeat::Duplicate
        );
        for other in [
            stored("ada", "bob"),
            stored("560", "540"),
            stored(r#""B""#, r#""X""#),
            "junk".into(),
        ] {
            assert!(
                matches!(compare(&ours, &body, other.as_bytes()), Repeat::Conflict(_)),
                "{other}"
            );
        }
    }
}
