//! Ids, streams and subjects.

use std::error::Error;
use std::fmt::Display;
use std::hash::Hash;
use std::str::FromStr;

use anyhow::Result;
use scoring_client::{
    CONSUMER, GameId, GuessId, NameError, Namespace, Player, SEQUENCE_HEADER, Stream,
};

use crate::pins::{Data, Wire, implements};

const _: &str = CONSUMER;
const _: &str = SEQUENCE_HEADER;

implements!(NameError: Data + Error);

implements!(GuessId: Wire + Ord + Hash + Display + FromStr<Err = NameError>);
const _: fn(&GuessId) -> &str = GuessId::as_str;

implements!(GameId: Wire + Ord + Hash + Display + FromStr<Err = NameError>);
const _: fn(&GameId) -> &str = GameId::as_str;

implements!(Player: Wire + Ord + Hash + Display + FromStr<Err = NameError>);
const _: fn(&Player) -> &str = Player::as_str;

implements!(Stream: Data + Copy);
const _: &[Stream] = Stream::ALL;

implements!(Namespace: Data + Default + Display + FromStr<Err = NameError>);
const _: fn(&Namespace, Stream) -> &str = Namespace::stream;
const _: fn(&Namespace, Stream) -> &str = Namespace::root;
const _: fn(&Namespace) -> &str = Namespace::live_root;
const _: fn(&Namespace, Stream, Option<&GameId>, Option<&GuessId>) -> String = Namespace::outcome;
const _: fn(&Namespace, &GameId) -> String = Namespace::settled;
const _: fn(&Namespace, &GameId) -> String = Namespace::game;
const _: fn(&Namespace, &str) -> String = Namespace::api;
const _: fn(&Namespace, Option<&GameId>, Option<&GuessId>) -> String = Namespace::live;

const STREAMS: [(Stream, &str, &str); 7] = [
    (Stream::Guesses, "EU-1_GUESSES", "eu-1.guesses"),
    (Stream::Results, "EU-1_RESULTS", "eu-1.results"),
    (Stream::Sealed, "EU-1_SEALED", "eu-1.sealed"),
    (Stream::Rejected, "EU-1_REJECTED", "eu-1.rejected"),
    (Stream::Settlements, "EU-1_SETTLEMENTS", "eu-1.settled"),
    (Stream::Games, "KV_EU-1_GAMES", "$KV.EU-1_GAMES"),
    (Stream::Boards, "EU-1_BOARDS", "eu-1.boards"),
];

pub fn check() -> Result<()> {
    assert_eq!((CONSUMER, SEQUENCE_HEADER), ("workers", "Scoring-Sequence"));
    assert_eq!(Namespace::default().to_string(), "scoring");
    assert!("no spaces".parse::<GuessId>().is_err());

    let names: Namespace = "eu-1".parse()?;
    for (index, (stream, name, root)) in STREAMS.into_iter().enumerate() {
        assert_eq!((names.stream(stream), names.root(stream)), (name, root));
        // A program may index by the cast.
        assert_eq!((stream as usize, Stream::ALL[index]), (index, stream));
    }

    let game: GameId = "day:7".parse()?;
    let id: GuessId = "g1".parse()?;
    assert_eq!(
        names.outcome(Stream::Results, None, Some(&id)),
        "eu-1.results._.g1"
    );
    assert_eq!(names.live_root(), "eu-1.scored");
    assert_eq!(names.live(Some(&game), Some(&id)), "eu-1.scored.day:7.g1");
    assert_eq!(names.settled(&game), "eu-1.settled.day:7");
    assert_eq!(names.game(&game), "$KV.EU-1_GAMES.day=7");
    assert_eq!(names.api("board"), "eu-1.api.board");
    Ok(())
}
