//! A message that the old workers stored, from its stream or from an archive.

use bytes::Bytes;
use scoring_client::jetstream::Stored;
use scoring_client::{GameId, GuessId};
use scoring_service::broker::mark::{self, MessageRef};
use serde::de::DeserializeOwned;

use super::rewind::Rewind;

pub struct OldOutput {
    /// `<namespace>.<kind>.<game>`, and more that depends on the kind.
    pub subject: String,
    /// In nanoseconds since 1970.
    pub stored_at: i64,
    /// The guess that it answers. Release 0.1.0 stored no stamp with a result.
    pub guess: Option<MessageRef>,
    body: Bytes,
}

pub enum OutputKind {
    /// From the results stream, or for a blind game from the sealed stream.
    Result,
    Rejection,
    Settlement,
    /// Says that a guess has an earlier copy than the one at the sequence `from`, which was scored.
    Correction {
        from: u64,
    },
    /// A page of a final board.
    Page {
        first_rank: u64,
    },
    /// A part of an archive, or a note of the workers' own.
    Other,
}

impl OldOutput {
    pub fn new(subject: String, stored_at: i64, guess: Option<MessageRef>, body: Bytes) -> Self {
        let mut output = Self {
            subject,
            stored_at,
            guess,
            body,
        };
        // A rejection's subject has always ended in `<sequence>-<stamp>`.
        if let (OutputKind::Rejection, Some(guess)) = (output.kind(), &mut output.guess)
            && let Some((_, stamp)) = output.subject.rsplit_once('-')
        {
            guess.stamp = guess.stamp.or(stamp.parse().ok());
        }
        output
    }

    pub fn of(stored: Stored) -> Self {
        let guess = MessageRef::in_headers(|name| stored.header(name));
        let stored_at = mark::stamp_of(&stored);
        Self::new(stored.subject, stored_at, guess, stored.payload)
    }

    fn token(&self, index: usize) -> &str {
        self.subject.split('.').nth(index).unwrap_or_default()
    }

    pub fn kind(&self) -> OutputKind {
        match (self.token(1), self.token(3), self.token(4).parse()) {
            ("results" | "sealed", ..) => OutputKind::Result,
            ("rejected", ..) => OutputKind::Rejection,
            ("settled", ..) => OutputKind::Settlement,
            ("boards", "place", Ok(from)) => OutputKind::Correction { from },
            ("boards", "final", Ok(first_rank)) => OutputKind::Page { first_rank },
            _ => OutputKind::Other,
        }
    }

    /// Whether it is a result or a rejection.
    pub fn is_outcome(&self) -> bool {
        matches!(self.kind(), OutputKind::Result | OutputKind::Rejection)
    }

    /// `None` for `_`, which stands for no game.
    pub fn game(&self) -> Option<GameId> {
        let token = Some(self.token(2)).filter(|&token| token != "_");
        token?.parse().ok()
    }

    /// Whether a result's subject is that of this id.
    pub fn is_under(&self, id: &GuessId) -> bool {
        self.token(3) == id.as_str()
    }

    /// Its guess's stamp, or its own if that is not known.
    pub fn stamp(&self) -> i64 {
        let of_guess = self.guess.and_then(|guess| guess.stamp);
        of_guess.unwrap_or(self.stored_at)
    }

    /// The sequence of its guess in today's guess stream, unless one of `rewinds` has lost that.
    pub fn sequence_after(&self, rewinds: &[Rewind]) -> Option<u64> {
        let sequence = self.guess?.sequence;
        let is_lost = rewinds.iter().any(|it| it.has_lost(sequence, self.stamp()));
        (!is_lost).then_some(sequence)
    }

    pub fn json<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(&self.body).ok()
    }
}
