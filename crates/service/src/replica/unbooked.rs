//! What has happened since the checkpoint that a replica loads its games from.

use indexmap::IndexMap;
use scoring_client::GameId;
use scoring_referee::stored::{self, JournalBatch, JournalHead};
use scoring_referee::{BookLine, CatalogueEntry, Event, StreamPosition};

/// Every worker keeps the lines that the books lack in memory. This many call for a checkpoint at
/// once.
pub const CHECKPOINT_AT_LINES: usize = 25_000;

#[derive(Default)]
pub struct Unbooked {
    heads: Vec<JournalHead>,
    pub games: IndexMap<GameId, PackedLines, ahash::RandomState>,
    /// Each with the journal's sequence of its batch.
    pub listings: Vec<(u64, CatalogueEntry)>,
    /// How many lines there are in all.
    pub count: usize,
}

/// One game's lines, packed end to end as a book stores them.
#[derive(Default)]
pub struct PackedLines {
    packed: Vec<u8>,
    labels: Vec<LineInfo>,
}

/// What is known of a line without unpacking it.
struct LineInfo {
    /// The journal's sequence of its batch.
    batch: u64,
    bytes: usize,
    begins_book: bool,
    changes_view: bool,
}

impl Unbooked {
    pub fn add(&mut self, head: JournalHead, batch: &JournalBatch, listings: Vec<CatalogueEntry>) {
        self.heads.push(head);
        for decision in batch.entries.iter().map(|entry| &entry.decision) {
            for event in &decision.events {
                if let Some(game) = event.book() {
                    let lines = self.games.entry(game.clone()).or_default();
                    lines.add(head.sequence, decision.at, event);
                    self.count += 1;
                }
            }
        }
        let listings = listings.into_iter();
        self.listings.extend(listings.map(|it| (head.sequence, it)));
    }

    pub fn has_batch(&self, head: JournalHead) -> bool {
        self.heads.contains(&head)
    }

    /// Drops the batches up to a sequence of the journal.
    pub fn drop_through(&mut self, batch: u64) {
        self.heads.retain(|head| head.sequence > batch);
        self.listings.retain(|&(its_batch, _)| its_batch > batch);
        self.games.retain(|_, lines| {
            self.count -= lines.drop_through(batch);
            !lines.labels.is_empty()
        });
    }

    /// A game's lines, oldest first.
    pub fn lines_of(&self, game: &GameId) -> impl Iterator<Item = BookLine> {
        let packed = self
            .games
            .get(game)
            .into_iter()
            .flat_map(PackedLines::packed);
        packed.map(|(line, _)| stored::unpack_line(line))
    }

    /// Whether a game's view may differ from the one that the books have.
    pub fn changes_view_of(&self, game: &GameId) -> bool {
        let mut labels = self.games.get(game).into_iter().flat_map(|it| &it.labels);
        labels.any(|label| label.changes_view)
    }
}

impl PackedLines {
    fn add(&mut self, batch: u64, at: StreamPosition, event: &Event) {
        let start = self.packed.len();
        stored::pack_line(&(at, event), &mut self.packed);
        self.labels.push(LineInfo {
            batch,
            bytes: self.packed.len() - start,
            begins_book: event.begins_book(),
            changes_view: event.changes_view(),
        });
    }

    /// Drops the lines of the batches up to a sequence, and returns how many there were.
    fn drop_through(&mut self, batch: u64) -> usize {
        let count = self.labels.partition_point(|label| label.batch <= batch);
        let bytes: usize = self.labels.drain(..count).map(|label| label.bytes).sum();
        self.packed.drain(..bytes);
        count
    }

    /// Each line, and whether it begins a book.
    pub fn packed(&self) -> impl Iterator<Item = (&[u8], bool)> {
        self.labels.iter().scan(&self.packed[..], |rest, label| {
            Some((rest.split_off(..label.bytes)?, label.begins_book))
        })
    }
}
