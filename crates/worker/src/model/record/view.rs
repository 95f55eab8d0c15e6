//! What the world is shown of a game, and when it is told.

use scoring::codemojex;
use scoring_client::{Code, Game, Reveal};

use super::Record;

impl Record {
    /// What a blind game shows once it settles.
    pub fn reveal(&self) -> Option<Reveal> {
        let (Code::Symbols(secret), Some(nonce)) = (&self.secret, &self.nonce) else {
            return None;
        };
        let mut reveal = Reveal::default();
        reveal.commitment = codemojex::commitment(secret, nonce);
        reveal.secret = secret.clone();
        reveal.nonce = nonce.clone();
        Some(reveal)
    }

    /// What the API shows of the game.
    pub fn view(&self) -> Game {
        let mut view = Game::new(self.settings.clone(), self.state(), self.start());
        view.closes_at = self.course.closes_at;
        view.end_sequence = self.end.map(|end| end.sequence);
        view.ended_by = self.end.map(|end| end.by);
        view.funded = (!self.funds.is_empty()).then(|| self.funds.values().sum());
        view.commitment = self.reveal().map(|reveal| reveal.commitment);
        view.reveal = self.reveal().filter(|_| self.settled);
        view.held = self.held();
        view.void = self.rulings.void;
        view.cancel_reason = self.rulings.cancel_reason.clone();
        view.incomplete = self.rulings.incomplete;
        view.forgotten = self.is_forgotten();
        for (player, reason) in &self.rulings.disqualified {
            view.disqualified.push(player.clone());
            if let Some(reason) = reason {
                view.disqualification_reasons
                    .insert(player.to_string(), reason.clone());
            }
        }
        view
    }

    /// Notes that the game is stored as it is now. Returns its view if that is news: it has been
    /// created, has ended, is newly held, or has settled.
    pub fn mark_stored(&mut self, revision: u64) -> Option<Game> {
        self.revision = revision;
        let now = self.stage();
        let before = std::mem::replace(&mut self.stored_stage, now.clone());
        let is_newly_held = now.hold.is_some() && now.hold != before.hold;
        (now.state != before.state || is_newly_held).then(|| self.view())
    }
}
