//! Reads the results of many games in one pass.
//!
//! To find one game's results, the server goes through every block that the game spans. For a
//! thousand games that were played side by side it would go through the same blocks a thousand
//! times. This only saves time: each board still checks for itself that it has every result.

use std::collections::HashMap;

use scoring_client::Stream;
use tracing::warn;

use super::live_board::{Care, LiveBoard};
use scoring_service::broker::fault::Fault;
use scoring_service::broker::follower::Follower;
use scoring_service::broker::item::Item;
use scoring_service::broker::link::JetStream;
use scoring_service::broker::scan;
use crate::model::checkpoint::Tails;
use crate::model::record::Record;
use crate::model::standings;

/// How many rows the boards of one pass may have together, at about 250 bytes each.
const MOST_ROWS: usize = 500_000;

pub struct Game {
    pub record: Record,
    pub board: LiveBoard,
}

/// Takes games from `records`, and returns them with their boards fed as far as sharing pays. Those
/// whose boards do not fit in memory with the others stay in `records`, for another pass.
pub async fn read(js: &JetStream, records: &mut Vec<Record>, tails: &Tails) -> Vec<Game> {
    records.sort_by_key(|record| std::cmp::Reverse(record.start()));
    // An archived game's results are not among the others'.
    let archived: Vec<Record> = records.extract_if(.., |it| it.archive.is_some()).collect();
    let (open, sealed) = records
        .drain(..)
        .partition(|record| record.stream() == Stream::Results);
    let mut pass = Pass {
        js,
        tails,
        room: MOST_ROWS,
        left_out: records,
    };
    let mut games = pass.read(Stream::Results, open).await;
    games.extend(pass.read(Stream::Sealed, sealed).await);
    games.extend(archived.into_iter().map(|record| Game::new(js, record)));
    games
}

struct Pass<'a> {
    js: &'a JetStream,
    tails: &'a Tails,
    /// For how many more rows.
    room: usize,
    left_out: &'a mut Vec<Record>,
}

impl Pass<'_> {
    /// `records` have their results in `stream`, and the latest to start comes first.
    async fn read(&mut self, stream: Stream, records: Vec<Record>) -> Vec<Game> {
        let position = self.tails.position(Stream::Guesses);
        let span = |record: &Record| position.saturating_sub(record.start());
        let spans: Vec<u64> = records.iter().map(span).collect();
        let with_board = |record| Game::new(self.js, record);
        let mut together: Vec<Game> = records.into_iter().map(with_board).collect();
        let alone = together.split_off(standings::how_many_to_read_together(&spans));
        if let Err(fault) = self.feed(stream, &mut together).await {
            warn!("reading the rest of each game's results by itself: {fault}");
        }
        together.extend(alone);
        together
    }

    async fn feed(&mut self, stream: Stream, games: &mut Vec<Game>) -> Result<(), Fault> {
        let Some(oldest) = games.last() else {
            return Ok(());
        };
        let kept = self.tails.of(stream).info.state.sequences();
        let first = scan::first_outcome_since(self.js, stream, kept, oldest.record.start()).await?;
        let id = |game: &Game| game.record.id().to_string();
        let index_of: HashMap<String, usize> = games.iter().map(id).zip(0..).collect();

        let room = self.room;
        let mut rows = 0;
        let hand_out = |result: Item<'_>| {
            let index = result
                .subject
                .rsplit('.')
                .nth(1)
                .and_then(|id| index_of.get(id));
            let Some(game) = index.and_then(|&index| games.get_mut(index)) else {
                return;
            };
            rows -= game.rows();
            game.board.feed(&game.record, &result);
            rows += game.rows();
            while rows > room
                && games.len() > 1
                && let Some(oldest) = games.pop()
            {
                rows -= oldest.rows();
                self.left_out.push(oldest.record);
            }
        };
        let mut follower = Follower::of_all(stream, first - 1);
        let position = self.tails.position(stream);
        let read = follower.read_through(self.js, position, hand_out).await;

        self.room = room.saturating_sub(rows);
        for game in games {
            game.board.fed_through(follower.cursor());
        }
        read
    }
}

impl Game {
    pub fn new(js: &JetStream, record: Record) -> Self {
        Self {
            board: LiveBoard::new(js, &record),
            record,
        }
    }

    /// Reads the rest of its results. It is a fault unless it then has all of them.
    pub async fn finish_reading(&mut self, js: &JetStream, tails: &Tails) -> Result<(), Fault> {
        let Self { record, board } = self;
        let care = Care::Final {
            results: tails.position(record.stream()),
            corrections: tails.position(Stream::Boards),
        };
        match board.refresh(js, record, care).await {
            // A shared reading passes over any result from before the game's start.
            Err(fault) if fault.is_about_one_record() => {
                *board = LiveBoard::new(js, record);
                board.refresh(js, record, care).await
            }
            read => read,
        }
    }

    /// Reads whichever of its results the broker can still read.
    pub async fn read_what_there_is(&mut self, js: &JetStream, tails: &Tails) -> Result<(), Fault> {
        let care = Care::WhatThereIs {
            results: tails.position(self.record.stream()),
            corrections: tails.position(Stream::Boards),
        };
        self.board = LiveBoard::new(js, &self.record);
        self.board.refresh(js, &self.record, care).await
    }

    /// The memory that its board takes.
    pub fn rows(&self) -> usize {
        self.board.tally.standings.weight()
    }
}
