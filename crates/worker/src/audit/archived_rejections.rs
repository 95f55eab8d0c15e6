//! Merges archived rejections, which only a settled game's book still has, into a listing of the
//! rejected stream.

use std::collections::BTreeMap;
use std::rc::Rc;

use futures_util::{Stream as Items, StreamExt, TryStreamExt, stream};
use scoring_client::jetstream::Stored;
use scoring_client::{GameId, Stream};
use scoring_service::books;
use scoring_service::broker::fault::BrokerFault;
use scoring_service::broker::link::JetStream;
use scoring_service::broker::origin::OutcomeSource;
use scoring_service::broker::write_once::Write;
use scoring_service::chores::settings::Archiving;
use scoring_service::replay::records::{self, SettledGame};
use scoring_service::replica::Replica;
use time::OffsetDateTime;
use tracing::warn;

use super::rejections::Selection;
use super::verdict::game_in_subject;

/// The archived rejections that have yet to be listed. A game's book is read only once the listing
/// reaches the time of the game's creation.
pub struct ArchivedRejections {
    replica: Rc<Replica>,
    settled: BTreeMap<GameId, SettledGame>,
    since: Option<OffsetDateTime>,
    /// The games whose books are unread, with their creation times. The oldest comes last.
    unread: Vec<(OffsetDateTime, GameId)>,
    /// The rejections that have been read from books and not yet listed, by time and subject.
    read: BTreeMap<(OffsetDateTime, String), Stored>,
}

impl ArchivedRejections {
    pub async fn find(js: &JetStream, selection: &Selection) -> Result<Self, BrokerFault> {
        let replica = Replica::open(js).await?;
        let mut settled = records::settled_games(&replica).await?;
        settled.retain(|id, _| selection.game.as_ref().is_none_or(|only| only == id));
        let archiving = Archiving::so_far(js).await?;
        let archived = settled.iter().filter(|(_, game)| {
            game.forgotten.is_none() && archiving.may_have_archived(game.settled.stamp)
        });
        let mut unread =
            Vec::from_iter(archived.map(|(id, game)| (game.created.stamp, id.clone())));
        unread.retain(|&(created, _)| selection.until.is_none_or(|until| created < until));
        unread.sort_by(|one, other| other.cmp(one));
        Ok(Self {
            replica,
            settled,
            since: selection.since,
            unread,
            read: BTreeMap::new(),
        })
    }

    /// The archived and the `live` rejections, oldest first.
    pub fn merge_with(
        self,
        live: impl Items<Item = Result<Stored, BrokerFault>>,
    ) -> impl Items<Item = Result<Stored, BrokerFault>> {
        let start = (self, Box::pin(live.fuse()), None);
        stream::try_unfold(start, async |(mut archived, mut live, mut waiting)| {
            while waiting.is_none()
                && let Some(stored) = live.try_next().await?
            {
                waiting = Some(stored).filter(|it| !archived.is_being_erased(it));
            }
            let next = archived.next(&mut waiting).await?;
            Ok(next.map(|stored| (stored, (archived, live, waiting))))
        })
    }

    /// A forgotten game's rejections stay in their stream for some minutes, but must not be listed.
    fn is_being_erased(&self, live: &Stored) -> bool {
        let forgotten = game_in_subject(live).and_then(|id| self.settled.get(&id)?.forgotten);
        forgotten.is_some_and(|at| live.guess_sequence() <= Some(at.sequence))
    }

    /// Takes the oldest archived rejection or the `live` one, whichever is older.
    async fn next(&mut self, live: &mut Option<Stored>) -> Result<Option<Stored>, BrokerFault> {
        let live_time = live.as_ref().map(|live| live.time);
        loop {
            let oldest_read = self.read.keys().next().map(|&(time, _)| time);
            let oldest = oldest_read.into_iter().chain(live_time).min();
            let is_due = |(created, _): &mut _| oldest.is_none_or(|oldest| *created <= oldest);
            match self.unread.pop_if(is_due) {
                Some((_, game)) => self.read_book(&game).await?,
                None if oldest == live_time => return Ok(live.take()),
                None => return Ok(self.read.pop_first().map(|(_, stored)| stored)),
            }
        }
    }

    async fn read_book(&mut self, game: &GameId) -> Result<(), BrokerFault> {
        let (js, names) = (&self.replica.js, self.replica.js.names());
        if let Some(since) = self.since {
            let last_part = js
                .last(Stream::Books, &books::game_subject(names, game))
                .await?;
            if last_part.is_none_or(|part| part.time < since) {
                return Ok(());
            }
        }
        let book = records::book(&self.replica, game).await?;
        if book.is_damaged {
            warn!("some rejections may be left out, as the book of game {game} is damaged");
        }
        for (at, event) in book.readable {
            let Some(rejection) = event.rejection() else {
                continue;
            };
            let write = Write::rejection(names, rejection.clone(), OutcomeSource::from(at).origin);
            if js.last(Stream::Rejected, &write.subject).await?.is_none() {
                let mut stored = Stored::new(write.subject.to_string(), 0, at.stamp);
                stored.payload = write.body;
                self.read.insert((at.stamp, stored.subject.clone()), stored);
            }
        }
        Ok(())
    }
}
