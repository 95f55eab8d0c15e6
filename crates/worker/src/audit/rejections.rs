//! Finds stored rejections, and publishes their messages again.

use std::collections::BTreeSet;
use std::future::ready;
use std::io;
use std::ops::RangeInclusive;
use std::pin::pin;

use anyhow::Result;
use async_nats::HeaderMap;
use futures_util::{Stream as Items, StreamExt, TryStreamExt, stream};
use scoring_client::jetstream::{self, Stored};
use scoring_client::{GameId, Rejection, RejectionCode, Stream};
use scoring_service::broker::fault::BrokerFault;
use scoring_service::broker::link::JetStream;
use scoring_service::broker::origin::Origin;
use scoring_service::broker::{inspect, mark, scan};
use serde::Serialize;
use time::OffsetDateTime;
use tracing::warn;

use super::archived_rejections::ArchivedRejections;
use super::repair::CLOCK_SKEW;

/// Filters for rejections. An empty field matches everything.
#[derive(Default)]
pub struct Selection {
    /// The rejected messages' sequences in the guess stream.
    pub sequences: BTreeSet<u64>,
    pub codes: Vec<RejectionCode>,
    pub game: Option<GameId>,
    pub since: Option<OffsetDateTime>,
    pub until: Option<OffsetDateTime>,
    pub limit: Option<usize>,
}

impl Selection {
    /// Whether no filter is set. `limit` is not a filter.
    pub fn matches_everything(&self) -> bool {
        self.sequences.is_empty()
            && self.codes.is_empty()
            && self.game.is_none()
            && self.since.is_none()
            && self.until.is_none()
    }

    fn matches(&self, rejection: &Rejection) -> bool {
        let is_named = rejection
            .sequence
            .is_some_and(|sequence| self.sequences.contains(&sequence));
        (self.sequences.is_empty() || is_named)
            && (self.codes.is_empty() || self.codes.contains(&rejection.code))
            && (self.game.is_none() || self.game == rejection.game)
    }

    /// The first of the named sequences that none of `found` has.
    fn first_unmatched(&self, found: &[ListedRejection]) -> Option<u64> {
        let matched = found
            .iter()
            .filter_map(|entry| entry.rejection.sequence)
            .collect();
        self.sequences.difference(&matched).next().copied()
    }
}

/// A rejection, with its subject and the time of its message.
#[derive(Serialize)]
pub struct ListedRejection {
    #[serde(flatten)]
    pub rejection: Rejection,
    #[serde(with = "time::serde::rfc3339")]
    pub time: OffsetDateTime,
    subject: String,
}

/// What a replay did with one rejection's message.
#[derive(Clone, Copy, PartialEq)]
pub enum Resent {
    /// It was published again, and has this sequence.
    As(u64),
    /// It would have been published.
    DryRun,
    /// The guess stream no longer has it.
    Gone,
}

/// How a whole replay went.
pub enum ResendSummary {
    All,
    SomeWereGone,
    NoMatch,
    /// This sequence was named and matches no rejection, so nothing was published.
    UnknownSequence(u64),
}

/// Replaces a rejection's time with that of the rejected message, from the `<sequence>-<stamp>` at
/// the end of its subject. A book has only that time, so a listing stays the same when a game is
/// archived.
fn with_time_of_message(mut rejection: Stored) -> Stored {
    let stamp = rejection.subject.rsplit('-').next();
    if let Some(stamp) = stamp.and_then(|stamp| stamp.parse().ok()) {
        rejection.time = mark::time_of(stamp);
    }
    rejection
}

/// A namespace's rejected stream.
pub struct Rejections<'a> {
    js: &'a JetStream,
    /// Called for each message in the stream that is not a rejection. Such messages are skipped.
    on_unreadable: fn(&jetstream::Fault),
}

impl<'a> Rejections<'a> {
    pub fn new(js: &'a JetStream, on_unreadable: fn(&jetstream::Fault)) -> Self {
        Self { js, on_unreadable }
    }

    /// The matching rejections, oldest first. Those stored after this call are left out, as a
    /// replay would otherwise loop over the rejections of its own copies.
    pub async fn find(
        &self,
        selection: &Selection,
    ) -> Result<impl Items<Item = Result<ListedRejection, BrokerFault>>, BrokerFault> {
        let range = self.stored_since(selection.since).await?;
        let is_in_time = |stored: &Stored| {
            selection.since.is_none_or(|since| stored.time >= since)
                && selection.until.is_none_or(|until| stored.time < until)
        };
        let live = scan::range(self.js, Stream::Rejected, range).map_ok(with_time_of_message);
        let all = match ArchivedRejections::find(self.js, selection).await {
            // A game service may read the rejections, but not the books, which hold secrets.
            Err(fault) if fault.is_denial() => {
                warn!("leaving out any archived rejections: {fault}");
                live.right_stream()
            }
            archived => archived?.merge_with(live).left_stream(),
        };
        Ok(all
            .try_filter(move |stored| ready(is_in_time(stored)))
            .try_filter_map(|stored| ready(Ok(self.read(stored))))
            .try_filter(|entry| ready(selection.matches(&entry.rejection)))
            .take(selection.limit.unwrap_or(usize::MAX)))
    }

    /// The range of the rejected stream that can hold rejections of messages from `since` on.
    async fn stored_since(
        &self,
        since: Option<OffsetDateTime>,
    ) -> Result<RangeInclusive<u64>, BrokerFault> {
        let (last, info) = inspect::position_and_info(self.js, Stream::Rejected).await?;
        let all = info.state.first_seq.max(1)..=last;
        let Some(since) = since else {
            return Ok(all);
        };
        let earliest = since.saturating_sub(CLOCK_SKEW);
        Ok(scan::first_at(self.js, Stream::Rejected, all, earliest).await?..=last)
    }

    fn read(&self, stored: Stored) -> Option<ListedRejection> {
        let rejection = stored.json().inspect_err(self.on_unreadable).ok()?;
        Some(ListedRejection {
            rejection,
            time: stored.time,
            subject: stored.subject,
        })
    }

    /// The rejection of the message at `sequence`. A recreated guess stream uses its sequences
    /// again, so there may be several.
    pub async fn newest_for(&self, sequence: u64) -> Result<Option<ListedRejection>, BrokerFault> {
        let selection = Selection {
            sequences: [sequence].into(),
            ..Selection::default()
        };
        let mut found: Vec<ListedRejection> = self.find(&selection).await?.try_collect().await?;
        Ok(found.pop())
    }

    /// The rejected message, if the guess stream still has it.
    pub async fn original(&self, entry: &ListedRejection) -> Result<Option<Stored>, BrokerFault> {
        let Some(sequence) = entry.rejection.sequence else {
            return Ok(None);
        };
        let Some(guess) = self.js.get(Stream::Guesses, sequence).await? else {
            return Ok(None);
        };
        // A recreated stream has another message at this sequence, and its rejection would go on
        // another subject.
        let is_same = entry.subject.rsplit('.').next() == Some(&Origin::of(&guess).token());
        Ok(is_same.then_some(guess))
    }

    /// Publishes a copy of each matching rejection's message, and reports each as it goes.
    pub async fn replay(
        &self,
        selection: &Selection,
        dry_run: bool,
        report: impl FnMut(&ListedRejection, Resent) -> io::Result<()>,
    ) -> Result<ResendSummary> {
        let entries = self.find(selection).await?;
        if selection.sequences.is_empty() {
            // There may be any number of these, so they are not gathered first.
            return self.resend_each(entries, dry_run, report).await;
        }
        // Every sequence is checked before anything is published. Otherwise the corrected command
        // would publish the others a second time.
        let found: Vec<ListedRejection> = entries.try_collect().await?;
        if let Some(sequence) = selection.first_unmatched(&found) {
            return Ok(ResendSummary::UnknownSequence(sequence));
        }
        let entries = stream::iter(found).map(Ok);
        self.resend_each(entries, dry_run, report).await
    }

    /// One at a time, so that the copies keep the originals' order.
    async fn resend_each(
        &self,
        entries: impl Items<Item = Result<ListedRejection, BrokerFault>>,
        dry_run: bool,
        mut report: impl FnMut(&ListedRejection, Resent) -> io::Result<()>,
    ) -> Result<ResendSummary> {
        let mut entries = pin!(entries);
        let mut any_matched = false;
        let mut any_gone = false;
        while let Some(entry) = entries.try_next().await? {
            let resent = self.resend(&entry, dry_run).await?;
            any_matched = true;
            any_gone |= resent == Resent::Gone;
            report(&entry, resent)?;
        }
        if !any_matched {
            Ok(ResendSummary::NoMatch)
        } else if any_gone {
            Ok(ResendSummary::SomeWereGone)
        } else {
            Ok(ResendSummary::All)
        }
    }

    async fn resend(&self, entry: &ListedRejection, dry_run: bool) -> Result<Resent> {
        let Some(guess) = self.original(entry).await? else {
            return Ok(Resent::Gone);
        };
        if dry_run {
            return Ok(Resent::DryRun);
        }
        // The payload alone: the original's headers or subject may be what was wrong with it.
        let subject = self.js.names().root(Stream::Guesses).into();
        let headers = HeaderMap::new();
        let sent = self
            .js
            .publish(Stream::Guesses, subject, headers, guess.payload);
        Ok(Resent::As(sent.await?))
    }
}
