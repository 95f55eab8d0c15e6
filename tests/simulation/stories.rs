//! The one great event of a run, which comes between two spells of play and faults.
//!
//! Each story also works out from what it has destroyed which games may be held, which must be, and
//! what can no longer be judged.

use std::collections::BTreeSet;

use fastrand::Rng;
use futures_util::future::join_all;
use indicatif::ProgressBar;
use scoring_client::Stream;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::faults::{Faults, Part, REPLACEABLE, wait};
use super::nats::link::World;
use super::nats::messages::Millis;
use super::nats::server::disk::Files;
use super::service::Service;
use super::stored;
use crate::backup;
use crate::broker::inspect;
use crate::broker::link::JetStream;
use crate::judge::deal::Dealt;
use crate::judge::evidence::Stored;
use crate::broker::config::Period;

/// Longer than the nodes' clocks can differ.
const OUTAGE: Millis = 1200;

/// The workers get this long to look at what is left before the next fault. A false answer during
/// that look would be a second fault at once.
const RESPITE: Millis = 2500;

const HORIZON: Millis = 2000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Story {
    /// Only the usual faults.
    Ordinary,
    /// Among them are power losses that take only what can be made again.
    LostOutcomes,
    /// Any of the streams and the consumer go back, each to its own moment.
    PowerLoss,
    /// An operator sets a horizon that is far too short.
    Expiry,
    /// All goes back to one moment, and the restore's own code then holds the games.
    Restore,
}

/// What a story has left the judge to allow for.
#[derive(Default)]
pub struct Aftermath {
    pub may_be_held: BTreeSet<String>,
    pub must_be_held: BTreeSet<String>,
    /// Games whose records are gone, or have lost their starts.
    pub forgotten: BTreeSet<String>,
    /// Games that had decided what to pay, from guesses that may be gone.
    pub decided_earlier: BTreeSet<String>,
    /// Games that were settled, though nothing that is left shows it.
    pub paid_without_trace: BTreeSet<String>,
}

pub struct Stage<'a> {
    pub world: &'a World,
    pub service: &'a Service,
    pub faults: &'a Faults<'a>,
}

impl Story {
    pub fn choose(random: &mut Rng) -> Self {
        match random.u8(..16) {
            0..7 => Self::Ordinary,
            7..10 => Self::LostOutcomes,
            10..14 => Self::PowerLoss,
            14 => Self::Expiry,
            _ => Self::Restore,
        }
    }

    pub fn has_interval(self) -> bool {
        !matches!(self, Self::Ordinary | Self::LostOutcomes)
    }
}

impl Stage<'_> {
    /// Runs beside the first spell of play, which lasts for `span`. Returns the files that the
    /// broker will be left with.
    pub async fn prepare(&self, story: Story, span: Millis, mut random: Rng) -> Vec<Files> {
        let irreplaceable = [Some(Stream::Guesses), Some(Stream::Games)];
        let parts: Vec<Part> = REPLACEABLE.into_iter().chain(irreplaceable).collect();
        match story {
            Story::PowerLoss => self.faults.copy_some(&parts, span, &mut random).await,
            Story::Restore => {
                let moment = random.u64(..span);
                join_all(
                    parts
                        .iter()
                        .map(|&part| self.faults.copy_after(moment, part)),
                )
                .await
            }
            _ => Vec::new(),
        }
    }

    pub async fn tell(&self, story: Story, earlier: Vec<Files>, random: &mut Rng) -> Aftermath {
        self.faults.announce(format_args!("{story:?}"));
        if story == Story::Expiry {
            set_horizon(&self.service.js).await;
            self.service.sets_deadlines.set(false);
            return Aftermath::default();
        }
        let last_guess = stored::position(self.world, Stream::Guesses);
        let last_revision = stored::position(self.world, Stream::Games);
        self.faults.lose_power(earlier);
        let has_lost_guesses = stored::position(self.world, Stream::Guesses) < last_guess;
        let has_lost_records = stored::position(self.world, Stream::Games) < last_revision;
        let mut aftermath = self.take_stock(has_lost_guesses, has_lost_records);
        wait(OUTAGE).await;

        if story == Story::Restore {
            self.finish_restore().await;
            let games = self.service.games.borrow();
            let is_unsettled =
                |id: &&String| stored::body(self.world, Stream::Settlements, id).is_null();
            aftermath.must_be_held = games.keys().filter(is_unsettled).cloned().collect();
            aftermath.may_be_held.clone_from(&aftermath.must_be_held);
        }
        // Publishers can be back before the workers are.
        for _ in 0..random.u8(..20) {
            let burst = self.service.write_burst(random);
            join_all(burst.into_iter().map(|guess| self.service.publish(guess))).await;
        }
        self.faults.fleet.cut_off(false);
        wait(RESPITE).await;
        aftermath
    }

    async fn finish_restore(&self) {
        let js = &self.service.js;
        self.world
            .change(|network| network.server.recreate_streams());
        backup::games::forget_checkpoints(js).await.unwrap();
        let resume = false;
        backup::games::reconcile(js, resume, &ProgressBar::hidden())
            .await
            .unwrap();
    }

    /// Makes what the service knows agree with what has survived.
    fn take_stock(&self, has_lost_guesses: bool, has_lost_records: bool) -> Aftermath {
        let kept_through = stored::position(self.world, Stream::Guesses);
        self.service
            .confirmed
            .borrow_mut()
            .split_off(&(kept_through + 1));
        self.service.final_boards.take();
        let guesses_left_a_trace = self.names_guess_beyond(kept_through);
        let records_left_a_trace = self.names_lost_record();

        let mut aftermath = Aftermath::default();
        for (id, game) in self.service.games.borrow_mut().iter_mut() {
            let record = stored::record(self.world, id);
            let note =
                |games: &mut BTreeSet<String>, holds: bool| games.extend(holds.then(|| id.clone()));
            let is_decided = !record["decided"].is_null()
                || !stored::body(self.world, Stream::Settlements, id).is_null();
            let was_open = record["end"]["sequence"]
                .as_u64()
                .is_none_or(|end| end > kept_through);
            let may_be_held = has_lost_records || has_lost_guesses && was_open;
            let must_be_held = records_left_a_trace || guesses_left_a_trace && was_open;

            note(&mut aftermath.forgotten, record["start"].is_null());
            note(&mut aftermath.decided_earlier, is_decided && may_be_held);
            note(
                &mut aftermath.paid_without_trace,
                !is_decided && self.service.has_settled(id),
            );
            note(&mut aftermath.may_be_held, !is_decided && may_be_held);
            note(&mut aftermath.must_be_held, !is_decided && must_be_held);
            keep_to_record(game, &record, kept_through);
        }
        aftermath
    }

    fn names_guess_beyond(&self, kept_through: u64) -> bool {
        let outcomes = [Stream::Results, Stream::Sealed, Stream::Rejected];
        let mut outcomes = outcomes
            .into_iter()
            .flat_map(|stream| stored::all(self.world, stream));
        let is_beyond = |sequence: &Value| sequence.as_u64() > Some(kept_through);
        let names_one = |record: Stored| {
            let record: Value = serde_json::from_slice(&record.body).unwrap_or_default();
            is_beyond(&record["start"]) || is_beyond(&record["end"]["sequence"])
        };
        outcomes.any(|outcome| outcome.answers() > kept_through)
            || stored::all(self.world, Stream::Games)
                .into_iter()
                .any(names_one)
    }

    fn names_lost_record(&self) -> bool {
        let noted = stored::body(self.world, Stream::Boards, "_.games")["sequence"].as_u64();
        let last_settlement = stored::all(self.world, Stream::Settlements).pop();
        let has_not_ended = |settlement: Stored| {
            stored::record(self.world, stored::game_of(&settlement))["end"].is_null()
        };
        noted > Some(stored::position(self.world, Stream::Games))
            || last_settlement.is_some_and(has_not_ended)
    }
}

/// Changes the streams in the order that `worker init` does, so that they are safe at every moment.
pub async fn set_horizon(js: &JetStream) {
    let outcomes =
        [Stream::Results, Stream::Sealed, Stream::Rejected].map(|stream| (stream, 2 * HORIZON));
    for (stream, millis) in [(Stream::Guesses, HORIZON)].into_iter().chain(outcomes) {
        let mut config = inspect::stream(js, stream).await.unwrap().config;
        config.max_age = Period::of(std::time::Duration::from_millis(millis));
        let subject = js.api_subject("STREAM.UPDATE", stream, "");
        js.call::<IgnoredAny>(subject, &config).await.unwrap();
    }
}

/// Forgets the requests that a game's record has lost.
fn keep_to_record(game: &mut Dealt, record: &Value, kept_through: u64) {
    game.start = game.start.min(kept_through);
    if record["end"].is_null() {
        game.closed_between = None;
        game.closed_at = None;
    }
    game.funds.retain(|id, _| record["funds"].get(id).is_some());
    let rulings = &record["rulings"];
    game.is_cancelled &= rulings["void"] == json!("cancelled");
    game.disqualified
        .retain(|player| rulings["disqualified"].get(player).is_some());
}
