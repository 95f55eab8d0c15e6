//! Reads ahead the results of games that were played side by side.
//!
//! It costs the server about as much to find one game's next result as to send fifty of any game.
//! So where the games at hand have much of a stretch of the stream, all of that is read once. This
//! only saves time: each game still reads on by itself, and checks that it has every result.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use scoring_client::{GameId, Stream};

use scoring_service::broker::fault::Fault;
use scoring_service::broker::follower::Follower;
use scoring_service::broker::item::Item;
use scoring_service::broker::link::JetStream;
use crate::model::archive::Address;
use crate::model::segment::Row;

const SENT_FOR_ONE_FOUND: u64 = 50;

/// What one gathering takes on. A larger game is read by itself, a volume at a time.
const MOST_GAMES: usize = 128;
const MOST_RESULTS: u64 = 50_000;
const MOST_BYTES: usize = 32 << 20;

/// Where a game's results are.
#[derive(Clone)]
pub struct Results {
    pub game: GameId,
    pub stream: Stream,
    pub filter: String,
}

/// The first results of some games, each with its sequence.
#[derive(Default)]
pub struct Gathered {
    /// By what their subjects start with.
    results: HashMap<String, Vec<(u64, Row)>>,
    bytes: usize,
}

/// Part of a stream, and how many of its messages are wanted.
struct Stretch {
    stream: Stream,
    sequences: RangeInclusive<u64>,
    wanted: u64,
}

impl Gathered {
    /// Takes on the first so many `games`, and says how many. That is at least one.
    pub async fn read(
        js: &JetStream,
        games: impl Iterator<Item = &Results>,
        needs_payloads: bool,
    ) -> Result<(Self, usize), Fault> {
        let mut gathered = Self::default();
        let mut stretches = Vec::new();
        let (mut taken, mut wanted) = (0, 0);
        for results in games.take(MOST_GAMES) {
            let stretch = Stretch::of(js, results).await?;
            wanted += stretch.as_ref().map_or(0, |stretch| stretch.wanted);
            if wanted > MOST_RESULTS {
                taken = taken.max(1);
                break;
            }
            taken += 1;
            stretches.extend(stretch);
            gathered
                .results
                .insert(prefix(&results.filter).to_owned(), Vec::new());
        }
        for stretch in merge(stretches).iter().filter(|it| it.is_worth_reading()) {
            let (first, last) = stretch.sequences.clone().into_inner();
            let mut follower = Follower::of_all(stretch.stream, first - 1);
            if !needs_payloads {
                follower = follower.without_payloads();
            }
            // A reading may go a little further, and into a game that is not to be gathered.
            let add = |item: Item<'_>| {
                if item.sequence <= last {
                    gathered.add(&item);
                }
            };
            follower.read_through(js, last, add).await?;
        }
        Ok((gathered, taken))
    }

    fn add(&mut self, item: &Item<'_>) {
        let of_its_game = self.results.get_mut(prefix(item.subject));
        if let Some(results) = of_its_game.filter(|_| self.bytes < MOST_BYTES) {
            let row = item.to_row();
            self.bytes += row.size();
            results.push((item.sequence, row));
        }
    }

    /// Visits what has been gathered for a filter, and returns a follower that goes on from there.
    pub fn hand_over(
        &mut self,
        stream: Stream,
        filter: &str,
        mut visit: impl FnMut(Item<'_>),
    ) -> Follower {
        let mut follower = Follower::new(stream, filter.to_owned());
        for (sequence, row) in self.results.remove(prefix(filter)).unwrap_or_default() {
            let item = Item {
                sequence,
                ..Item::of_row(&row, Address::default())
            };
            follower.pass(&item);
            visit(item);
        }
        follower
    }
}

/// Where a reading of a filter should stop. To find that there is no next message, the server would
/// go through all the rest of the stream, and hold its writes up meanwhile.
pub async fn last_sequence(js: &JetStream, stream: Stream, filter: &str) -> Result<u64, Fault> {
    let last = js.last(stream, filter).await?;
    Ok(last.map_or(0, |last| last.sequence))
}

/// A result's subject, or a game's filter, without its last token.
fn prefix(subject: &str) -> &str {
    subject
        .rsplit_once('.')
        .map_or(subject, |(prefix, _)| prefix)
}

impl Stretch {
    /// `None` if the game has no results.
    async fn of(js: &JetStream, results: &Results) -> Result<Option<Self>, Fault> {
        let Results { stream, filter, .. } = results;
        let (first, last) =
            tokio::try_join!(js.next(*stream, filter, 0), js.last(*stream, filter))?;
        let (Some(first), Some(last)) = (first, last) else {
            return Ok(None);
        };
        let follower = Follower::new(*stream, filter.clone());
        Ok(Some(Self {
            stream: *stream,
            sequences: first.sequence..=last.sequence,
            wanted: follower
                .count_among(js, last.sequence.saturating_sub(first.sequence))
                .await?
                .0,
        }))
    }

    fn is_worth_reading(&self) -> bool {
        self.sequences.end().saturating_sub(*self.sequences.start())
            < self.wanted * SENT_FOR_ONE_FOUND
    }
}

/// Joins the stretches that overlap.
fn merge(mut stretches: Vec<Stretch>) -> Vec<Stretch> {
    stretches.sort_by_key(|it| (it.stream as usize, *it.sequences.start()));
    let mut merged: Vec<Stretch> = Vec::new();
    for next in stretches {
        match merged.last_mut() {
            Some(last)
                if last.stream == next.stream
                    && last.sequences.contains(next.sequences.start()) =>
            {
                let end = *last.sequences.end().max(next.sequences.end());
                last.sequences = *last.sequences.start()..=end;
                last.wanted += next.wanted;
            }
            _ => merged.push(next),
        }
    }
    merged
}
