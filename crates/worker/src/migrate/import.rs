//! Writes every game into the books, a group at a time, and then the checkpoint that makes them count.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::anyhow;
use rand::RngExt;
use scoring_client::{Held, Settlement};
use scoring_referee::stored::{BatchHash, Checkpoint, SavedView};
use scoring_referee::{BrokenGame, CatalogueEntry, Roster};
use scoring_service::books::{self, CATALOGUE, Draft, OUTPUTS};
use scoring_service::broker::config::Period;
use scoring_service::broker::fault::{BrokerFault, SessionError};
use scoring_service::broker::inspect;
use scoring_service::broker::link::JetStream;
use scoring_service::broker::side::Dialer;
use scoring_service::chores::settings::{self, ArchiveAfter};
use tokio::task::yield_now;
use tracing::{info, warn};

use super::evidence::GameEvidence;
use super::game::{self, Imported};
use super::old::bucket::Bucket;
use super::old::output::OldOutput;
use super::old::record::GameRecord;
use super::outputs::{self, Outputs};
use super::pending::{self, PendingOutcome};
use super::survey::StoreSurvey;
use super::{StoreOrigin, play};

pub struct Import {
    draft: Draft,
    checkpoint: Checkpoint,
    roster: Roster,
    games: usize,
    listings: Vec<CatalogueEntry>,
    /// These outcomes, and the `unpublished` settlements, are stored only once every game has
    /// passed its check.
    pending: Vec<PendingOutcome>,
    unpublished: Vec<Settlement>,
}

impl Import {
    /// `None` if an output has been stored meanwhile. An error is fatal if a game fails its check.
    pub async fn draft(
        js: &JetStream,
        dialer: &Dialer,
        bucket: Bucket,
        origin: StoreOrigin,
    ) -> Result<Option<Self>, SessionError> {
        let archive_after = bucket.archive_after;
        let has_archives = bucket.records.iter().any(GameRecord::is_archived);
        let outputs = Outputs::new(js, dialer);
        let mut survey = StoreSurvey::take(js, dialer, &outputs, bucket, origin).await?;
        let mut import = Self::new(js, &survey);

        let mut records = std::mem::take(&mut survey.records);
        let total = records.len();
        while !records.is_empty() {
            let size = outputs::group_size(&records, &survey.extents);
            let group = Vec::from_iter(records.drain(..size));
            let evidence = gather(&outputs, &survey, &group).await?;
            for (record, evidence) in group.into_iter().zip(evidence) {
                let imported = import_game(js, &mut survey, record, evidence, origin);
                let failed = |BrokenGame { game, cause }| anyhow!("game {game}: {cause}");
                import.add(js, imported.map_err(failed)?);
                // The connection and the heartbeat share this thread.
                yield_now().await;
            }
            import.draft.flush(js).await?;
            info!("imported {} of {total} games", import.games);
        }
        let of_no_game = survey.log.unanswered.into_values().flatten();
        import.pending.extend(of_no_game.map(play::outside_games));

        if outputs.ends().await? != survey.ends {
            return Ok(None);
        }
        let outcomes = std::mem::take(&mut import.pending);
        let settlements = std::mem::take(&mut import.unpublished);
        pending::store(js, outcomes, settlements, survey.log.end).await?;
        // Once another migration has finished, the operator may have changed the setting.
        if super::is_needed(js).await? {
            save_archiving(js, archive_after, has_archives).await?;
        }
        Ok(Some(import))
    }

    fn new(js: &JetStream, survey: &StoreSurvey) -> Self {
        let writer: u64 = js.nats().secure_random().random();
        let mut checkpoint = Checkpoint::default();
        checkpoint.head.log = survey.log.end;
        // A random hash keeps workers from following the journal of an earlier migration whose
        // books were lost.
        checkpoint.head.hash = BatchHash::of(&writer.to_be_bytes());

        // Audits and repairs read the log from here on. No game has the id `_`.
        let mut draft = Draft::new(writer);
        draft.add(books::subject(js.names(), "import._"), [survey.log.end]);
        Self {
            draft,
            checkpoint,
            roster: Default::default(),
            games: 0,
            listings: Vec::new(),
            pending: Vec::new(),
            unpublished: Vec::new(),
        }
    }

    fn add(&mut self, js: &JetStream, imported: Imported) {
        let (names, id) = (js.names(), imported.id);
        let starting_point = books::subject(names, &format!("import.{id}"));
        self.draft.add(starting_point, &imported.lines);
        self.draft
            .add(books::game_subject(names, &id), &imported.lines);
        let view = SavedView(Some(imported.view));
        self.draft.add(books::view_subject(names, &id), [view]);
        self.roster
            .unsettled
            .extend(imported.unsettled.map(|it| (id, it)));
        self.listings.extend(imported.listings);
        self.pending.extend(imported.pending);
        self.unpublished.extend(imported.unpublished);
        self.games += 1;
    }

    /// Switches the store over, unless another migration has.
    pub async fn commit(mut self, js: &JetStream) -> Result<(), BrokerFault> {
        // Games are archived in the catalogue's order.
        self.listings.sort_by_key(|listing| listing.at.stamp);
        let catalogue = books::subject(js.names(), CATALOGUE);
        self.draft.add(catalogue, self.listings);
        for (end, stream) in self.checkpoint.mark.ends.iter_mut().zip(OUTPUTS) {
            *end = inspect::tail(js, stream).await?.0.into();
        }
        self.checkpoint.roster = (&self.roster).into();
        let through = self.checkpoint.head.log.sequence;
        let saved = self.draft.save_as_first(js, self.checkpoint).await?;
        if saved.is_some() {
            info!(games = self.games, through, "migrated the store");
        }
        Ok(())
    }
}

/// Saves the old store's `--archive-after`. If archiving was off it stays off, whatever the default
/// is.
async fn save_archiving(
    js: &JetStream,
    after: Period,
    has_archives: bool,
) -> Result<(), BrokerFault> {
    if has_archives {
        // An audit uses past settings to tell which games may have been archived. One nanosecond
        // says that any settled game may have been. Zero would say so of open games too.
        settings::save(js, ArchiveAfter(Some(Duration::from_nanos(1)))).await?;
    }
    settings::save(js, ArchiveAfter(after.get())).await
}

/// What is stored of each game in a group, in the same order.
async fn gather(
    outputs: &Outputs,
    survey: &StoreSurvey,
    group: &[GameRecord],
) -> Result<Vec<GameEvidence>, BrokerFault> {
    let indices: HashMap<_, _> = group.iter().map(GameRecord::id).zip(0..).collect();
    let mut evidence = Vec::from_iter(group.iter().map(|_| GameEvidence::default()));
    let add = |output: OldOutput| {
        if let Some(&index) = output.game().and_then(|id| indices.get(&id)) {
            let evidence: &mut GameEvidence = &mut evidence[index];
            evidence.outputs += 1;
            if survey.cut.keeps(&output) {
                evidence.add(output);
            }
        }
    };
    outputs.read(group, &survey.extents, add).await?;
    Ok(evidence)
}

fn import_game(
    js: &JetStream,
    survey: &mut StoreSurvey,
    mut record: GameRecord,
    evidence: GameEvidence,
    origin: StoreOrigin,
) -> Result<Imported, BrokenGame> {
    let extent = &survey.extents[record.id()];
    let is_short = evidence.has_junk || evidence.outputs < extent.outputs;
    if is_short || extent.is_archive_damaged {
        let game = record.id();
        warn!(%game, "some of its outputs cannot be read; what the log still has is decided again");
    }
    if let Some((settlement, _)) = &evidence.settlement {
        record.adopt_settlement(settlement);
    } else if is_short {
        record.note_possible_loss(
            "some of its results could not be read when the store was migrated",
        );
    }

    // If the record says that the game has settled, its settlement was sent to `payments`. So it is
    // held even with `--resume`.
    if let StoreOrigin::Restore { resume } = origin
        && (!resume || record.settled)
        && evidence.settlement.is_none()
        && !record.is_forgotten()
    {
        let cause =
            "the game had no settlement in a backup, so play or a payment may have followed";
        record.hold(Held::RESTORED, cause);
    }
    let is_restored = |held: &Held| held.code == Held::RESTORED;
    let is_to_close = record.rulings.hold.as_ref().is_some_and(is_restored);
    let closed_at = is_to_close.then(|| js.nats().now().into());

    let unanswered = survey.log.unanswered.remove(&Some(record.id().clone()));
    let unanswered = unanswered.unwrap_or_default();
    game::import(&record, evidence, unanswered, &survey.log, closed_at)
}
