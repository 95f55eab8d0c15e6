//! Sees to it that each game that is marked as settled has its settlement and its final board.

use futures_util::{StreamExt, stream};
use scoring_client::Stream;
use tracing::warn;

use super::left::Left;
use scoring_service::broker::fault::Fault;
use scoring_service::broker::link::JetStream;
use crate::games::bucket::GAMES_AT_ONCE;
use crate::games::settlement;
use crate::model::checkpoint::Tails;
use crate::model::record::Record;

/// For how many steps a game that cannot be read is tried again. After that it is left to the
/// audit, so that it does not keep later games from being checked.
const PATIENCE: u32 = 30;

#[derive(Default)]
pub struct SettlementCheck {
    failed_steps: u32,
}

pub struct Checked {
    /// How many of the first games are whole, and need not be checked again.
    pub done: usize,
    pub left: Left,
    /// The streams in which something had to be stored again.
    pub lost: Vec<Stream>,
}

impl SettlementCheck {
    /// Every guess up to `proved_through` has its outcome.
    pub async fn check(
        &mut self,
        js: &JetStream,
        games: &[Record],
        tails: &Tails,
        proved_through: u64,
    ) -> Result<Checked, Fault> {
        let complete = async |record| (record, settlement::complete(js, record).await);
        let is_proved = |record: &&Record| record.counts_through() <= Some(proved_through);
        let mut proved = games.iter().take_while(is_proved).count();
        let mut completions = stream::iter(&games[..proved])
            .map(complete)
            .buffered(GAMES_AT_ONCE)
            .enumerate();

        let mut lost = Vec::new();
        let mut has_failed = false;
        while let Some((index, (record, completed))) = completions.next().await {
            let game = record.id();
            match completed {
                Ok(completed) => {
                    lost.extend(completed.added.board.then_some(Stream::Boards));
                    lost.extend(completed.added.settlement.then_some(Stream::Settlements));
                    // Another worker may just have stored it again, and the checkpoint would not
                    // show if it were lost once more.
                    if !completed.is_within(tails) {
                        proved = proved.min(index);
                    }
                    if !completed.is_whole {
                        warn!(%game, "the final board is lost, and the results that are kept differ");
                    }
                }
                Err(fault) if fault.is_about_one_record() => {
                    warn!(%game, "cannot check the settlement: {fault}");
                    has_failed = true;
                }
                Err(fault) => return Err(fault),
            }
        }

        self.failed_steps = if has_failed { self.failed_steps + 1 } else { 0 };
        let (done, left) = if !lost.is_empty() {
            // What was stored lies beyond the tails, so it is for the next step to prove.
            (0, Left::More)
        } else if (1..PATIENCE).contains(&self.failed_steps) {
            (0, Left::Doubts)
        } else if proved < games.len() {
            (proved, Left::Doubts)
        } else {
            (proved, Left::Nothing)
        };
        Ok(Checked { done, left, lost })
    }
}
