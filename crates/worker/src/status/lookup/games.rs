//! A page of the list of games: those that are held, and then the newest.

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use scoring_client::State;
use serde::{Deserialize, Serialize};

use super::context::Context;
use super::directory::Listed;
use super::shown::Summary;
use super::typed::Typed;
use crate::games::bucket::GAMES_AT_ONCE;

const MOST_GAMES: usize = 50;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Question {
    /// Part of an id.
    q: Typed,
    state: Option<Filter>,
    offset: usize,
    limit: Option<usize>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Filter {
    Held,
    Open,
    Closing,
    Settled,
}

#[derive(Serialize)]
pub struct Answer {
    games: Vec<Summary>,
    /// How many match, on all pages together.
    total: usize,
}

pub async fn list(context: &Context, question: Question) -> Result<Answer> {
    let mut matching = context.directory.newest_first(&context.js).await?;
    matching.retain(|game| question.matches(game));
    matching.sort_by_key(|game| !game.is_held);

    let limit = question.limit.unwrap_or(MOST_GAMES).min(MOST_GAMES);
    let on_page = matching.iter().skip(question.offset).take(limit);
    let reads = stream::iter(on_page).map(|game| context.find_game(&game.id));
    let records: Vec<_> = reads.buffered(GAMES_AT_ONCE).try_collect().await?;
    Ok(Answer {
        games: records.iter().flatten().map(Summary::of).collect(),
        total: matching.len(),
    })
}

impl Question {
    fn matches(&self, game: &Listed) -> bool {
        let has_state = match self.state {
            None => true,
            Some(Filter::Held) => game.is_held,
            Some(Filter::Open) => game.state == State::Open,
            Some(Filter::Closing) => game.state == State::Closing,
            Some(Filter::Settled) => game.state == State::Settled,
        };
        has_state && self.q.is_part_of(&game.id)
    }
}
