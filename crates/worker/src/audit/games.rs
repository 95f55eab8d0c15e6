//! The last pass: does every settled game have the settlement and the final board that its results
//! call for?

use anyhow::Result;
use scoring_client::{Settlement, Stream};

use super::context::{AT_ONCE, Audit};
use super::findings::Kind;
use crate::games::bucket;
use crate::model::final_result::FinalResult;
use crate::model::record::{End, Record};
use crate::service::settlement::{self, final_board, final_board_if_whole};

impl Audit<'_> {
    pub(super) async fn check_games(&self) -> Result<()> {
        let clock = format!("{}.broker.", self.js.names().root(Stream::Games));
        self.each(Stream::Games, 1, async |stored| {
            match Record::read(&stored.subject, &stored.payload, stored.sequence) {
                Ok(Some(
                    record @ Record {
                        settled: true,
                        end: Some(end),
                        ..
                    },
                )) => self.check_settled(&record, end).await,
                Err(_) if !stored.subject.starts_with(&clock) => {
                    self.found(Kind::Differing, &stored.subject, None, "it is not a game")
                }
                _ => Ok(()),
            }
        })
        .await?;
        self.each(Stream::Settlements, AT_ONCE, async |stored| {
            let record = match stored
                .subject
                .rsplit('.')
                .next()
                .and_then(|id| id.parse().ok())
            {
                Some(id) => bucket::load(self.js, &id).await?,
                None => None,
            };
            if record.is_none_or(|record| record.end.is_none()) {
                self.found(
                    Kind::Orphaned,
                    &stored.subject,
                    None,
                    "it settles no game that has ended",
                )?;
            } else if self.is_second(Stream::Settlements, &stored).await? {
                self.found(
                    Kind::Orphaned,
                    &stored.subject,
                    None,
                    "it is a second settlement",
                )?;
            }
            Ok(())
        })
        .await
    }

    async fn check_settled(&self, record: &Record, end: End) -> Result<()> {
        self.summary.borrow_mut().settlements += 1;
        let subject = self.js.names().settled(record.id());
        let found = |kind, detail| self.found(kind, &subject, None, detail);
        let board = final_board_if_whole(self.js, record).await?;
        let mut due = settlement::work_out(self.js, record).await?;
        if due.settlement.incomplete {
            // Only the arithmetic can still be checked.
            due = FinalResult::new(record, end, final_board(self.js, record).await?);
        }
        let stored = self.js.next(Stream::Settlements, &subject, 0).await?;
        if let Some(stored) = &stored
            && !stored
                .json()
                .is_ok_and(|stored| agrees(stored, &due.settlement))
        {
            return found(
                Kind::Differing,
                "the game's results call for another settlement",
            );
        }
        if board.as_ref().is_some_and(|rows| *rows != due.rows) {
            return found(
                Kind::Differing,
                "the final board is not that of the results",
            );
        }
        match (stored.is_some() && board.is_some(), self.repair) {
            (true, _) => Ok(()),
            (false, false) => found(
                Kind::Missing,
                "the game is settled, and lacks its settlement or final board",
            ),
            (false, true) => {
                settlement::store(self.js, &due).await?;
                final_board(self.js, record).await?;
                found(
                    Kind::Repaired,
                    "the game lacked its settlement or final board, and has both now",
                )
            }
        }
    }
}

/// How many payouts fit in a message depends on the server, so a cut list need only be the start of
/// the whole one.
fn agrees(mut stored: Settlement, due: &Settlement) -> bool {
    if stored.more && due.payouts.starts_with(&stored.payouts) {
        (stored.more, stored.payouts) = (false, due.payouts.clone());
    }
    // That depends on when it was settled.
    stored.incomplete = due.incomplete;
    stored == *due
}
