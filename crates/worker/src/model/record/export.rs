//! A settled game's record, to the head of its export and back.

use scoring_client::{EndedBy, Void};

use super::{End, Record};
use crate::model::export::{self, Head};

impl Record {
    pub fn export(&self, guesses: u64) -> Head {
        Head {
            format: export::FORMAT,
            game: self.view(),
            secret: self.secret.clone(),
            guesses,
            rewinds: self.rewinds.clone(),
            rewinds_since_end: self.rewinds_since_end,
        }
    }

    /// Takes only what was given to the game or decided about it, and nothing that follows from its
    /// guesses. `None` if the head is not that of a game that has ended.
    pub fn from_export(head: &Head) -> Option<Self> {
        let game = &head.game;
        let mut record = Self::with_secret(game.settings.clone(), head.secret.clone());
        record.nonce = game.reveal.as_ref().map(|reveal| reveal.nonce.clone());
        record.start = Some(game.start_sequence);
        // It is for the guesses to show that the game was solved.
        let by = match game.ended_by? {
            EndedBy::Solved => EndedBy::Close,
            other => other,
        };
        let sequence = game.end_sequence?;
        record.end = Some(End { sequence, by });
        record.settled = true;
        record.rewinds.clone_from(&head.rewinds);
        record.rewinds_since_end = head.rewinds_since_end.min(head.rewinds.len());
        record.course.closes_at = game.closes_at;
        record.course.has_quorum = game.closes_at.is_some();
        record
            .funds
            .insert("all".parse().ok()?, game.funded.unwrap_or(0));

        let rulings = &mut record.rulings;
        rulings.void = game.void.filter(|&void| void != Void::TooFewPlayers);
        rulings.incomplete = game.incomplete;
        rulings.disqualified = game
            .disqualified
            .iter()
            .map(|it| (it.clone(), None))
            .collect();
        Some(record)
    }
}
