//! A game's state, and how an event changes it.
//!
//! Nothing here decides. The assertions hold for every event that the rules make, so one that fails
//! means a bug or a damaged event, and it panics sooner than pay wrongly.

use std::collections::{BTreeMap, HashMap};

use scoring::payout::MAX_POOL;
use scoring_client::{FundId, GameId, Held, Player, Rules, Settings, State, Void, to_json};
use serde::Serialize;
use time::OffsetDateTime;

use crate::history::{Entry, History};
use crate::ranking::Ranking;
use crate::{Change, End, Position, Prizes, Setup, Turn};

/// One game, as the log has left it so far.
#[derive(Debug)]
pub struct Game {
    pub(crate) setup: Setup,
    /// The secret, in the form that scores a guess.
    pub(crate) scorer: Rules,
    /// The sequence of the command that created it.
    pub(crate) start: u64,
    pub(crate) history: History,
    pub(crate) ranking: Ranking,
    /// The definition's pool, the funds, and what the guesses have added.
    pub(crate) pool: u64,
    pub(crate) funds: HashMap<FundId, u64>,
    pub(crate) funds_bytes: usize,
    pub(crate) closes_at: Option<OffsetDateTime>,
    /// Each with the reason that was given.
    pub(crate) disqualified: BTreeMap<Player, Option<String>>,
    pub(crate) disqualified_bytes: usize,
    pub(crate) is_cancelled: bool,
    pub(crate) cancel_reason: Option<String>,
    /// Any hold but the one for review. It stays after a settlement, which it marks as incomplete.
    pub(crate) loss_hold: Option<Held>,
    pub(crate) end: Option<End>,
    pub(crate) prizes: Option<Prizes>,
    pub(crate) is_forgotten: bool,
}

impl Game {
    pub(crate) fn new(setup: Setup, at: Position) -> Self {
        let scorer = setup.settings.with_secret(&setup.secret);
        Self {
            scorer: scorer.expect("a game is created only with a secret that can be played"),
            start: at.sequence,
            history: History::default(),
            ranking: Ranking::default(),
            pool: setup.settings.pool,
            funds: HashMap::new(),
            funds_bytes: 0,
            closes_at: None,
            disqualified: BTreeMap::new(),
            disqualified_bytes: 0,
            is_cancelled: false,
            cancel_reason: None,
            loss_hold: None,
            end: None,
            prizes: None,
            is_forgotten: false,
            setup,
        }
    }

    pub(crate) fn apply(&mut self, change: &Change, at: Position) {
        let state = self.state();
        assert!(change.can_follow(state), "game {} is {state}", self.id());
        match change {
            Change::Guessed(turn) => self.add_turn(turn, at),
            Change::Funded(id, amount) => {
                let earlier = self.funds.insert(id.clone(), *amount);
                assert!(earlier.is_none(), "fund {id} is added twice");
                assert!(
                    *amount <= MAX_POOL - self.pool,
                    "fund {id} overfills the pool"
                );
                self.pool += amount;
                self.funds_bytes += listed_bytes(id, amount);
            }
            Change::ClockStarted(closes_at) => self.closes_at = Some(*closes_at),
            Change::Disqualified(player, reason) => {
                self.disqualified.insert(player.clone(), reason.clone());
                self.disqualified_bytes += listed_bytes(player, reason);
                self.ranking.disqualify(player);
            }
            Change::Cancelled(reason) => {
                self.is_cancelled = true;
                self.cancel_reason = reason.clone();
            }
            Change::Held(held) => self.loss_hold = Some(held.clone()),
            Change::Ended(end) => self.end = Some(*end),
            Change::Settled(prizes) => {
                self.assert_sound(prizes);
                self.prizes = Some(prizes.clone());
            }
            Change::Forgotten => {
                self.history = History::default();
                self.is_forgotten = true;
            }
        }
    }

    fn add_turn(&mut self, turn: &Turn, at: Position) {
        if turn.is_played {
            self.ranking.play(turn.player(), &turn.result.score);
            let added = self.settings().pool_per_guess.unwrap_or(0);
            self.pool = self.pool.saturating_add(added).min(MAX_POOL);
        }
        let turn = turn.clone();
        self.history.add(Entry { at, turn });
    }

    fn assert_sound(&self, prizes: &Prizes) {
        let id = self.id();
        let paid: u64 = prizes.shares.iter().map(|(_, amount)| amount).sum();
        assert_eq!(paid + prizes.unpaid, self.pool, "game {id} does not add up");

        let winners = prizes.shares.iter().map(|(winner, _)| winner);
        let leaders = self.ranking.players().take(prizes.shares.len());
        assert!(
            winners.eq(leaders),
            "game {id} pays others than its leaders"
        );

        let is_void = self.is_cancelled || prizes.void.is_some();
        assert!(
            !is_void || prizes.shares.is_empty(),
            "game {id} is void, and pays"
        );
    }

    /// Its id.
    pub fn id(&self) -> &GameId {
        &self.settings().id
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
    pub(crate) fn held(&self) -> Option<Held> {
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

    pub(crate) fn void(&self) -> Option<Void> {
        self.prizes.as_ref()?.void
    }

    /// When it will end by the clock, if it is open and will.
    pub(crate) fn deadline(&self) -> Option<OffsetDateTime> {
        let deadline = self.closes_at.or(self.settings().ends_at);
        deadline.filter(|_| self.state() == State::Open)
    }
}

impl Change {
    /// A game only moves forward: its end never moves, and nothing changes what it has paid.
    fn can_follow(&self, state: State) -> bool {
        match self {
            Self::Guessed(turn) => turn.is_played == (state == State::Open),
            Self::Funded(..) | Self::ClockStarted(_) | Self::Ended(_) => state == State::Open,
            Self::Disqualified(..) | Self::Cancelled(_) | Self::Held(_) => state != State::Settled,
            Self::Settled(_) => state == State::Closing,
            Self::Forgotten => state == State::Settled,
        }
    }
}

/// How much a fund or a disqualification takes in a list of them.
pub(crate) fn listed_bytes(key: &impl Serialize, value: &impl Serialize) -> usize {
    to_json(&(key, value)).len()
}
