//! What became of one guess id.

use anyhow::Result;
use scoring_client::jetstream::Stored;
use scoring_client::{Attempt, GameId, GuessId, Page, Player, Scored, Stream};
use serde::{Deserialize, Serialize};

use super::context::Context;
use super::player::GUESSES;
use super::rejections::Rejected;
use super::shown::{Entry, Summary};
use scoring_service::broker::fault::Fault;
use scoring_service::broker::link::JetStream;
use crate::games::archive;
use crate::model::archive::game_in;
use crate::model::record::Record;

/// How many pages of a history are read for one guess.
const MOST_PAGES: usize = 10;

#[derive(Deserialize)]
pub struct Question {
    game: Option<GameId>,
    guess: GuessId,
}

/// After a conflict or a corrected resend, an id has both a result and a rejection.
#[derive(Serialize)]
pub struct Answer {
    id: GuessId,
    /// The game that the guess names.
    pub game_id: Option<GameId>,
    /// None if there is no such game.
    game: Option<Summary>,
    scored: Option<Accepted>,
    /// The latest.
    rejection: Option<Rejected>,
}

#[derive(Serialize)]
struct Accepted {
    player: Option<Player>,
    /// None for a self-contained guess, or if it was not found in the player's history.
    entry: Option<Entry>,
}

pub async fn show(context: &Context, question: Question) -> Result<Answer> {
    let record = match &question.game {
        Some(game) => context.find_game(game).await?,
        None => None,
    };
    Answer::find(context, question.game, record.as_ref(), question.guess).await
}

impl Answer {
    pub async fn find(
        context: &Context,
        game_id: Option<GameId>,
        record: Option<&Record>,
        id: GuessId,
    ) -> Result<Self> {
        let js = &context.js;
        let subject = |stream| js.names().outcome(stream, game_id.as_ref(), Some(&id));
        let results = record.map_or(Stream::Results, Record::stream);
        let result = latest(js, record, results, &subject(results)).await?;
        let scored = match result.filter(|_| !record.is_some_and(Record::is_forgotten)) {
            Some(result) => Some(Accepted::of(context, record, &result).await?),
            None => None,
        };
        let rejections = subject(Stream::Rejected) + ".*";
        let rejection = match latest(js, record, Stream::Rejected, &rejections).await? {
            Some(stored) => Rejected::read(js, stored).await?,
            None => None,
        };
        Ok(Self {
            id,
            game_id,
            game: record.map(Summary::of),
            scored,
            rejection,
        })
    }

    pub fn has_outcome(&self) -> bool {
        self.scored.is_some() || self.rejection.is_some()
    }
}

/// The newest outcome on a subject, be it in the stream or in the game's archive.
async fn latest(
    js: &JetStream,
    record: Option<&Record>,
    stream: Stream,
    subject: &str,
) -> Result<Option<Stored>, Fault> {
    match (js.last(stream, subject).await?, record) {
        (None, Some(record)) => {
            let archives = archive::Reader::new(js);
            archives.find_in(record, stream, subject).await
        }
        (live, _) => Ok(live),
    }
}

/// The id's latest outcome in each stream, whichever game it names. That finds a unique id in a game
/// of any age that is not archived, in a game that does not exist, and in no game.
pub async fn in_any_game(context: &Context, id: &GuessId) -> Result<Vec<Answer>> {
    let mut answers: Vec<Answer> = Vec::new();
    let streams = [
        (Stream::Results, ""),
        (Stream::Sealed, ""),
        (Stream::Rejected, ".*"),
    ];
    for (stream, copy) in streams {
        let filter = format!("{}.*.{id}{copy}", context.js.names().root(stream));
        let Some(outcome) = context.js.last(stream, &filter).await? else {
            continue;
        };
        let game = game_in(&outcome.subject);
        if answers.iter().all(|answer| answer.game_id != game) {
            let guess = id.clone();
            answers.push(show(context, Question { game, guess }).await?);
        }
    }
    answers.retain(Answer::has_outcome);
    Ok(answers)
}

impl Accepted {
    async fn of(context: &Context, record: Option<&Record>, result: &Stored) -> Result<Self> {
        let Scored { id, player, .. } = result.json()?;
        let mut entry = None;
        if let (Some(record), Some(player)) = (record, &player) {
            let history = History {
                context,
                game: record.id(),
                player,
            };
            let sequence = result.guess_sequence().unwrap_or(u64::MAX);
            let attempt = history.find(&id, sequence).await?;
            entry = attempt.map(|attempt| Entry::of(record, attempt));
        }
        Ok(Self { player, entry })
    }
}

/// A player's guesses in order of place. Only these say whether a guess counts.
struct History<'a> {
    context: &'a Context,
    game: &'a GameId,
    player: &'a Player,
}

impl History<'_> {
    /// `sequence` is that of the copy which was scored. The guess's place is there, or earlier.
    async fn find(&self, id: &GuessId, sequence: u64) -> Result<Option<Attempt>> {
        let mut end = self.end_of_page_with(sequence).await?;
        for _ in 0..MOST_PAGES {
            let start = end.saturating_sub(GUESSES);
            let attempts = self.read(start, GUESSES).await?.guesses;
            let found = attempts.into_iter().find(|attempt| attempt.id == *id);
            if found.is_some() || start == 0 {
                return Ok(found);
            }
            end = start;
        }
        Ok(None)
    }

    /// A binary search, as a bot may have made any number of guesses.
    async fn end_of_page_with(&self, sequence: u64) -> Result<u64> {
        let mut start = 0;
        let mut end = self.read(0, 1).await?.total;
        while end - start > GUESSES {
            let middle = start.midpoint(end);
            match self.read(middle, 1).await?.guesses.first() {
                Some(attempt) if attempt.sequence <= sequence => start = middle,
                _ => end = middle,
            }
        }
        Ok(end)
    }

    async fn read(&self, offset: u64, limit: u64) -> Result<scoring_client::History> {
        let page = Page {
            limit: Some(limit),
            offset: Some(offset),
        };
        let api = &self.context.api;
        Ok(api.history(self.game, self.player, page).await?)
    }
}
