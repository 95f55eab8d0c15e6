//! Rejections, newest first, each with the player whose guess it was.

use std::collections::BTreeMap;
use std::pin::pin;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use scoring_client::jetstream::Stored;
use scoring_client::{GameId, Guess, Namespace, Player, Rejection, RejectionCode, Stream};
use scoring_referee::{Game, StreamPosition};
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;

use super::context::Context;
use super::search_text::SearchText;
use scoring_service::broker::bulk::{BulkReader, StreamRange};
use scoring_service::broker::fault::BrokerFault;
use scoring_service::broker::link::JetStream;
use scoring_service::broker::origin::Origin;
use scoring_service::broker::write_once::Write;
use scoring_service::broker::{inspect, mark, scan};

/// How many rejections one request looks through, and how many of those it gives.
const MAX_EXAMINED: usize = 500;
const MAX_SHOWN: usize = 50;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RejectionsQuery {
    game: Option<GameId>,
    code: Option<RejectionCode>,
    player: SearchText,
    /// The cursor for the next page: an earlier response's `older`.
    before: Option<u64>,
}

#[derive(Default, Serialize)]
pub struct RejectionsResponse {
    rejections: Vec<ShownRejection>,
    examined: usize,
    /// The next request's `before`, if older rejections remain to be examined.
    older: Option<u64>,
}

#[derive(Serialize)]
pub struct ShownRejection {
    #[serde(flatten)]
    rejection: Rejection,
    #[serde(with = "time::serde::rfc3339")]
    time: OffsetDateTime,
    /// None if the message is no longer kept, or is too broken to tell.
    player: Option<Player>,
}

/// A rejection whose player has yet to be looked up.
pub struct RawRejection {
    rejection: Rejection,
    time: OffsetDateTime,
    /// Its subject in the stream, which ends in the sequence and the stamp of the rejected message.
    subject: String,
}

/// The rejections that one request may examine.
struct Candidates {
    /// Newest first, each with the sequence that serves as its cursor.
    found: Vec<(u64, RawRejection)>,
    older: Option<u64>,
}

pub async fn list(context: &Context, query: RejectionsQuery) -> Result<RejectionsResponse> {
    let js = &context.js;
    let before = query.before.unwrap_or(u64::MAX);
    let batch = match &query.game {
        Some(game) => Candidates::of_game(context, game, before).await?,
        None => Candidates::of_all(js, before).await?,
    };
    let in_batch = batch.found.len();
    let read = async |(number, found): (u64, RawRejection)| {
        Ok::<_, BrokerFault>((number, found.with_player(js).await?))
    };
    let reads = stream::iter(batch.found).map(read);
    let mut reads = pin!(reads.buffered(scan::IN_FLIGHT));

    let mut response = RejectionsResponse {
        older: batch.older,
        ..RejectionsResponse::default()
    };
    while let Some((number, rejected)) = reads.try_next().await? {
        response.examined += 1;
        if query.matches(&rejected) {
            response.rejections.push(rejected);
        }
        if response.rejections.len() == MAX_SHOWN && response.examined < in_batch {
            response.older = Some(number);
            break;
        }
    }
    Ok(response)
}

impl RejectionsQuery {
    fn matches(&self, rejected: &ShownRejection) -> bool {
        let is_meant = |player| self.player.matches_player(player);
        self.code.is_none_or(|code| code == rejected.rejection.code)
            && (self.player.is_empty() || rejected.player.as_ref().is_some_and(is_meant))
    }
}

impl Candidates {
    /// The rejections of all games, by their sequence in the rejected stream. Archived ones are
    /// missing, as they have left that stream.
    async fn of_all(js: &JetStream, before: u64) -> Result<Self, BrokerFault> {
        let (position, info) = inspect::position_and_info(js, Stream::Rejected).await?;
        let oldest = info.state.first_seq.max(1);
        let end = before.min(position + 1);
        let start = end.saturating_sub(MAX_EXAMINED as u64).max(oldest);
        let sequences = start..=end.saturating_sub(1);
        let stored: Vec<_> = scan::range(js, Stream::Rejected, sequences)
            .try_collect()
            .await?;
        let numbered = |stored: Stored| Some((stored.sequence, RawRejection::in_stream(stored)?));
        Ok(Self {
            found: stored.into_iter().rev().filter_map(numbered).collect(),
            older: (start > oldest).then_some(start),
        })
    }

    /// One game's rejections, by the rejected message's sequence. It merges two sources: only the
    /// game has the archived ones, and only the stream has those from before the game existed.
    async fn of_game(context: &Context, game: &GameId, before: u64) -> Result<Self, BrokerFault> {
        let js = &context.js;
        // A rejection that is in both sources has the same key, and so is listed once.
        let mut newest = BTreeMap::new();
        let mut has_older = false;
        let mut note = |found: RawRejection| {
            let sequence = found.rejection.sequence.unwrap_or(0);
            if sequence < before {
                newest.insert((sequence, found.subject.clone()), found);
            }
            if newest.len() > MAX_EXAMINED {
                newest.pop_first();
                has_older = true;
            }
        };
        let part = StreamRange {
            stream: Stream::Rejected,
            sequences: 1..=inspect::position(js, Stream::Rejected).await?,
            filter: format!("{}.{game}.>", js.names().root(Stream::Rejected)),
        };
        let mut reader = BulkReader::start(js, &context.dialer, part);
        while let Some(stored) = reader.next().await? {
            RawRejection::in_stream(stored)
                .into_iter()
                .for_each(&mut note);
        }
        let read = |game: &Game| {
            for rejection in game.all_rejections() {
                note(RawRejection::in_game(js.names(), rejection));
            }
        };
        context.find_game(game, read).await?;

        let numbered = newest.into_iter().map(|((sequence, _), it)| (sequence, it));
        let found: Vec<_> = numbered.rev().collect();
        let oldest = found.last().map(|&(sequence, _)| sequence);
        let older = oldest.filter(|_| has_older);
        Ok(Self { found, older })
    }
}

impl RawRejection {
    /// `None` if the message is not a rejection.
    pub fn in_stream(stored: Stored) -> Option<Self> {
        Some(Self {
            rejection: stored.json().ok()?,
            time: stored.time,
            subject: stored.subject,
        })
    }

    pub fn in_game(names: &Namespace, (at, rejection): &(StreamPosition, Rejection)) -> Self {
        let origin = Origin {
            sequence: at.sequence,
            stamp: mark::stamp_at(at.stamp),
            trace: None,
        };
        Self {
            rejection: rejection.clone(),
            time: at.stamp,
            subject: subject_of(names, rejection, origin),
        }
    }

    pub async fn with_player(self, js: &JetStream) -> Result<ShownRejection, BrokerFault> {
        Ok(ShownRejection {
            player: self.player(js).await?,
            rejection: self.rejection,
            time: self.time,
        })
    }

    /// A rejection names no player, so this reads the rejected message. That may hold a secret, and
    /// nothing else is taken from it.
    async fn player(&self, js: &JetStream) -> Result<Option<Player>, BrokerFault> {
        let rejection = &self.rejection;
        let is_readable = rejection.id.is_some() && rejection.code != RejectionCode::TooLarge;
        let Some(sequence) = rejection.sequence.filter(|_| is_readable) else {
            return Ok(None);
        };
        let Some(message) = js.get(Stream::Guesses, sequence).await? else {
            return Ok(None);
        };
        // If the log has lost its tail, this sequence may now belong to another message.
        if subject_of(js.names(), rejection, Origin::of(&message)) != self.subject {
            return Ok(None);
        }
        let guess = Guess::parse(&message.payload).ok();
        Ok(guess.and_then(|guess| guess.player().cloned()))
    }
}

fn subject_of(names: &Namespace, rejection: &Rejection, origin: Origin) -> String {
    let write = Write::rejection(names, rejection.clone(), origin);
    write.subject.to_string()
}
