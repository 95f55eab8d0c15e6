//! Feeds a game's stored results, and the corrections to their places, into its [`Standings`].

use scoring::board::Play;
use scoring_client::{Player, Stream};
use tracing::warn;

use crate::broker::checked_read;
use crate::broker::fault::Fault;
use crate::broker::follower::{Follower, Item};
use crate::broker::link::JetStream;
use crate::model::outcome::Correction;
use crate::model::record::Record;
use crate::model::standings::{self, Fold, Standings};

/// Where a game's results and corrections have been read to.
pub struct Followers {
    pub results: Follower,
    pub corrections: Follower,
}

impl Followers {
    pub fn new(js: &JetStream, record: &Record) -> Self {
        let results = format!("{}.{}.*", js.names().root(record.stream()), record.id());
        let corrections = format!("{}.>", Correction::root(js.names(), record.id()));
        Self {
            results: Follower::new(record.stream(), results),
            corrections: Follower::new(Stream::Boards, corrections),
        }
    }
}

pub struct LiveBoard {
    pub standings: Standings,
    followers: Followers,
    /// Corrections that have been read, and whose results have yet to be fetched. They are kept
    /// here so that a fault in between loses none.
    unapplied: Vec<Correction>,
}

impl LiveBoard {
    pub fn new(js: &JetStream, record: &Record) -> Self {
        Self {
            standings: Standings::new(record),
            followers: Followers::new(js, record),
            unapplied: Vec::new(),
        }
    }

    /// Folds in whatever has been stored since the last time.
    pub async fn refresh(&mut self, js: &JetStream, record: &Record) -> Result<(), Fault> {
        if let Some(end) = record.end
            && self.standings.end_no_later_than(end) == Fold::Restarted
        {
            self.rewind(js, record);
        }
        loop {
            self.count_results(js).await?;
            self.apply_corrections(js, record).await?;
            match self.standings.end_at_first_solution() {
                Fold::Kept => return Ok(()),
                Fold::Restarted => self.rewind(js, record),
            }
        }
    }

    fn rewind(&mut self, js: &JetStream, record: &Record) {
        self.followers = Followers::new(js, record);
        self.unapplied.clear();
    }

    async fn count_results(&mut self, js: &JetStream) -> Result<(), Fault> {
        let count = |result: Item<'_>| {
            if let Some(play) = play(result.subject, result.payload, result.guess_sequence) {
                self.standings.count(result.sequence, play);
            }
        };
        let position = self.followers.results.catch_up(js, count).await?;
        self.followers.results.skip_to(position);
        Ok(())
    }

    async fn apply_corrections(&mut self, js: &JetStream, record: &Record) -> Result<(), Fault> {
        let note = |item: Item<'_>| {
            self.unapplied
                .extend(Correction::read(item.subject, item.payload))
        };
        let position = self.followers.corrections.catch_up(js, note).await?;
        self.followers.corrections.skip_to(position);

        while let Some(correction) = self.unapplied.last() {
            let subject =
                js.names()
                    .outcome(record.stream(), Some(record.id()), Some(&correction.id));
            if let Some(result) = checked_read::last(js, record.stream(), &subject).await?
                && let Some(play) = play(&subject, &result.payload, Some(correction.to))
            {
                self.standings.board.correct(correction.from, play);
            }
            self.unapplied.pop();
        }
        Ok(())
    }
}

/// Reads a stored result. `place` is `None` if its header is missing.
pub fn play(subject: &str, body: &[u8], place: Option<u64>) -> Option<Play<Player>> {
    let play = place.and_then(|place| standings::read_play(body, place));
    if play.is_none() {
        let subject = subject.escape_debug();
        warn!("{subject} is not a result, and is passed over; run `worker audit`");
    }
    play
}
