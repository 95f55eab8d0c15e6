//! What must hold after a run besides what the judge checks: of holds, payments and announcements.

use std::collections::{BTreeMap, BTreeSet};

use scoring_client::Stream;
use scoring_referee::stored::JournalEntry;
use scoring_referee::{Change, Event};
use serde_json::Value;

use super::excuses;
use super::lost_log::LostLog;
use super::stored::{self, game_of};
use super::stories::{Stage, Story};
use crate::judge::checker;
use crate::judge::evidence::{Evidence, Stored};
use crate::judge::replay::{self, Replay};

/// Gives each violation in the checker's form.
pub fn reach(stage: &Stage<'_>, evidence: &mut Evidence, lost: &LostLog) -> Vec<String> {
    let entries = stored::entries(&stored::ever(stage.world, Stream::Journal));
    let mut verdict = Verdict {
        stage,
        lost,
        violations: Vec::new(),
    };
    let unread = verdict.find_unread(evidence, &entries);
    verdict.check_holds(evidence, &unread);
    let replayed_late = verdict.check_late_replays(evidence, &entries);
    verdict.check_payments(evidence);
    verdict.check_announcements();
    verdict.check_acks(evidence);
    verdict.check_nothing_is_set_aside(&entries);

    let mut excused = excuses::for_removals(stage, evidence, lost, &unread);
    let replay = Replay::of(&evidence.guesses);
    excuses::for_games(&mut excused, evidence, &replay, lost);
    excused.games.extend(replayed_late);
    let mut violations = checker::check_except(evidence, &excused);
    violations.extend(stage.service.answers.check(evidence, &replay, &excused));
    violations.extend(verdict.violations);
    violations
}

struct Verdict<'a> {
    stage: &'a Stage<'a>,
    lost: &'a LostLog,
    violations: Vec<String>,
}

impl Verdict<'_> {
    fn report(&mut self, kind: &str, what: String) {
        self.violations.push(format!("{kind}: {what}"));
    }

    /// The sequences of the messages that expired before the referee got to them.
    fn find_unread(&self, evidence: &Evidence, entries: &[JournalEntry]) -> BTreeSet<u64> {
        if self.stage.plot.story != Story::Expiry {
            return BTreeSet::new();
        }
        let decided = BTreeSet::from_iter(entries.iter().map(|it| it.decision.at.sequence));
        let is_unread = |message: &&Stored| {
            !decided.contains(&message.sequence)
                && !stored::is_kept(self.stage.world, Stream::Guesses, message)
        };
        let unread = evidence.guesses.iter().filter(is_unread);
        unread.map(|message| message.sequence).collect()
    }

    /// The judge goes by the holds in the log. This checks that the right ones are there.
    fn check_holds(&mut self, evidence: &Evidence, unread: &BTreeSet<u64>) {
        let has_lost = !self.lost.messages.is_empty() || !unread.is_empty();
        let is_hold = |it: &&Stored| replay::input(it).is_some_and(|it| !it["hold"].is_null());
        if let Some(hold) = evidence.guesses.iter().find(is_hold)
            && !has_lost
            && self.stage.plot.story != Story::Restore
        {
            let what = format!("message {} is a hold, and nothing was lost", hold.sequence);
            self.report("wrong", what);
        }
        for settlement in &evidence.settlements {
            let id = game_of(settlement);
            let start = evidence.games[id].start;
            let spans_a_gap = unread
                .range(start..)
                .next()
                .is_some_and(|&it| it < settlement.answers());
            let must_be_held = spans_a_gap || self.lost.must_be_held.contains(id);
            if must_be_held && settlement.json()["incomplete"] != true {
                self.report("mispaid", format!("game {id} was not held"));
            }
        }
    }

    /// A message that waits for its game's replay can expire meanwhile. It was then not scored within
    /// the horizon, and the replay holds that game alone, with no hold in the log. Returns those games.
    fn check_late_replays(
        &mut self,
        evidence: &Evidence,
        entries: &[JournalEntry],
    ) -> BTreeSet<String> {
        let mut games = BTreeSet::new();
        if self.stage.plot.story != Story::Expiry {
            return games;
        }
        let mut waiting = BTreeMap::new();
        let mut holds = BTreeSet::new();
        for entry in entries {
            let sequence = entry.decision.at.sequence;
            // Another game's replay may have an entry for the same message, as a tick.
            let waiter = waiting.get(&sequence);
            let decides_it = |event: &Event| {
                event.is_outcome() || event.book().map(|id| id.to_string()).as_ref() == waiter
            };
            // An entry with no source is not the decision of the message that it names.
            if entry.source.is_some() && entry.decision.events.iter().any(decides_it) {
                waiting.remove(&sequence);
            }
            for event in &entry.decision.events {
                match event {
                    Event::Deferred(id) => drop(waiting.insert(sequence, id.to_string())),
                    // A replay repeats the holds that the game has had, and may add its own.
                    Event::Changed(id, Change::Held(_))
                        if holds.insert((id, sequence)) && entry.source.is_none() =>
                    {
                        games.insert(id.to_string());
                    }
                    _ => {}
                }
            }
        }
        for (sequence, id) in waiting {
            // A command that changes nothing gets no entry, even if it is replayed in time.
            let is_guess = evidence
                .guess(sequence)
                .is_some_and(|it| it.subject.starts_with("scoring.guesses"));
            let pays_without_it = |paid: &Stored| {
                game_of(paid) == id
                    && sequence < paid.answers()
                    && paid.json()["incomplete"] != true
            };
            if is_guess && evidence.settlements.iter().any(pays_without_it) {
                self.report("mispaid", format!("game {id} never had guess {sequence}"));
            }
            games.insert(id);
        }
        games
    }

    /// These hold even for a game that the judge cannot replay.
    fn check_payments(&mut self, evidence: &Evidence) {
        let mut first = BTreeMap::new();
        for settlement in &stored::ever(self.stage.world, Stream::Settlements) {
            let game = game_of(settlement);
            let is_another = *first.entry(game).or_insert(&settlement.body) != &settlement.body;
            if is_another && !self.lost.paid_without_trace.contains(game) {
                self.report("mispaid", format!("game {game} has had two settlements"));
            }
        }
        for settlement in &evidence.settlements {
            let (game, paid) = (game_of(settlement), settlement.json());
            let board = &evidence.boards[game];
            let is_shown = |(at, payout): (usize, &Value)| {
                let row = &board["rows"][at];
                (&row["player"], &row["amount"]) == (&payout["player"], &payout["amount"])
            };
            let mut payouts = paid["payouts"].as_array().unwrap().iter().enumerate();
            if board["pool"] != paid["pool"] || !payouts.all(is_shown) {
                self.report(
                    "mispaid",
                    format!("game {game} paid {paid}, and shows {board}"),
                );
            }
        }
    }

    /// A result is announced no more often than it is stored.
    fn check_announcements(&mut self) {
        let mut unannounced = BTreeMap::<_, i64>::new();
        for result in stored::ever(self.stage.world, Stream::Results) {
            *unannounced
                .entry((result.subject, result.body))
                .or_default() += 1;
        }
        let announced = self.stage.world.lock().announced.clone();
        for message in announced {
            let Some(tail) = message.subject.strip_prefix("scoring.scored.") else {
                continue;
            };
            let key = (format!("scoring.results.{tail}"), message.payload.to_vec());
            let left = unannounced.entry(key).or_default();
            *left -= 1;
            if *left < 0 {
                self.report("doubled", format!("{tail} was announced once too often"));
            }
        }
    }

    /// Each new referee stores the outputs again, which would hide most acks that came too early.
    fn check_acks(&mut self, evidence: &Evidence) {
        let Stage {
            world,
            faults,
            plot,
            ..
        } = self.stage;
        // After a power loss or a replay, a result no longer belongs to the batch that it names.
        if plot.story != Story::Ordinary || plot.starts_over || faults.has_troubled_books.get() {
            return;
        }
        let mut batches = stored::all(world, Stream::Journal);
        batches.retain(|message| message.header("Scoring-Sequence").is_some());
        let acks = world.lock().server.acks.clone();
        let mut seen = BTreeSet::new();
        for result in evidence
            .results
            .iter()
            .filter(|it| seen.insert(&it.subject))
        {
            let batch = batches.iter().find(|it| it.answers() >= result.answers());
            let batch = batch.unwrap().sequence;
            if acks
                .iter()
                .any(|&(acked, end)| acked == batch && end < result.sequence)
            {
                self.report("lost", format!("{} was acknowledged first", result.subject));
            }
        }
    }

    /// A replay mends a game whose book is wrong, and would so hide the bug that made it wrong.
    fn check_nothing_is_set_aside(&mut self, entries: &[JournalEntry]) {
        let Stage { faults, plot, .. } = self.stage;
        if plot.story == Story::Repairs || faults.has_troubled_books.get() {
            return;
        }
        for event in entries.iter().flat_map(|entry| &entry.decision.events) {
            if let Event::SetAside(id, aside) = event {
                self.report("wrong", format!("game {id} was set aside: {}", aside.cause));
            }
        }
    }
}
