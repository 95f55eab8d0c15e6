//! Plays one old game again, to make the lines of its book.
//!
//! Stored results, rejections, ends and settlements are taken as they are. The referee works out
//! what follows from them, and decides the guesses that have no outcome.

use std::collections::HashMap;

use scoring_client::jetstream::Stored;
use scoring_client::{
    EndedBy, GameId, GameType, Guess, NotCounted, Player, Rejection, Row, Ruling, RulingAction,
    Scored, Settlement, State,
};
use scoring_referee::{
    BookLine, BrokenGame, Change, Command, Decision, End, Event, FinalResult, Game, Games, Input,
    Message, StreamPosition, Turn, id_conflict, settlements,
};
use scoring_service::broker::mark;
use time::OffsetDateTime;

use super::evidence::{self, ReplayStep, StepOutcome};
use super::old::record::GameRecord;
use super::old::rewind::PlayOrder;
use super::old_log::OldLog;
use super::pending::PendingOutcome;

pub struct OldGameReplay<'a> {
    record: &'a GameRecord,
    log: &'a OldLog,
    /// Holds a stand-in for the game, with changed settings. See [`OldGameReplay::begin`].
    games: Games,
    /// How many guesses each player has paid for.
    attempts: HashMap<Player, u64>,
    lines: Vec<BookLine>,
    pending: Vec<PendingOutcome>,
    /// Why the referee has set the game aside, if it has.
    fault: Option<String>,
}

/// Decides a guess that belongs to no game.
pub fn outside_games(guess: Stored) -> PendingOutcome {
    let decided = Games::default().decide(&as_message(&guess));
    let event = decided.expect("every game is in memory").events.remove(0);
    PendingOutcome { guess, event }
}

fn as_message(guess: &Stored) -> Message<'_> {
    Message {
        at: mark::position_of(guess),
        input: Input::Guess(&guess.payload),
    }
}

impl<'a> OldGameReplay<'a> {
    /// The referee is given a stand-in, which differs from the game in two ways. It is under
    /// review, so it cannot settle before every message has been played. And if the game's end is
    /// final, the stand-in has no deadline or duration, which could end it elsewhere.
    ///
    /// Funds and disqualifications come first, as the old boards applied them to the whole game.
    pub fn begin(record: &'a GameRecord, log: &'a OldLog) -> Self {
        let created = StreamPosition {
            sequence: record.start(),
            stamp: record.created_by,
        };
        let mut stand_in = record.setup();
        let settings = &mut stand_in.settings;
        settings.review = true;
        // With a `duration`, the stored end is final only if the clock's start is stored and no
        // guess was lost. Otherwise the replayed clock may end the game sooner.
        let is_clock_known = record.course.closes_at.is_some() && record.rewinds.is_empty();
        let is_end_final = record.end.is_some() && (settings.duration.is_none() || is_clock_known);
        if is_end_final {
            (settings.ends_at, settings.duration) = (None, None);
        }
        let mut play = Self {
            record,
            log,
            games: Games::default(),
            attempts: HashMap::new(),
            lines: vec![(created, Event::Created(record.setup().into()))],
            pending: Vec::new(),
            fault: None,
        };
        play.follow(Event::Created(stand_in.into()), created);

        for (fund, &amount) in &record.funds {
            play.apply(Change::Funded(fund.clone(), amount), created);
        }
        for (player, reason) in record.rulings.disqualified.clone() {
            let ruling = Ruling::new(RulingAction::Disqualify, Some(player), reason);
            play.apply(Change::Ruled(ruling), created);
        }
        match record.course.closes_at.map(Change::ClockStarted) {
            Some(clock) if is_end_final => play.lines.push((created, play.changed(clock))),
            Some(clock) => play.apply(clock, created),
            None => {}
        }
        play
    }

    pub fn step(&mut self, step: ReplayStep) {
        self.end_if_due(Some(&step));
        let is_before_game =
            step.place.rewinds_before == 0 && step.at.sequence <= self.record.start();
        match step.outcome {
            StepOutcome::Result(result) => self.take_result(*result, step.at),
            StepOutcome::Rejection(rejection) => self.apply(Change::Rejected(rejection), step.at),
            StepOutcome::Due(guess) | StepOutcome::DueForTakenId(guess) if is_before_game => {
                self.pending.push(outside_games(guess));
            }
            StepOutcome::DueForTakenId(guess) => match self.conflict(&guess) {
                Some(rejection) => {
                    self.apply(Change::Rejected(rejection.clone()), step.at);
                    let event = Event::Rejected(rejection);
                    self.pending.push(PendingOutcome { guess, event });
                }
                None => self.decide_guess(guess),
            },
            StepOutcome::Due(guess) => self.decide_guess(guess),
        }
    }

    /// The old workers scored a guess that does not count, where the referee would reject it.
    fn take_result(&mut self, result: Scored, at: StreamPosition) {
        let settings = &self.record.settings;
        let attempts = result.player.as_ref().and_then(|it| self.attempts.get(it));
        let stamp_and_start = at.known_stamp().zip(settings.starts_at);
        let not_played = if self.state() != State::Open {
            Some(NotCounted::AfterEnd)
        } else if stamp_and_start.is_some_and(|(stamp, start)| stamp < start) {
            Some(NotCounted::BeforeStart)
        } else if attempts.is_some() && attempts == settings.max_attempts.as_ref() {
            Some(NotCounted::MaxAttempts)
        } else {
            None
        };
        let Some(turn) = Turn::new(&result, not_played, settings.kind == GameType::Blind) else {
            let cause = format!("the result of guess {} has no player", result.id);
            self.fault.get_or_insert(cause);
            return;
        };
        let guessed = self.changed(Change::Guessed(turn));
        let decision = self.games.impose(self.record.id(), guessed, at);
        self.keep(decision);
    }

    /// The `id_conflict` for a guess whose id is taken. `None` if the guess is early or invalid, as
    /// that rejection takes precedence.
    fn conflict(&self, message: &Stored) -> Option<Rejection> {
        let settings = &self.record.settings;
        if settings.starts_at.is_some_and(|start| message.time < start) {
            return None;
        }
        let guess = Guess::parse(&message.payload).ok()?;
        let rules = settings.with_secret(&self.record.setup().secret).ok()?;
        guess.score(Some(&rules)).ok()?;
        let mut rejection = id_conflict(guess.id()).of(guess.game(), Some(guess.id()));
        rejection.sequence = Some(message.sequence);
        Some(rejection)
    }

    pub fn decide_guess(&mut self, guess: Stored) {
        let decision = self.decide(&as_message(&guess));
        let has_output = |event: &&Event| match event {
            Event::Changed(_, Change::Guessed(turn)) => !turn.is_blind,
            other => other.rejection().is_some(),
        };
        if let Some(event) = decision.events.iter().find(has_output).cloned() {
            self.pending.push(PendingOutcome { guess, event });
        }
        self.keep(decision);
    }

    /// Ends the game if its stored end or its deadline comes before `next`. If `next` is `None`,
    /// ends it if it has a stored end, or if the log reaches its deadline.
    pub fn end_if_due(&mut self, next: Option<&ReplayStep>) {
        if self.state() != State::Open {
            return;
        }
        let record = self.record;
        let stored = record.end_place().zip(record.end.map(|end| end.by));
        let by_deadline = self.games.next_deadline().and_then(|deadline| {
            // The step may be of a guess that the log no longer has.
            let own = next.map(|step| step.at).filter(|at| at.stamp >= deadline);
            let late = own.into_iter().chain(self.log.first_at(deadline));
            let just_before = |late: StreamPosition| PlayOrder {
                sequence: late.sequence.saturating_sub(1).max(record.start()),
                ..PlayOrder::of(&record.rewinds, late.sequence, mark::stamp_at(late.stamp))
            };
            Some((late.map(just_before).min()?, EndedBy::Deadline))
        });
        let ends = stored.into_iter().chain(by_deadline);
        if let Some((place, by)) = ends.min_by_key(|&(place, _)| place)
            && next.is_none_or(|step| place < step.place)
        {
            self.end(place.sequence, by);
        }
    }

    /// Ends the game at the last imported message, if it is still open. The cause is its deadline
    /// if that has passed by `now`.
    pub fn close(&mut self, now: OffsetDateTime) {
        if self.state() == State::Open {
            let by = match self.games.next_deadline() {
                Some(deadline) if deadline <= now => EndedBy::Deadline,
                _ => EndedBy::Close,
            };
            self.end(self.log.end.sequence, by);
        }
    }

    fn end(&mut self, sequence: u64, by: EndedBy) {
        // The end's stamp shows how long a held game has been waiting.
        let known = self.log.position(sequence).known_stamp();
        let stamp = known.unwrap_or(self.record.created_by);
        let at = StreamPosition { sequence, stamp };
        self.apply(Change::Ended(End { sequence, by }), at);
    }

    /// Whether the board so far begins with these rows, apart from what they are paid.
    pub fn begins_with(&self, rows: &[Row]) -> bool {
        let unpaid = |row: Row| (row.player, row.score, row.attempts);
        let own = self.game().into_iter().flat_map(|game| game.rows_from(0));
        let own = own.take(rows.len()).map(unpaid);
        own.eq(rows.iter().cloned().map(unpaid))
    }

    /// Settles the game, if it has ended.
    pub fn settle(&mut self, at: StreamPosition) {
        if let Some(game) = self.game().filter(|game| game.state() == State::Closing) {
            self.apply(Change::Settled(game.prizes_now()), at);
        }
    }

    /// Makes the game agree with what it has `paid`, and with its final board if that is stored.
    pub fn recall(&mut self, paid: &Settlement, board: Option<&[Row]>, at: StreamPosition) {
        let is_as_paid = self.game().is_some_and(|game| {
            let rows = Vec::from_iter(game.rows_from(0));
            let is_same = |own: Settlement| settlements::is_same(&own, paid);
            game.settlement().is_some_and(is_same)
                && evidence::is_final_board(&rows, self.record, paid)
                && board.is_none_or(|board| board == rows)
        });
        match board {
            _ if is_as_paid => {}
            Some(rows) => {
                let (settlement, rows) = (paid.clone(), rows.to_vec());
                self.apply(
                    Change::Recalled(FinalResult { settlement, rows }.into()),
                    at,
                );
            }
            None => self.command(Command::Recall(paid.clone().into()), at),
        }
    }

    /// Leaves nothing in the book but what remains of a settled game.
    pub fn forget(&mut self, at: StreamPosition) {
        if let Some(mut remains) = self.game().and_then(Game::remains) {
            remains.setup = self.record.setup();
            let forgotten = Event::Forgotten(remains.into());
            self.follow(forgotten.clone(), at);
            self.lines = vec![(at, forgotten)];
        }
    }

    pub fn finish(self) -> Result<(Vec<BookLine>, Vec<PendingOutcome>), BrokenGame> {
        let game = self.record.id().clone();
        match self.fault {
            Some(cause) => Err(BrokenGame { game, cause }),
            None => Ok((self.lines, self.pending)),
        }
    }

    /// Applies a change and adds it to the book, without running the rules that it would trigger.
    pub fn apply(&mut self, change: Change, at: StreamPosition) {
        let event = self.changed(change);
        self.follow(event.clone(), at);
        self.lines.push((at, event));
    }

    fn follow(&mut self, event: Event, at: StreamPosition) {
        let events = vec![event];
        if let Err(broken) = self.games.follow(&Decision { at, events }) {
            self.fault.get_or_insert(broken.cause);
        }
    }

    fn command(&mut self, command: Command, at: StreamPosition) {
        // A message with no stamp passes no deadline.
        let decision = self.decide(&Message {
            at: StreamPosition::unstamped(at.sequence),
            input: Input::Command(command),
        });
        self.keep(Decision { at, ..decision });
    }

    fn decide(&mut self, message: &Message<'_>) -> Decision {
        let decided = self.games.decide(message);
        decided.expect("every game is in memory")
    }

    fn keep(&mut self, Decision { at, events }: Decision) {
        for event in events {
            match &event {
                Event::Changed(_, Change::Guessed(turn)) if turn.not_played.is_none() => {
                    *self.attempts.entry(turn.player.clone()).or_default() += 1;
                }
                Event::Changed(..) => {}
                Event::SetAside(_, aside) => {
                    self.fault.get_or_insert(aside.cause.clone());
                    continue;
                }
                _ => continue,
            }
            self.lines.push((at, event));
        }
    }

    fn changed(&self, change: Change) -> Event {
        Event::Changed(self.id().clone(), change)
    }

    fn id(&self) -> &GameId {
        self.record.id()
    }

    fn game(&self) -> Option<&Game> {
        self.games.get(self.id())
    }

    /// A game that the referee has set aside counts as settled, so that no end is added to it.
    fn state(&self) -> State {
        self.game().map_or(State::Settled, Game::state)
    }
}
