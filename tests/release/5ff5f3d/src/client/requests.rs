//! The API's requests and its error.

use std::error::Error;
use std::ops::Range;

use anyhow::Result;
use scoring_client::jetstream::Fault;
use scoring_client::{
    ApiError, BoardRequest, Definition, ErrorReply, GameId, GameRequest, GuessId, HistoryRequest,
    ListRequest, Page, Player, Rejection, Request, ResultRequest, State,
};

use crate::pins::{Data, Wire, Written, all_fields, fields, implements};

implements!(Page: Written + Copy + Default);
all_fields!(Page { limit: Option<u64>, offset: Option<u64> });
const _: fn(u64) -> Page = Page::first;
const _: fn(Page) -> Range<usize> = Page::range;

implements!(GameRequest: Written);
fields!(GameRequest { game: GameId });

implements!(ListRequest: Written);
fields!(ListRequest { state: Option<State>, page: Page });

implements!(ResultRequest: Written);
fields!(ResultRequest { id: GuessId, game: Option<GameId>, sequence: Option<u64> });

implements!(BoardRequest: Written);
fields!(BoardRequest { game: GameId, around: Option<Player>, page: Page });

implements!(HistoryRequest: Written);
fields!(HistoryRequest {
    game: GameId,
    player: Player,
    page: Page
});

implements!(Request: Data);
const _: fn(Definition) -> Request = Request::GameCreate;
const _: fn(GameRequest) -> Request = Request::GameGet;
const _: fn(GameRequest) -> Request = Request::GameClose;
const _: fn(ListRequest) -> Request = Request::GameList;
const _: fn(ResultRequest) -> Request = Request::Result;
const _: fn(BoardRequest) -> Request = Request::Board;
const _: fn(HistoryRequest) -> Request = Request::History;
const _: &[&str] = Request::ENDPOINTS;
const _: fn(&str, &[u8]) -> Result<Request, Rejection> = Request::parse;

implements!(ApiError: Wire + Error + From<Rejection> + From<Fault>);
fields!(ApiError {
    code: String,
    message: String
});
const _: fn(&'static str, String) -> ApiError = ApiError::new;

implements!(ErrorReply: Wire);
all_fields!(ErrorReply { error: ApiError });

const ENDPOINTS: [&str; 7] = [
    "game.create",
    "game.get",
    "game.close",
    "game.list",
    "result",
    "board",
    "history",
];

pub fn check() -> Result<()> {
    assert_eq!(ApiError::NOT_FOUND, "not_found");
    assert_eq!(ApiError::GAME_EXISTS, "game_exists");
    assert_eq!(ApiError::UNAVAILABLE, "unavailable");
    assert_eq!(Page::default().range(), 0..100);

    let suits_every_endpoint = br#"{"id": "G", "game": "G", "player": "ada", "secret": "ABCDEF"}"#;
    for endpoint in ENDPOINTS {
        assert!(Request::ENDPOINTS.contains(&endpoint), "{endpoint}");
        Request::parse(endpoint, suits_every_endpoint)?;
    }
    Ok(())
}
