//! Keeps the restored games from paying what may have been paid already.
//!
//! No worker runs during a restore, and the journal is older than the log. So this module decides
//! the rest of the log in memory, to learn what the workers will decide, and then appends commands.

use std::collections::BTreeSet;
use std::rc::Rc;

use anyhow::Result;
use scoring_client::jetstream::Stored;
use scoring_client::{GameId, Held, ListRequest, Settlement, State, Stream};
use scoring_referee::{
    BookLine, BookReader, Command, Decision, Event, Games, Hold, Input, NotLoaded, SetAside,
    StreamPosition,
};
use scoring_service::broker::fault::BrokerFault;
use scoring_service::broker::link::JetStream;
use scoring_service::broker::side::Dialer;
use scoring_service::broker::write_once::{OutcomeWriter, Write};
use scoring_service::broker::{bulk, checked_read, inspect, mark};
use scoring_service::log;
use scoring_service::replica::Replica;
use scoring_service::setup::provision::patiently;
use serde::Serialize;
use tracing::warn;

/// How the games stand after a restore.
#[derive(Default, Serialize)]
pub struct GameCounts {
    pub settled: u64,
    /// Open or closing, as they were.
    pub resumed: u64,
    /// On hold with the code `restored`.
    pub held: u64,
    /// The workers will build these again from the log.
    pub unreadable: u64,
}

/// Closes and holds every game that is unsettled at `cut`, the backup's last log sequence, unless
/// `resume` is set.
///
/// `later` are the settlements that were made after the cut, while the backup ran. Each stands,
/// though the guesses that decided it are not in the backup.
pub async fn reconcile(
    js: &JetStream,
    dialer: &Dialer,
    cut: u64,
    later: &[Stored],
    resume: bool,
) -> Result<()> {
    let preview = patiently(async || Ok(Preview::of(js, dialer).await?)).await?;
    let mut unsettled = preview.games.roster().unsettled.clone();
    if !resume && !unsettled.is_empty() {
        let cause =
            "it was unsettled in the backup that was restored, and may have been paid since";
        let hold = Hold {
            after: cut,
            lost_at: None,
            held: Held::new(Held::RESTORED, cause),
        };
        append(js, Input::Hold(hold)).await?;
    }
    for settlement in later.iter().filter_map(|it| it.json::<Settlement>().ok()) {
        if unsettled.remove(&settlement.game).is_some() {
            recall(js, settlement).await?;
        }
    }
    for (id, game) in unsettled {
        if !resume && game.state() == State::Open {
            append(js, Input::Command(Command::Close(id))).await?;
        }
    }
    Ok(())
}

/// Appends a command that makes a game adopt `settlement`, and stores the settlement. No worker
/// runs yet, so none can store a different one first.
async fn recall(js: &JetStream, settlement: Settlement) -> Result<()> {
    let write = Write::settlement(js.names(), &settlement);
    let source = append(js, Input::Command(Command::Recall(settlement.into()))).await?;
    let store = async || {
        Ok(OutcomeWriter::new(js)
            .try_create(&write, &source.into())
            .await?)
    };
    patiently(store).await.map(drop)
}

/// Appends to the log, with retries. A retry may append twice, which is harmless for these inputs.
async fn append(js: &JetStream, input: Input<'_>) -> Result<StreamPosition> {
    let attempt = async || {
        let sequence = log::append(js, &input).await?;
        let stored = checked_read::first_from(js, Stream::Guesses, sequence).await?;
        let unreadable = || checked_read::unreadable(js, Stream::Guesses, sequence);
        Ok(mark::position_of(&stored.ok_or_else(unreadable)?))
    };
    patiently(attempt).await
}

pub async fn tally(js: &JetStream, dialer: &Dialer) -> Result<GameCounts> {
    patiently(async || Ok(Preview::of(js, dialer).await?.tally().await?)).await
}

/// The games as they will be once all of the log is decided.
struct Preview {
    replica: Rc<Replica>,
    games: Games,
    /// The games that settle in the preview, but are not yet settled in the journal.
    newly_settled: BTreeSet<GameId>,
}

impl Preview {
    async fn of(js: &JetStream, dialer: &Dialer) -> Result<Self, BrokerFault> {
        let replica = Replica::open(js).await?;
        let (roster, decided) = {
            let state = replica.state().await?;
            (state.games.roster().clone(), state.head.log.sequence)
        };
        let mut preview = Self {
            replica,
            games: Games::with_roster(roster),
            newly_settled: BTreeSet::new(),
        };
        let holds = log::holds_after(js, decided).await?;
        preview.games.expect(holds, decided);

        let part = bulk::StreamRange {
            stream: Stream::Guesses,
            sequences: decided + 1..=inspect::position(js, Stream::Guesses).await?,
            filter: bulk::EVERYTHING.to_owned(),
        };
        let mut messages = bulk::BulkReader::start(js, dialer, part);
        while let Some(stored) = messages.next().await? {
            let message = log::message(js.names(), &stored)?;
            while let Err(NotLoaded(needed)) = preview.games.decide(&message) {
                for id in needed {
                    preview.load(id, message.at).await?;
                }
            }
            let listings = preview.games.take_listings().into_iter();
            let settled = listings.filter(|listing| !listing.is_forgotten);
            preview.newly_settled.extend(settled.map(|it| it.game));
        }
        Ok(preview)
    }

    async fn load(&mut self, id: GameId, at: StreamPosition) -> Result<(), BrokerFault> {
        let mut book = BookReader::new(id.clone());
        let read = |line: Option<BookLine>| match line {
            Some(line) => book.read(&line),
            None => book.skip_damage(),
        };
        self.replica.lines(&id, read).await?;
        let Err(broken) = book.finish().and_then(|game| self.games.load(&id, game)) else {
            return Ok(());
        };
        warn!("{broken}; the workers will build it again from the log");
        let aside = SetAside {
            from: at.sequence,
            cause: broken.cause,
            needs_new_book: true,
        };
        let events = vec![Event::SetAside(id, aside)];
        Ok(self.games.follow(&Decision { at, events })?)
    }

    async fn tally(&self) -> Result<GameCounts, BrokerFault> {
        let mut request = ListRequest::default();
        request.state = Some(State::Settled);
        let journalled = self.replica.find(&request).await?.total;
        let roster = self.games.roster();
        let mut tally = GameCounts {
            settled: journalled + self.newly_settled.len() as u64,
            unreadable: roster.set_aside.len() as u64,
            ..GameCounts::default()
        };
        for (id, game) in &roster.unsettled {
            match game.held() {
                _ if roster.set_aside.contains_key(id) => {}
                Some(Held::RESTORED) => tally.held += 1,
                _ => tally.resumed += 1,
            }
        }
        Ok(tally)
    }
}
