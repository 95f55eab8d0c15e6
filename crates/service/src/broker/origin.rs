//! What a message on the guess stream deserves, and the writes that store it.

use std::rc::Rc;

use async_nats::Subject;
use bytes::Bytes;
use scoring_client::jetstream::Stored;
use scoring_client::{
    GameId, Guess, GuessId, Namespace, Rejection, RejectionCode, Scored, Stream, to_json,
};

use super::mark::{self, Mark};
use super::registered::Registered;
use super::trace_parent::{self, TraceParent};
use super::trace_state::{self, TraceState};
use crate::sabotage::{self, Sabotage};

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
        Self {
            sequence: guess.sequence,
            stamp: mark::stamp_of(guess),
            trace: TraceParent::of(header_values(guess, trace_parent::HEADER)),
        }
    }

    /// The filter for this message's rejections, whichever game and id they name.
    pub fn any_rejection(self, names: &Namespace) -> String {
        format!("{}.*.*.{}", names.root(Stream::Rejected), self.token())
    }

    /// What the subject of its rejection ends in. The stamp keeps that unique when a recreated
    /// stream uses the sequence again.
    fn token(self) -> String {
        format!("{}-{}", self.sequence, self.stamp)
    }

    pub fn mark(self) -> Mark {
        Mark {
            sequence: self.sequence,
            stamp: Some(self.stamp),
        }
    }
}

/// All that an outcome's headers say of its message.
pub struct Source {
    pub origin: Origin,
    /// It is kept beside the origin, so that an origin stays a plain value that is free to copy.
    pub trace_state: Option<TraceState>,
}

impl Source {
    pub fn of(guess: &Stored) -> Self {
        let origin = Origin::of(guess);
        let state = |_| TraceState::of(header_values(guess, trace_state::HEADER));
        Self {
            origin,
            trace_state: origin.trace.and_then(state),
        }
    }
}

impl From<Origin> for Source {
    fn from(origin: Origin) -> Self {
        Self {
            origin,
            trace_state: None,
        }
    }
}

/// Every value of a header, whose name may be in any case.
fn header_values<'a>(message: &'a Stored, name: &str) -> impl Iterator<Item = &'a str> {
    let lines = message.headers.split(|&byte| byte == b'\n');
    lines
        .filter_map(|line| str::from_utf8(line).ok()?.split_once(':'))
        .filter(move |(key, _)| key.eq_ignore_ascii_case(name))
        .map(|(_, value)| value.trim())
}

/// A broker fault is not among these, so it can never be mistaken for a rejection.
#[derive(Clone)]
pub enum Decision {
    /// With its game, if it names one.
    Score(Box<Scored>, Option<Rc<Registered>>),
    Reject(Rejection),
}

impl Decision {
    /// The game that the message names, which may not exist.
    pub fn game(&self) -> Option<&GameId> {
        match self {
            Self::Score(result, _) => result.game.as_ref(),
            Self::Reject(rejection) => rejection.game.as_ref(),
        }
    }
}

/// What became of one delivery.
#[derive(Debug, Clone, Copy)]
pub enum Handled {
    Scored,
    /// Its outcome was already there.
    Duplicate,
    Rejected(RejectionCode),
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
        let subject = names.outcome(stream, result.game.as_ref(), Some(&result.id));
        Self {
            stream,
            subject: subject.into(),
            body: result.body(),
        }
    }

    pub fn rejection(names: &Namespace, mut rejection: Rejection, origin: Origin) -> Self {
        rejection.sequence = Some(origin.sequence);
        let root = names.outcome(
            Stream::Rejected,
            rejection.game.as_ref(),
            rejection.id.as_ref(),
        );
        let subject = format!("{root}.{}", origin.token());
        Self {
            stream: Stream::Rejected,
            subject: subject.into(),
            body: to_json(&rejection),
        }
    }
}

/// Moves a guess to its rightful place on its game's board.
///
/// A guess's place is that of its earliest copy. But a later copy can be scored first, and the
/// result then names the later place. So the earlier copy stores one of these. It holds only the
/// id, as the result may be sealed.
#[derive(Debug, PartialEq, Eq)]
pub struct Correction {
    pub id: GuessId,
    /// The place that the result names.
    pub from: u64,
    /// The earlier copy's place.
    pub to: u64,
}

impl Correction {
    /// What the copy at `origin` has to store, now that it has found its `result` stored by the
    /// copy at `stored_place`. A guess that is in no game has no board to correct.
    pub fn needed(
        names: &Namespace,
        result: &Scored,
        stored_place: Option<u64>,
        origin: Origin,
    ) -> Option<Write> {
        let game = result.game.as_ref()?;
        let (from, to) = (stored_place?, origin.sequence);
        if to >= from || sabotage::is_on(Sabotage::NoCorrection) {
            return None;
        }
        Some(Write {
            stream: Stream::Boards,
            subject: format!("{}.{from}.{to}", Self::root(names, game)).into(),
            body: to_json(&result.id),
        })
    }

    /// What the subjects of a game's corrections start with.
    pub fn root(names: &Namespace, game: &GameId) -> String {
        format!("{}.{game}.place", names.root(Stream::Boards))
    }

    pub fn read(subject: &str, body: &[u8]) -> Option<Self> {
        let mut from_the_end = subject.rsplit('.');
        Some(Self {
            to: from_the_end.next()?.parse().ok()?,
            from: from_the_end.next()?.parse().ok()?,
            id: serde_json::from_slice(body).ok()?,
        })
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

/// Equal bytes settle it quickly. Otherwise the meaning decides, as another release may have
/// written more fields.
pub fn compare(ours: &Scored, our_body: &[u8], stored_body: &[u8]) -> Repeat {
    if our_body == stored_body {
        return Repeat::Duplicate;
    }
    match serde_json::from_slice::<Scored>(stored_body) {
        Ok(stored) if stored == *ours => Repeat::Duplicate,
        _ => Repeat::Conflict(conflict(ours)),
    }
}

/// For a guess that came before its game's `starts_at`.
pub fn too_early(guess: &Guess<'_>) -> Rejection {
    let message = "the game had not started when this guess was stored; send it after starts_at";
    Rejection::new(RejectionCode::UnknownGame, message).of(guess.game(), Some(guess.id()))
}

/// For a guess that came after its game was forgotten. Nothing could tell it from a repeat.
pub fn too_late(game: Option<&GameId>, id: &GuessId) -> Rejection {
    let message = "the game has settled and its results have been removed, so it takes no guesses";
    Rejection::new(RejectionCode::UnknownGame, message).of(game, Some(id))
}

pub fn conflict(ours: &Scored) -> Rejection {
    let id = &ours.id;
    let message = format!(
        "id {id} already has a result for a different guess; send a new guess under a new id"
    );
    Rejection::new(RejectionCode::IdConflict, message).of(ours.game.as_ref(), Some(id))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::examples::{game, result};

    fn at(sequence: u64) -> Origin {
        Origin {
            sequence,
            stamp: 1700,
            trace: None,
        }
    }

    #[test]
    fn each_outcome_has_a_subject_of_its_own() {
        let names = Namespace::default();
        let subject = |kind| {
            let record = game(json!({"type": kind}));
            let registered = Registered::new(&record).unwrap();
            Write::result(&names, &result(&record, "ada", "BACDEF"), Some(&registered)).subject
        };
        assert_eq!(subject("classic").as_str(), "scoring.results.G.g");
        assert_eq!(subject("blind").as_str(), "scoring.sealed.G.g");

        let conflict = conflict(&result(&game(json!({})), "ada", "BACDEF"));
        let rejection = Write::rejection(&names, conflict, at(41));
        assert_eq!(rejection.subject.as_str(), "scoring.rejected.G.g.41-1700");
    }

    #[test]
    fn only_an_earlier_copy_of_a_guess_in_a_game_corrects_its_place() {
        let names = Namespace::default();
        let mut result = result(&game(json!({})), "ada", "BACDEF");
        let write = Correction::needed(&names, &result, Some(15), at(12)).unwrap();
        assert_eq!(write.subject.as_str(), "scoring.boards.G.place.15.12");
        let id = result.id.clone();
        assert_eq!(
            Correction::read(&write.subject, &write.body),
            Some(Correction {
                id,
                from: 15,
                to: 12
            })
        );

        assert!(Correction::needed(&names, &result, Some(15), at(15)).is_none());
        assert!(Correction::needed(&names, &result, Some(15), at(16)).is_none());
        result.game = None;
        assert!(Correction::needed(&names, &result, Some(15), at(12)).is_none());
    }

    #[test]
    fn another_player_guess_or_score_is_a_conflict_and_a_new_field_is_not() {
        let ours = result(&game(json!({})), "ada", "BACDEF");
        let body = ours.body();
        let compare_with = |from, to| {
            let stored = str::from_utf8(&body).unwrap().replace(from, to);
            compare(&ours, &body, stored.as_bytes())
        };
        assert_eq!(compare(&ours, &body, &body), Repeat::Duplicate);
        assert_eq!(compare_with("{", r#"{ "new":1,"#), Repeat::Duplicate);
        for (from, to) in [
            ("ada", "bob"),
            ("560", "540"),
            (r#""B""#, r#""X""#),
            ("{", "junk"),
        ] {
            assert_eq!(
                compare_with(from, to),
                Repeat::Conflict(conflict(&ours)),
                "{to}"
            );
        }
    }
}
