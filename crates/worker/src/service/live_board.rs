//! A game's board, folded from its stored results. Nothing is written per guess, so nothing can be
//! counted twice.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use scoring::board::{Board, Earned, Play};
use scoring_client::jetstream::{Fault, JetStream};
use scoring_client::{EndedBy, GuessId, Player, Row, Stream};
use serde::Deserialize;
use tracing::warn;

use crate::broker::checked_read;
use crate::broker::follower::{Follower, Item};
use crate::games::record::{End, Record};

/// The part of a result that a board needs.
#[derive(Deserialize)]
struct Brief {
    player: Player,
    total: Option<u16>,
    solved: bool,
}

impl Brief {
    /// Four fifths of a Codemojex result are its positions. They come last, so the rest is tried on
    /// its own first.
    fn parse(body: &[u8]) -> Option<Self> {
        static POSITIONS: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(r#","positions":"#));
        let head = POSITIONS
            .find(body)
            .and_then(|end| serde_json::from_slice(&[&body[..end], b"}"].concat()).ok());
        head.filter(|head: &Self| head.total.is_some())
            .or_else(|| serde_json::from_slice(body).ok())
    }
}

/// Reads a result, whose header gives its place.
pub fn play(item: &Item<'_>) -> Option<Play<Player>> {
    read(item.subject, item.payload, item.guess_sequence)
}

fn read(subject: &str, payload: &[u8], place: Option<u64>) -> Option<Play<Player>> {
    let Some((
        Brief {
            player,
            total,
            solved,
        },
        place,
    )) = Brief::parse(payload).zip(place)
    else {
        warn!(
            "{} is not a result, and is passed over; run `worker audit`",
            subject.escape_debug()
        );
        return None;
    };
    Some(Play {
        player,
        place,
        earned: total.map_or(Earned::Turn { solved }, Earned::Total),
    })
}

/// What [`crate::model::outcome::Write::correction`] stored.
pub struct Correction {
    id: GuessId,
    pub from: u64,
    pub to: u64,
}

impl Correction {
    pub fn read(item: &Item<'_>) -> Option<Self> {
        let from = item.subject.rsplit('.').nth(1)?.parse().ok()?;
        Some(Self {
            id: serde_json::from_slice(item.payload).ok()?,
            from,
            to: item.guess_sequence?,
        })
    }
}

/// Followers of a game's results and of their corrections.
pub fn followers(js: &JetStream, record: &Record) -> (Follower, Follower) {
    let (names, id) = (js.names(), record.id());
    (
        Follower::new(
            record.stream(),
            format!("{}.{id}.*", names.root(record.stream())),
        ),
        Follower::new(
            Stream::Boards,
            format!("{}.{id}.place.>", names.root(Stream::Boards)),
        ),
    )
}

pub struct Standings {
    pub board: Board<Player>,
    /// The earliest end that is known so far.
    pub end: Option<End>,
    results: Follower,
    corrections: Follower,
    /// Read, and waiting for their results to be fetched.
    unapplied: Vec<Correction>,
}

impl Standings {
    pub fn new(js: &JetStream, record: &Record) -> Self {
        Self::ending(js, record, record.end)
    }

    fn ending(js: &JetStream, record: &Record, end: Option<End>) -> Self {
        let (results, corrections) = followers(js, record);
        Self {
            board: Board::new(end.map(|end| end.sequence)),
            end,
            results,
            corrections,
            unapplied: Vec::new(),
        }
    }

    /// Folds in whatever has been stored since the last time.
    pub async fn refresh(&mut self, js: &JetStream, record: &Record) -> Result<(), Fault> {
        self.narrow(js, record, record.end);
        loop {
            let board = &mut self.board;
            self.results
                .catch_up(js, |item| {
                    if let Some(play) = play(&item) {
                        board.record(item.sequence, play);
                        board.seen_through(item.sequence);
                    }
                })
                .await?;
            self.corrections
                .catch_up(js, |item| self.unapplied.extend(Correction::read(&item)))
                .await?;
            while let Some(Correction { id, from, to }) = self.unapplied.last() {
                let subject = js
                    .names()
                    .outcome(record.stream(), Some(record.id()), Some(id));
                let result = checked_read::last(js, record.stream(), &subject).await?;
                if let Some(play) =
                    result.and_then(|result| read(&result.subject, &result.payload, Some(*to)))
                {
                    board.correct(*from, play);
                }
                self.unapplied.pop();
            }
            let perfect = self
                .board
                .first_perfect()
                .filter(|_| record.ends_when_solved());
            if self.narrow(
                js,
                record,
                perfect.map(|sequence| End {
                    sequence,
                    by: EndedBy::Solved,
                }),
            ) {
                return Ok(());
            }
        }
    }

    /// Brings the end forward. Returns false if later guesses had been counted, and the fold has to
    /// start again.
    fn narrow(&mut self, js: &JetStream, record: &Record, end: Option<End>) -> bool {
        let Some(end) =
            end.filter(|end| self.end.is_none_or(|known| end.sequence <= known.sequence))
        else {
            return true;
        };
        self.end = Some(end);
        let kept = self.board.end_at(end.sequence);
        if !kept {
            *self = Self::ending(js, record, Some(end));
        }
        kept
    }

    pub fn rows_from(&self, skip: usize) -> impl Iterator<Item = Row> {
        self.board
            .rows_from(skip)
            .zip(skip as u64 + 1..)
            .map(|(row, rank)| Row::new(rank, row))
    }
}
