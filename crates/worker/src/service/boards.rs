//! The folds and the final boards of the games that have been asked for lately. Each read first
//! catches up, so it shows every result that was stored before it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use scoring_client::{Board, BoardRequest, GameId, Player, Row};
use tokio::sync::Mutex;

use scoring_service::broker::fault::Fault;
use scoring_service::broker::link::JetStream;
use crate::games::final_board;
use crate::games::live_board::{Care, LiveBoard};
use crate::model::cache::Cache;
use crate::model::record::Record;
use crate::model::standings::{self, Standings};

/// How many rows are kept over all games, at about 250 bytes each.
const CACHED_ROWS: usize = 500_000;

/// What a game with no guesses weighs, in rows.
const EMPTY_GAME: usize = 16;

pub struct Boards(RefCell<Cache<GameId, Rc<Slot>>>);

struct Slot {
    /// How many reads have come, which gives each its number.
    reads: Cell<u64>,
    /// Reads that come during a rebuild wait for it, rather than start their own.
    cached: Mutex<Cached>,
}

struct Cached {
    /// The newest that any read has brought. Going back to an older would play the game again.
    record: Record,
    live: LiveBoard,
    /// The reads up to this number came before the fold last began to catch up, so they need not
    /// do that again.
    fresh_for: u64,
    final_rows: Option<Vec<Row>>,
}

impl Boards {
    pub fn new() -> Self {
        Self(RefCell::new(Cache::new(CACHED_ROWS)))
    }

    pub async fn read(
        &self,
        js: &JetStream,
        record: &Record,
        request: &BoardRequest,
    ) -> Result<Board, Fault> {
        let mut board = Board::new(record.id().clone(), record.state(), 0, Vec::new());
        board.held = record.held();
        board.void = record.rulings.void;
        board.incomplete = record.rulings.incomplete;
        if record.settled {
            board.players = record.players;
            board.pool = Some(record.final_pool());
            board.rows = self.final_page(js, record, request).await?;
            return Ok(board);
        }
        let fill_in = |newest: &Record, standings: &Standings| {
            let fold = standings.fold();
            board.players = fold.rows() as u64;
            board.pool = Some(standings.pool(newest));
            board.players_needed = newest.settings.min_players.map(|_| fold.players_needed());
            if !record.is_sealed()
                && let Some(skip) = rows_to_skip(request, fold.rows(), |it| fold.rows_above(it))
            {
                let length = request.page.range().len();
                board.rows = standings.rows_from(skip).take(length).collect();
            }
        };
        self.with_standings(js, record, fill_in).await?;
        Ok(board)
    }

    /// Brings a game's fold up to date, and lets `read` look at it, along with the record that it
    /// goes by. That may be newer than `record`.
    pub async fn with_standings<T>(
        &self,
        js: &JetStream,
        record: &Record,
        read: impl FnOnce(&Record, &Standings) -> T,
    ) -> Result<T, Fault> {
        let slot = self.slot(js, record);
        slot.reads.update(|reads| reads + 1);
        let number = slot.reads.get();

        let mut cached = slot.cached.lock().await;
        cached.heed(js, record);
        if cached.fresh_for < number {
            let caught_up = cached.catch_up(js, slot.reads.get()).await;
            // It has grown even if a fault stopped it halfway.
            self.weigh(&slot, &cached);
            caught_up?;
        }
        Ok(read(&cached.record, &cached.live.tally.standings))
    }

    /// Has the next read start from what the streams hold.
    pub fn forget(&self, js: &JetStream, record: &Record) {
        self.new_slot(js, record);
    }

    async fn final_page(
        &self,
        js: &JetStream,
        record: &Record,
        request: &BoardRequest,
    ) -> Result<Vec<Row>, Fault> {
        let slot = self.slot(js, record);
        let mut cached = slot.cached.lock().await;
        cached.heed(js, record);
        if cached.final_rows.is_none() {
            let board = final_board::read(js, record).await?;
            let game = record.id().clone();
            cached.final_rows = Some(board.ok_or(Fault::DamagedBoard { game })?.rows);
            self.weigh(&slot, &cached);
        }
        let rows = cached.final_rows.as_deref().unwrap_or_default();
        let rows_above = |player: &Player| rows.iter().position(|row| row.player == *player);
        let skip = rows_to_skip(request, rows.len(), rows_above).unwrap_or(rows.len());
        let length = request.page.range().len();
        Ok(rows.iter().skip(skip).take(length).cloned().collect())
    }

    fn slot(&self, js: &JetStream, record: &Record) -> Rc<Slot> {
        let found = self.0.borrow_mut().get(record.id());
        found.unwrap_or_else(|| self.new_slot(js, record))
    }

    fn new_slot(&self, js: &JetStream, record: &Record) -> Rc<Slot> {
        let slot = Rc::new(Slot {
            reads: Cell::new(0),
            cached: Mutex::new(Cached::new(js, record)),
        });
        self.0
            .borrow_mut()
            .put(record.id().clone(), slot.clone(), EMPTY_GAME);
        slot
    }

    fn weigh(&self, slot: &Rc<Slot>, cached: &Cached) {
        let final_rows = cached.final_rows.as_ref().map_or(0, Vec::len);
        let weight = EMPTY_GAME + cached.live.tally.standings.weight() + final_rows;
        self.0
            .borrow_mut()
            .put(cached.record.id().clone(), slot.clone(), weight);
    }
}

impl Cached {
    fn new(js: &JetStream, record: &Record) -> Self {
        Self {
            record: record.clone(),
            live: LiveBoard::new(js, record),
            fresh_for: 0,
            final_rows: None,
        }
    }

    /// Takes on a record if it is newer.
    fn heed(&mut self, js: &JetStream, record: &Record) {
        let ours = &self.record;
        // As when the game's key was deleted, and its id used again.
        let is_another_game = record.start() != ours.start() || record.created != ours.created;
        // A fold that has followed live play may have passed over a result that the broker failed
        // to read. What a decided game shows is final, so it is read afresh, and checked.
        let is_newly_decided = record.is_decided() && !ours.is_decided();
        if is_another_game || is_newly_decided {
            *self = Self::new(js, record);
        } else if (record.settled, record.revision) > (ours.settled, ours.revision) {
            self.record = record.clone();
            self.fresh_for = 0;
        }
    }

    async fn catch_up(&mut self, js: &JetStream, reads_so_far: u64) -> Result<(), Fault> {
        self.live.refresh(js, &self.record, Care::Live).await?;
        self.fresh_for = reads_so_far;
        Ok(())
    }
}

/// Where a page of a board with so many `rows` begins. `None` if it is to be around a player who is
/// not on the board.
fn rows_to_skip(
    request: &BoardRequest,
    rows: usize,
    rows_above: impl FnOnce(&Player) -> Option<usize>,
) -> Option<usize> {
    let page = request.page.range();
    match &request.around {
        Some(player) => Some(standings::skip_to_centre(
            rows_above(player)?,
            page.len(),
            rows,
        )),
        None => Some(page.start),
    }
}
