//! Finds a player or a guess id, for somebody who does not know the game.
//!
//! It goes through the games from the newest, and stops at the first of three limits. The answer
//! says how far it got, and the next request can go on from there.

use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use futures_util::{StreamExt, stream};
use scoring_client::{GameId, GuessId};
use scoring_referee::Game;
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
        Some(game) => vec![context.game(game, |it| it.id().clone()).await?],
        None => context.newest_first(None).await?,
    };
    let mut answer = Answer {
        total: games.len(),
        ..Answer::default()
    };
    if q.is_empty() {
        answer.searched = games.len();
        return Ok(answer);
    }
    if let (Some(id), 0) = (q.as_guess_id(), offset) {
        answer.add(game.as_ref(), by_id(context, game.clone(), id).await);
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

/// Looks for an id in one game, or else in the streams.
async fn by_id(context: &Context, game: Option<GameId>, guess: GuessId) -> Result<Answer> {
    let mut guesses = match game {
        Some(_) => vec![guess::show(context, guess::Question { game, guess }).await?],
        None => guess::in_any_game(context, &guess).await?,
    };
    guesses.retain(guess::Answer::has_outcome);
    Ok(Answer {
        guesses,
        ..Answer::default()
    })
}

async fn in_game(context: &Context, id: &GameId, typed: &Typed) -> Result<Answer> {
    let read = |game: &Game| {
        let has = |id: &GuessId| game.entry(id).is_some() || !game.rejections(Some(id)).is_empty();
        (players_in(game, typed), typed.as_guess_id().filter(has))
    };
    let (mut found, guess) = context.find_game(id, read).await?.unwrap_or_default();
    if let Some(guess) = guess {
        found.guesses = by_id(context, Some(id.clone()), guess).await?.guesses;
    }
    Ok(found)
}

fn players_in(game: &Game, typed: &Typed) -> Answer {
    let mut found = Answer::default();
    let players = game.find_players(|player| typed.may_mean(player));
    if players.len() > MOST_FINDS {
        let alike = players.len();
        found.problems.push(Problem {
            game: Some(game.id().clone()),
            problem: format!("{alike} names look like this, and only {MOST_FINDS} are shown"),
        });
    }
    for player in players.iter().take(MOST_FINDS) {
        found.players.push(Played {
            game: Summary::of(game),
            play: Play::of(game, player, 0, 1),
        });
    }
    found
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
