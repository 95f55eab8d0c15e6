//! The stories in which the log goes back, and what must and may come of that.

use std::collections::BTreeSet;

use fastrand::Rng;
use scoring_client::{Held, Stream};
use scoring_referee::{Change, Event, Hold, Input};
use serde_json::json;

use super::faults::{DERIVED, OUTAGE, wait};
use super::nats::server::disk::Files;
use super::stored::{self, game_of};
use super::stories::{Stage, Story};
use crate::judge::evidence::Stored;
use crate::judge::replay::Replay;
use crate::log;

/// The workers get this long to look at what is left before the next fault. A false answer during
/// that look would be a second fault at once.
const RESPITE: u64 = 4000;

const LOG: Files = Files::Stream(Stream::Guesses);

#[derive(Default)]
pub struct LostLog {
    pub messages: Vec<Stored>,
    pub must_be_held: BTreeSet<String>,
    /// Games that have had more than the log shows, so that no replay can judge them.
    pub beyond_the_log: BTreeSet<String>,
    /// Games that were settled, though nothing that is left shows it.
    pub paid_without_trace: BTreeSet<String>,
    /// The guesses that only the journal has, each as its game and its id. They still count.
    pub journalled: Vec<(String, String)>,
}

impl Stage<'_> {
    pub async fn lose_log(&self, random: &mut Rng) -> LostLog {
        // What is lost should be play, and not the lull in which the last fault ran out.
        self.service.play_briefly(random).await;
        let mut earlier = loop {
            if let [log] = self.faults.unsynced(&[LOG], random)[..] {
                break vec![log];
            }
        };
        match self.plot.story {
            Story::Restore => earlier.extend(DERIVED.map(|files| (files, earlier[0].1))),
            _ => earlier.extend(self.faults.unsynced(&DERIVED, random)),
        }
        let mut log = stored::all(self.world, Stream::Guesses);
        self.faults.announce(format_args!("{:?}", self.plot.story));
        self.faults.lose_power(&earlier);
        let lost = log.split_off(stored::position(self.world, Stream::Guesses) as usize);
        let kept = Replay::of(&log);
        let lost = self.take_stock(&kept, log.len() as u64, lost);
        self.service.keep_to(&kept, log.len() as u64);
        wait(OUTAGE).await;

        if self.plot.story == Story::Restore {
            self.finish_restore().await;
        }
        // Publishers can be back before the workers are.
        self.publish_some(random).await;
        self.faults.fleet.cut_off(false);
        wait(RESPITE).await;
        self.create_again(&kept).await;
        lost
    }

    async fn finish_restore(&self) {
        self.world.change(|it| it.server.recreate_streams());
        let hold = Hold {
            after: stored::position(self.world, Stream::Guesses),
            lost_at: None,
            held: Held::new(Held::RESTORED, "it was restored"),
        };
        let appended = log::append(&self.service.js, &Input::Hold(hold)).await;
        appended.unwrap();
    }

    /// A game whose creation is lost may live on in the journal, or have a settlement and no more.
    async fn create_again(&self, kept: &Replay) {
        let games = self.service.games.borrow().clone();
        for (id, game) in games.iter().filter(|(id, _)| !kept.games.contains_key(*id)) {
            self.service.ask("game.create", &game.definition).await;
            let view = self.service.ask("game.get", &json!({"game": id})).await;
            let start = view["start_sequence"].as_u64();
            let mut games = self.service.games.borrow_mut();
            games.get_mut(id).unwrap().start = start.unwrap_or_else(|| panic!("{view}"));
        }
    }

    fn take_stock(&self, kept: &Replay, kept_through: u64, messages: Vec<Stored>) -> LostLog {
        let all = |stream| stored::all(self.world, stream);
        let entries = stored::entries(&all(Stream::Journal));
        let mut journal_alone = Vec::from_iter(&entries);
        journal_alone.retain(|entry| entry.decision.at.sequence > kept_through);
        let outputs = [Stream::Results, Stream::Rejected, Stream::Settlements].map(all);
        let is_beyond = |output: &Stored| output.answers() > kept_through;
        let has_trace = !journal_alone.is_empty() || outputs.iter().flatten().any(is_beyond);

        let mut paid = BTreeSet::from_iter(outputs[2].iter().map(|it| game_of(it).to_owned()));
        let in_journal = entries.iter().flat_map(|entry| &entry.settlements);
        paid.extend(in_journal.map(|settlement| settlement.game.to_string()));

        let mut lost = LostLog::default();
        let ever_paid = stored::ever(self.world, Stream::Settlements);
        let ever_paid = ever_paid.iter().map(|it| game_of(it).to_owned());
        lost.paid_without_trace = ever_paid.filter(|id| !paid.contains(id)).collect();
        if has_trace || self.plot.story == Story::Restore {
            let unsettled = kept.games.iter().filter(|(_, game)| !game.is_settled);
            let unsettled = unsettled.map(|(id, _)| id.clone());
            lost.must_be_held = unsettled.filter(|id| !paid.contains(id)).collect();
        }
        let named = outputs.iter().flatten().filter(|output| is_beyond(output));
        lost.beyond_the_log = named.map(|output| game_of(output).to_owned()).collect();
        for event in journal_alone.iter().flat_map(|it| &it.decision.events) {
            lost.beyond_the_log
                .extend(event.book().map(ToString::to_string));
            if let Event::Changed(game, Change::Guessed(turn)) = event {
                let id = turn.id.to_string();
                lost.journalled.push((game.to_string(), id));
            }
        }
        lost.messages = messages;
        lost
    }
}
