//! What a game's settings and course mean for its play: its clock, its pool and its fold.

use std::time::Duration;

use scoring::fold::Terms;
use scoring_client::{ApiError, GameType, Player, RejectionCode, RuleSet, Settings};
use time::OffsetDateTime;

use super::Record;
use scoring_service::broker::mark;

const NANOS_PER_SECOND: i64 = 1_000_000_000;

impl Record {
    /// A blind game does not, as an early end would tell its players that somebody has the secret.
    pub fn ends_when_solved(&self) -> bool {
        self.settings.rules == RuleSet::Codemojex && self.settings.kind != GameType::Blind
    }

    /// With any of these, the fate of a guess depends on the others, and only the fold can tell it.
    pub fn has_limits(&self) -> bool {
        let settings = &self.settings;
        let limits = [
            settings.max_attempts,
            settings.min_players,
            settings.duration,
        ];
        limits.iter().any(Option::is_some)
    }

    /// Whether a new player may start the clock, or let an earlier perfect guess end the game.
    pub fn is_gathering(&self) -> bool {
        let holds_solution_back = self.settings.min_players > Some(1) && self.ends_when_solved();
        let needs_quorum = holds_solution_back || self.settings.duration.is_some();
        needs_quorum && !self.course.has_quorum && self.end.is_none()
    }

    /// Whether it has a `duration` that is not yet known to have begun.
    pub fn awaits_clock(&self) -> bool {
        self.settings.duration.is_some() && !self.course.has_quorum
    }

    /// `stamp` is that of the guess which brought the last player that the game needs.
    pub fn reach_quorum(&mut self, stamp: Option<i64>) {
        if !std::mem::replace(&mut self.course.has_quorum, true) {
            self.course.closes_at = stamp.and_then(|stamp| self.closing_time(stamp));
        }
    }

    /// When a game with a `duration` ends, if its clock starts at this stamp.
    pub fn closing_time(&self, started: i64) -> Option<OffsetDateTime> {
        let time_is_up = mark::time_of(started) + Duration::from_secs(self.settings.duration?);
        Some(time_is_up.min(self.settings.ends_at.unwrap_or(time_is_up)))
    }

    /// When it ends, by the broker's clock, as far as that is known.
    pub fn deadline(&self) -> Option<OffsetDateTime> {
        self.course.closes_at.or(self.settings.ends_at)
    }

    /// The pool before guesses have added to it.
    pub fn staked(&self) -> u64 {
        self.settings.pool + self.funds.values().sum::<u64>()
    }

    /// What the fold of its guesses goes by.
    pub fn terms(&self) -> Terms<Player> {
        let settings = &self.settings;
        let mut terms = Terms::default();
        terms.starts_at = settings.starts_at.map(mark::stamp_at);
        terms.last_place = self.end_place().map(|end| end.sequence);
        terms.ends_when_solved = self.ends_when_solved();
        terms.max_attempts = settings.max_attempts;
        terms.min_players = settings.min_players;
        terms.pool_per_guess = settings.pool_per_guess.unwrap_or(0);
        terms.disqualified = self.rulings.disqualified.keys().cloned().collect();

        // Once the clock is known, the deadline stands for it.
        let duration = settings.duration.filter(|_| self.awaits_clock());
        terms.duration = duration.map(|seconds| seconds as i64 * NANOS_PER_SECOND);
        // And once the end is known, that stands for the deadline. But the end is found in the
        // guess stream, which cannot tell where a clock ran out among guesses that it has lost.
        let has_lost_its_clock = settings.duration.is_some() && !self.rewinds.is_empty();
        if self.end.is_none() || has_lost_its_clock {
            terms.ends_at = self.deadline().map(mark::stamp_at);
        }
        terms
    }
}

/// Refuses a game that would surely outlast the guesses which follow its creation.
pub fn check_horizon(
    settings: &Settings,
    horizon: Duration,
    now: OffsetDateTime,
) -> Result<(), ApiError> {
    let until = |time: OffsetDateTime| Duration::try_from(time - now).unwrap_or_default();
    let until_start = settings.starts_at.map_or(Duration::ZERO, until);
    let (field, lasts_for) = match (settings.ends_at, settings.duration) {
        (Some(ends_at), _) => ("ends_at", until(ends_at)),
        (None, Some(seconds)) => (
            "the end of duration",
            until_start + Duration::from_secs(seconds),
        ),
        (None, None) => ("starts_at", until_start),
    };
    if lasts_for > horizon {
        let kept_for = humantime::format_duration(horizon);
        let message = format!("{field} is beyond the horizon: guesses are kept for {kept_for}");
        return Err(ApiError::new(RejectionCode::InvalidRules, message));
    }
    Ok(())
}
