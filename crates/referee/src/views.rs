//! What the world is shown of a game. Each is the answer to one of the API's requests.

use scoring::{codemojex, payout};
use scoring_client::{
    Attempt, Board, BoardRequest, Code, Game as View, GameType, GuessId, History, HistoryOrder,
    HistoryRequest, NotCounted, Payout, Reveal, Row, Settlement, State,
};

use crate::Game;
use crate::history::Entry;

impl Game {
    /// All but its secret, its board and its guesses.
    pub fn view(&self) -> View {
        let mut view = View::new(self.settings().clone(), self.state(), self.start);
        view.closes_at = self.closes_at;
        view.end_sequence = self.end.map(|end| end.sequence);
        view.ended_by = self.end.map(|end| end.by);
        view.funded = (!self.funds.is_empty()).then(|| self.funds.values().sum());
        view.commitment = self.reveal().map(|reveal| reveal.commitment);
        view.reveal = self.reveal().filter(|_| !self.is_sealed());
        view.held = self.held();
        view.void = self.void();
        view.cancel_reason = self.cancel_reason.clone();
        view.incomplete = self.is_incomplete();
        view.forgotten = self.is_forgotten;
        for (player, reason) in &self.disqualified {
            view.disqualified.push(player.clone());
            let with_reason = reason.clone().map(|reason| (player.to_string(), reason));
            view.disqualification_reasons.extend(with_reason);
        }
        view
    }

    /// A page of its board.
    pub fn board(&self, request: &BoardRequest) -> Board {
        let rows = match self.rows_to_skip(request) {
            Some(skip) if !self.is_sealed() => {
                let length = request.page.range().len();
                self.rows_from(skip).take(length).collect()
            }
            _ => Vec::new(),
        };
        let players = self.ranking.len() as u64;
        let mut board = Board::new(self.id().clone(), self.state(), players, rows);
        board.pool = Some(self.pool);
        let min_players = self.settings().min_players;
        board.players_needed = min_players.map(|min| min.saturating_sub(self.ranking.entrants()));
        board.held = self.held();
        board.void = self.void();
        board.incomplete = self.is_incomplete();
        board
    }

    /// A page of its guesses.
    pub fn history(&self, request: &HistoryRequest) -> History {
        let player = request.player.as_ref();
        let total = self.history.len(player);
        let on_page = request.page.range().take_while(|&at| at < total);
        let numbers = on_page.map(|at| match request.order {
            Some(HistoryOrder::Newest) => total - 1 - at,
            _ => at,
        });
        let guesses = numbers.map(|number| self.show(self.history.nth(player, number)));
        History::new(request, guesses.collect(), total as u64)
    }

    /// The guess that has this id.
    pub fn entry(&self, id: &GuessId) -> Option<Attempt> {
        self.history.find(id).map(|entry| self.show(entry))
    }

    /// What it pays, once it has settled. This has every payout, however many there are.
    pub fn settlement(&self) -> Option<Settlement> {
        let (end, prizes) = (self.end?, self.prizes.as_ref()?);
        let mut settlement = Settlement::new(self.settings(), end.by, end.sequence);
        let paid_rows = self.rows_from(0).take(prizes.shares.len());
        settlement.payouts = paid_rows.map(|row| Payout::of(&row)).collect();
        settlement.players = self.ranking.len() as u64;
        settlement.pool = self.pool;
        settlement.unpaid = prizes.unpaid;
        settlement.void = prizes.void;
        settlement.incomplete = self.is_incomplete();
        settlement.reveal = self.reveal();
        settlement.disqualified = self.disqualified.keys().cloned().collect();
        Some(settlement)
    }

    /// Whether its scores are hidden.
    pub fn is_sealed(&self) -> bool {
        self.settings().kind == GameType::Blind && self.state() != State::Settled
    }

    fn is_incomplete(&self) -> bool {
        self.state() == State::Settled && self.loss_hold.is_some()
    }

    /// `None` if the page is to be around a player who is not on the board.
    fn rows_to_skip(&self, request: &BoardRequest) -> Option<usize> {
        let page = request.page.range();
        let Some(player) = &request.around else {
            return Some(page.start);
        };
        let centred = self
            .ranking
            .rows_above(player)?
            .saturating_sub(page.len() / 2);
        // Near the bottom, a full page matters more than a centred one.
        Some(centred.min(self.ranking.len().saturating_sub(page.len())))
    }

    /// The rows after the first `skip`. Once the game has settled, each says what it is owed.
    fn rows_from(&self, skip: usize) -> impl Iterator<Item = Row> {
        self.ranking.rows_from(skip).map(|mut row| {
            let Some(prizes) = &self.prizes else {
                return row;
            };
            let prize = prizes.shares.get(row.rank as usize - 1);
            row.amount = Some(prize.map_or(0, |&(_, amount)| amount));
            let has_clips = self.settings().kind == GameType::Golden && prizes.void.is_none();
            if has_clips && prize.is_none() {
                row.clips = row.score.map(payout::clips);
            }
            row
        })
    }

    fn show(&self, entry: &Entry) -> Attempt {
        let reason = if !entry.turn.is_played {
            Some(NotCounted::AfterEnd)
        } else if self.disqualified.contains_key(entry.turn.player()) {
            Some(NotCounted::Disqualified)
        } else {
            None
        };
        let mut shown = Attempt::new(
            entry.turn.result.clone(),
            entry.at.sequence,
            reason.is_none(),
        );
        shown.at = Some(entry.at.stamp);
        shown.reason = reason;
        // Only a disqualification can stop a guess from counting, and nothing can make it count again.
        shown.is_final = !shown.counted || self.state() == State::Settled;
        if self.is_sealed() {
            shown.result = None;
        }
        shown
    }

    /// What a blind game's commitment is made of.
    fn reveal(&self) -> Option<Reveal> {
        let (Code::Symbols(secret), Some(nonce)) = (&self.setup.secret, &self.setup.nonce) else {
            return None;
        };
        let mut reveal = Reveal::default();
        reveal.commitment = codemojex::commitment(secret, nonce);
        reveal.secret = secret.clone();
        reveal.nonce = nonce.clone();
        Some(reveal)
    }
}
