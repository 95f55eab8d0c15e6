//! Makes requests take turns, and turns them away when too many are waiting.
//!
//! Each endpoint has a line, and within that, each game. A request first waits its turn in its
//! game's line. So a burst, or a game that is slow to read, holds up only its like.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use scoring_client::{ApiError, GameId, Request};
use tokio::sync::Semaphore;

#[derive(Clone, Copy)]
struct Limits {
    /// Waiting or running.
    in_hand: usize,
    running: usize,
}

const ENDPOINT: Limits = Limits {
    in_hand: 2048,
    running: 256,
};
const GAME: Limits = Limits {
    in_hand: 1024,
    running: 32,
};

/// Changes to one game are conditional writes, of which only one at a time can succeed.
const CHANGES_TO_GAME: Limits = Limits { running: 1, ..GAME };

#[derive(Clone, PartialEq, Eq, Hash)]
enum Line {
    Endpoint(String),
    /// The requests that name no game share one.
    Game(String, Option<GameId>),
}

/// The turns of each line that has a request in it. Each of those holds a reference.
#[derive(Default)]
pub struct Queue(RefCell<HashMap<Line, Rc<Semaphore>>>);

/// A request's place in a line.
struct Place<'a> {
    queue: &'a Queue,
    line: Line,
    turns: Rc<Semaphore>,
}

/// A request's places in its game's line and in its endpoint's.
pub struct Ticket<'a> {
    in_game: Place<'a>,
    in_endpoint: Place<'a>,
}

impl Ticket<'_> {
    pub async fn in_turn<T>(self, answer: impl AsyncFnOnce() -> T) -> T {
        let _games_turn = self.in_game.turns.acquire().await;
        let _endpoints_turn = self.in_endpoint.turns.acquire().await;
        // Boxed, so that a request takes little memory while it waits.
        Box::pin(answer()).await
    }
}

impl Queue {
    /// Fails if either of the request's lines is full.
    pub fn admit(&self, endpoint: &str, request: &Request) -> Result<Ticket<'_>, ApiError> {
        let of_game = Line::Game(endpoint.to_owned(), request.game().cloned());
        Ok(Ticket {
            in_game: self.join(of_game, limits_of(request))?,
            in_endpoint: self.join(Line::Endpoint(endpoint.to_owned()), ENDPOINT)?,
        })
    }

    fn join(&self, line: Line, limits: Limits) -> Result<Place<'_>, ApiError> {
        let mut lines = self.0.borrow_mut();
        let new_line = || Rc::new(Semaphore::new(limits.running));
        let turns = lines.entry(line.clone()).or_insert_with(new_line);
        let in_hand = Rc::strong_count(turns) - 1;
        if in_hand >= limits.in_hand {
            let message = format!("{in_hand} such requests are waiting on this worker; try again");
            return Err(ApiError::new(ApiError::UNAVAILABLE, message));
        }
        Ok(Place {
            queue: self,
            line,
            turns: turns.clone(),
        })
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        // The other reference is the queue's own.
        let is_last = Rc::strong_count(&self.turns) == 2;
        if is_last {
            self.queue.0.borrow_mut().remove(&self.line);
        }
    }
}

fn limits_of(request: &Request) -> Limits {
    match request {
        Request::GameCreate(_)
        | Request::GameClose(_)
        | Request::GameSettle(_)
        | Request::GameCancel(_)
        | Request::GameDisqualify(_)
        | Request::GameFund(_) => CHANGES_TO_GAME,
        _ => GAME,
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures_util::FutureExt;
    use futures_util::future::LocalBoxFuture;

    use super::*;

    /// Requests that never finish.
    #[derive(Default)]
    struct Crowd {
        queue: Queue,
        running: Cell<usize>,
    }

    impl Crowd {
        fn send(
            &self,
            endpoint: &'static str,
            game: usize,
            count: usize,
        ) -> Vec<LocalBoxFuture<'_, ()>> {
            let one = |_| {
                let mut waiting = Box::pin(async move {
                    let hang = async || {
                        self.running.update(|running| running + 1);
                        std::future::pending::<()>().await
                    };
                    let ticket = self.queue.admit(endpoint, &request(endpoint, game));
                    ticket.expect("turned away").in_turn(hang).await;
                });
                assert!((&mut waiting).now_or_never().is_none());
                waiting as LocalBoxFuture<'_, ()>
            };
            (0..count).map(one).collect()
        }

        /// What becomes of a quick request, at once.
        fn quick(&self, endpoint: &str, game: usize) -> Option<Result<(), String>> {
            match self.queue.admit(endpoint, &request(endpoint, game)) {
                Ok(ticket) => ticket.in_turn(async || Ok(())).now_or_never(),
                Err(error) => Some(Err(error.code)),
            }
        }
    }

    fn request(endpoint: &str, game: usize) -> Request {
        let mut body = serde_json::json!({"game": format!("G{game}")});
        if endpoint == "history" {
            body["all"] = true.into();
        }
        Request::parse(endpoint, body.to_string().as_bytes()).unwrap()
    }

    #[test]
    fn a_slow_game_holds_up_only_its_like_and_past_the_bound_they_are_turned_away() {
        let crowd = Crowd::default();
        let mut waiting = crowd.send("history", 1, GAME.in_hand);
        assert_eq!(crowd.running.get(), GAME.running);
        assert_eq!(crowd.quick("history", 1), Some(Err("unavailable".into())));
        assert_eq!(crowd.quick("history", 2), Some(Ok(())));
        assert_eq!(crowd.quick("game.get", 1), Some(Ok(())));

        waiting.pop();
        assert_eq!(crowd.quick("history", 1), None, "it waits its turn");
        drop(waiting);
        assert!(crowd.queue.0.borrow().is_empty());
    }

    #[test]
    fn many_games_together_are_bounded_too() {
        let crowd = Crowd::default();
        let games = 0..ENDPOINT.in_hand;
        let _waiting: Vec<_> = games.map(|game| crowd.send("board", game, 1)).collect();
        assert_eq!(crowd.running.get(), ENDPOINT.running);
        assert_eq!(crowd.quick("board", 1), Some(Err("unavailable".into())));
        assert_eq!(crowd.quick("game.get", 1), Some(Ok(())));
    }
}
