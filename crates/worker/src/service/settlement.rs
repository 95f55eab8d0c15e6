//! Settles a game: the final board first, then the settlement, then the mark on the record.
//!
//! By now every input is stored and final, so whoever takes over from a dead worker writes the same
//! bytes, and the broker refuses the repeats. The board is stored because results may expire, and
//! it may not.

use std::cell::Cell;

use futures_util::{StreamExt, TryStreamExt, stream};
use scoring::payout;
use scoring_client::jetstream::{Fault, JetStream};
use scoring_client::{GameType, Payout, Row, Settlement, Stream, to_json};

use super::standings::Standings;
use crate::broker::follower::Follower;
use crate::broker::inspect;
use crate::games::record::{End, Record};
use crate::model::outcome::Write;
use crate::pipeline::store::{self, Written};

/// The size of one page of a final board. It does not depend on the server, so all workers cut the
/// same pages.
const PAGE_BYTES: usize = 32 << 10;

/// What a settlement leaves free for its other fields and its headers.
const SPARE_BYTES: usize = 4 << 10;
const MAX_SETTLEMENT_BYTES: usize = 512 << 10;

/// A game's final board and its whole settlement.
#[derive(PartialEq)]
pub struct FinalResult {
    pub rows: Vec<Row>,
    pub settlement: Settlement,
}

impl FinalResult {
    /// Right only once every guess up to the record's end has its outcome.
    pub async fn from_results(js: &JetStream, record: &Record) -> Result<Self, Fault> {
        let mut standings = Standings::new(js, record);
        standings.refresh(js, record).await?;
        let end = standings
            .end
            .ok_or_else(|| Fault::other("the game has not ended"))?;
        let mut final_result = Self::new(record, end, standings.rows_from(0).collect());
        // Results come after their guesses and are kept for longer, so while the game's guesses are
        // kept, they are.
        let (guesses, results) = tokio::try_join!(
            inspect::stream(js, Stream::Guesses),
            inspect::stream(js, record.stream())
        )?;
        final_result.settlement.incomplete =
            guesses.state.first_seq > record.start() + 1 && results.has_begun_to_expire();
        Ok(final_result)
    }

    pub fn new(record: &Record, end: End, mut rows: Vec<Row>) -> Self {
        let settings = &record.settings;
        let amounts = match settings.kind {
            GameType::Classic => {
                payout::to_the_best(settings.pool, rows.iter().map(|row| row.score))
            }
            _ => payout::by_weights(settings.pool, &settings.weights, rows.len()),
        };
        for (at, row) in rows.iter_mut().enumerate() {
            row.amount = Some(amounts.get(at).copied().unwrap_or(0));
            row.clips = row
                .score
                .filter(|_| settings.kind == GameType::Golden && at >= amounts.len())
                .map(payout::clips);
        }
        let mut settlement = Settlement::new(settings, end.by, end.sequence);
        settlement.payouts = rows[..amounts.len()].iter().map(Payout::of).collect();
        settlement.unpaid = settings.pool - amounts.iter().sum::<u64>();
        settlement.players = rows.len() as u64;
        settlement.reveal = record.reveal();
        Self { rows, settlement }
    }

    /// Stores what is not stored yet. Returns whether that included the settlement.
    pub async fn store(mut self, js: &JetStream) -> Result<bool, Fault> {
        let (names, id, end) = (
            js.names(),
            self.settlement.game.clone(),
            self.settlement.end_sequence,
        );
        let mut rest = &self.rows[..];
        let pages = std::iter::from_fn(|| {
            let page = rest
                .split_off(..fitting(rest, PAGE_BYTES))
                .filter(|page| !page.is_empty())?;
            let subject =
                format!("{}.{id}.final.{}", names.root(Stream::Boards), page[0].rank).into();
            Some(Write {
                stream: Stream::Boards,
                subject,
                body: to_json(&page),
            })
        });
        let store_page = async |page| {
            store::try_create(js, &page, end, None, &Cell::new(false))
                .await
                .map(drop)
        };
        stream::iter(pages)
            .map(store_page)
            .buffer_unordered(16)
            .try_collect::<()>()
            .await?;

        let room = js
            .nats()
            .max_payload()
            .min(MAX_SETTLEMENT_BYTES)
            .saturating_sub(SPARE_BYTES);
        let fit = fitting(&self.settlement.payouts, room);
        self.settlement.more = fit < self.settlement.payouts.len();
        self.settlement.payouts.truncate(fit);
        let write = Write {
            stream: Stream::Settlements,
            subject: names.settled(&id).into(),
            body: to_json(&self.settlement),
        };
        Ok(matches!(
            store::try_create(js, &write, end, None, &Cell::new(false)).await?,
            Written::Now
        ))
    }
}

/// How many of the first items fit in so many bytes of a JSON array.
fn fitting(items: &[impl serde::Serialize], mut room: usize) -> usize {
    items
        .iter()
        .take_while(|item| {
            room.checked_sub(to_json(item).len() + 1)
                .map(|left| room = left)
                .is_some()
        })
        .count()
}

/// Marks a closing game as settled if its settlement is stored, so that nobody who has seen that is
/// told otherwise.
pub async fn note(js: &JetStream, record: &mut Record) -> Result<(), Fault> {
    if record.end.is_none() || record.settled {
        return Ok(());
    }
    if let Some(stored) = js
        .last(Stream::Settlements, &js.names().settled(record.id()))
        .await?
    {
        let settlement: Settlement = stored.json()?;
        record.end = Some(End {
            sequence: settlement.end_sequence,
            by: settlement.ended_by,
        });
        (record.settled, record.players) = (true, settlement.players);
        // The only other change that a closing game can have had is this same one.
        record.save(js).await?;
    }
    Ok(())
}

/// A settled game's board, from rank 1.
pub async fn final_board(js: &JetStream, record: &Record) -> Result<Vec<Row>, Fault> {
    let damaged = || {
        Fault::Other(format!(
            "the final board of {} is damaged; run `worker audit`",
            record.id()
        ))
    };
    final_board_if_whole(js, record).await?.ok_or_else(damaged)
}

pub async fn final_board_if_whole(
    js: &JetStream,
    record: &Record,
) -> Result<Option<Vec<Row>>, Fault> {
    let id = record.id();
    let (mut rows, mut damaged) = (Vec::<Row>::new(), false);
    let mut pages = Follower::new(
        Stream::Boards,
        format!("{}.{id}.final.*", js.names().root(Stream::Boards)),
    );
    pages
        .catch_up(js, |page| {
            match serde_json::from_slice::<Vec<Row>>(page.payload) {
                Ok(page) => rows.extend(page),
                Err(_) => damaged = true,
            }
        })
        .await?;
    rows.sort_by_key(|row| row.rank);
    rows.dedup_by_key(|row| row.rank);
    Ok((!damaged && rows.len() as u64 == record.players).then_some(rows))
}
