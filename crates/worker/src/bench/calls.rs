//! How many calls the workers answer, with a fixed number of requests in flight.
//!
//! A reply is searched for what it must have, and not parsed. The load generator shares its cores
//! with what it measures, and those of the peers parse nothing either.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use scoring_client::{HistoryOrder, Page, Stream};
use serde::Serialize;

use super::contender::Contender;
use super::plan::Plan;
use super::rooms::Rooms;
use super::site::Site;
use super::spread::{Spread, timed};
use super::{load, progress};

/// How many games are taken through their lives, and how often each is funded.
const LIVES: u64 = 2000;
const FUNDS_EACH: u64 = 5;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Call {
    /// A new guess
    Guess,
    /// The top ten
    Board,
    /// The ten rows around a player
    Around,
    /// A player's latest ten guesses
    History,
    /// A guess's result
    Result,
    /// A game's view
    Get,
    /// The first ten games
    List,
    /// Of twenty calls, eight guesses, seven boards, two each of around and history, and a view
    Mixed,
    /// Create, fund, disqualify, close, settle and cancel, in games of their own
    Commands,
}

#[derive(Serialize)]
pub struct Figures {
    pub in_flight: u16,
    /// By the call, or by the command's endpoint.
    pub rates: BTreeMap<String, Rate>,
}

#[derive(Serialize)]
pub struct Rate {
    pub per_second: f64,
    /// Of the waits for a reply.
    #[serde(flatten)]
    pub spread: Spread,
}

impl Rate {
    fn since(began: Instant, times: Vec<Duration>) -> Self {
        Self {
            per_second: times.len() as f64 / began.elapsed().as_secs_f64(),
            spread: Spread::of(times),
        }
    }
}

pub async fn measure(site: &Site, plan: &Plan, calls: &[Call], in_flight: u16) -> Result<Figures> {
    site.reset().await?;
    let mut workers = plan.start_and_wait(site).await?;
    let rooms = &plan.rooms;
    rooms.create(site).await?;
    // Every player has played once before the clock starts.
    let seated = rooms.rooms * rooms.players;
    load::publish(&site.js, (0..seated).map(|n| rooms.guess(n))).await?;
    let caller = Caller {
        site,
        rooms,
        in_flight,
        played: Cell::new(seated),
    };
    caller.ask("guess", rooms.guess(seated - 1), "").await?;
    caller.until_stored(&mut workers).await?;

    let mut rates = BTreeMap::new();
    for &call in calls {
        if call == Call::Commands {
            rates.extend(caller.commands().await?);
            continue;
        }
        let (began, played) = (Instant::now(), caller.played.get());
        let numbers = (0..).take_while(|&n| n == 0 || began.elapsed() < plan.duration);
        let times = caller
            .keep_calling(numbers, |n| caller.call(call, n))
            .await?;
        // A reply may come before the result is stored by id. A rate that left that out could not last.
        if caller.played.get() > played {
            caller.until_stored(&mut workers).await?;
        }
        let name = clap::ValueEnum::to_possible_value(&call).expect("none is hidden");
        rates.insert(name.get_name().to_owned(), Rate::since(began, times));
    }
    caller.check_counts().await?;
    Ok(Figures { in_flight, rates })
}

struct Caller<'a> {
    site: &'a Site,
    rooms: &'a Rooms,
    in_flight: u16,
    /// How many guesses have been sent.
    played: Cell<u64>,
}

impl Caller<'_> {
    async fn call(&self, mut call: Call, n: u64) -> Result<()> {
        if call == Call::Mixed {
            call = match n * 7 % 20 {
                0..8 => Call::Guess,
                8..15 => Call::Board,
                15..17 => Call::Around,
                17..19 => Call::History,
                _ => Call::Get,
            };
        }
        // Reads are of the guesses from before the clock, in an order that no cache can foresee.
        let id = n.wrapping_mul(0x9e37_79b9) % (self.rooms.rooms * self.rooms.players);
        let (room, player) = self.rooms.seat(id);
        let (endpoint, more, expected) = match call {
            Call::Guess => {
                let guess = self.rooms.guess(self.played.replace(self.played.get() + 1));
                return self.ask("guess", guess, r#""counted":true"#).await;
            }
            Call::List => return self.ask("game.list", r#"{"limit":10}"#, r#""G0""#).await,
            Call::Board => ("board", r#","limit":10"#.to_owned(), r#""rank":1,"#),
            Call::Around => {
                let more = format!(r#","limit":10,"around":"player-{player}""#);
                ("board", more, r#""rank":"#)
            }
            Call::History => {
                let more = format!(r#","limit":10,"order":"newest","player":"player-{player}""#);
                ("history", more, r#""counted":true"#)
            }
            Call::Result => ("result", format!(r#","id":"g{id}""#), r#""solved":false"#),
            Call::Get => ("game.get", String::new(), r#""state":"open""#),
            Call::Mixed | Call::Commands => unreachable!("each is made of other calls"),
        };
        let body = format!(r#"{{"game":"G{room}"{more}}}"#);
        self.ask(endpoint, body, expected).await
    }

    /// Takes new games through their lives, one endpoint at a time.
    async fn commands(&self) -> Result<Vec<(String, Rate)>> {
        let game = |n: u64| self.rooms.rooms + n % LIVES;
        let with = |n, more: &str| format!(r#"{{"game":"G{}"{more}}}"#, game(n));
        let create = |n| {
            let mut definition = self.rooms.definition(game(n));
            definition["review"] = true.into();
            definition.to_string()
        };
        let fund = |n| with(n, &format!(r#","id":"f{n}","amount":1"#));
        let disqualify = |n| with(n, r#","player":"eve""#);
        let plain = |n| with(n, "");
        let (all, half) = (0..LIVES, LIVES / 2);
        Ok(vec![
            self.command("game.create", all.clone(), create, "open")
                .await?,
            self.command("game.fund", 0..FUNDS_EACH * LIVES, fund, "funded")
                .await?,
            self.command("game.disqualify", all.clone(), disqualify, "eve")
                .await?,
            self.command("game.close", all, plain, "closing").await?,
            self.command("game.settle", 0..half, plain, "settled")
                .await?,
            self.command("game.cancel", half..LIVES, plain, "cancelled")
                .await?,
        ])
    }

    async fn command(
        &self,
        endpoint: &str,
        numbers: Range<u64>,
        body: impl Fn(u64) -> String,
        expected: &str,
    ) -> Result<(String, Rate)> {
        let began = Instant::now();
        let times = self.keep_calling(numbers, |n| self.ask(endpoint, body(n), expected));
        let times = times.await?;
        Ok((endpoint.to_owned(), Rate::since(began, times)))
    }

    async fn ask(
        &self,
        endpoint: &str,
        body: impl Into<bytes::Bytes>,
        expected: &str,
    ) -> Result<()> {
        let reply = self.site.ask(endpoint, body.into()).await?;
        let is_right = str::from_utf8(&reply)?.contains(expected);
        ensure!(is_right, "a reply of {endpoint} lacks {expected}");
        Ok(())
    }

    /// Makes a call for each number, and returns how long each took.
    async fn keep_calling<F: Future<Output = Result<()>>>(
        &self,
        numbers: impl Iterator<Item = u64>,
        call: impl Fn(u64) -> F,
    ) -> Result<Vec<Duration>> {
        stream::iter(numbers)
            .map(|n| timed(call(n)))
            .buffer_unordered(self.in_flight.into())
            .map_ok(|(time, ())| time)
            .try_collect()
            .await
    }

    fn subjects(&self) -> u64 {
        if self.site.skips_subjects {
            0
        } else {
            self.played.get()
        }
    }

    async fn until_stored(&self, workers: &mut [Contender]) -> Result<()> {
        progress::drained(&self.site.js, self.subjects(), workers)
            .await
            .map(drop)
    }

    async fn check_counts(&self) -> Result<()> {
        progress::ensure_count(&self.site.js, Stream::Results, self.subjects()).await?;
        let (room, client) = (load::game_id(0), &self.site.client);
        let history = client.game_history(&room, HistoryOrder::Oldest, Page::first(1));
        let (kept, sent) = (
            history.await?.total,
            self.played.get().div_ceil(self.rooms.rooms),
        );
        ensure!(kept == sent, "{room} has {kept} guesses, expected {sent}");
        Ok(())
    }
}
