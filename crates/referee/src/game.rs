//! A game's state, and how an event changes it.
//!
//! Nothing here decides. The assertions hold for every event that the rules make, so one that fails
//! means a bug or a damaged event. A panic is better than a wrong payment, and stops only that
//! game.

use std::collections::BTreeMap;

use scoring::payout::MAX_POOL;
use scoring_client::{
    FundId, GameId, GuessId, Held, Player, Row, Rules, Ruling, RulingAction, Scored, Settings,
    Settlement, State, Void, to_json,
};
use serde::Serialize;
use sha2::{Digest, Sha256};
use time::OffsetDateTime;

use crate::history::{GuessHistory, RecordedGuess};
use crate::names::NameTable;
use crate::ranking::Ranking;
use crate::{
    Change, End, Event, FinalResult, ForgottenGame, PlayerNumber, Prizes, Setup, StreamPosition,
    Turn,
};

/// One game, as the log has left it so far.
#[derive(Debug)]
pub struct Game {
    pub(crate) setup: Setup,
    /// The secret, in the form that scores a guess.
    pub(crate) scorer: Rules,
    pub(crate) created: StreamPosition,
    /// How many changes have been applied. Comparing this with the roster's count detects a book
    /// that lacks events.
    pub(crate) changes: u64,
    pub(crate) players: NameTable,
    pub(crate) history: GuessHistory,
    pub(crate) ranking: Ranking,
    /// The definition's pool, the funds, and what the guesses have added.
    pub(crate) pool: u64,
    pub(crate) funds: BTreeMap<FundId, u64>,
    /// The sum of the funds.
    pub(crate) funded: u64,
    pub(crate) funds_bytes: usize,
    pub(crate) closes_at: Option<OffsetDateTime>,
    /// The disqualified players, each with the reason that was given.
    pub(crate) disqualified: BTreeMap<Player, Option<String>>,
    pub(crate) disqualified_bytes: usize,
    pub(crate) rulings: Vec<Ruling>,
    pub(crate) rulings_bytes: usize,
    /// Whether `game.settle` has lifted its holds.
    pub(crate) is_released: bool,
    pub(crate) is_cancelled: bool,
    pub(crate) cancel_reason: Option<String>,
    /// The hold after a loss or a restore, as opposed to one for review. It is kept when the game
    /// settles, so that the settlement is marked as incomplete.
    pub(crate) loss_hold: Option<Held>,
    pub(crate) end: Option<End>,
    pub(crate) prizes: Option<Prizes>,
    /// A settlement that the game has adopted, rather than worked out from its guesses.
    pub(crate) recalled: Option<Settlement>,
    pub(crate) is_forgotten: bool,
}

impl Game {
    /// The game that `event` describes, if that event [begins a book](Event::begins_book).
    pub(crate) fn begun_by(event: &Event, at: StreamPosition) -> Option<Self> {
        match event {
            Event::Created(setup) => Some(Self::new((**setup).clone(), at)),
            Event::Forgotten(forgotten) => Some(Self::from_forgotten(forgotten)),
            _ => None,
        }
    }

    fn from_forgotten(forgotten: &ForgottenGame) -> Self {
        let mut game = Self::new(forgotten.setup.clone(), forgotten.created);
        for change in &forgotten.changes {
            game.apply(change, forgotten.created);
        }
        game.ranking.entrants = forgotten.entrants;
        game.set_attempts(&forgotten.charged_off_board);
        game.recall(&forgotten.result);
        game.is_forgotten = true;
        game
    }

    fn new(setup: Setup, at: StreamPosition) -> Self {
        let scorer = setup.settings.with_secret(&setup.secret);
        Self {
            scorer: scorer.expect("a game is created only with a secret that can be played"),
            created: at,
            changes: 0,
            players: NameTable::default(),
            history: GuessHistory::default(),
            ranking: Ranking::default(),
            pool: setup.settings.pool,
            funds: BTreeMap::new(),
            funded: 0,
            funds_bytes: 0,
            closes_at: None,
            disqualified: BTreeMap::new(),
            disqualified_bytes: 0,
            rulings: Vec::new(),
            rulings_bytes: 0,
            is_released: false,
            is_cancelled: false,
            cancel_reason: None,
            loss_hold: None,
            end: None,
            prizes: None,
            recalled: None,
            is_forgotten: false,
            setup,
        }
    }

    pub(crate) fn apply(&mut self, change: &Change, at: StreamPosition) {
        let state = self.state();
        assert!(change.can_follow(state), "game {} is {state}", self.id());
        self.changes += 1;
        match change {
            Change::Guessed(turn) => self.add_turn(turn, at),
            Change::Rejected(rejection) => self.history.add_rejection(rejection.clone(), at),
            Change::Funded(id, amount) => {
                let earlier = self.funds.insert(id.clone(), *amount);
                assert!(earlier.is_none(), "fund {id} is added twice");
                assert!(
                    *amount <= MAX_POOL - self.pool,
                    "fund {id} overfills the pool"
                );
                self.pool += amount;
                self.funded += amount;
                self.funds_bytes += listed_bytes(id, amount);
            }
            Change::ClockStarted(closes_at) => self.closes_at = Some(*closes_at),
            Change::Ruled(ruling) => self.apply_ruling(ruling),
            Change::Held(held) => self.loss_hold = Some(held.clone()),
            Change::Ended(end) => self.end = Some(*end),
            Change::Settled(prizes) => {
                self.assert_prizes_valid(prizes);
                self.prizes = Some(prizes.clone());
            }
            Change::Recalled(result) => self.recall(result),
        }
    }

    fn apply_ruling(&mut self, ruling: &Ruling) {
        let Ruling { player, reason, .. } = ruling;
        match (ruling.action, player) {
            (RulingAction::Disqualify, Some(player)) => {
                self.disqualified.insert(player.clone(), reason.clone());
                self.disqualified_bytes += listed_bytes(player, reason);
                self.ranking.disqualify(self.players.add(player.as_str()));
            }
            (RulingAction::Cancel, _) => {
                self.is_cancelled = true;
                self.cancel_reason = reason.clone();
            }
            (RulingAction::Settle, _) => self.is_released = true,
            _ => panic!("game {} has a ruling that it cannot follow", self.id()),
        }
        self.rulings_bytes += to_json(ruling).len();
        self.rulings.push(ruling.clone());
    }

    fn set_attempts(&mut self, charged: &[(Player, u64)]) {
        for (player, attempts) in charged {
            let number = self.players.add(player.as_str());
            self.ranking.set_attempts(number, *attempts);
        }
    }

    /// Each of these players, with how many guesses they were charged for.
    pub(crate) fn charged<'a>(
        &self,
        players: impl Iterator<Item = &'a Player>,
    ) -> Vec<(Player, u64)> {
        let with_attempts = |player: &Player| (player.clone(), self.attempts(player));
        players.map(with_attempts).collect()
    }

    fn recall(&mut self, FinalResult { settlement, rows }: &FinalResult) {
        // A settlement that was cut to fit its message lists only the first of the paid rows.
        let with_amounts = rows.iter().take_while(|row| row.amount > Some(0)).count();
        let paid = rows.iter().take(with_amounts.max(settlement.payouts.len()));
        let amounts = Vec::from_iter(paid.map(|row| row.amount.unwrap_or(0)));
        let off_board = self.charged(settlement.disqualified.iter());
        let numbered = |row: &Row| {
            (
                self.players.add(row.player.as_str()),
                row.score,
                row.attempts,
            )
        };
        self.ranking.replace_rows(rows.iter().map(numbered));
        self.set_attempts(&off_board);
        self.prizes = Some(Prizes {
            winners: self.hash_of_leaders(amounts.len()),
            amounts,
            unpaid: settlement.unpaid,
            void: settlement.void,
        });
        self.end = Some(End {
            sequence: settlement.end_sequence,
            by: settlement.ended_by,
        });
        self.pool = settlement.pool;

        self.is_cancelled = settlement.void == Some(Void::Cancelled);
        self.cancel_reason.take_if(|_| !self.is_cancelled);
        let mut reasons = std::mem::take(&mut self.disqualified);
        for player in &settlement.disqualified {
            let reason = reasons.remove(player).flatten();
            self.disqualified.insert(player.clone(), reason);
        }
        self.recalled = Some(settlement.clone());
    }

    fn add_turn(&mut self, turn: &Turn, at: StreamPosition) {
        let player = self.players.add(turn.player.as_str());
        if turn.not_played.is_none() {
            self.ranking.play(player, turn);
            let added = self.settings().pool_per_guess.unwrap_or(0);
            self.pool = self.pool.saturating_add(added).min(MAX_POOL);
        }
        self.history.add(turn, player, at);
    }

    fn assert_prizes_valid(&self, prizes: &Prizes) {
        let id = self.id();
        let paid: u64 = prizes.amounts.iter().sum();
        assert_eq!(paid + prizes.unpaid, self.pool, "game {id} does not add up");

        assert!(
            prizes.winners == self.hash_of_leaders(prizes.amounts.len()),
            "game {id} pays others than its leaders"
        );

        let is_void = self.is_cancelled || prizes.void.is_some();
        assert!(
            !is_void || prizes.amounts.is_empty(),
            "game {id} is void, and pays"
        );
    }

    /// See [`Prizes::winners`].
    pub(crate) fn hash_of_leaders(&self, count: usize) -> [u8; 32] {
        let mut hash = Sha256::new();
        for place in self.ranking.places().take(count) {
            let name = self.players.text(place.player);
            hash.update((name.len() as u64).to_be_bytes());
            hash.update(name);
        }
        hash.finalize().into()
    }

    /// Its id.
    pub fn id(&self) -> &GameId {
        &self.settings().id
    }

    /// All that it was created with, its secret too.
    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    /// The command that created it.
    pub fn created(&self) -> StreamPosition {
        self.created
    }

    /// Whether it has dropped its guesses.
    pub fn is_forgotten(&self) -> bool {
        self.is_forgotten
    }

    /// About how much memory it takes.
    pub(crate) fn bytes(&self) -> usize {
        const EMPTY_GAME: usize = 2 << 10;
        const PER_KEY: usize = 128;
        let keys = self.settings().keyboard.as_ref().map_or(0, Vec::len);
        let listed = 4 * (self.funds_bytes + self.disqualified_bytes + self.rulings_bytes);
        let prizes = self.prizes.as_ref();
        let prizes = prizes.map_or(0, |it| size_of_val(&it.amounts[..]));
        let play = self.players.bytes() + self.history.bytes() + self.ranking.bytes();
        EMPTY_GAME + keys * PER_KEY + listed + prizes + play
    }

    pub(crate) fn number_of(&self, player: &Player) -> Option<PlayerNumber> {
        self.players.number_of(player.as_str())
    }

    /// How many of a player's guesses have been played.
    pub(crate) fn attempts(&self, player: &Player) -> u64 {
        let number = self.number_of(player);
        number.map_or(0, |number| self.ranking.attempts(number))
    }

    /// Rebuilds the full result of a recorded guess.
    pub(crate) fn result(&self, id: GuessId, recorded: RecordedGuess) -> Scored {
        let player = self.players.get(recorded.player);
        Scored::in_game(id, self.id().clone(), player, recorded.score)
    }

    /// How many changes the game has had. Its view, board and history stay the same while this
    /// does.
    pub fn changes(&self) -> u64 {
        self.changes
    }

    /// Its public definition.
    pub fn settings(&self) -> &Settings {
        &self.setup.settings
    }

    /// Where it is in its life. Between two messages, only a game that is held is `Closing`.
    pub fn state(&self) -> State {
        match (&self.end, &self.prizes) {
            (None, _) => State::Open,
            (Some(_), None) => State::Closing,
            (Some(_), Some(_)) => State::Settled,
        }
    }

    /// Why it may not pay, if it may not.
    pub fn held(&self) -> Option<Held> {
        let review = || {
            let message = "the game was created with review, and pays once game.settle says so";
            self.settings()
                .review
                .then(|| Held::new(Held::REVIEW, message))
        };
        match self.state() {
            State::Open => self.loss_hold.clone(),
            State::Closing => self.loss_hold.clone().or_else(review),
            _ => None,
        }
    }

    /// Whether it was restored with a settlement that may have been paid, and so must not change.
    pub(crate) fn has_decided_hold(&self) -> bool {
        self.loss_hold.as_ref().is_some_and(|held| held.decided)
    }

    /// Why the game is void, if it has settled as void.
    pub fn void(&self) -> Option<Void> {
        self.prizes.as_ref()?.void
    }

    /// When the game will end, if it is open and has a deadline.
    pub fn deadline(&self) -> Option<OffsetDateTime> {
        let deadline = self.closes_at.or(self.settings().ends_at);
        deadline.filter(|_| self.state() == State::Open)
    }
}

impl Change {
    /// A game only moves forward: its end never moves, and nothing changes what it has paid.
    fn can_follow(&self, state: State) -> bool {
        match self {
            Self::Guessed(turn) => turn.not_played.is_some() || state == State::Open,
            Self::Funded(..) | Self::ClockStarted(_) | Self::Ended(_) => state == State::Open,
            Self::Ruled(_) | Self::Held(_) => state != State::Settled,
            Self::Settled(_) => state == State::Closing,
            Self::Rejected(_) | Self::Recalled(_) => true,
        }
    }
}

/// The size as JSON of a fund or a disqualification, which counts towards the game's limit on
/// those.
pub(crate) fn listed_bytes(key: &impl Serialize, value: &impl Serialize) -> usize {
    to_json(&(key, value)).len()
}
