//! A game's answers to the API's requests: its view, board, history and settlement.

use scoring::{codemojex, payout};
use scoring_client::{
    Attempt, Board, BoardRequest, Code, Game as View, GameType, Guess, GuessId, History,
    HistoryOrder, HistoryRequest, NotCounted, Page, Payout, Player, Rejection, Reveal, Row,
    Settlement, State,
};

use crate::history::RecordedGuess;
use crate::ranking::BoardVersion;
use crate::settlements::MAX_PAYOUTS;
use crate::{Change, FinalResult, ForgottenGame, Game, StreamPosition};

impl Game {
    /// The game's public view, which leaves out its secret, its board and its guesses.
    pub fn view(&self) -> View {
        let mut view = View::new(self.settings().clone(), self.state(), self.created.sequence);
        view.closes_at = self.closes_at;
        view.end_sequence = self.end.map(|end| end.sequence);
        view.ended_by = self.end.map(|end| end.by);
        view.funded = (!self.funds.is_empty()).then_some(self.funded);
        view.commitment = self.reveal().map(|reveal| reveal.commitment);
        view.reveal = self.reveal().filter(|_| self.state() == State::Settled);
        view.rulings.clone_from(&self.rulings);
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

    /// The view for announcing that the game entered `state`, without the fields of later states.
    /// One message can take a game through several states.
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
        self.board_page(request.around.as_ref(), request.page, request.as_of)
    }

    /// A page of its board, centred on the player `around` if one is given.
    pub fn board_page(&self, around: Option<&Player>, page: Page, as_of: Option<u64>) -> Board {
        // A blind game's board versions would reveal which guesses have improved a score.
        let has_past = !self.is_sealed() && !self.is_forgotten;
        let now = self.ranking.version();
        let as_of = as_of.filter(|_| has_past);
        let then = as_of.map_or(now, |then| then.min(now.into()) as BoardVersion);
        let length = page.range().len();
        let rows = match self.rows_to_skip(around, page) {
            Some(_) if self.is_sealed() => Vec::new(),
            Some(skip) if then == now => self.rows_from(skip).take(length).collect(),
            // What a player is owed goes by their final rank, so these have no amounts.
            Some(skip) => self.rows_at(then, skip).take(length).collect(),
            None => Vec::new(),
        };
        let players = self.ranking.len_at(then) as u64;
        let mut board = Board::new(self.id().clone(), self.state(), players, rows);
        let is_final = self.state() == State::Settled && then == now;
        board.as_of = (has_past && players > 0 && !is_final).then_some(then.into());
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
        let own = request.player.as_ref().map(|it| self.entries_of(it));
        let now = own.map_or(self.history.len(), <[_]>::len);
        // A history only grows at its end, so its length serves as its version.
        let total = request
            .as_of
            .map_or(now, |then| then.min(now as u64) as usize);
        let on_page = request.page.range().take_while(|&at| at < total);
        let places = on_page.map(|at| match request.order {
            Some(HistoryOrder::Newest) => total - 1 - at,
            _ => at,
        });
        let numbers = places.map(|at| own.map_or(at as u32, |own| own[at]));
        let guesses = numbers.map(|number| self.nth_entry(number));
        History::new(request, guesses.collect(), total as u64)
    }

    /// The numbers of a player's entries.
    pub(crate) fn entries_of(&self, player: &Player) -> &[u32] {
        let number = self.number_of(player);
        number.map_or(&[], |number| self.history.of_player(number))
    }

    pub(crate) fn nth_entry(&self, number: u32) -> Attempt {
        self.to_attempt(self.history.id(number), self.history.entry(number))
    }

    /// The guess that has this id, as the API shows it.
    pub fn entry(&self, id: &GuessId) -> Option<Attempt> {
        Some(self.to_attempt(id.clone(), self.history.find(id)?))
    }

    /// All of its guesses, oldest first.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = Attempt> {
        (0..self.history.len() as u32).map(|number| self.nth_entry(number))
    }

    /// The history entry for `guess`, which is the message at `at`. `None` unless that message is
    /// the entry's first copy, or a later repeat of it.
    pub fn entry_for(&self, guess: &Guess<'_>, at: StreamPosition) -> Option<Attempt> {
        let first = self.history.find(guess.id())?;
        let is_later = at.sequence > first.at.sequence || at.stamp > first.at.stamp;
        let is_same = || {
            let own = guess.score(Some(&self.scorer));
            let player = guess.player().and_then(|player| self.number_of(player));
            player == Some(first.player) && own.is_ok_and(|own| own.score == first.score)
        };
        let is_answer = at.sequence == first.at.sequence && !is_later || is_later && is_same();
        is_answer.then(|| self.to_attempt(guess.id().clone(), first))
    }

    /// The rejections of the messages that had this id, or no readable one, oldest first.
    pub fn rejections(&self, id: Option<&GuessId>) -> &[(StreamPosition, Rejection)] {
        self.history.rejections(id)
    }

    /// What would be kept of it without its guesses, once it has settled.
    pub fn remains(&self) -> Option<ForgottenGame> {
        let funds = self.funds.iter();
        let funds = funds.map(|(id, &amount)| Change::Funded(id.clone(), amount));
        let mut changes = Vec::from_iter(funds);
        changes.extend(self.closes_at.map(Change::ClockStarted));
        changes.extend(self.rulings.iter().cloned().map(Change::Ruled));
        Some(ForgottenGame {
            result: FinalResult {
                settlement: self.settlement()?,
                rows: self.rows_from(0).collect(),
            },
            setup: self.setup.clone(),
            created: self.created,
            changes,
            entrants: self.ranking.entrants,
            charged_off_board: self.charged(self.disqualified.keys()),
        })
    }

    /// What it pays, once it has settled. It lists up to `MAX_PAYOUTS` payouts, which may be too
    /// many for one message: see [`cut_to_fit`](crate::settlements::cut_to_fit). A recalled
    /// settlement lists only those that it was stored with.
    pub fn settlement(&self) -> Option<Settlement> {
        if self.recalled.is_some() {
            return self.recalled.clone();
        }
        let (end, prizes) = (self.end?, self.prizes.as_ref()?);
        let mut settlement = Settlement::new(self.settings(), end.by, end.sequence);
        let paid_rows = self
            .rows_from(0)
            .take(prizes.amounts.len().min(MAX_PAYOUTS));
        settlement.payouts = paid_rows.map(|row| Payout::of(&row)).collect();
        settlement.more = prizes.amounts.len() > MAX_PAYOUTS;
        settlement.players = self.ranking.len() as u64;
        settlement.pool = self.pool;
        settlement.unpaid = prizes.unpaid;
        settlement.void = prizes.void;
        settlement.incomplete = self.is_incomplete();
        settlement.reveal = self.reveal();
        settlement.disqualified = self.disqualified.keys().cloned().collect();
        settlement.transfer_count = self.transfer_count();
        Some(settlement)
    }

    /// Whether the game has adopted a settlement, rather than worked one out from its guesses.
    pub fn is_recalled(&self) -> bool {
        self.recalled.is_some()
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
            .rows_above(self.number_of(player)?)?
            .saturating_sub(page.len() / 2);
        // Near the bottom, a full page matters more than a centred one.
        Some(centred.min(self.ranking.len().saturating_sub(page.len())))
    }

    /// The rows after the first `skip`, as they stood in version `as_of`, with no amounts.
    pub(crate) fn rows_at(&self, as_of: BoardVersion, skip: usize) -> impl Iterator<Item = Row> {
        let ranked = (skip as u64 + 1..).zip(self.ranking.places_at(as_of, skip));
        ranked.map(|(rank, place)| {
            let attempts = self.ranking.attempts(place.player);
            Row::new(
                rank,
                self.players.get(place.player),
                place.score(),
                attempts,
            )
        })
    }

    /// The rows after the first `skip`. Once the game has settled, each says what it is owed.
    pub fn rows_from(&self, skip: usize) -> impl Iterator<Item = Row> {
        self.rows_at(self.ranking.version(), skip).map(|mut row| {
            let Some(prizes) = &self.prizes else {
                return row;
            };
            let prize = prizes.amounts.get(row.rank as usize - 1);
            row.amount = Some(prize.copied().unwrap_or(0));
            if self.has_clips() && prizes.void.is_none() && prize.is_none() {
                row.clips = row.score.map(payout::clips);
            }
            row
        })
    }

    fn to_attempt(&self, id: GuessId, entry: RecordedGuess) -> Attempt {
        let RecordedGuess { at, not_played, .. } = entry;
        let result = self.result(id, entry);
        let is_disqualified = result
            .player
            .as_ref()
            .is_some_and(|it| self.disqualified.contains_key(it));
        let reason = not_played.or(is_disqualified.then_some(NotCounted::Disqualified));
        let mut shown = Attempt::new(result, at.sequence, reason.is_none());
        shown.at = at.known_stamp();
        shown.charged = not_played.is_none();
        shown.reason = reason;
        // Only a disqualification can stop a guess from counting, and nothing can make it count again.
        shown.is_final = !shown.counted || self.state() == State::Settled;
        if self.is_sealed() {
            shown.result = None;
        }
        shown
    }

    /// What its commitment is made of, if it has one.
    fn reveal(&self) -> Option<Reveal> {
        let nonce = self.setup.nonce.as_ref()?;
        let mut reveal = Reveal::default();
        reveal.secret = match &self.setup.secret {
            Code::Symbols(symbols) => symbols.clone(),
            Code::Values(values) => values.iter().map(u64::to_string).collect(),
            Code::Text(_) => return None,
        };
        reveal.commitment = codemojex::commitment(&reveal.secret, nonce);
        reveal.nonce = nonce.clone();
        Some(reveal)
    }
}
