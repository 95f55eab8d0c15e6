//! Stores a game's [course](crate::model::course): the pipeline's flags, and the settler's looks.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::{Rc, Weak};
use std::time::Duration;

use scoring_client::GameId;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

use super::{bucket, ending};
use scoring_service::broker::fault::Fault;
use scoring_service::broker::link::JetStream;
use crate::model::look::Look;
use scoring_service::broker::mark::Mark;
use crate::model::record::Record;
use crate::model::registered::Registered;
use crate::model::settling::Findings;

/// The least time between two of a [`Flagger`]'s flags for one game. A close or a fund takes several
/// round trips, and starts again if the record changes meanwhile. So it would never get past a stream
/// of flags. Each worker rests by itself, so the gaps are shorter in a large fleet.
const REST: Duration = Duration::from_millis(50);

/// Flags guesses. Those of one game take turns, and one write does for all that wait meanwhile.
#[derive(Default)]
pub struct Flagger {
    lines: RefCell<HashMap<GameId, Weak<Line>>>,
    /// The games that have just had a flag, and when each may have its next.
    resting: RefCell<HashMap<GameId, Instant>>,
}

#[derive(Default)]
struct Line {
    /// The furthest guess that has asked.
    wanted: Cell<u64>,
    /// The furthest that has been flagged. That flag stands for every guess before it.
    flagged: Mutex<u64>,
}

impl Flagger {
    pub async fn flag(&self, js: &JetStream, game: &Registered, guess: u64) -> Result<(), Fault> {
        let line = self.line(&game.id);
        line.wanted.update(|wanted| wanted.max(guess));
        let mut flagged = line.flagged.lock().await;
        if *flagged >= guess {
            return Ok(());
        }
        if let Some(end) = self.end_of_rest(&game.id) {
            sleep_until(end).await;
        }
        let furthest = line.wanted.get();
        let flag = async |record: &mut Record| {
            // A game that has ended is examined anyway.
            if record.end.is_none() {
                record.course.flag(furthest);
            }
            Ok::<_, Fault>(())
        };
        game.heed(bucket::update(js, &game.id, flag).await?.as_ref());
        *flagged = furthest;
        let mut resting = self.resting.borrow_mut();
        resting.insert(game.id.clone(), Instant::now() + REST);
        Ok(())
    }

    fn end_of_rest(&self, game: &GameId) -> Option<Instant> {
        let mut resting = self.resting.borrow_mut();
        resting.retain(|_, end| *end > Instant::now());
        resting.get(game).copied()
    }

    /// A line lasts for as long as a guess is in it.
    fn line(&self, game: &GameId) -> Rc<Line> {
        let mut lines = self.lines.borrow_mut();
        if let Some(line) = lines.get(game).and_then(Weak::upgrade) {
            return line;
        }
        lines.retain(|_, line| line.strong_count() > 0);
        let line = Rc::default();
        lines.insert(game.clone(), Rc::downgrade(&line));
        line
    }
}

/// Stores a look at the open game `examined`. `last_guess` was read after its results.
///
/// Flags and funds may change the record all the time, and must not undo the look. A change to what
/// the fold goes by does, and the game is then looked at again.
pub async fn store_look(
    js: &JetStream,
    examined: &Record,
    look: &Look,
    findings: &Findings,
    last_guess: Mark,
) -> Result<(), Fault> {
    let apply = async |record: &mut Record| {
        if record.terms() != examined.terms() || record.rewinds != examined.rewinds {
            return Ok::<_, Fault>(());
        }
        findings.note_flaw(&mut record.rulings);
        if findings.flaw.is_none() {
            look.apply_to(record);
            record.seen_at_end = record.end.map(|_| last_guess);
        }
        Ok(())
    };
    bucket::update(js, examined.id(), apply).await.map(drop)
}

/// Stores the clock of a game that was ended before a look had found it.
pub async fn store_late_clock(
    js: &JetStream,
    mut record: Record,
    look: &Look,
) -> Result<(), Fault> {
    look.apply_to(&mut record);
    ending::end_sooner_if_time_was_up(js, &mut record).await?;
    bucket::save(js, &mut record).await.map(drop)
}
