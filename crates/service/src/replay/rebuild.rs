//! Plays one game again before a fresh referee, for which every other message is a tick.
//!
//! The log may no longer have all that the game had. The game then keeps the settlement that is
//! stored, or else it is held.

use std::ops::RangeInclusive;

use rangemap::RangeInclusiveSet;
use scoring_client::jetstream::Stored;
use scoring_client::{GameId, Held, Settlement, State, Stream};
use scoring_referee::stored::{self, JournalEntry, MessageMetadata};
use scoring_referee::{
    Change, Command, Decision, Event, Game, Games, Input, Message, StreamPosition,
};

use super::ReplayError;
use super::starting_point::{self, GameStage};
use crate::broker::bulk::{BulkReader, EVERYTHING, StreamRange};
use crate::broker::damage;
use crate::broker::fault::BrokerFault;
use crate::log;
use crate::referee::{self, Term};

/// This many entries surely fit in one batch.
const FEW_ENTRIES: usize = 50_000;

pub struct Rebuild<'a> {
    term: &'a Term,
    id: &'a GameId,
    games: Games,
    entries: Vec<JournalEntry>,
    /// The last message that has been replayed.
    at: StreamPosition,
    /// The first message that the game missed. The earlier ones have had their outcomes.
    from: u64,
    /// The stage that the replay must have reached at `from`. `None` once that has been checked.
    stage: Option<GameStage>,
    stored_settlement: Option<Box<Settlement>>,
    /// See [`starting_point::StartingPoint::ended`].
    ended: Option<StreamPosition>,
    has_lost_messages: bool,
    erased: RangeInclusiveSet<u64>,
}

impl<'a> Rebuild<'a> {
    pub async fn begin(term: &'a Term, id: &'a GameId) -> Result<Self, ReplayError> {
        let starting_point = starting_point::find(&term.replica, id).await?;
        let mut rebuild = Self {
            term,
            id,
            games: Games::default(),
            entries: Vec::new(),
            at: StreamPosition::unstamped(starting_point.after),
            from: starting_point.aside.from,
            stage: Some(starting_point.stage),
            stored_settlement: starting_point.settlement,
            ended: starting_point.ended,
            has_lost_messages: false,
            erased: RangeInclusiveSet::new(),
        };
        for (at, event) in starting_point.lines {
            let events = vec![event];
            let decision = Decision { at, events };
            rebuild.games.follow(&decision).map_err(BrokerFault::from)?;
            rebuild.keep_acted_on(decision)?;
        }
        if starting_point.is_doubtful {
            rebuild.note_loss()?;
        }
        Ok(rebuild)
    }

    pub fn position(&self) -> u64 {
        self.at.sequence
    }

    /// Replays the log up to a message that the referee has decided.
    pub async fn read_through(&mut self, end: u64) -> Result<(), ReplayError> {
        let (js, after) = (&self.term.replica.js, self.at.sequence);
        if end <= after {
            return Ok(());
        }
        self.games.expect(log::holds_after(js, after).await?, after);
        let part = StreamRange {
            stream: Stream::Guesses,
            sequences: after + 1..=end,
            filter: EVERYTHING.to_owned(),
        };
        let mut messages = BulkReader::start(js, &self.term.dialer, part);
        while let Some(stored) = messages.next().await? {
            self.pass_gap_before(stored.sequence).await?;
            self.replay(&stored)?;
        }
        self.pass_gap_before(end + 1).await?;
        self.at.sequence = end;
        Ok(())
    }

    /// Refuses a batch that is too large to be read back, as it would stop every game.
    pub fn check_size(&self) -> Result<(), ReplayError> {
        let can_be_read =
            || stored::unpack::<Vec<JournalEntry>>(&stored::pack(&self.entries)).is_some();
        if self.entries.len() <= FEW_ENTRIES || can_be_read() {
            return Ok(());
        }
        Err("it is too large for one batch of the journal".into())
    }

    /// The batch that resumes the game, and begins its book anew.
    pub async fn finish(
        mut self,
        through: StreamPosition,
    ) -> Result<Vec<JournalEntry>, ReplayError> {
        self.read_through(through.sequence).await?;
        self.check_stage()?;
        // An unsettled game that has lost nothing needs no recall, as it will reach the same
        // settlement.
        let has_settled = self.game().is_some_and(|it| it.state() == State::Settled);
        if let Some(settlement) = self.stored_settlement.take()
            && (has_settled || self.has_lost_messages)
        {
            self.command(Command::Recall(settlement))?;
        }
        let resumed = Decision {
            at: through,
            events: vec![Event::Resumed(self.id.clone())],
        };
        self.entries.insert(0, acted_on(resumed));
        Ok(self.entries)
    }

    fn game(&self) -> Option<&Game> {
        self.games.get(self.id)
    }

    async fn pass_gap_before(&mut self, next: u64) -> Result<(), ReplayError> {
        let gap = self.at.sequence + 1..=next - 1;
        if !gap.is_empty() && self.is_lost(&gap).await? {
            self.note_loss()?;
        }
        // The message that passed the deadline may be gone, but the game must still end at that
        // place.
        if let Some(ended) = self.ended.filter(|ended| gap.contains(&ended.sequence)) {
            self.at = ended;
            let decision = self.decide(Input::Tick);
            self.keep_acted_on(decision)?;
        }
        Ok(())
    }

    /// Whether any message in a gap was lost, rather than erased on purpose.
    async fn is_lost(&mut self, gap: &RangeInclusive<u64>) -> Result<bool, ReplayError> {
        let js = &self.term.replica.js;
        if self.erased.gaps(gap).next().is_some() {
            // A notice is appended before its messages are erased, so reading again finds it.
            self.erased = log::erased_after(js, self.at.sequence).await?;
        }
        if self.erased.gaps(gap).next().is_none() {
            return Ok(false);
        }
        // The broker may have a message, and only have failed to read it just now.
        if damage::retry_unreadable(async || log::gaps::is_gone(js, gap).await).await?
            == Some(false)
        {
            return Err("the broker passed over a message of the guess stream".into());
        }
        Ok(true)
    }

    fn replay(&mut self, stored: &Stored) -> Result<(), ReplayError> {
        let js = &self.term.replica.js;
        let is_new = stored.sequence >= self.from;
        if is_new {
            self.check_stage()?;
        }
        let Message { at, input } = log::message(js.names(), stored).map_err(BrokerFault::from)?;
        // Skip a `replay` command, or it would set the game aside again.
        let is_own = !matches!(input, Input::Command(Command::Replay(_)))
            && input.game().as_ref() == Some(self.id);
        self.at = at;
        let decision = self.decide(if is_own { input } else { Input::Tick });
        if !is_new || decision.events.is_empty() {
            return self.keep_acted_on(decision);
        }
        refuse_if_set_aside(&decision)?;
        // Another game's message has been answered already, so its token must not be used again.
        let source = if is_own {
            log::source(stored)
        } else {
            MessageMetadata::default()
        };
        let entry = referee::entry(js, &self.games, decision, Some(source));
        self.entries.push(entry);
        Ok(())
    }

    /// Compares the replay with how far the game had got when it was set aside. If they differ, the
    /// game is held or given its stored settlement, or the replay fails.
    fn check_stage(&mut self) -> Result<(), ReplayError> {
        let replayed = self.games.roster().unsettled.get(self.id);
        match (self.stage.take(), replayed.map(|game| game.changes)) {
            (None | Some(GameStage::Absent), _) => {}
            (Some(GameStage::Unsettled { changes }), Some(replayed)) => {
                if changes != replayed {
                    self.note_loss()?;
                }
            }
            (Some(GameStage::Unsettled { .. }), None) => {
                return Err("it had not settled, and its replay is no unsettled game".into());
            }
            (Some(GameStage::Settled { is_forgotten }), replayed) => {
                match self.stored_settlement.take() {
                    Some(settlement) => self.command(Command::Recall(settlement))?,
                    None if replayed.is_none() && !self.has_lost_messages => {}
                    None => return Err("its settlement is not stored, and cannot be made".into()),
                }
                if is_forgotten {
                    self.command(Command::Forget(self.id.clone()))?;
                }
                if self.game().is_none() {
                    return Err("it had settled, and its replay is no game".into());
                }
            }
        }
        Ok(())
    }

    /// Holds the game, unless it has settled or is already held for a loss.
    fn note_loss(&mut self) -> Result<(), ReplayError> {
        self.has_lost_messages = true;
        let may_pay = |game: &Game| {
            let hold = game.view().held;
            game.state() != State::Settled && hold.is_none_or(|held| held.code == Held::REVIEW)
        };
        if !self.game().is_some_and(may_pay) {
            return Ok(());
        }
        let cause = "it had to be built again, and the guess stream no longer has every message";
        let held = Change::Held(Held::new(Held::INCOMPLETE, cause));
        let event = Event::Changed(self.id.clone(), held);
        let decision = self.games.impose(self.id, event, self.at);
        self.keep_acted_on(decision)
    }

    /// Carries out a command that is not in the log.
    fn command(&mut self, command: Command) -> Result<(), ReplayError> {
        let decision = self.decide(Input::Command(command));
        self.keep_acted_on(decision)
    }

    fn decide(&mut self, input: Input<'_>) -> Decision {
        let decision = self.games.decide(&Message { at: self.at, input });
        decision.expect("the one game is in memory")
    }

    /// Keeps only the book's events of a decision whose outputs were dealt with before.
    fn keep_acted_on(&mut self, mut decision: Decision) -> Result<(), ReplayError> {
        refuse_if_set_aside(&decision)?;
        decision.events.retain(|event| event.book().is_some());
        // Drop all before a book's new beginning, so that a forgotten game's guesses do not get
        // into the journal again.
        if decision.events.iter().any(Event::begins_book) {
            self.entries.clear();
        }
        if !decision.events.is_empty() {
            self.entries.push(acted_on(decision));
        }
        Ok(())
    }
}

fn acted_on(decision: Decision) -> JournalEntry {
    JournalEntry {
        decision,
        source: None,
        settlements: Vec::new(),
    }
}

fn refuse_if_set_aside(decision: &Decision) -> Result<(), ReplayError> {
    for event in &decision.events {
        if let Event::SetAside(_, aside) = event {
            return Err(aside.cause.as_str().into());
        }
    }
    Ok(())
}
