//! The boards that have been asked for lately. Each read first catches up, so it shows every result
//! stored before it.

use std::cell::RefCell;
use std::rc::Rc;

use scoring_client::jetstream::{Fault, JetStream};
use scoring_client::{Board, BoardRequest, GameId, Row};
use tokio::sync::Mutex;

use super::settlement;
use super::standings::Standings;
use crate::games::record::Record;
use crate::model::cache::Cache;

/// How many rows are kept over all boards, at about 250 bytes each. 32 turns count as a row.
const CACHED_ROWS: usize = 400_000;

enum Cached {
    Live(Box<Standings>),
    Final(Vec<Row>),
}

pub struct Boards(RefCell<Cache<GameId, Rc<Mutex<Cached>>>>);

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
        self.with(js, record, |cached| {
            let (players, above) = match cached {
                Cached::Live(live) => (
                    live.board.players(),
                    request
                        .around
                        .as_ref()
                        .map(|player| live.board.rows_above(player)),
                ),
                Cached::Final(rows) => (
                    rows.len(),
                    request
                        .around
                        .as_ref()
                        .map(|player| rows.iter().position(|row| row.player == *player)),
                ),
            };
            let range = request.page.range();
            let skip = match above {
                _ if record.is_sealed() => players,
                None => range.start,
                Some(None) => players,
                Some(Some(above)) => above
                    .saturating_sub(range.len() / 2)
                    .min(players.saturating_sub(range.len())),
            };
            let rows = match cached {
                Cached::Live(live) => live
                    .rows_from(skip.min(players))
                    .take(range.len())
                    .collect(),
                Cached::Final(rows) => rows.iter().skip(skip).take(range.len()).cloned().collect(),
            };
            Board::new(record.id().clone(), record.state(), players as u64, rows)
        })
        .await
    }

    /// The last place that counts, as far as is known.
    pub async fn end(&self, js: &JetStream, record: &Record) -> Result<u64, Fault> {
        let mut end = record.end;
        if record.ends_when_solved() && !record.settled {
            end = self
                .with(js, record, |cached| {
                    if let Cached::Live(live) = cached {
                        live.end
                    } else {
                        end
                    }
                })
                .await?;
        }
        Ok(end.map_or(u64::MAX, |end| end.sequence))
    }

    async fn with<T>(
        &self,
        js: &JetStream,
        record: &Record,
        read: impl FnOnce(&Cached) -> T,
    ) -> Result<T, Fault> {
        let id = record.id();
        let known = self.0.borrow_mut().get(id);
        let entry = known.unwrap_or_else(|| {
            let entry = Rc::new(Mutex::new(Cached::Live(Standings::new(js, record).into())));
            self.0.borrow_mut().put(id.clone(), entry.clone(), 16);
            entry
        });
        // Requests that come during a rebuild wait for it, rather than start their own.
        let cached = &mut *entry.lock().await;
        let refreshed = match cached {
            Cached::Live(_) if record.settled => settlement::final_board(js, record)
                .await
                .map(|rows| *cached = Cached::Final(rows)),
            Cached::Live(live) => live.refresh(js, record).await,
            Cached::Final(_) => Ok(()),
        };
        let rows = match cached {
            Cached::Live(live) => live.board.players() + live.board.turns() / 32,
            Cached::Final(rows) => rows.len(),
        };
        self.0
            .borrow_mut()
            .put(id.clone(), entry.clone(), 16 + rows);
        refreshed.map(|()| read(cached))
    }
}
