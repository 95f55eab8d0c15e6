//! What the world is shown of a game. Each is the answer to one of the API's requests.

use scoring::{codemojex, payout};
use scoring_client::{
    Attempt, Board, BoardRequest, Code, Game as View, GameType, Guess, GuessId, History,
    HistoryOrder, HistoryRequest, NotCounted, Page, Payout, Player, Rejection, Reveal, Row,
    Settlement, State,
};

use crate::history::Entry;
use crate::{Change, FinalResult, Game, Position, Remains};

impl Game {
    /// All but its secret, its board and its guesses.
    pub fn view(&self) -> View {
        let mut view = View::new(self.settings().clone(), self.state(), self.created.sequence);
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

    /// Its view, without what it has come to since it entered a state.
    pub fn view_when(&self, state: State) -> View {
        let mut view = self.view();
        if state == State::Open && view.state != State::Open {
            (view.end_sequence, view.ended_by, view.held) = (None, None, None);
        }
        if state != State::Settled {
            (view.reveal, view.void, view.incomplete) = (None, None, false);
        }
        view.state = state;
        view
    }

    /// A page of its board.
    pub fn board(&self, request: &BoardRequest) -> Board {
        self.board_page(request.around.as_ref(), request.page)
    }

    /// The same, centred on a player if one is given.
    pub fn board_page(&self, around: Option<&Player>, page: Page) -> Board {
        let rows = match self.rows_to_skip(around, page) {
            Some(skip) if !self.is_sealed() => {
                let length = page.range().len();
                self.rows_from(skip).take(length).collect()
            }
            _ => Vec::new(),
        };
        let players = self.ranking.len() as u64;
        let mut board = Board::new(self.id().clone(), self.state(), players, rows);
        board.pool = Some(self.pool);
        let min_players = self.settings().min_players;
        board.players_needed = min_players.map(|min| min.saturating_sub(self.ranking.entrants));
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

    /// All of its guesses, oldest first.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = Attempt> {
        let numbers = 0..self.history.len(None);
        numbers.map(|number| self.show(self.history.nth(None, number)))
    }

    /// The entry that answers the message at `at`, if that is its first copy or a repeat.
    pub fn entry_for(&self, guess: &Guess<'_>, at: Position) -> Option<Attempt> {
        let first = self.history.find(guess.id())?;
        let is_later = at.sequence > first.at.sequence || at.stamp > first.at.stamp;
        let is_same = || guess.score(Some(&self.scorer)).as_ref() == Ok(&first.turn.result);
        let is_answer = at.sequence == first.at.sequence && !is_later || is_later && is_same();
        is_answer.then(|| self.show(first))
    }

    /// The rejections of the messages that had this id, or no readable one, oldest first.
    pub fn rejections(&self, id: Option<&GuessId>) -> &[(Position, Rejection)] {
        self.history.rejections(id)
    }

    /// What would be kept of it without its guesses, once it has settled.
    pub fn remains(&self) -> Option<Remains> {
        let funds = self.funds.iter();
        let funds = funds.map(|(id, &amount)| Change::Funded(id.clone(), amount));
        let disqualified = self.disqualified.clone().into_iter();
        let mut changes = Vec::from_iter(funds);
        changes.extend(self.closes_at.map(Change::ClockStarted));
        changes.extend(disqualified.map(|(player, reason)| Change::Disqualified(player, reason)));
        if self.is_cancelled {
            changes.push(Change::Cancelled(self.cancel_reason.clone()));
        }
        Some(Remains {
            result: FinalResult {
                settlement: self.settlement()?,
                rows: self.rows_from(0).collect(),
            },
            setup: self.setup.clone(),
            created: self.created,
            changes,
            entrants: self.ranking.entrants,
        })
    }

    /// What it pays, once it has settled. This has every payout, however many there are, unless it
    /// was recalled from a message that did not.
    pub fn settlement(&self) -> Option<Settlement> {
        if self.recalled.is_some() {
            return self.recalled.clone();
        }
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
        match &self.recalled {
            Some(settlement) => settlement.incomplete,
            None => {
                let was_forced = self.state() == State::Settled && self.loss_hold.is_some();
                was_forced && !self.has_decided_hold()
            }
        }
    }

    /// `None` if the page is to be around a player who is not on the board.
    fn rows_to_skip(&self, around: Option<&Player>, page: Page) -> Option<usize> {
        let page = page.range();
        let Some(player) = around else {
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
    pub fn rows_from(&self, skip: usize) -> impl Iterator<Item = Row> {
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

    pub(crate) fn show(&self, entry: &Entry) -> Attempt {
        let is_disqualified = self.disqualified.contains_key(entry.turn.player());
        let disqualified = is_disqualified.then_some(NotCounted::Disqualified);
        let reason = entry.turn.not_played.or(disqualified);
        let mut shown = Attempt::new(
            entry.turn.result.clone(),
            entry.at.sequence,
            reason.is_none(),
        );
        shown.at = entry.at.known_stamp();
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
