//! How many calls the workers answer, with a fixed number of requests in flight.
//!
//! Replies are checked for a substring and not parsed, as the load generator shares its cores with
//! the workers. The load generators of the systems that we compare with parse nothing either.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use scoring_client::{HistoryOrder, Page, Stream};
use serde::Serialize;

use super::cpu::{CpuCost, CpuTimes};
use super::harness::Harness;
use super::options::BenchOptions;
use super::percentiles::{Percentiles, timed};
use super::process::MeasuredProcess;
use super::rooms::Rooms;
use super::{load, progress};

/// How many games the commands are timed on, and how often each is funded.
const COMMAND_GAMES: u64 = 2000;
const FUNDS_EACH: u64 = 5;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum CallKind {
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
    /// Create, fund, disqualify, close, settle and cancel in 2,000 more games, however long that takes
    Commands,
}

#[derive(Serialize)]
pub struct CallsFigures {
    pub in_flight: u16,
    /// By the call, or by the command's endpoint.
    pub rates: BTreeMap<String, Rate>,
}

#[derive(Serialize)]
pub struct Rate {
    pub per_second: f64,
    /// The time from a request to its reply.
    #[serde(flatten)]
    pub percentiles: Percentiles,
    /// Not measured for the commands.
    pub cpu_micros_per_call: Option<CpuCost>,
}

impl Rate {
    fn since(began: Instant, times: Vec<Duration>) -> Self {
        Self {
            per_second: times.len() as f64 / began.elapsed().as_secs_f64(),
            percentiles: Percentiles::of(times),
            cpu_micros_per_call: None,
        }
    }
}

pub async fn measure(
    harness: &Harness,
    options: &BenchOptions,
    calls: &[CallKind],
    in_flight: u16,
) -> Result<CallsFigures> {
    harness.reset().await?;
    let mut workers = options.start_and_wait(harness).await?;
    let rooms = &options.rooms;
    rooms.create(harness).await?;
    // Every player has played once before the clock starts.
    let seated = rooms.rooms * rooms.players;
    load::publish(&harness.js, (0..seated).map(|n| rooms.guess(n))).await?;
    let generator = LoadGenerator {
        harness,
        rooms,
        in_flight,
        played: Cell::new(seated),
    };
    generator.ask("guess", rooms.guess(seated - 1), "").await?;
    generator.until_stored(&mut workers).await?;

    let mut rates = BTreeMap::new();
    for &call in calls {
        if call == CallKind::Commands {
            rates.extend(generator.commands().await?);
            continue;
        }
        let cpu_before = CpuTimes::now(harness, &workers);
        let (began, played) = (Instant::now(), generator.played.get());
        let numbers = (0..).take_while(|&n| n == 0 || began.elapsed() < options.duration);
        let times = generator
            .keep_calling(numbers, |n| generator.call(call, n))
            .await?;
        // A reply may come before its result is stored. Include the storing in the time, or the
        // rate would not be sustainable.
        if generator.played.get() > played {
            generator.until_stored(&mut workers).await?;
        }
        let count = times.len() as u64;
        let mut rate = Rate::since(began, times);
        rate.cpu_micros_per_call =
            Some(CpuTimes::now(harness, &workers).cost_since(cpu_before, count));
        let name = clap::ValueEnum::to_possible_value(&call).expect("none is hidden");
        rates.insert(name.get_name().to_owned(), rate);
    }
    generator.check_counts().await?;
    Ok(CallsFigures { in_flight, rates })
}

struct LoadGenerator<'a> {
    harness: &'a Harness,
    rooms: &'a Rooms,
    in_flight: u16,
    /// How many guesses have been sent.
    played: Cell<u64>,
}

impl LoadGenerator<'_> {
    async fn call(&self, mut call: CallKind, n: u64) -> Result<()> {
        if call == CallKind::Mixed {
            call = match n * 7 % 20 {
                0..8 => CallKind::Guess,
                8..15 => CallKind::Board,
                15..17 => CallKind::Around,
                17..19 => CallKind::History,
                _ => CallKind::Get,
            };
        }
        // Reads pick among the warm-up's guesses, in a scattered order so that caches do not
        // flatter them.
        let id = n.wrapping_mul(0x9e37_79b9) % (self.rooms.rooms * self.rooms.players);
        let (room, player) = self.rooms.seat(id);
        let (endpoint, more, expected) = match call {
            CallKind::Guess => {
                let guess = self.rooms.guess(self.played.replace(self.played.get() + 1));
                return self.ask("guess", guess, r#""counted":true"#).await;
            }
            CallKind::List => return self.ask("game.list", r#"{"limit":10}"#, r#""G0""#).await,
            CallKind::Board => ("board", r#","limit":10"#.to_owned(), r#""rank":1,"#),
            CallKind::Around => {
                let more = format!(r#","limit":10,"around":"player-{player}""#);
                ("board", more, r#""rank":"#)
            }
            CallKind::History => {
                let more = format!(r#","limit":10,"order":"newest","player":"player-{player}""#);
                ("history", more, r#""counted":true"#)
            }
            CallKind::Result => ("result", format!(r#","id":"g{id}""#), r#""solved":false"#),
            CallKind::Get => ("game.get", String::new(), r#""state":"open""#),
            CallKind::Mixed | CallKind::Commands => unreachable!("each is made of other calls"),
        };
        let body = format!(r#"{{"game":"G{room}"{more}}}"#);
        self.ask(endpoint, body, expected).await
    }

    /// Takes new games from creation to settlement or cancellation, and times one endpoint at a
    /// time.
    async fn commands(&self) -> Result<Vec<(String, Rate)>> {
        let game = |n: u64| self.rooms.rooms + n % COMMAND_GAMES;
        let with = |n, more: &str| format!(r#"{{"game":"G{}"{more}}}"#, game(n));
        let create = |n| {
            let mut definition = self.rooms.definition(game(n));
            definition["review"] = true.into();
            definition.to_string()
        };
        let fund = |n| with(n, &format!(r#","id":"f{n}","amount":1"#));
        let disqualify = |n| with(n, r#","player":"eve""#);
        let plain = |n| with(n, "");
        let (all, half) = (0..COMMAND_GAMES, COMMAND_GAMES / 2);
        Ok(vec![
            self.command("game.create", all.clone(), create, "open")
                .await?,
            self.command("game.fund", 0..FUNDS_EACH * COMMAND_GAMES, fund, "funded")
                .await?,
            self.command("game.disqualify", all.clone(), disqualify, "eve")
                .await?,
            self.command("game.close", all, plain, "closing").await?,
            self.command("game.settle", 0..half, plain, "settled")
                .await?,
            self.command("game.cancel", half..COMMAND_GAMES, plain, "cancelled")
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
        let reply = self.harness.ask(endpoint, body.into()).await?;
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

    fn expected_results(&self) -> u64 {
        self.harness.expected_results(self.played.get())
    }

    async fn until_stored(&self, workers: &mut [MeasuredProcess]) -> Result<()> {
        progress::drained(&self.harness.js, self.expected_results(), workers)
            .await
            .map(drop)
    }

    async fn check_counts(&self) -> Result<()> {
        progress::ensure_count(&self.harness.js, Stream::Results, self.expected_results()).await?;
        let (room, client) = (load::game_id(0), &self.harness.client);
        let history = client.game_history(&room, HistoryOrder::Oldest, Page::first(1));
        let (kept, sent) = (
            history.await?.total,
            self.played.get().div_ceil(self.rooms.rooms),
        );
        ensure!(kept == sent, "{room} has {kept} guesses, expected {sent}");
        Ok(())
    }
}
