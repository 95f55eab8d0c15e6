//! Rejections, newest first, each with the player whose guess it was.

use std::collections::BTreeMap;
use std::pin::pin;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use scoring_client::jetstream::Stored;
use scoring_client::{GameId, Guess, Player, Rejection, RejectionCode, Stream};
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;

use super::context::Context;
use super::typed::Typed;
use scoring_service::broker::fault::Fault;
use scoring_service::broker::follower::Follower;
use scoring_service::broker::item::Item;
use scoring_service::broker::link::JetStream;
use scoring_service::broker::{inspect, scan};
use crate::games::archive;
use crate::model::archive::{Address, Holds};
use crate::model::outcome::{Origin, Write};

/// How many rejections one request looks through, and how many of those it gives.
const MOST_EXAMINED: usize = 500;
const MOST_SHOWN: usize = 50;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Question {
    game: Option<GameId>,
    code: Option<RejectionCode>,
    player: Typed,
    /// An earlier answer's `older`.
    before: Option<u64>,
}

#[derive(Default, Serialize)]
pub struct Answer {
    rejections: Vec<Rejected>,
    examined: usize,
    /// Where to go on, if there are older ones that were not examined.
    older: Option<u64>,
}

#[derive(Serialize)]
pub struct Rejected {
    #[serde(flatten)]
    rejection: Rejection,
    #[serde(with = "time::serde::rfc3339")]
    time: OffsetDateTime,
    /// None if the message is no longer kept, or is too broken to tell.
    player: Option<Player>,
}

/// The rejections that one request may examine.
struct Batch {
    /// Newest first, each with a number that orders it.
    stored: Vec<(u64, Stored)>,
    older: Option<u64>,
}

pub async fn list(context: &Context, question: Question) -> Result<Answer> {
    let js = &context.js;
    let before = question.before.unwrap_or(u64::MAX);
    let batch = match &question.game {
        Some(game) => Batch::of_game(context, game, before).await?,
        None => Batch::of_all(js, before).await?,
    };
    let in_batch = batch.stored.len();
    let read = async |(number, stored)| Ok::<_, Fault>((number, Rejected::read(js, stored).await?));
    let reads = stream::iter(batch.stored).map(read);
    let mut reads = pin!(reads.buffered(scan::IN_FLIGHT));

    let mut answer = Answer {
        older: batch.older,
        ..Answer::default()
    };
    while let Some((number, rejected)) = reads.try_next().await? {
        answer.examined += 1;
        let wanted = rejected.filter(|it| question.matches(it));
        answer.rejections.extend(wanted);
        if answer.rejections.len() == MOST_SHOWN && answer.examined < in_batch {
            answer.older = Some(number);
            break;
        }
    }
    Ok(answer)
}

impl Question {
    fn matches(&self, rejected: &Rejected) -> bool {
        let is_meant = |player| self.player.may_mean(player);
        self.code.is_none_or(|code| code == rejected.rejection.code)
            && (self.player.is_empty() || rejected.player.as_ref().is_some_and(is_meant))
    }
}

impl Batch {
    /// From the stream, by sequence. So it lacks those that have been archived.
    async fn of_all(js: &JetStream, before: u64) -> Result<Self, Fault> {
        let (position, info) = inspect::position_and_info(js, Stream::Rejected).await?;
        let oldest = info.state.first_seq.max(1);
        let end = before.min(position + 1);
        let start = end.saturating_sub(MOST_EXAMINED as u64).max(oldest);
        let sequences = start..=end.saturating_sub(1);
        let found = scan::range(js, Stream::Rejected, sequences);
        let numbered = found.map_ok(|stored| (stored.sequence, stored));
        let mut stored: Vec<_> = numbered.try_collect().await?;
        stored.reverse();
        let older = (start > oldest).then_some(start);
        Ok(Self { stored, older })
    }

    /// From the stream and the game's archive, by stamp, as an archive keeps no sequences.
    async fn of_game(context: &Context, game: &GameId, before: u64) -> Result<Self, Fault> {
        let js = &context.js;
        // One that is in both places has one key.
        let mut newest = BTreeMap::new();
        let mut has_older = false;
        let mut note = |item: Item<'_>| {
            let stamp = item.stamp.unsigned_abs();
            if stamp < before {
                newest.insert((stamp, item.subject.to_owned()), item.to_row());
            }
            if newest.len() > MOST_EXAMINED {
                newest.pop_first();
                has_older = true;
            }
        };
        // A game that does not exist has rejections too.
        let filter = format!("{}.{game}.>", js.names().root(Stream::Rejected));
        let mut live = Follower::new(Stream::Rejected, filter);
        live.catch_up(js, &mut note).await?;
        // The record is read second, so that it names the archive of whatever has been purged.
        if let Some(record) = context.find_game(game).await? {
            archive::visit(js, &record, Holds::Rejections, &mut note).await?;
        }

        let stored: Vec<_> = newest
            .into_iter()
            .rev()
            .map(|((stamp, _), row)| (stamp, row.as_stored(Address::default())))
            .collect();
        let older = stored.last().map(|&(stamp, _)| stamp).filter(|_| has_older);
        Ok(Self { stored, older })
    }
}

impl Rejected {
    /// `None` if the message is not a rejection.
    pub async fn read(js: &JetStream, stored: Stored) -> Result<Option<Self>, Fault> {
        let Ok(rejection) = stored.json() else {
            return Ok(None);
        };
        Ok(Some(Self {
            player: player_of(js, &rejection, &stored.subject).await?,
            time: stored.time,
            rejection,
        }))
    }
}

/// A rejection names no player, so this reads the rejected message. That may hold a secret, and
/// nothing else is taken from it.
async fn player_of(
    js: &JetStream,
    rejection: &Rejection,
    subject: &str,
) -> Result<Option<Player>, Fault> {
    let is_readable = rejection.id.is_some() && rejection.code != RejectionCode::TooLarge;
    let Some(sequence) = rejection.sequence.filter(|_| is_readable) else {
        return Ok(None);
    };
    let Some(message) = js.get(Stream::Guesses, sequence).await? else {
        return Ok(None);
    };
    // A recreated stream has another message at this sequence.
    let its_rejection = Write::rejection(js.names(), rejection.clone(), Origin::of(&message));
    if its_rejection.subject.as_str() != subject {
        return Ok(None);
    }
    let guess = Guess::parse(&message.payload).ok();
    Ok(guess.and_then(|guess| guess.player().cloned()))
}
