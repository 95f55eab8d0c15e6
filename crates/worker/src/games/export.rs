//! Reads a settled game whole, for its export.

use std::pin::pin;

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::shared_reading::Game;
use super::{archive, final_board, settlement};
use scoring_service::broker::fault::Fault;
use scoring_service::broker::link::JetStream;
use scoring_service::broker::{inspect, scan};
use crate::model::entry::Entry;
use crate::model::export::Line;
use crate::model::record::Record;

/// Hands each line to `write`. The board and the settlement are the stored ones.
pub async fn read(
    js: &JetStream,
    record: Record,
    mut write: impl FnMut(Line) -> Result<()>,
) -> Result<()> {
    let id = record.id().clone();
    let settlement = settlement::read(js, &id).await?;
    let settlement =
        settlement.context("its settlement is lost; `worker audit --repair` mends it")?;
    let board = final_board::read(js, &record).await?;
    let board = board.ok_or(Fault::DamagedBoard { game: id })?;
    let mut game = Game::new(js, record);
    game.finish_reading(js, &inspect::tails(js).await?).await?;

    let (record, fold) = (&game.record, game.board.tally.standings.fold());
    let guesses = fold.guesses(None);
    write(Line::Export(record.export(guesses as u64).into()))?;

    let archives = archive::Reader::new(js);
    let show = async |entry: Entry| {
        let result = archives.result_at(record, entry.result_at).await?;
        let result = result.context("its results have just been moved; export it again")?;
        anyhow::Ok(entry.show(record, result.json()?))
    };
    let judged = (0..guesses).filter_map(|number| fold.guess(None, number));
    let entries = judged.map(|guess| Entry::new(record, guess));
    let mut attempts = pin!(stream::iter(entries).map(show).buffered(scan::IN_FLIGHT));
    while let Some(attempt) = attempts.try_next().await? {
        write(Line::Guess(attempt.into()))?;
    }
    for row in board.rows {
        write(Line::Row(row))?;
    }
    write(Line::Settlement(settlement.into()))
}
