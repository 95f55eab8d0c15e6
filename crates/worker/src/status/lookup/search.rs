//! Finds a player or a guess id, for somebody who does not know the game.
//!
//! It goes through the games from the newest, and stops at the first of three limits. The answer
//! says how far it got, and the next request can go on from there.

use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use futures_util::{StreamExt, stream};
use scoring_client::{GameId, GuessId, Page};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::context::Context;
use super::guess;
use super::player::Play;
use super::shown::Summary;
use super::typed::Typed;

const MOST_GAMES: usize = 500;
const MOST_FINDS: usize = 20;
const MOST_TIME: Duration = Duration::from_secs(5);

/// Few, as the broker is also busy with play.
const GAMES_AT_ONCE: usize = 4;

#[derive(Deserialize)]
pub struct Question {
    q: Typed,
    /// The only game to look in.
    game: Option<GameId>,
    /// How many of the newest games to pass over.
    #[serde(default)]
    offset: usize,
}

#[derive(Default, Serialize)]
pub struct Answer {
    players: Vec<Played>,
    guesses: Vec<guess::Answer>,
    /// The games in which something may have been missed.
    problems: Vec<Problem>,
    /// How many games it went through, of so many in all.
    searched: usize,
    total: usize,
}

#[derive(Serialize)]
struct Played {
    game: Summary,
    /// With their latest guess alone.
    #[serde(flatten)]
    play: Play,
}

#[derive(Serialize)]
struct Problem {
    game: Option<GameId>,
    problem: String,
}

pub async fn run(context: &Context, question: Question) -> Result<Answer> {
    let Question { q, game, offset } = &question;
    let games = match game {
        Some(game) => vec![context.game(game).await?.id().clone()],
        None => {
            let all = context.directory.newest_first(&context.js).await?;
            all.into_iter().map(|game| game.id).collect()
        }
    };
    let mut answer = Answer {
        total: games.len(),
        ..Answer::default()
    };
    if q.is_empty() {
        answer.searched = games.len();
        return Ok(answer);
    }
    if let (Some(id), None, 0) = (q.as_guess_id(), game, offset) {
        answer.add(None, in_any_game(context, &id).await);
    }

    let search = async |game| (game, in_game(context, game, q).await);
    let searches = stream::iter(games.iter().skip(*offset).take(MOST_GAMES)).map(search);
    let in_time = searches
        .buffered(GAMES_AT_ONCE)
        .take_until(sleep(MOST_TIME));
    let mut in_time = pin!(in_time);
    while answer.finds() < MOST_FINDS
        && let Some((game, found)) = in_time.next().await
    {
        answer.add(Some(game), found);
        answer.searched += 1;
    }
    Ok(answer)
}

async fn in_any_game(context: &Context, id: &GuessId) -> Result<Answer> {
    Ok(Answer {
        guesses: guess::in_any_game(context, id).await?,
        ..Answer::default()
    })
}

async fn in_game(context: &Context, game: &GameId, typed: &Typed) -> Result<Answer> {
    let mut found = Answer::default();
    let Some(record) = context.find_game(game).await? else {
        return Ok(found);
    };
    let rosters = &context.rosters;
    let players = rosters.matching(&context.js, &record, typed).await?;
    if players.len() > MOST_FINDS {
        let alike = players.len();
        found.problems.push(Problem {
            game: Some(game.clone()),
            problem: format!("{alike} names look like this, and only {MOST_FINDS} are shown"),
        });
    }
    for player in players.into_iter().take(MOST_FINDS) {
        found.players.push(Played {
            game: Summary::of(&record),
            play: Play::of(context, &record, player, Page::first(1)).await?,
        });
    }
    if let Some(id) = typed.as_guess_id() {
        let guess = guess::Answer::find(context, Some(game.clone()), Some(&record), id).await?;
        found.guesses.extend(guess.has_outcome().then_some(guess));
    }
    Ok(found)
}

impl Answer {
    fn finds(&self) -> usize {
        self.players.len() + self.guesses.len() + self.problems.len()
    }

    /// One game that cannot be read does not end the search.
    fn add(&mut self, game: Option<&GameId>, found: Result<Self>) {
        match found {
            Ok(found) => {
                self.players.extend(found.players);
                self.problems.extend(found.problems);
                for guess in found.guesses {
                    if self.guesses.iter().all(|it| it.game_id != guess.game_id) {
                        self.guesses.push(guess);
                    }
                }
            }
            Err(error) => self.problems.push(Problem {
                game: game.cloned(),
                problem: format!("{error:#}"),
            }),
        }
    }
}
